from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import require_public_data
from foxing.formats.png import decode_image, decode_mask, encode_image, encode_mask


def test_pngsuite_matches_opencv_on_white():
    files = sorted(require_public_data("formats/pngsuite").glob("*.png"))
    assert len(files) == 48
    for path in files:
        actual = foxing.load(path).image
        expected = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        expected = expected / np.iinfo(expected.dtype).max
        if expected.shape[2] == 4:
            expected = expected[..., :3] * expected[..., 3:] + 1 - expected[..., 3:]
        differing = np.abs(np.atleast_3d(actual) - 255 * expected[..., ::-1]) > 2
        if path.name in ("tbbn0g04.png", "tbwn0g16.png"):  # OpenCV ignores a grey image's transparent value
            differing &= np.atleast_3d(actual) != 255
            assert actual[0, 0] == 255, path.name
        assert not differing.any(), path.name


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied(orientation):
    upright, rotated = (
        foxing.load(require_public_data(f"formats/exif/Portrait_{n}.jpg")).image for n in (1, orientation)
    )
    assert rotated.shape == (1800, 1200, 3)
    assert np.abs(rotated.astype(int) - upright).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_applied_once(tmp_path, orientation):
    image = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)
    exif = Image.Exif()
    exif[274] = orientation
    for suffix in ("tif", "png"):
        Image.fromarray(image).save(tmp_path / f"{suffix}.{suffix}", exif=exif)
    assert np.array_equal(foxing.load(tmp_path / "tif.tif").image, cv2.imread(str(tmp_path / "png.png"), 0))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("pil_sample_cmyk.jpg", (100, 100, 3)),
        ("hopper_g4_500.tif", (500, 500)),
        ("test-card-lossless.jp2", (480, 640, 3)),
    ],
)
def test_cmyk_g4_and_jpeg2000_match_opencv(name, shape):
    actual = foxing.load(require_public_data(f"formats/{name}")).image
    assert actual.shape == shape
    assert (
        np.abs(
            np.atleast_3d(actual).astype(int) - cv2.imread(str(require_public_data(f"formats/{name}")))[..., ::-1]
        ).mean()
        < 3
    )


def test_16_bit_images_are_scaled_independently_of_byte_order():
    first, *others = (
        foxing.load(require_public_data(f"formats/16bit.{n}")).image
        for n in ("cropped.tif", "MM.cropped.tif", "cropped.jp2")
    )
    assert all(np.array_equal(first, other) for other in others)
    assert first.mean() > 50


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "LAB", "I", "F", "I;16"]
)
def test_every_mode_gives_dark_ink_on_light_paper(tmp_path, mode):
    grey = Image.fromarray(np.repeat(np.array([[0, 255]], np.uint8), 8, axis=1).repeat(8, axis=0))
    grey.convert("L" if mode in ("I;16", "P", "PA") else "RGB").convert(mode).save(tmp_path / "scan.tif")
    image = foxing.load(tmp_path / "scan.tif").image
    assert image[:, 0].max() < 5
    assert image[:, -1].min() > 250


@pytest.mark.parametrize("name", ["multipage.tiff", "g4-multi.tiff"])
def test_multi_page_tiff_loads_each_page(name):
    path = require_public_data(f"formats/{name}")
    for number, expected in enumerate(cv2.imreadmulti(str(path))[1]):
        assert foxing.load(path, page=number).image.shape[:2] == expected.shape[:2]
    with pytest.raises(foxing.InputError, match="has 3 page"):
        foxing.load(path, page=3)


@pytest.mark.parametrize("size", [(13_000, 13_000), (40_000, 2), (20_000, 20_000)])
def test_oversized_images_are_rejected_from_header(tmp_path, size):
    (tmp_path / "huge.pbm").write_bytes(b"P4 %d %d\n" % size)
    with pytest.raises(foxing.InputError, match=r"huge\.pbm.*limit of 150 megapixels"):
        foxing.load(tmp_path / "huge.pbm")


@pytest.mark.parametrize("shape", [(1, 1), (13, 7), (13, 7, 3)])
def test_encoded_png_decodes_with_pillow(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(Image.open(BytesIO(encode_image(image))), image)
    assert np.array_equal(decode_image(encode_image(image)), image)


@pytest.mark.parametrize(("dtype", "upper_bound"), [(bool, 2), (np.uint8, 256), (np.uint16, 2**16), (np.int32, 2**24)])
def test_masks_keep_their_values_and_type(dtype, upper_bound):
    mask = np.random.default_rng(0).integers(upper_bound, size=(9, 21)).astype(dtype)
    decoded = decode_mask(encode_mask(mask))
    assert decoded.dtype == mask.dtype
    assert np.array_equal(decoded, mask)
    assert dtype is np.int32 or np.array_equal(Image.open(BytesIO(encode_mask(mask))), mask)
