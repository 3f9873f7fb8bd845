"""Isolated line symbols, built in or the user's, each labelled with its model."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, ErrorCollector, InputError, OneOrMany, Sample, Yields, suggest_name
from foxing.formats import encode_image, get_image_suffixes
from foxing.rendering import SymbolPose, load_model_ink, load_symbol_catalogue, render_symbol
from foxing.runtime import compute_file_sha256, expand_paths, to_printable_name
from foxing.sources.base import Inventory, Item, Source

MODEL_INDEX_FILE_NAME = "models.json"
"""A file in a dataset's `source` directory that maps each symbol's name to the file of its clean model."""
MAX_MODELS = 5000


class Symbols(Source):
    """150 architectural and electrical symbols, or your own models, rotated, scaled and distorted."""

    name: ClassVar[str] = "symbols"
    takes: ClassVar[dict[str, str]] = {"scans": "models"}

    models: Path | None = None
    """A directory with one image or SVG file per symbol, named after it. Default: the built-in symbols."""
    only: OneOrMany[str] = ()
    """The names to keep. `architectural` and `electrical` each stand for half of the built-in symbols."""
    size: int = Field(default=256, ge=16, le=2048)
    """The image's side in pixels."""
    pen: float = Field(default=0.02, ge=0.002, le=0.08)
    """The width of a built-in symbol's strokes at scale 1, as a fraction of `size`."""
    rotation: float = Field(default=0, ge=-360, le=360)
    """Degrees, anticlockwise."""
    scale: float = Field(default=1, ge=0.1, le=1)
    """At 1 the symbol just fits the image at any rotation."""
    distortion: float = Field(default=0, ge=0, le=1)
    """How far lines bend and strokes shift: 0.3 resembles careful hand drawing, and 1 hasty drawing."""

    def inventory(self) -> Inventory:
        load_model_ink.cache_clear()  # the files may have been edited since
        models = self._select_models()
        errors = ErrorCollector()
        model_images = dict[str, bytes]()
        for name, model in models.items():
            with errors.catch_errors():
                model_images[name] = encode_image(
                    _convert_mask_to_image(render_symbol(model, SymbolPose(self.size, self.pen * self.size)))
                )
        errors.raise_errors()
        files = {name: f"models/{index:04d}.png" for index, name in enumerate(models)}
        return Inventory(
            Yields(masks=frozenset({"ink"}), labels={"symbol": str}),
            [Item(None, entry) for entry in models.items()],
            {
                name + model.suffix: compute_file_sha256(model)
                for name, model in models.items()
                if isinstance(model, Path)
            },
            attachments={
                MODEL_INDEX_FILE_NAME: json.dumps(files, indent=1).encode(),
                **{files[name]: model_images[name] for name in files},
            },
        )

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        assert item
        name, model = item.content
        stroke_width = max(1.0, self.pen * self.size * self.scale)
        ink = render_symbol(
            model,
            SymbolPose(self.size, stroke_width, self.rotation, self.scale, self.distortion, int(rng.integers(2**63))),
        )
        return Sample(_convert_mask_to_image(ink), masks={"ink": ink}, labels={"symbol": name})

    def _select_models(self) -> dict[str, str | Path]:
        categories = {} if self.models else load_symbol_catalogue()
        known: dict[str, str | Path] = {name: name for category in categories.values() for name in category}
        known |= find_model_files(self.models) if self.models else {}
        if unknown := [name for name in self.only if name not in known and name not in categories]:
            raise InputError(
                *(f"only: no symbol is {name!r}; {suggest_name(name, [*known, *categories])}" for name in unknown)
            )
        selected = {name for selector in self.only for name in categories.get(selector, [selector])}
        return {name: model for name, model in known.items() if name in selected or not selected}


def find_model_files(directory: Path) -> dict[str, Path]:
    """Return the model files by name, which is the path relative to `directory` without its suffix."""
    paths = expand_paths([directory], sorted({".svg", *get_image_suffixes()}))
    paths_by_name = dict[str, Path]()
    if len(paths) > MAX_MODELS:
        raise InputError(f"{directory}: holds {len(paths):,} models, past the limit of {MAX_MODELS:,}")
    for path in paths:
        name = to_printable_name(
            (path.relative_to(directory) if directory.is_dir() else Path(path.name)).with_suffix("").as_posix()
        )
        if paths_by_name.setdefault(name, path) != path:
            raise InputError(
                f"{path}: {paths_by_name[name].name} is the model of {name!r} too; keep one, or rename one"
            )
    return paths_by_name


def _convert_mask_to_image(ink: Array) -> Array:
    image: Array = ink.view(np.uint8) - np.uint8(1)
    return image
