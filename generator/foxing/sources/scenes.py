"""Scenes generated from an OWL ontology, labelled by their visible content."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_validator, model_validator

from foxing.core import OneOrMany, Sample, Yields
from foxing.formats import prefix_errors_with_path
from foxing.runtime import compute_file_sha256, to_printable_name
from foxing.scenes import (
    STORED_SCENE_FILE,
    Confounder,
    DomainReference,
    SceneConstraints,
    SceneGenerator,
    find_scene_file,
    load_domain,
)
from foxing.sources.base import Inventory, Item, Source


class Scenes(Source):
    """Images of any class of an OWL ontology, with every label that holds, its reason, and masks."""

    name: ClassVar[str] = "scenes"
    path_priority: ClassVar[int] = 40

    domain: Path
    """A directory with a scene.toml, or a built-in name: pizza, trains."""
    classes: dict[str, str] = Field(default={})
    """Types to generate in equal numbers: class expressions, in a list or a table by name. Default: any scene."""
    width: int | None = Field(default=None, ge=8, le=8000)
    """In pixels. Default: in proportion to the height, or else as scene.toml says."""
    height: int | None = Field(default=None, ge=8, le=8000)
    """In pixels. Default: in proportion to the width, or else as scene.toml says."""
    flip: OneOrMany[str] = ()
    """Labels for counterfactual pairs. Each scene samples one, and is generated so that an edit can flip it."""
    counterfactual: bool = False
    """Return the edited scene instead of the original."""
    confounder: Confounder | None = None
    """A table: `label`, then `cue` or `background`, and `strength`."""
    hold_out: OneOrMany[str] = ()
    """Class expressions that hold of no scene outside the `test` split."""
    held_out_share: float = Field(default=0.5, ge=0, le=1)
    """The fraction of test scenes that are generated to satisfy `hold_out`, where their type allows."""

    @field_validator("classes", mode="before")
    @classmethod
    def _convert_class_list(cls, value: object) -> object:
        expressions = [value] if isinstance(value, str) else value
        return {str(text): text for text in expressions} if isinstance(expressions, list | tuple) else value

    @model_validator(mode="after")
    def _validate_counterfactual(self) -> "Scenes":
        if self.counterfactual and not self.flip:
            raise ValueError("counterfactual: say which labels to `flip`")
        return self

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        return path.name == "scene.toml" or (path / "scene.toml").is_file()

    def inventory(self) -> Inventory:
        for cached in (load_domain, find_scene_file):
            cached.cache_clear()  # the files may have been edited since
        generator = self._create_generator()
        loaded = generator.loaded
        with prefix_errors_with_path(loaded.path):
            labels = loaded.annotator.get_label_types() | ({"flipped": str} if self.flip else {})
            assignments, notes = generator.validate_constraints()
        yields = Yields(regions=True, reasons=True, masks=frozenset({"instance", "semantic"}), labels=labels)
        hashes = {
            to_printable_name(f"{index}/{path.name}"): compute_file_sha256(path)
            for index, path in enumerate(loaded.list_input_files())
        }
        items = [
            Item(None, assignment.kind, assignment.split, needs_test=not assignment.held_out)
            for assignment in assignments
        ]
        return Inventory(yields, items, hashes, notes, loaded.serialize_files())

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        return self._create_generator().generate_scene(
            item.content if item else None, testing, self.counterfactual, rng
        )

    def accepts_sample(self, sample: Sample, testing: bool | None) -> bool:
        """Occluding an object can make a scene satisfy `hold_out`."""
        return bool(testing or not self.hold_out or self._create_generator().is_admissible(sample))

    @classmethod
    def create_relabeler(cls, directory: Path, values: Mapping[str, Any]) -> Callable[[Sample], Sample]:
        return DomainReference(directory.absolute() / STORED_SCENE_FILE, tuple(values["classes"].items()))

    def _create_generator(self) -> SceneGenerator:
        confounder = self.confounder
        extra_expressions = (
            *self.flip,
            *self.hold_out,
            *filter(None, (confounder.label, confounder.cue) if confounder else ()),
        )
        reference = DomainReference(find_scene_file(self.domain), tuple(self.classes.items()), extra_expressions)
        return SceneGenerator(
            reference,
            (self.width, self.height),
            SceneConstraints(self.flip, self.hold_out, self.held_out_share, confounder),
        )
