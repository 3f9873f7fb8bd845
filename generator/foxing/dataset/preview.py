"""Contact sheets: a thumbnail and a full-resolution detail of each sample, optionally with its ground truth."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from foxing.core import Array, InputError, RegionKind, Sample, get_image_size, to_rgb
from foxing.formats import CONTACT_SHEET_COMMENT, is_contact_sheet
from foxing.imaging import analyse_ink
from foxing.rendering import load_book_fonts
from foxing.runtime import check_output_file, open_atomic_path

_CELL_WIDTH = 400
_PAGE_HEIGHT = 566
_DETAIL_HEIGHT = 160
_CAPTION_HEIGHT = 70
_GAP = 12
_COLOURS: dict[str, tuple[int, int, int]] = {
    RegionKind.BLOCK: (0, 90, 220),
    RegionKind.LINE: (0, 150, 60),
    RegionKind.WORD: (230, 40, 40),
}
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_DEFAULT_COLOUR = (200, 0, 200)
_BACKGROUND_COLOUR = (36, 34, 32)
_TEXT_COLOUR = (235, 230, 220)


def render_contact_sheet(samples: Iterable[Sample], columns: int = 6, show_ground_truth: bool = False) -> Array:
    """Return an RGB grid of `samples` with up to `columns` columns. `show_ground_truth` overlays their ground truth.

    Only one sample is in memory at full size at a time.
    """
    cells = [np.asarray(_render_cell(sample, show_ground_truth)) for sample in samples]
    columns = min(columns, len(cells))
    height = max(map(len, cells)) + _GAP
    sheet = np.full(
        (-(-len(cells) // columns) * height + _GAP, columns * (_CELL_WIDTH + _GAP) + _GAP, 3),
        _BACKGROUND_COLOUR,
        np.uint8,
    )
    for index, cell in enumerate(cells):
        left = _GAP + index % columns * (_CELL_WIDTH + _GAP)
        top = _GAP + index // columns * height
        sheet[top : top + len(cell), left : left + _CELL_WIDTH] = cell
    return sheet


def validate_contact_sheet_path(path: Path, overwrite: bool | None = None) -> None:
    """Raise `InputError` unless a contact sheet may be written to `path`; see `check_output_file`."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: must end in .png or .jpg")
    check_output_file(path, overwrite, is_contact_sheet)


def save_contact_sheet(sheet: Array, path: Path, overwrite: bool | None = None) -> None:
    """Write `sheet` to `path`, with a comment that lets scan discovery skip it and a later preview replace it."""
    validate_contact_sheet_path(path, overwrite)
    png_metadata = PngInfo()
    png_metadata.add_text("comment", CONTACT_SHEET_COMMENT)
    with open_atomic_path(path) as staging_path:
        Image.fromarray(sheet).save(
            staging_path,
            _FORMATS[path.suffix.lower()],
            quality=90,
            compress_level=3,
            pnginfo=png_metadata,
            comment=CONTACT_SHEET_COMMENT,
        )


def select_evenly_spaced_indexes(total: int, count: int) -> Iterator[int]:
    """Yield up to `count` evenly spaced indexes from `range(total)`."""
    return (index * total // min(count, total) for index in range(min(count, total)))


def _render_cell(sample: Sample, show_ground_truth: bool) -> Image.Image:
    image = to_rgb(sample.image)
    scale = min(_CELL_WIDTH / sample.size[0], _PAGE_HEIGHT / sample.size[1])
    size = (max(1, round(sample.size[0] * scale)), max(1, round(sample.size[1] * scale)))
    thumbnail = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    has_detail = scale < 0.7  # a small image needs no detail crop
    left, top = _find_detail_origin(sample) if has_detail else (0, 0)
    detail = image[top : top + _DETAIL_HEIGHT * has_detail, left : left + _CELL_WIDTH].copy()
    if show_ground_truth:
        draw_ground_truth(thumbnail, sample, scale, (0, 0), skip=(RegionKind.WORD, RegionKind.GLYPH))
    if show_ground_truth and len(detail):
        draw_ground_truth(detail, sample, 1, (left, top), skip=(RegionKind.GLYPH,))
    cell = Image.new("RGB", (_CELL_WIDTH, _CAPTION_HEIGHT + len(detail) + 4 + size[1]), _BACKGROUND_COLOUR)
    if len(detail):
        cell.paste(Image.fromarray(detail), ((_CELL_WIDTH - get_image_size(detail)[0]) // 2, _CAPTION_HEIGHT))
    cell.paste(Image.fromarray(thumbnail), ((_CELL_WIDTH - size[0]) // 2, _CAPTION_HEIGHT + len(detail) + 4))
    applied_steps = [step for step in sample.history if step.values.get("level")]
    steps = ", ".join(_describe_step(step.name, step.values, sample.level) for step in applied_steps) or "clean"
    steps = f"{sample.labels['type']}, {steps}".removesuffix(", clean") if sample.labels.get("type") else steps
    level = f", level {sample.level:.2g}" if sample.level else ""
    caption = [
        f"{sample.id or sample.source_id or ''}{level}",
        *textwrap.wrap(steps, 56, max_lines=3, placeholder=" ..."),
    ]
    font = ImageFont.truetype(load_book_fonts()[-1].path, 13)
    ImageDraw.Draw(cell).multiline_text((0, 0), "\n".join(caption), _TEXT_COLOUR, font)
    return cell


def _describe_step(name: str, values: Any, sample_level: float | None) -> str:
    level = "" if values["level"] == sample_level else f" level {values['level']:.2g}"
    return name + level + (f" ({values['sheet']})" if values.get("sheet") else "")


def _find_detail_origin(sample: Sample) -> tuple[int, int]:
    """Return the top left corner of a crop centred on the middle line of text, or else on the median ink pixel."""
    if len(line_rows := np.flatnonzero(sample.regions.kind == RegionKind.LINE)):
        x, y = sample.regions.polygons[line_rows[len(line_rows) // 2]].mean(0)
    else:
        ink = np.flatnonzero(analyse_ink(sample.image).mask)
        y, x = divmod(ink[len(ink) // 2] if len(ink) else 0, sample.size[0])
    corner = np.clip(
        [x - _CELL_WIDTH / 2, y - _DETAIL_HEIGHT / 2],
        0,
        np.maximum(np.subtract(sample.size, (_CELL_WIDTH, _DETAIL_HEIGHT)), 0),
    )
    return int(corner[0]), int(corner[1])


def draw_ground_truth(
    image: Array, sample: Sample, scale: float, origin: tuple[int, int], skip: tuple[str, ...]
) -> None:
    """Draw the regions and keypoints of `sample` on `image`, in place.

    Args:
        image: An RGB crop or thumbnail of the sample's image.
        sample: Supplies the ground truth.
        scale: The number of pixels of `image` for each pixel of the sample.
        origin: The top left corner of `image`, in the sample's coordinates.
        skip: The region kinds to omit.
    """

    def to_fixed_point(points: Array) -> Array:
        return np.round(((points - origin) * scale - 0.5) * 16).astype(np.int32)

    for row, kind in enumerate(sample.regions.kind):
        if kind not in (*skip, RegionKind.SCENE, RegionKind.VISIBLE_PART) and not kind.endswith("_spot"):
            polygon = sample.regions.polygons[row]
            if kind == RegionKind.PIECE:  # draw its box, since an outline would cover a small object
                polygon = np.concatenate([polygon.min(0), polygon.max(0)])[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
            outline = [to_fixed_point(polygon)]
            cv2.polylines(image, outline, True, _COLOURS.get(kind, _DEFAULT_COLOUR), 1, cv2.LINE_AA, shift=4)
    for x, y in to_fixed_point(sample.keypoints[np.isfinite(sample.keypoints).all(1)]).tolist():
        cv2.circle(image, (x, y), 40, _DEFAULT_COLOUR, -1, cv2.LINE_AA, shift=4)
