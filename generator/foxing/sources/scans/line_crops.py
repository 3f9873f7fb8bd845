"""Transcribed lines extracted from the user's scans."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foxing.core import InputError, Region, RegionKind, Regions, Sample, Yields, compute_box_polygon, get_image_size
from foxing.formats import decode_image, encode_image
from foxing.imaging import RegionCrop, RegionExtractor, get_complete_text
from foxing.sources.base import Inventory
from foxing.sources.scans.source import build_scan_inventory

MAX_BYTES = 4 * 10**9  # of PNG, for all the lines, which are held in memory so that no page is decoded twice


@dataclass(frozen=True)
class LineCrop:
    png: bytes
    margin: int | None
    """None for a scan that is itself one line."""
    template: Sample
    """A sample with the text, the labels and the scan's name."""

    def read_sample(self, padding: float) -> Sample:
        if self.margin is None:
            return replace(self.template, image=decode_image(self.png))
        image, margin = RegionCrop(decode_image(self.png), self.margin).add_padding(padding)
        box = compute_box_polygon(np.array([[margin, margin], np.subtract(get_image_size(image), margin)]))
        block = Region(
            RegionKind.BLOCK,
            box,
            text=self.template.text,
            children=[Region(RegionKind.LINE, box, text=self.template.text)],
        )
        return replace(self.template, image=image, regions=Regions.from_roots([block]))


def build_line_inventory(path: Path) -> Inventory:
    """Extract the lines of the scans at `path`. Each line inherits the unit and the split of its scan."""
    scans = build_scan_inventory([path], {})
    items = []
    total_bytes = 0
    unusable_names = []
    for item in scans.items:
        crops = list(_extract_line_crops(item.content.read_sample()))
        items += [replace(item, content=crop) for crop in crops]
        unusable_names += [] if crops else [item.content.name]
        if (total_bytes := total_bytes + sum(len(crop.png) for crop in crops)) > MAX_BYTES:
            raise InputError(f"{path}: its lines are past the limit of {MAX_BYTES // 10**9} GB; use a part at a time")
    if not items:
        raise InputError(f"{path}: no scan has a transcribed line with its position, or is a single line with its text")
    notes = (
        [f"{len(unusable_names)} scan(s) have no transcribed lines and are not used, such as {unusable_names[0]}"]
        if unusable_names
        else []
    )
    yields = Yields(text=True, regions=any(item.content.margin for item in items), labels=scans.yields.labels)
    return Inventory(yields, items, scans.hashes, [*scans.notes, *notes], pages=scans.pages)


def _extract_line_crops(page: Sample) -> Iterator[LineCrop]:
    template = Sample(np.zeros((1, 1), np.uint8), labels=page.labels, source_id=page.source_id, text=page.text)
    lines = np.flatnonzero(page.regions.kind == RegionKind.LINE).tolist()
    extractor = RegionExtractor(page.image, page.regions)
    if not lines and page.text and "\n" not in page.text and page.size[0] > page.size[1]:
        yield LineCrop(encode_image(page.image), None, template)
    boxes = page.regions.polygons.compute_boxes().reshape(-1, 2, 2)
    areas, visible_areas = (np.diff(corners, axis=1).prod((1, 2)) for corners in (boxes, np.clip(boxes, 0, page.size)))
    for row in lines:
        if (
            (text := get_complete_text(page.regions, row))
            and visible_areas[row] > 0.98 * areas[row]
            and (crop := extractor.extract_region(row))
        ):
            yield LineCrop(encode_image(crop.image), crop.margin, replace(template, text=text))
