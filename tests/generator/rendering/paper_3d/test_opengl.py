import numpy as np
import pytest

import foxing
from fixtures.opengl_scene import build_textured_scene
from fixtures.samples import make_dot_grid, make_typeset_page, measure_dot_errors
from foxing.degrade import Paper3D
from foxing.rendering.paper_3d import gl


@pytest.mark.parametrize("camera", ["pinhole", "flatbed"])
@pytest.mark.parametrize("sheet", ["gutter", "curl", "worn_map"])
def test_keypoints_match_pyrender_projection(pyrender, sheet, camera):
    dots = make_dot_grid(700, 1000)
    view, _ = Paper3D(sheet=sheet, level=5, camera=camera).sample_view(dots.size, np.random.default_rng(1))
    scene, flags = build_textured_scene(pyrender, view, dots.image)
    rendered = gl.render_scene(scene, dots.size, flags)[..., 0]
    errors = measure_dot_errors(foxing.Sample(rendered, keypoints=view.warp.transform_points(dots.keypoints)[0]))
    assert errors.mean() < 0.1
    assert errors.max() < 0.5


@pytest.mark.parametrize("camera", ["pinhole", "flatbed"])
def test_gl_changes_only_the_lighting(pyrender, camera):
    phong_sample, gl_sample = (
        Paper3D(sheet="old_book", camera=camera, lighting=lighting, maps="shading")(make_typeset_page(), seed=1)
        for lighting in ("phong", "gl")
    )
    assert gl_sample.regions == phong_sample.regions
    assert np.array_equal(gl_sample.masks["ink"], phong_sample.masks["ink"])
    assert not np.array_equal(gl_sample.image, phong_sample.image)
    assert np.corrcoef(phong_sample.maps["shading"].ravel(), gl_sample.maps["shading"].ravel())[0, 1] > 0.9


def test_gl_casts_shadows(pyrender):
    model = Paper3D(
        curl=120, gutter_side="left", light_azimuth=0, light_elevation=25, lighting="gl", maps=["shading", "normals"]
    )
    maps = model(make_typeset_page(), seed=0).maps
    is_horizontal = maps["normals"][..., 2] > 0.995
    darkest, lightest = np.percentile(maps["shading"][is_horizontal], [0.5, 50])
    assert darkest < 0.7 * lightest
