import numpy as np
import pytest

from foxing import InputError
from foxing.formats.pen import read_ink

QUARTER_TURN = '<mapping type="affine"><affine>0 -1 100, 2 0 0,</affine></mapping>'
TRACE = "<trace>1 2, 3 4</trace>"
DEFINITIONS = (
    f'<definitions><canvasTransform xml:id="t">{QUARTER_TURN}</canvasTransform>'
    '<context xml:id="turned" canvasTransformRef="#t"/><context xml:id="plain"/></definitions>'
)


def read_points(directory, body):
    path = directory / "word.inkml"
    path.write_text(f'<ink xmlns="http://www.w3.org/2003/InkML"><annotation type="truth">ab</annotation>{body}</ink>')
    return read_ink(path)[0].trajectory.points


@pytest.mark.parametrize(
    "body",
    [
        f"{TRACE}<context><canvasTransform>{QUARTER_TURN}</canvasTransform></context>{TRACE}",
        f'{DEFINITIONS}{TRACE}<traceGroup contextRef="#turned">{TRACE}</traceGroup>',
        f'{DEFINITIONS}<context contextRef="#turned"/><trace contextRef="#plain">1 2, 3 4</trace>{TRACE}',
    ],
)
def test_affine_transform_applies_to_traces_in_its_context(tmp_path, body):
    np.testing.assert_array_equal(read_points(tmp_path, body), [[1, 2], [3, 4], [98, 2], [96, 6]])


def test_unsupported_transform_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"word\.inkml.*canvasTransform is not an affine mapping"):
        read_points(tmp_path, f'<context><canvasTransform><mapping type="mathml"/></canvasTransform></context>{TRACE}')
