"""New text on the user's scans, rendered with glyphs extracted from them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from foxing.core import ErrorCollector, InputError, OneOrMany, Sample, Yields, iterate_uniform_values
from foxing.rendering import (
    TEXT_SUFFIXES,
    PageTemplate,
    Passage,
    normalise_printed_text,
    read_paragraphs,
    split_at_line_breaks,
    split_graphemes,
)
from foxing.runtime import compute_file_sha256, expand_paths, to_printable_name
from foxing.sources.base import Inventory, Item, Source
from foxing.sources.scans.reader import Scan
from foxing.sources.scans.source import build_scan_inventory
from foxing.sources.text_source import create_passage_items

_MAX_LISTED_CLUSTERS = 30


@dataclass(frozen=True)
class _TemplateKey:
    """A scan, hashed by its name and the inputs' hash, so that a worker builds its template only once."""

    scan: Scan = field(compare=False)
    name: str
    version: int


class Reset(Source):
    """New text on your scan's paper, in glyphs extracted from it. The scans need glyph-level ground truth."""

    name: ClassVar[str] = "reset"
    takes: ClassVar[dict[str, str]] = {"scans": "path", "typeset": "text"}

    path: Path
    """A scan or a directory of scans, with a position and a text for each glyph."""
    text: OneOrMany[Path] = ()
    """UTF-8 files, or directories of .txt and .md files. Default: each scan's own words, in random order."""

    def inventory(self) -> Inventory:
        scans = build_scan_inventory([self.path], {}, region_kind="glyph")
        errors = ErrorCollector()
        files = expand_paths(self.text, TEXT_SUFFIXES)
        version = hash(tuple(scans.hashes.values()))
        texts = list[Item]()
        for path in files:
            with errors.catch_errors():
                texts += create_passage_items(read_paragraphs(path))
        required = {
            cluster for text in texts for word in _split_words(text.content) for cluster in split_graphemes(word)
        } - {" "}
        items = list[Item]()
        unusable_names = list[str]()
        all_missing = set[str]()
        for item in scans.items:
            with errors.catch_errors():
                if not (template := _load_template(key := _TemplateKey(item.content, item.content.name, version))):
                    unusable_names.append(key.name)
                    continue
                items.append(replace(item, content=key))
                all_missing |= (missing := required - template.library.glyphs.keys())
                if texts and not any(_select_printable_words(text.content, template) for text in texts):
                    errors.add_error(
                        f"{key.name}: its glyphs spell no word of {files[0]}; they lack {_format_clusters(missing)}"
                    )
        errors.raise_errors()
        if not items:
            raise InputError(f"{self.path}: no scan has transcribed glyphs, such as PAGE XML's Glyph elements")
        notes = (
            [f"{len(unusable_names)} scan(s) have no transcribed glyphs and are not used, such as {unusable_names[0]}"]
            if unusable_names
            else []
        )
        notes += (
            [f"words with {_format_clusters(all_missing)} are left out on scans that lack those glyphs"]
            if all_missing
            else []
        )
        hashes = {
            **scans.hashes,
            **{to_printable_name(f"text/{n}/{path.name}"): compute_file_sha256(path) for n, path in enumerate(files)},
        }
        yields = Yields(text=True, regions=True, masks=frozenset({"ink"}), labels=scans.yields.labels)
        return Inventory(yields, items, hashes, [*scans.notes, *notes], companions=texts, pages=scans.pages)

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        assert item
        template = _load_template(item.content)
        assert template
        words = _select_printable_words(item.companion or (), template)
        words = words or [
            template.words[index] for index in rng.integers(len(template.words), size=4 * len(template.words))
        ]
        return template.render_page(words, iterate_uniform_values(rng, 1024))


@lru_cache(4)
def _load_template(key: _TemplateKey) -> PageTemplate | None:
    return PageTemplate.from_sample(key.scan.read_sample())


def _split_words(passage: Passage) -> list[str]:
    return [
        word for paragraph in passage for word in split_at_line_breaks(normalise_printed_text(paragraph.text) + " ")
    ]


def _select_printable_words(passage: Passage, template: PageTemplate) -> list[str]:
    """Return the words of `passage` for which `template` has all the glyphs."""
    return [word for word in _split_words(passage) if all(map(template.library.segment_text, word.split()))]


def _format_clusters(clusters: set[str]) -> str:
    return " ".join(sorted(clusters)[:_MAX_LISTED_CLUSTERS]) + " ..." * (len(clusters) > _MAX_LISTED_CLUSTERS)
