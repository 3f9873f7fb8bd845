"""Handwritten words, as pen trajectories and images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, InputError, Region, RegionKind, Regions, Sample, Yields
from foxing.formats import find_ink_files, read_ink, read_words
from foxing.pen import Alphabet, WriterStyle, extract_alphabets, load_common_words, load_stroke_font, render_coverage
from foxing.runtime import compute_file_sha256
from foxing.sources.base import Inventory, Item, Source

_MARGIN = 0.8  # x-heights
_UNIT_OCTAGON = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


class Pen(Source):
    """Handwritten words, each in a new writer style: the strokes, their image, and each letter's position."""

    name: ClassVar[str] = "pen"
    takes: ClassVar[dict[str, str]] = {"typeset": "words", "scans": "letters"}

    words: Path | None = None
    """A text file of the words to write. Default: a thousand common English ones."""
    letters: Path | None = None
    """UNIPEN or InkML files with labelled letters, which replace those of the stroke font."""
    size: float = Field(default=32, ge=6, le=100)
    """The x-height, in pixels."""
    nib: float = Field(default=0.1, gt=0, le=0.4)
    """The stroke width, as a fraction of `size`."""
    slant: float | None = Field(default=None, ge=-45, le=55)
    """Degrees to the right. By default, this and the next three keys are sampled for each writer style."""
    speed: float | None = Field(default=None, ge=2, le=50)
    """X-heights per second. A higher speed gives smoother corners and fewer points."""
    joins: float | None = Field(default=None, ge=0, le=1)
    """The fraction of lowercase letters that are joined to the next."""
    delayed: float | None = Field(default=None, ge=0, le=1)
    """The fraction of dots and bars that are written after the rest of the word."""

    def inventory(self) -> Inventory:
        words = read_words(self.words) if self.words else load_common_words()
        alphabets = extract_alphabets(read_ink(self.letters)) if self.letters else {}
        if self.letters and not alphabets:
            raise InputError(f"{self.letters}: has words, but no letter is labelled in them or alone")
        required = set("".join(words))
        notes = []
        for writer, alphabet in alphabets.items() or [("", {})]:
            if missing := "".join(sorted(required - alphabet.keys() - load_stroke_font().keys())):
                hint = f"nor has {writer} written them" if writer else "give samples of them in `letters`"
                raise InputError(f"{self.words}: the stroke font lacks the characters {missing[:40]}; {hint}")
        if incomplete_count := sum(bool(required - alphabet.keys()) for alphabet in alphabets.values()):
            notes.append(
                f"{incomplete_count} of {len(alphabets)} writer(s) lack some letters, which the stroke font supplies"
            )
        files = [*([self.words] if self.words else []), *(find_ink_files(self.letters) if self.letters else [])]
        return Inventory(
            Yields(text=True, regions=True, strokes=True, masks=frozenset({"ink"})),
            [Item(writer, (words, alphabet)) for writer, alphabet in alphabets.items()] or [Item(None, (words, None))],
            {f"{index}/{file.name}": compute_file_sha256(file) for index, file in enumerate(files)},
            notes,
        )

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        words: Sequence[str]
        alphabet: Alphabet | None
        words, alphabet = item.content if item else (load_common_words(), None)
        overrides = self.model_dump(include={"slant", "speed", "joins", "delayed"}, exclude_none=True)
        writing = replace(WriterStyle.sample_style(rng), **overrides).write_word(
            words[rng.integers(len(words))], rng, alphabet
        )
        origin = writing.trajectory.points.min(0) - _MARGIN
        path = replace(writing.trajectory, points=(writing.trajectory.points - origin) * self.size)
        width, height = np.ceil(path.points.max(0) + _MARGIN * self.size).astype(int).tolist()
        coverage = render_coverage(path, (width, height), self.nib * self.size)
        radius = self.nib * self.size / 2 + 1
        paper = rng.uniform(225, 255)
        ink = rng.uniform(10, 70)
        glyphs = [
            Region(RegionKind.GLYPH, _compute_padded_hull(path.points[writing.letters == index], radius), text=letter)
            for index, letter in enumerate(writing.text)
        ]
        baseline = np.array([[_MARGIN * self.size, 0], [width - _MARGIN * self.size, 0]]) - (0, origin[1] * self.size)
        return Sample(
            np.round(paper + (ink - paper) / 255 * coverage).astype(np.uint8),
            masks={"ink": coverage > 127},
            regions=Regions.from_roots(
                [
                    Region(
                        RegionKind.WORD,
                        _compute_padded_hull(path.points, radius),
                        baseline,
                        writing.text,
                        children=glyphs,
                    )
                ]
            ),
            keypoints=path.points,
            strokes=np.column_stack([path.strokes, path.seconds, writing.letters]),
            text=writing.text,
            source_id=item.unit if item else None,
        )

    def accepts_sample(self, sample: Sample, testing: bool | None) -> bool:
        """Reject a partly occluded word, which would be in the strokes but not in the text."""
        return bool(sample.text)


def _compute_padded_hull(points: Array, radius: float) -> Array:
    inner = cv2.convexHull(points.astype(np.float32))
    outer: Array = cv2.convexHull((inner + 1.1 * radius * _UNIT_OCTAGON).reshape(-1, 2).astype(np.float32))
    return outer[:, 0]
