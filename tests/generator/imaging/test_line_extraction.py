"""Line crops are padded with the page's paper colour."""

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import make_box_polygon, require_public_data
from foxing import Region, Regions
from foxing.imaging.line_extraction import RegionExtractor


@pytest.mark.parametrize(("paper", "ink"), [(220, 30), (30, 220)])
def test_padding_is_paper_when_ink_fills_most_of_the_outline(paper, ink):
    image = np.full((120, 400), paper, np.uint8)
    image[40:80, 50:350] = np.where(np.arange(300) % 12 < 9, ink, paper)
    crop = RegionExtractor(
        image, Regions.from_roots([Region("line", make_box_polygon(50, 40, 350, 80))])
    ).extract_region(0)
    padded = crop.add_padding(0.3)
    assert (padded.image[: padded.margin - 1] == paper).all()
    assert (padded.image[:, : padded.margin - 1] == paper).all()


def test_clauren_padding_matches_the_paper_around_each_line():
    scan = foxing.load(require_public_data("page/ocrd_gt/clauren_mimil_1815_0043.jpg"))
    extractor = RegionExtractor(scan.image, scan.regions)
    grey = cv2.cvtColor(scan.image, cv2.COLOR_RGB2GRAY)
    is_paper = cv2.erode(cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1], np.ones((7, 7), np.uint8)) > 0
    errors = []
    for row in np.flatnonzero(scan.regions.kind == "line").tolist():
        left, top, right, bottom = np.round(scan.regions.get_region(row).box).astype(int)
        window = np.s_[top:bottom, left:right]
        expected = np.median(scan.image[window][is_paper[window]], axis=0)
        errors.append(
            np.abs(np.median(extractor.extract_region(row).add_padding(0.2).image[0], axis=0) - expected).max()
        )
    assert np.median(errors) <= 4
    assert max(errors) <= 15
