"""The degradations from lighting, lenses, sensors, scanners and copiers."""

from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

import foxing
from fixtures.samples import make_dot_grid, make_typeset_page, measure_dot_errors
from foxing import Sample
from foxing.degrade import (
    CastShadow,
    CopierStreaks,
    Defocus,
    Dithering,
    Fax,
    GutterShadow,
    Jpeg,
    MotionBlur,
    Resolution,
    SaltAndPepper,
    Scanner,
    SensorNoise,
    Toner,
    UnevenLight,
)
from foxing.imaging.ink import analyse_ink


def make_uniform_sample(intensity, shape=(600, 500)):
    return Sample(np.full(shape, intensity, np.uint8))


def test_light_falls_off_away_from_the_lamp():
    illuminated = UnevenLight(falloff=0.5, direction=90, offset=1)(make_uniform_sample(200), seed=1).image
    assert (illuminated.min(), illuminated.max()) == pytest.approx((100, 200), abs=1)
    assert (np.diff(illuminated.mean(1)[100::50]) < 0).all()


@pytest.mark.parametrize("shape", ["phone", "hand", "edge"])
def test_cast_shadow_enters_from_given_direction(shape):
    illuminated = CastShadow(darkness=0.5, shape=shape, direction=90, softness=0.002)(
        make_uniform_sample(200), seed=1
    ).image
    assert (illuminated.min(), illuminated[-50:].min()) == pytest.approx((100, 200), abs=2)


@pytest.mark.parametrize(("side", "quarter_turns"), [("left", 0), ("top", 1), ("right", 2), ("bottom", 3)])
def test_gutter_shadow_decays_to_a_third_over_its_width(side, quarter_turns):
    illuminated = np.rot90(
        GutterShadow(darkness=0.6, width=0.2, side=side)(make_uniform_sample(200, (500, 500)), seed=1).image,
        quarter_turns,
    )
    assert illuminated[250, [0, 100, 499]] == pytest.approx([80, 200 - 120 / np.e, 200], abs=2)


@pytest.mark.parametrize("sigma", [0.8, 2.5, 12])
def test_defocus_matches_scipy_gaussian(sigma):
    expected = ndimage.gaussian_filter(make_typeset_page().image.astype(float), sigma, mode="mirror")
    assert np.abs(Defocus(sigma=sigma)(make_typeset_page()).image - expected).max() < 3


def measure_blur_covariance(degradation):
    """Return the covariance, x then y, of a blurred square, minus that of the square itself."""
    image = np.zeros((81, 81), np.uint8)
    image[37:44, 37:44] = 255
    y, x = np.mgrid[:81, :81].reshape(2, -1)
    return np.cov([x, y], aweights=degradation(Sample(image), seed=1).image.ravel(), bias=True) - 4 * np.eye(2)


def test_disk_kernel_has_variance_of_gaussian():
    assert measure_blur_covariance(Defocus(sigma=4, kernel="disk")) == pytest.approx(16 * np.eye(2), abs=0.5)


def test_motion_blur_is_uniform_along_its_line():
    direction = np.array([np.cos(np.pi / 6), -np.sin(np.pi / 6)])
    assert measure_blur_covariance(MotionBlur(length=24, angle=30)) == pytest.approx(
        24**2 / 12 * np.outer(direction, direction), abs=0.5
    )


@pytest.mark.parametrize(("angle", "axis"), [(0, 1), (90, 0)])
@pytest.mark.parametrize("shape", [(30, 40, 3), (2, 3, 3)])
def test_axis_aligned_motion_blur_matches_scipy_uniform_filter(angle, axis, shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    expected = ndimage.uniform_filter1d(image.astype(float), 9, axis, mode="nearest")
    assert np.abs(MotionBlur(length=9, angle=angle)(Sample(image)).image - expected).max() < 2.5


@pytest.mark.parametrize("degradation", [Defocus(sigma=1), MotionBlur(length=4), Resolution(factor=1.7)])
def test_blurs_preserve_centroids(degradation):
    assert measure_dot_errors(degradation(make_dot_grid(600, 400), seed=1)).mean() < 0.05


def test_resolution_is_area_averaging():
    clean = Sample(make_typeset_page().image[:900, :1200], keypoints=[[300, 150]])
    expected = cv2.resize(clean.image, (400, 300), interpolation=cv2.INTER_AREA).astype(int)
    assert np.abs(Resolution(factor=3, enlarge="nearest")(clean).image[1::3, 1::3] - expected).mean() < 0.5
    small = Resolution(factor=3, enlarge="none")(clean)
    assert np.abs(small.image - expected).max() <= 1
    assert small.keypoints[0] == pytest.approx([100, 50])


def test_sensor_noise_is_white_gaussian_and_grows_with_intensity():
    for intensity in (51, 204):
        noise = SensorNoise(sigma=12, shot=0.5, size=0)(make_uniform_sample(intensity), seed=1).image - float(intensity)
        assert (noise.mean(), noise.std()) == pytest.approx((0, 12 * (0.5 + 0.5 * intensity / 255)), abs=0.2)
        assert abs(stats.kurtosis(noise, axis=None)) < 0.1
        assert abs(np.corrcoef(noise[:, 1:].ravel(), noise[:, :-1].ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("size", [1, 3])
def test_salt_and_pepper_match_given_fractions(size):
    noisy = SaltAndPepper(share=0.4, salt=0.25, size=size)(make_uniform_sample(128), seed=1).image
    assert [(noisy == intensity).mean() for intensity in (0, 128, 255)] == pytest.approx([0.3, 0.6, 0.1], abs=0.01)


def test_jpeg_matches_pillow():
    image = (make_typeset_page().image[..., None] * [1, 0.8, 0.4]).astype(np.uint8)
    file = BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=30)
    assert np.abs(Jpeg(quality=30)(Sample(image)).image - np.asarray(Image.open(file), int)).mean() < 0.5


@pytest.mark.parametrize("direction", ["vertical", "horizontal"])
def test_streaks_follow_feed_direction(direction):
    streaked = CopierStreaks(level=5, direction=direction)(make_uniform_sample(240), seed=1).image
    lateral_deviation, axial_deviation = (
        streaked.mean(axis).std() for axis in ((0, 1) if direction == "vertical" else (1, 0))
    )
    assert lateral_deviation > 5 * axial_deviation


@pytest.mark.parametrize("method", ["diffusion", "ordered", "halftone"])
@pytest.mark.parametrize("tones", [2, 4])
def test_dithering_preserves_mean_intensity(method, tones):
    for intensity in (0, 40, 128, 200, 255):
        dots = Dithering(method=method, tones=tones, dot=1)(make_uniform_sample(intensity, (160, 160)), seed=1).image
        assert dots.mean() == pytest.approx(intensity, abs=2.1)
        assert set(np.unique(dots)) <= set(np.linspace(0, 255, tones))


def test_error_diffusion_error_matches_pillow():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (200, 1))
    actual = Dithering(dot=1)(Sample(ramp), seed=1).image
    reference = 255 * np.array(Image.fromarray(ramp).convert("1"))
    errors = [np.abs(ndimage.gaussian_filter(dots - ramp.astype(float), 1.5)).mean() for dots in (actual, reference)]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)


def test_standard_fax_is_about_204_by_98_dpi():
    faxed = Fax()(make_typeset_page(), seed=1)
    raster = faxed.history[0].values["raster"]
    assert np.divide(raster, make_typeset_page().size) * 300 == pytest.approx([204, 98], rel=0.15)
    assert set(np.unique(faxed.image)) == {0, 255}
    assert (faxed.image[1:] != faxed.image[:-1]).any(1).sum() < raster[1]


def test_noiseless_scanner_is_a_threshold():
    scanned = Scanner(pixel=0, blur=0, jitter=0, sensitivity=0, threshold=0.5)(make_typeset_page(), seed=1).image
    assert ((scanned == 0) != make_typeset_page().masks["ink"]).sum() < 0.06 * make_typeset_page().masks["ink"].sum()


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.8])
def test_scanner_shifts_edge_by_blur_quantile(threshold):
    bars = Sample(np.tile(np.repeat(np.array([255, 0, 255], np.uint8), 40), (300, 3)))
    scanned = Scanner(
        pixel=1 / analyse_ink(bars.image).stroke_width, blur=3, jitter=0, sensitivity=0, threshold=threshold
    )(bars, seed=1)
    assert (scanned.image[150] == 0).sum() / 3 == pytest.approx(40 - 2 * 3 * stats.norm.ppf(threshold), abs=1.2)


def test_scanner_error_rate_matches_normal_tail():
    scanned = Scanner(pixel=0, blur=0, jitter=0, sensitivity=0.2, threshold=0.4)(make_uniform_sample(240), seed=1)
    assert (scanned.image == 0).mean() == pytest.approx(stats.norm.sf(2), rel=0.1)


@pytest.mark.parametrize("degradation", [Toner(level=1), Fax(level=1), Scanner(level=1)])
def test_bilevel_devices_ignore_shadows_and_stains(degradation):
    degraded = foxing.Pipeline(["yellowing", "uneven_light", degradation])(make_typeset_page(), seed=1)
    dark = degraded.image < 128
    ink = make_typeset_page().masks["ink"]
    assert (dark & ink).sum() / (dark | ink).sum() > 0.7


def test_mostly_shadowed_page_is_not_a_negative():
    shaded = (make_typeset_page().image * np.where(np.arange(make_typeset_page().size[0]) < 900, 0.3, 1)).astype(
        np.uint8
    )
    assert not analyse_ink(shaded).is_negative
    assert analyse_ink(shaded).stroke_width == pytest.approx(
        analyse_ink(make_typeset_page().image).stroke_width, rel=0.15
    )


def test_bold_type_gets_less_blur_per_stroke_width():
    heavy = cv2.erode(make_typeset_page().image, np.ones((3, 3), np.uint8))
    light, bold = (Defocus()(Sample(image)).history[0].values["sigma"] for image in (make_typeset_page().image, heavy))
    assert analyse_ink(heavy).stroke_width > 1.5 * analyse_ink(make_typeset_page().image).stroke_width
    assert bold < 1.3 * light
