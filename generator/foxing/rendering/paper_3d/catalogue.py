"""The catalogue of sheets: each is a small TOML file of shapes, with the range of each at level 3."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from foxing.core import ErrorCollector, InputError, Parameters, Range, suggest_name
from foxing.formats import read_toml

MAX_SHAPE_AMOUNTS = {
    "gutter": 85,
    "curl": 150,
    "letter_fold": 60,
    "map_fold": 40,
    "dog_ear": 0.6,
    "cockle": 12,
    "crumple": 15,
}
"""The upper bound of the amount of each shape."""

_Amount = Annotated[float, Field(ge=0)] | Range


class SheetKind(Parameters):
    description: str = ""
    gutter: _Amount = 0
    curl: _Amount = 0
    letter_fold: _Amount = 0
    map_fold: _Amount = 0
    dog_ear: _Amount = 0
    cockle: _Amount = 0
    crumple: _Amount = 0

    def sample_amounts(self, strength: float, rng: np.random.Generator) -> dict[str, float]:
        """Sample the amount of each shape with `rng`, multiplied by `strength`, which is 1 at level 3."""
        amounts = {}
        for (name, max_amount), fraction in zip(
            MAX_SHAPE_AMOUNTS.items(), rng.random(len(MAX_SHAPE_AMOUNTS)).tolist(), strict=True
        ):
            amount = getattr(self, name)
            amounts[name] = min(
                max_amount, strength * (amount.interpolate_value(fraction) if isinstance(amount, Range) else amount)
            )
        return amounts


@cache
def load_catalogue() -> dict[str, SheetKind]:
    """Return the built-in kinds of sheet by name."""
    entries = sorted((files("foxing_data") / "meshes").iterdir(), key=lambda entry: entry.name)
    return {
        Path(entry.name).stem: _read_sheet_kind(Path(str(entry))) for entry in entries if entry.name.endswith(".toml")
    }


def load_sheet_kind(name: Path) -> SheetKind:
    """Return the kind of sheet `name`: a name in the catalogue, or the path of a TOML file."""
    if name.suffix.lower() == ".toml":
        return _read_sheet_kind(name)
    if name.name not in load_catalogue():
        raise InputError(
            f"sheet: there is no {name.name!r} in the catalogue; {suggest_name(name.name, load_catalogue())}"
        )
    return load_catalogue()[name.name]


def _read_sheet_kind(path: Path) -> SheetKind:
    values = read_toml(path)
    errors = ErrorCollector()
    with errors.catch_errors(f"{path}: "):
        return SheetKind(**values)
    raise InputError(*errors.messages)
