"""The base class of the sources that typeset text: their text, font, ink and paper parameters."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor
from pydantic import Field, field_validator, model_validator

from foxing.core import Array, ErrorCollector, InputError, OneOrMany, Regions, Sample, Yields, get_image_size
from foxing.ground_truth import Effect, apply_effect, transcribe_regions
from foxing.rendering import (
    PASSAGE_LENGTH,
    TEXT_SUFFIXES,
    Font,
    FontStack,
    Paragraph,
    blend_ink,
    find_fallback_fonts,
    group_passages,
    load_book_fonts,
    normalise_printed_text,
    open_fonts,
    read_paragraphs,
    split_graphemes,
)
from foxing.rendering.typesetting import images
from foxing.runtime import compute_file_sha256, expand_paths, to_printable_name
from foxing.sources.base import Inventory, Item, Source

DEFAULT_FONT_SIZES = (11.0, 11.5, 12.0, 12.5, 13.0)  # points
_MIN_EM = 8  # px
_MAX_CLUSTER_LENGTH = 100


class TextStyle(NamedTuple):
    font_stack: FontStack
    points: float
    em: float


class TextSource(Source):
    """A source that typesets text in fonts."""

    text: OneOrMany[Path] = ()
    """UTF-8 text or Markdown files, or directories of .txt and .md files. Default: generated English-like prose."""
    language: str | None = Field(default=None, pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,2}$")
    """The text's language, such as `de`, `ur` or `zh-Hans`. It selects letter forms and hyphenation."""
    fonts: OneOrMany[Path] = ()
    """Font files, directories or built-in names; each sample uses a random one. Default: four book fonts."""
    font_size: float | None = Field(default=None, ge=4, le=200)
    """In points. Default: 11 to 13."""
    dpi: float = Field(default=300.0, ge=50, le=2400)
    """Pixels per inch."""
    paper: int = Field(default=238, ge=0, le=255)
    """The paper's grey level."""
    ink: int = Field(default=28, ge=0, le=255)
    """The ink's grey level."""
    paper_colour: str | None = None
    """A CSS colour, such as `ivory` or `#f2e8d0`, which overrides `paper`."""
    ink_colour: str | None = None
    """A CSS colour, which overrides `ink`."""
    backgrounds: OneOrMany[Path] = ()
    """Image files or directories that replace plain paper; they must contain no text. Splits share none."""
    colour: bool | None = None
    """Generate RGB images, so that degradations can add colour. Default: true if any colour or image is given."""

    @field_validator("paper_colour", "ink_colour")
    @classmethod
    def _validate_colour(cls, name: str | None) -> str | None:
        try:
            if name is not None:
                ImageColor.getrgb(name)
        except ValueError:
            raise ValueError(f"{name!r} is not a colour; write a name such as 'ivory', or '#f2e8d0'") from None
        return name

    @model_validator(mode="after")
    def _validate_legibility(self) -> "TextSource":
        if (self.font_size or DEFAULT_FONT_SIZES[0]) * self.dpi / 72 < _MIN_EM:
            raise ValueError(f"font_size: the type would be under {_MIN_EM} pixels high; raise it or dpi")
        paper, ink = self._resolve_colours(False)
        if not self.backgrounds and abs(paper[0] - ink[0]) < 8:
            raise ValueError(f"{'ink_colour' if self.ink_colour else 'ink'}: too close to the paper's grey to be seen")
        return self

    def dealt(self) -> dict[str, list[Path]]:
        return {key: images.list_images(paths) for key, paths in self.get_image_parameters().items() if paths}

    def get_image_parameters(self) -> dict[str, tuple[Path, ...]]:
        """The parameters that name images."""
        return {"backgrounds": self.backgrounds}

    @property
    def is_colour(self) -> bool:
        has_colour_input = bool(self.paper_colour or self.ink_colour or any(self.get_image_parameters().values()))
        return has_colour_input if self.colour is None else self.colour

    def build_inventory(
        self, create_items: Callable[[list[Paragraph]], list[Item]], split_lines: bool = False
    ) -> Inventory:
        """Validate the inputs, and call `create_items` on each file's paragraphs. See `read_paragraphs` for
        `split_lines`.
        """
        errors = ErrorCollector()
        items = list[Item]()
        notes = list[str]()
        fonts = load_book_fonts()
        files = list[Path]()
        with errors.catch_errors():
            fonts = open_fonts(self.fonts) or fonts
        with errors.catch_errors():
            files = expand_paths(self.text, TEXT_SUFFIXES)
        used_fonts = dict.fromkeys(fonts)
        for path in files:
            with errors.catch_errors():
                paragraphs = read_paragraphs(path, split_lines)
                with errors.catch_errors(f"{path}: "):
                    uncovered, fallback_fonts = _find_missing_clusters(paragraphs, fonts)
                    used_fonts |= dict.fromkeys(
                        font for font in fallback_fonts if any(map(font.covers_text, uncovered))
                    )
                    if uncovered and self.fonts:
                        notes.append(
                            f"{path.name}: your fonts lack {' '.join(uncovered[:20])}; a built-in fallback font is used"
                        )
                items += create_items(paragraphs)
        images.list_images.cache_clear()
        images.read_image.cache_clear()
        with errors.catch_errors():
            for path in (path for paths in self.dealt().values() for path in paths):
                with errors.catch_errors():
                    images.read_image(path, self.is_colour)
        errors.raise_errors()
        hashes = {
            to_printable_name(f"{n}/{path.name}"): compute_file_sha256(path)
            for n, path in enumerate(files + [f.path for f in used_fonts])
        }
        yields = Yields(text=True, regions=True, masks=frozenset({"ink"}), labels={"font": str, "font_size": float})
        return Inventory(yields, items, hashes, notes)

    def sample_style(self, text: str, rng: np.random.Generator) -> TextStyle:
        """Sample a font size, and one of the fonts that cover most of `text`."""
        fonts, fallback_fonts = _select_fonts(text, open_fonts(self.fonts) or load_book_fonts())
        font = fonts[rng.integers(len(fonts))]
        sampled_size = DEFAULT_FONT_SIZES[rng.integers(len(DEFAULT_FONT_SIZES))]
        points = self.font_size or sampled_size
        em = points * self.dpi / 72
        font_stack = FontStack(tuple(dict.fromkeys((font, *fallback_fonts))), self.language or "und")
        return TextStyle(font_stack, points, round(em * 4) / 4)  # quantised, so that glyph bitmaps are reused

    def render_sample(
        self,
        coverage: Array,
        regions: Regions,
        style: TextStyle,
        rng: np.random.Generator,
        pictures: Iterable[tuple[Array, int, int]] = (),
        scale_background: bool = True,
    ) -> Sample:
        """Composite the ink onto paper or a background.

        Args:
            coverage: The ink's coverage, from 0 to 255.
            regions: The ground truth of the text.
            style: Supplies the `font` and `font_size` labels.
            rng: Samples the background and its crop.
            pictures: Images to composite, each with its left and top.
            scale_background: Scale a background to the image, instead of cropping it unscaled.
        """
        colour = self.is_colour
        illegible = None
        paper, ink = self._resolve_colours(colour)
        if self.backgrounds:
            paths = images.list_images(self.backgrounds)
            image = images.sample_crop(
                images.read_image(paths[rng.integers(len(paths))], colour),
                get_image_size(coverage),
                scale_background,
                rng,
            )
            illegible = images.find_low_contrast_pixels(self._resolve_colours(False)[1][0], image)
            blend_ink(np.atleast_3d(image), coverage, np.array(ink))
        else:
            table = np.linspace(paper, ink, 256).round().astype(np.uint8)
            if np.ptp(table, axis=1).any():
                image = cv2.LUT(images.convert_colour_mode(coverage, True), table[None])
            else:
                image = images.convert_colour_mode(cv2.LUT(coverage, table[:, 0].copy()), colour)
        for picture, left, top in pictures:
            window = image[top : top + picture.shape[0], left : left + picture.shape[1]]
            window[:] = (
                picture if paper < ink and not self.backgrounds else cv2.multiply(window, picture, scale=1 / 255)
            )
        labels: dict[str, str | float] = {
            "font": to_printable_name(style.font_stack.fonts[0].name),
            "font_size": style.points,
        }
        sample = Sample(
            image, masks={"ink": coverage >= 128}, regions=regions, text=transcribe_regions(regions), labels=labels
        )
        if not self.backgrounds:
            return sample
        # The ink alone is the reference against which its legibility on the background is measured.
        return apply_effect(replace(sample, image=coverage), Effect(image=image, cover=illegible))

    def _resolve_colours(self, colour: bool) -> tuple[list[int], list[int]]:
        """Return the paper and ink values, with three channels if `colour`, else one."""

        def resolve_colour(name: str | None, grey: int) -> list[int]:
            value = ImageColor.getcolor(name, "RGB" if colour else "L") if name else grey
            return [*map(int, np.resize(value, 3 if colour else 1))]

        return resolve_colour(self.paper_colour, self.paper), resolve_colour(self.ink_colour, self.ink)


def create_passage_items(paragraphs: Iterable[Paragraph], min_length: int = PASSAGE_LENGTH) -> list[Item]:
    """Group `paragraphs` into passages of at least `min_length`, each an item whose unit is the hash of its text."""
    items = []
    for passage in group_passages(paragraphs, min_length):
        text = "\n".join(paragraph.text for paragraph in passage)
        items.append(Item(sha256(text.encode()).hexdigest(), passage))
    return items


@lru_cache(64)
def _select_fonts(text: str, fonts: tuple[Font, ...]) -> tuple[tuple[Font, ...], tuple[Font, ...]]:
    """Return the fonts that cover at least half of the letters of `text` (else the best one), and all fallbacks."""
    fallback_fonts = (*fonts, *find_fallback_fonts(fonts, _collect_clusters([text])))
    letters = Counter(filter(str.isalpha, text))
    counts = {
        font: sum(count for letter, count in letters.items() if font.has_character(letter)) for font in fallback_fonts
    }
    suitable_fonts = tuple(font for font in fonts if 2 * counts[font] >= letters.total())
    return suitable_fonts or (max(counts, key=counts.__getitem__),), fallback_fonts


def _collect_clusters(texts: Iterable[str]) -> set[str]:
    """Split each word separately, as shaping does: a combining mark after a space is a cluster of its own."""
    words = {word for text in texts for word in normalise_printed_text(text).split()}
    return {cluster for word in words for cluster in split_graphemes(word)}


def _find_missing_clusters(paragraphs: list[Paragraph], fonts: tuple[Font, ...]) -> tuple[list[str], tuple[Font, ...]]:
    """Return the clusters that `fonts` lack, and the fallback fonts. Raises if no fallback covers one."""
    clusters = _collect_clusters(paragraph.text for paragraph in paragraphs)
    if len(longest := max(clusters, key=len, default="")) > _MAX_CLUSTER_LENGTH:
        raise InputError(f"a {longest[0]!r} is past the limit of {_MAX_CLUSTER_LENGTH} marks on one letter")
    uncovered = sorted(cluster for cluster in clusters if not any(font.covers_text(cluster) for font in fonts))
    fallback_fonts = find_fallback_fonts(fonts, uncovered)
    if missing := [cluster for cluster in uncovered if not any(font.covers_text(cluster) for font in fallback_fonts)]:
        description = ", ".join(f"{cluster!r} (U+{ord(cluster[0]):04X})" for cluster in missing[:8])
        suffix = f" and {len(missing) - 8} more" if missing[8:] else ""
        raise InputError(f"no font has {description}{suffix}; add one that does under `fonts`")
    return uncovered, fallback_fonts
