"""A warp transforms each dense map according to its declared coordinate frame."""

import numpy as np
import pytest

import foxing
from foxing.ground_truth import map_frames
from foxing.ground_truth.application import apply_effect
from foxing.ground_truth.map_frames import MapFrame, declare_map_frame

POSITIONS = np.dstack(np.meshgrid(np.arange(8) + 0.5, np.arange(6) + 0.5)).astype(np.float32)


@pytest.fixture(autouse=True)
def isolate_declarations(monkeypatch):
    monkeypatch.setattr(map_frames, "_FRAMES_BY_NAME", dict(map_frames._FRAMES_BY_NAME))


def translate_map(name):
    """Return the map `name`, initially `POSITIONS`, after the image is translated 3 pixels to the right."""
    sample = foxing.Sample(np.zeros((6, 8), np.uint8), maps={name: POSITIONS})
    warp = foxing.Warp.from_matrix([[1, 0, 3], [0, 1, 0]], sample.size)
    return apply_effect(sample, foxing.Effect(warp=warp)).maps[name]


def test_undeclared_map_is_resampled_with_the_image():
    translated = translate_map("custom")
    assert np.array_equal(translated[:-1, 3:], POSITIONS[:-1, :-3])
    assert np.isnan(translated[:, :3]).all()


def test_page_map_is_unchanged():
    declare_map_frame("custom", MapFrame.PAGE)
    assert np.array_equal(translate_map("custom"), POSITIONS)


def test_page_to_image_map_has_its_values_transformed():
    declare_map_frame("custom", MapFrame.PAGE_TO_IMAGE)
    translated = translate_map("custom")
    assert np.array_equal(translated[:, :-3], np.add(POSITIONS[:, :-3], (3, 0)))
    assert np.isnan(translated[:, -3:]).all()


def test_only_a_conflicting_declaration_raises_input_error():
    declare_map_frame("flat", MapFrame.PAGE)
    with pytest.raises(foxing.InputError, match="already declared in the page frame"):
        declare_map_frame("flat", MapFrame.IMAGE)
