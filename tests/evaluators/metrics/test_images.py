import gzip

import cv2
import doxapy
import numpy as np
import pytest
from PIL import Image
from skimage import filters, morphology
from skimage import metrics as sk_metrics

import foxing
from fixtures.samples import make_box_polygon, make_typeset_page, require_public_data
from foxing_eval import metrics
from foxing_eval.baselines.thresholds import Otsu, Sauvola
from foxing_eval.metrics.bits import compute_skeleton


def load_ink_mask(name):
    return np.asarray(Image.open(require_public_data(f"binarisation/{name}")).convert("L")) < 128


def test_binarisation_matches_published_scores():
    truth = load_ink_mask("doxa/2JohnC1V3-GroundTruth.pbm")
    prediction = load_ink_mask("doxa/2JohnC1V3-Sauvola.pbm")
    scores = metrics.binarisation(truth, prediction)
    assert scores.counts == (49789, 2564, 4696)
    assert (scores.f_measure, scores.psnr, scores.nrm) == pytest.approx((93.20467, 16.32921, 0.048077), abs=1e-5)
    assert (scores.accuracy, scores.drd) == pytest.approx((97.671, 1.9519), abs=5e-4)
    files = (next(require_public_data("binarisation/doxa").glob(f"*_{kind}Weights.dat.gz")) for kind in "RP")
    weights = tuple(np.array(gzip.decompress(file.read_bytes()).split(), float).reshape(truth.shape) for file in files)
    assert metrics.binarisation(truth, prediction, weights).pseudo_f == pytest.approx(93.393, abs=1e-3)


@pytest.mark.parametrize("case", ["PR2", "PR7", "PR8", 1, 2, 3])
def test_binarisation_equals_doxapy(case):
    if isinstance(case, str):
        truth = load_ink_mask(f"dibco2011/{case}_gt.tif")
        prediction = Otsu()(foxing.load(require_public_data(f"binarisation/dibco2011/{case}.png")).image)
    else:
        truth = make_typeset_page(case).masks["ink"]
        prediction = foxing.degradation("kanungo", level=case)(make_typeset_page(case), seed=1).image < 128
    actual = metrics.binarisation(truth, prediction)
    expected = doxapy.calculate_performance(*(np.where(mask, 0, 255).astype(np.uint8) for mask in (truth, prediction)))
    assert (actual.f_measure, actual.psnr, actual.nrm, actual.accuracy) == pytest.approx(
        [expected[k] for k in ("fm", "psnr", "nrm", "accuracy")]
    )
    # To count non-uniform blocks, doxapy examines 7×7 pixels of each, and DIBCO's tool all 8×8.
    blocks = truth[: len(truth) // 8 * 8, : truth.shape[1] // 8 * 8].reshape(len(truth) // 8, 8, -1, 8)
    full_block_count, partial_block_count = (
        (window.any((1, 3)) & ~window.all((1, 3))).sum() for window in (blocks, blocks[:, :7, :, :7])
    )
    assert actual.drd * full_block_count == pytest.approx(expected["drdm"] * partial_block_count, rel=1e-4)


def test_blank_and_perfect_pages_have_finite_scores():
    blank = np.zeros((9, 9), bool)
    perfect = metrics.binarisation(blank, blank)
    assert (perfect.f_measure, perfect.pseudo_f, perfect.psnr, perfect.drd, perfect.nrm) == (100, 100, 100, 0, 0)
    assert (metrics.binarisation(blank, ~blank).f_measure, metrics.binarisation(~blank, blank).psnr) == (0, 0)
    with pytest.raises(foxing.InputError, match="True for ink"):
        metrics.binarisation(blank, blank.astype(np.uint8))


@pytest.mark.parametrize("seed", range(4))
def test_skeleton_matches_scikit_image(seed):
    blobs = cv2.GaussianBlur(np.random.default_rng(seed).random((90, 120)), (0, 0), 1 + seed) > 0.5
    assert np.array_equal(compute_skeleton(blobs), morphology.thin(blobs))


def test_binarisers_match_scikit_image():
    image = cv2.cvtColor(foxing.load(require_public_data("binarisation/dibco2011/PR7.png")).image, cv2.COLOR_RGB2GRAY)
    assert np.array_equal(Otsu()(image), image <= filters.threshold_otsu(image))
    assert (Sauvola(window=31)(image) != (image <= filters.threshold_sauvola(image, 31, 0.2, 128))).mean() < 1e-4


def test_ssim_matches_scikit_image_and_flow_recovers_a_shift():
    image = make_typeset_page().image
    small = image[100:120, 100:300]
    noisy = cv2.GaussianBlur(image, (0, 0), 1)[100:120, 100:300]
    expected = sk_metrics.structural_similarity(small, noisy, gaussian_weights=True, use_sample_covariance=False)
    assert metrics.ms_ssim(small, noisy) == pytest.approx(expected, abs=1e-6)
    assert metrics.ms_ssim(image, image) == pytest.approx(1)
    crop = image[110:-130, 150:-150]
    assert metrics.local_distortion(crop[:, 3:], crop[:, :-3]) == pytest.approx(3, abs=0.3)


def make_baseline(y, left=0, right=500):
    return np.array([[left, y], [right, y]], float)


def test_baselines_follow_the_closed_forms():
    # the tolerance is 10 px, and the score reaches 0 at 30 px
    truth = [make_baseline(100), make_baseline(140), make_baseline(180)]
    assert metrics.baselines(truth, [make_baseline(109), make_baseline(149), make_baseline(189)]) == (1, 1)
    assert metrics.baselines(truth[:2], [make_baseline(80), make_baseline(160)]) == pytest.approx((0.5, 0.5))
    split = [make_baseline(100, 0, 250), make_baseline(100, 250, 500), *truth[1:]]
    assert metrics.baselines(truth, split) == (0.75, 1)
    assert metrics.baselines(truth, truth[:2]) == pytest.approx((1, 2 / 3))
    assert metrics.baselines(truth, []).f == 0
    for prediction in (truth, truth[:2]):
        assert metrics.baselines(truth, prediction, [False, False, True]) == (1, 1)


def test_line_iu_counts_only_ink_pixels():
    ink_mask = np.zeros((100, 100), bool)
    ink_mask[10:20] = True
    ink_mask[50:60] = True
    truth = [make_box_polygon(0, 10, 100, 20), make_box_polygon(0, 50, 100, 60)]
    assert [
        counts.iou
        for counts in metrics.line_iu(
            truth, [make_box_polygon(0, 0, 100, 35), make_box_polygon(0, 40, 100, 90)], ink_mask
        )
    ] == [1, 1]
    lines, pixels = metrics.line_iu(
        truth, [make_box_polygon(0, 5, 100, 25), make_box_polygon(0, 45, 50.4, 65)], ink_mask
    )
    assert (lines, pixels.iou) == ((1, 0, 1), pytest.approx(0.75, abs=0.006))
    assert metrics.line_iu(truth, [make_box_polygon(0, 0, 100, 100)], ink_mask)[0] == (0, 1, 1)


def test_relevance_follows_the_closed_forms():
    evidence = np.zeros((10, 10), bool)
    evidence[:2] = True
    assert metrics.relevance(evidence, np.ones((10, 10))) == pytest.approx((0.2, 0.2, 0.2))
    assert metrics.relevance(evidence, evidence * 3.0 + 1) == pytest.approx((0.5, 1, 1))
    assert metrics.relevance(evidence, ~evidence - 0.5) == (0, 0, 0)
