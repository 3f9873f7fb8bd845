"""Pages of music, with a mask of the staff lines and one of the symbols."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256 as digest
from pathlib import Path
from typing import ClassVar, Literal, get_args

import cv2
import numpy as np
from pydantic import Field, model_validator

from foxing.core import (
    Array,
    ErrorCollector,
    InputError,
    Region,
    RegionKind,
    Regions,
    Sample,
    Size,
    Yields,
    validate_image_size,
)
from foxing.formats import get_image_suffixes
from foxing.imaging import analyse_ink
from foxing.rendering import (
    MUSICXML_SUFFIXES,
    Engraver,
    generate_score,
    read_score,
    render_staff_lines,
    serialise_score,
    split_score,
)
from foxing.runtime import compute_file_sha256, list_files_recursively, to_printable_name
from foxing.sources.base import Inventory, Item, Source, group_by_shared_keys
from foxing.sources.scans.matching import SPLIT_ALIASES, normalise_name
from foxing.sources.scans.reader import Scan
from foxing.sources.scans.source import build_scan_inventory

MusicFont = Literal["Leipzig", "Bravura", "Gootville", "Leland", "Petaluma"]
_MASK_YIELDS = Yields(masks=frozenset({"ink", "staff", "symbols"}))
_MASK_DIRECTORIES = {"staff": ("staff", "staves", "staff_lines", "gt"), "symbols": ("symbols", "symbol")}
_STAFF_SPACE_RANGE = (1.8, 2.4)  # mm
_MIN_STAFF_SPACE = 5  # pixels


@dataclass(frozen=True)
class _Excerpt:
    name: str
    compressed: bytes
    """Its MusicXML, deflated."""


class Scores(Source):
    """Music engraved from generated or your own MusicXML, or your scans of music, with staff and symbol masks."""

    name: ClassVar[str] = "scores"
    path_priority: ClassVar[int] = 30
    takes: ClassVar[Mapping[str, str]] = {"scans": "path"}

    path: Path | None = None
    """A MusicXML file or directory; or a directory of scans, with masks in `staff/`, `symbols/` or both."""
    width: float = Field(default=297, ge=40, le=1000)
    """The width of an engraved page, in millimetres."""
    height: float = Field(default=210, ge=20, le=1000)
    """The height of an engraved page, in millimetres."""
    dpi: float = Field(default=300, ge=72, le=1200)
    """Pixels per inch."""
    staff_space: float | None = Field(default=None, ge=1, le=5)
    """From one staff line to the next, in millimetres. Default: 1.8 to 2.4."""
    line_thickness: float | None = Field(default=None, ge=0.04, le=0.3)
    """Of a staff line, in staff spaces. Default: 0.09 to 0.16."""
    unevenness: float = Field(default=0.5, ge=0, le=1)
    """The noise in the position and thickness of staff lines: 0 is straight and uniform."""
    font: MusicFont | None = None
    """The music font; Petaluma looks handwritten. Default: a random one."""
    paper: int = Field(default=255, ge=128, le=255)
    """The paper's grey level."""
    ink: int = Field(default=0, ge=0, le=100)
    """The ink's grey level."""

    @model_validator(mode="after")
    def _validate_resolution(self) -> "Scores":
        validate_image_size(self.size, "width, height and dpi")
        if (self.staff_space or _STAFF_SPACE_RANGE[0]) * self.dpi / 25.4 < _MIN_STAFF_SPACE:
            raise ValueError(
                f"dpi: staff lines would be under {_MIN_STAFF_SPACE} pixels apart; raise it or staff_space"
            )
        return self

    @property
    def size(self) -> Size:
        return round(self.width / 25.4 * self.dpi), round(self.height / 25.4 * self.dpi)

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        return path.suffix.lower() in (".musicxml", ".mxl")

    def inventory(self) -> Inventory:
        engraved_yields = _MASK_YIELDS | Yields(regions=True)
        if self.path is None:
            return Inventory(engraved_yields)
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or directory")
        root = self.path if self.path.is_dir() else self.path.parent
        directories = {normalise_name(entry.name): entry.name for entry in root.iterdir() if entry.is_dir()}
        masks = {
            key: directories[name]
            for key, names in _MASK_DIRECTORIES.items()
            for name in names[::-1]
            if name in directories
        }
        files = list_files_recursively(root) if self.path.is_dir() else [self.path]
        if masks and any(file.suffix.lower() in get_image_suffixes() for file in files):
            return _build_score_scan_inventory(self.path, masks)
        items, hashes = self._create_excerpt_items(
            root, [file for file in files if file.suffix.lower() in MUSICXML_SUFFIXES]
        )
        if not items:
            raise InputError(
                f"{self.path}: holds neither MusicXML ({', '.join(MUSICXML_SUFFIXES)}) nor scans with masks; "
                "a scan's masks have its name, and are in a directory called staff or symbols"
            )
        return Inventory(engraved_yields, items, hashes)

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        if item and isinstance(item.content, Scan):
            return _complete_masks(item.content.read_sample())
        space, thickness, font, spacing = rng.uniform(
            (_STAFF_SPACE_RANGE[0], 0.09, 0, 0), (_STAFF_SPACE_RANGE[1], 0.16, 5, 1)
        ).tolist()
        pixels = (self.staff_space or space) * self.dpi / 25.4
        engraver = Engraver(self.size, pixels, self.font or get_args(MusicFont)[int(font)], spacing)
        music_rng, lines_rng = rng.spawn(2)
        if item:
            music = zlib.decompress(item.content.compressed).decode()
        else:
            music = generate_score(0.9 * self.size[0] / pixels, 0.9 * self.size[1] / pixels, music_rng)
        symbols, lines = engraver.render_first_page(music)
        staff, polylines = render_staff_lines(
            engraver, lines, (self.line_thickness or thickness) * pixels, self.unevenness, lines_rng
        )
        coverage = cv2.max(symbols, staff)
        ink = coverage > 127
        symbol_mask = symbols > 127
        return Sample(
            cv2.LUT(coverage, np.linspace(self.paper, self.ink, 256).round().astype(np.uint8)),
            masks={"ink": ink, "staff": ink & ~symbol_mask, "symbols": symbol_mask},
            regions=Regions.from_roots(
                [_create_staff_line_region(polyline, 0.12 * pixels + 1) for polyline in polylines]
            ),
            source_id=item.content.name if item else None,
        )

    def _create_excerpt_items(self, root: Path, files: list[Path]) -> tuple[list[Item], dict[str, str]]:
        """Return items of about a page each, and file hashes. Files with the same stem or content are one unit."""
        engraver = Engraver(self.size, (self.staff_space or _STAFF_SPACE_RANGE[1]) * self.dpi / 25.4, "Leipzig")
        errors = ErrorCollector()
        pages = dict[str, list[bytes]]()
        hashes = dict[str, str]()
        link_keys = dict[str, list[str]]()
        keys: dict[str, str] = {}
        for file in files:
            name = to_printable_name(file.relative_to(root).as_posix())
            score = None
            with errors.catch_errors():
                score = read_score(file)
            if score is None:
                continue
            hashes[name] = compute_file_sha256(file)
            musicxml = serialise_score(score)
            keys[name] = f"music {digest(musicxml.encode()).hexdigest()}"
            link_keys[name] = [f"stem {normalise_name(name.rpartition('.')[0])}", keys[name]]
            with errors.catch_errors(f"{file}: "):
                pages[name] = [
                    zlib.compress(text.encode()) for text in split_score(score, engraver.count_pages(musicxml))
                ]
        errors.raise_errors()
        items = []
        units = group_by_shared_keys(link_keys.items())
        for name, compressed_pages in pages.items():
            split = next(filter(None, map(SPLIT_ALIASES.get, normalise_name(name).split("/")[:-1])), None)
            excerpts = (_Excerpt(f"{name}#{number}", excerpt) for number, excerpt in enumerate(compressed_pages, 1))
            items += [Item(units[name], excerpt, split, key=keys[units[name]], name=name) for excerpt in excerpts]
        return items, hashes


def _create_staff_line_region(polyline: Array, half_height: float) -> Region:
    return Region(
        RegionKind.STAFF_LINE,
        np.concatenate([polyline - (0, half_height), np.add(polyline[::-1], (0, half_height))]),
        polyline,
    )


def _build_score_scan_inventory(path: Path, masks: Mapping[str, str]) -> Inventory:
    inventory = build_scan_inventory([path], masks)
    errors = ErrorCollector()
    for item in inventory.items:
        if not (present_keys := set(masks) & set(item.content.files.masks)):
            errors.add_error(f"{item.content.files.image}: has no mask in {' or '.join(masks.values())}; give it one")
        for key in (key for key in present_keys if not item.content.mask_encodings[key].is_binary):
            errors.add_error(f"{path / masks[key]}: its masks must be black and white")
    errors.raise_errors()
    return replace(inventory, yields=inventory.yields | _MASK_YIELDS)


def _complete_masks(scan: Sample) -> Sample:
    """Make `scan` dark on light, and infer its missing mask. Pixels in both masks belong to the symbols."""
    analysis = analyse_ink(scan.image)
    staff = scan.masks.get("staff")
    symbols = scan.masks.get("symbols")
    symbols = analysis.mask & ~scan.masks["staff"] if symbols is None else symbols
    staff = (analysis.mask if staff is None else staff) & ~symbols
    masks = {"ink": analysis.mask | staff | symbols, **scan.masks, "staff": staff, "symbols": symbols}
    return replace(scan, image=cv2.bitwise_not(scan.image) if analysis.is_negative else scan.image, masks=masks)
