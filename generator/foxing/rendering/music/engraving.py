"""Engraves MusicXML. Verovio lays out the page; symbols and staff lines are rasterized separately."""

import re
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
import verovio
from lxml import etree
from resvg_py import svg_to_bytes

from foxing.core import Array, InputError, Size
from foxing.rendering.typesetting.fonts import load_book_fonts

_VEROVIO_STAFF_SPACE = 18  # a staff space, in verovio's units of the page
_TEXT_FONT = "Crimson Text"  # as narrow as Times, for which Verovio reserves space
_NUMBER = re.compile(r"-?[\d.]+")
_CONTROL_POINT_SPACING = 14  # staff spaces between the control points of a staff line

StaffLine = tuple[float, float, float]
"""Left x, right x and y, in pixels."""


@dataclass(frozen=True)
class Engraver:
    """Lays out and renders pages of `size` pixels."""

    size: Size
    staff_space: float
    """Between staff lines, in pixels."""
    font: str
    spacing: float = 0.5
    """From 0 (tight) to 1 (loose): the spacing of notes and staves."""

    def count_pages(self, musicxml: str) -> int:
        return int(self._load_score(musicxml).getPageCount())

    def render_first_page(self, musicxml: str) -> tuple[Array, list[StaffLine]]:
        """Return the coverage (0 to 255) of the symbols of `musicxml`, and the staff lines' positions."""
        page = etree.fromstring(self._load_score(musicxml).renderToSVG(1).encode())
        page.attrib.update({"width": str(self.size[0]), "height": str(self.size[1])})
        lines = self._extract_staff_lines(page)
        # Symbols within text, such as a metronome mark's note, use a music font that is embedded only for browsers.
        for symbol in page.findall(".//{*}tspan[@font-family]"):
            if symbol.get("font-family") in (self.font, "Leipzig", "Bravura"):
                symbol.clear()
            symbol.attrib.pop("font-family", "")
        png = svg_to_bytes(
            svg_string=etree.tostring(page, encoding="unicode"),
            background="#fff",
            skip_system_fonts=True,
            font_files=[str(font.path) for font in load_book_fonts() if font.name == "crimson-text"],
            serif_family=_TEXT_FONT,
        )
        image = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)
        assert image is not None
        return cv2.bitwise_not(cv2.extractChannel(image, 1)), lines

    def _load_score(self, musicxml: str) -> Any:
        verovio.enableLog(verovio.LOG_OFF)
        toolkit = verovio.toolkit(False)
        toolkit.setResourcePath(str(files("verovio") / "data"))  # its default is lost in any thread but the first
        width, height = (round(side * _VEROVIO_STAFF_SPACE / self.staff_space) for side in self.size)
        margins = {f"pageMargin{side}": min(500, width // 22) for side in ("Left", "Right")}
        margins |= {f"pageMargin{side}": min(500, height // 18) for side in ("Top", "Bottom")}
        spacing = {"spacingLinear": 0.2 + 0.12 * self.spacing, "spacingStaff": 9 + round(4 * self.spacing)}
        page = {"pageWidth": width, "pageHeight": height, "header": "none", "footer": "none", "shrinkToFit": True}
        render_options = {"font": self.font, "smuflTextFont": "none", "svgFormatRaw": True, "justifyVertically": True}
        toolkit.setOptions(margins | spacing | page | render_options | {"inputFrom": "musicxml", "stemWidth": 0.26})
        if not toolkit.loadData(musicxml) or not toolkit.getPageCount():
            raise InputError("verovio cannot engrave it")
        return toolkit

    def _extract_staff_lines(self, page: etree._Element) -> list[StaffLine]:
        """Remove the per-measure staff line segments from `page`, and return them merged."""
        frame = page.find("{*}svg")
        margin = page.find("{*}svg/{*}g")
        assert frame is not None
        assert margin is not None
        frame.set("preserveAspectRatio", "xMinYMin")
        scale = np.divide(self.size, _parse_numbers(frame.get("viewBox", ""))[2:]).min()
        (x, y) = _parse_numbers(margin.get("transform", ""))
        runs = defaultdict[float, list[list[float]]](list)
        for staff in margin.findall(".//{*}g[@class='staff']"):
            for path in staff.findall("{*}path"):
                left, height, right, _ = _parse_numbers(path.get("d", ""))
                if runs[height] and abs(left - runs[height][-1][1]) < 10:
                    runs[height][-1][1] = right
                else:
                    runs[height].append([left, right])
                staff.remove(path)
        return [
            ((x + left) * scale, (x + right) * scale, (y + height) * scale)
            for height in sorted(runs)
            for left, right in runs[height]
        ]


def render_staff_lines(
    engraver: Engraver, lines: list[StaffLine], thickness: float, unevenness: float, rng: np.random.Generator
) -> tuple[Array, list[Array]]:
    """Return the coverage (0 to 255) of the staff lines, and the polyline of each.

    Args:
        engraver: Supplies the page size and the staff space.
        lines: The nominal position of each line.
        thickness: The mean line thickness in pixels.
        unevenness: From 0 to 1, the amplitude of the noise in position and thickness.
        rng: The source of that noise.
    """
    (width, height) = engraver.size
    polylines = []
    coverage = np.zeros((height, width), np.uint8)
    for left, right, y in lines:
        xs = np.linspace(left, right, 2 + int((right - left) / (_CONTROL_POINT_SPACING * engraver.staff_space)))
        drift, width_noise = unevenness * rng.uniform(-1, 1, (2, len(xs)))
        ys = y + 0.04 * engraver.staff_space * drift
        columns = np.arange(max(round(left), 0), min(round(right), width))
        centre_y = np.interp(columns + 0.5, xs, ys)
        half_thickness = np.maximum(np.interp(columns + 0.5, xs, thickness * (1 + 0.3 * width_noise)), 1.1) / 2
        max_offset = 0.04 * engraver.staff_space + thickness + 1
        rows = np.arange(max(int(y - max_offset), 0), min(int(y + max_offset) + 1, height))[:, None]
        if rows.size and columns.size:
            fraction = np.clip(
                np.minimum(rows + 1, centre_y + half_thickness) - np.maximum(rows, centre_y - half_thickness), 0, 1
            )
            window = coverage[rows[0, 0] : rows[-1, 0] + 1, columns[0] : columns[-1] + 1]
            np.maximum(window, (255 * fraction + 0.5).astype(np.uint8), out=window)
            polylines.append(np.column_stack([xs, ys]))
    return coverage, polylines


def _parse_numbers(text: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(text)]
