"""The recipe model, and its parser."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from pydantic_core import to_jsonable_python

from foxing.core import ErrorCollector, InputError, OneOrMany, Parameters, suggest_name
from foxing.formats import MANIFEST, Manifest, read_toml
from foxing.recipes.parameter_space import ParameterSpace, can_vary
from foxing.recipes.steps import Step, parse_steps
from foxing.sources import SOURCES, Source

RecipeLike = str | os.PathLike[str] | Mapping[str, Any]
"""A TOML file, the name of a built-in recipe, the same keys in a dict, or a dataset's manifest.json."""

MAX_COUNT = 10**9
_INPUT_KEYS = ("path", "text", "domain")  # the source keys that `--input` replaces
_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=60)]
Licence = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9.+-]*$", to_lower=True, max_length=60)]
_Weight = Annotated[float, Field(ge=1e-6, le=1e9)]
_Level = Annotated[float, Field(ge=0, le=5)]


class CompetitionKeys(Parameters):
    """A recipe's `[competition]`, which only `foxing competition build` reads."""

    task: str | None = None
    """`name` or `name:key=value,...`. Default: inferred from the ground truth."""
    development: float = Field(default=0.5, ge=0, lt=1)
    """The fraction of the test split for the development phase. The rest is for the final phase."""
    copies: int = Field(default=1, ge=1)
    """The maximum number of images of one test page. A mildly degraded copy reveals the ground truth of a severely
    degraded one, so more than 1 makes the test easier.
    """


class RecipeKeys(Parameters):
    """The top level of a recipe."""

    name: str | None = None
    """The dataset's title. Default: the file's name."""
    description: str = ""
    """A line or two for the dataset's card."""
    licence: Licence | None = None
    """The Hub's identifier of the dataset's licence, such as `cc-by-4.0`."""
    count: int = Field(default=100, ge=1, le=MAX_COUNT)
    """The total number of samples, apportioned over subsets and splits."""
    seed: int = Field(default=0, ge=0)
    """Determines the samples, and the assignment of input pages to splits."""
    splits: dict[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")], _Weight] = Field(
        default={"train": 0.8, "test": 0.2}, min_length=1
    )
    """Each split's fraction of the samples."""
    source: dict[str, Any] = Field(default={"kind": "typeset"})
    """Its `kind` and that kind's parameters."""
    steps: Any = ()
    """The degradations to apply to each page, in order."""
    subsets: list[dict[str, Any]] = Field(default=[{"name": "main"}], min_length=1)
    """Parts of the dataset that have their own steps or levels."""
    competition: dict[str, Any] = Field(default={})
    """Its `task`, its `development` fraction and its `copies`."""


class SubsetKeys(Parameters):
    """One of a recipe's `[[subsets]]`."""

    name: _Name
    """With `levels`, the prefix of the names: `aged` gives `aged-1`, `aged-2` and so on."""
    steps: Any = None
    """Replaces the recipe's steps."""
    levels: OneOrMany[_Level] = ()
    """A sweep: one subset at each level. The level applies to every step that does not set `level`."""
    level: _Level | None = None
    """Like `levels` with one value, but the subset keeps its name."""
    source: dict[str, Any] = Field(default={})
    """Overrides numeric, boolean and string parameters of the source."""
    weight: _Weight = 1.0
    """Its weight in the apportionment of `count`, for each level."""
    family: _Name | None = None
    """Subsets of one family use the same clean pages and seeds. Default: the subset's name."""


@dataclass(frozen=True)
class Subset:
    name: str
    family: str
    weight: float
    level: float | None
    steps: Step
    source: ParameterSpace[Source]


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    count: int
    seed: int
    splits: Mapping[str, float]
    source: ParameterSpace[Source]
    subsets: tuple[Subset, ...]
    licence: str | None = None
    competition: CompetitionKeys = field(default_factory=CompetitionKeys)

    def to_public_dict(self) -> dict[str, Any]:
        """Return the recipe with sweeps expanded and defaults filled in. Paths are reduced to their base names."""
        subsets = [
            {
                "name": subset.name,
                "family": subset.family,
                "weight": subset.weight,
                "steps": subset.steps.to_public_dict()["sequence"],
            }
            | ({} if subset.level is None else {"level": subset.level})
            | ({} if subset.source is self.source else {"source": _get_variable_parameters(subset.source)})
            for subset in self.subsets
        ]
        source = {"kind": self.source.plugin_class.name, **self.source.to_public_dict()}
        values = {key: value for key, value in vars(self).items() if key != "competition" and value is not None}
        return values | {"splits": dict(self.splits), "source": source, "subsets": subsets}


def _get_variable_parameters(source: ParameterSpace[Source]) -> dict[str, Any]:
    return {key: value for key, value in source.to_public_dict().items() if can_vary(source.plugin_class, key)}


def find_built_in_recipes() -> dict[str, Path]:
    """Return the path of each built-in recipe, by name."""
    return {path.stem: path for path in sorted(Path(str(files("foxing.recipes"))).glob("*.toml"))}


def load_recipe(
    recipe: RecipeLike, input: str | os.PathLike[str] | None = None, count: int | None = None, seed: int | None = None
) -> Recipe:
    """Parse and validate a recipe. Raises one `InputError` with all errors.

    Args:
        recipe: A TOML file, the name of a built-in recipe, a dict with the same keys, or a dataset's manifest.json.
        input: Replaces the source's input: a directory of scans, an image, a text file or a domain's directory.
        count: Overrides the recipe's `count`.
        seed: Overrides the recipe's `seed`.
    """
    values, base_directory, prefix = _read_recipe_values(recipe)
    values |= {key: value for key, value in {"count": count, "seed": seed}.items() if value is not None}
    errors = ErrorCollector()
    keys = RecipeKeys()
    with errors.catch_errors(prefix):
        keys = RecipeKeys(**values)
    if errors.messages:  # continue with the valid keys, to report the other errors too
        valid_values = {
            k: v for k, v in values.items() if not any(message.startswith(prefix + k) for message in errors.messages)
        }
        keys = RecipeKeys(**valid_values)
    if "all" in keys.splits:
        errors.add_error(f"{prefix}splits.all: that name is reserved for every split; choose another")
    source = None
    with errors.catch_errors(prefix + "source."):
        source = _parse_source(keys.source, base_directory, None if input is None else Path(input))
    subset_sources = [subset["source"] for subset in keys.subsets if isinstance(subset.get("source"), dict)]
    subset_keys = {key for subset_source in subset_sources for key in subset_source}
    if (
        source
        and source.plugin_class.name != _get_source_kind(keys.source)
        and subset_keys - source.plugin_class.model_fields.keys()
    ):
        raise InputError(
            f"{prefix}its subsets set keys of the {_get_source_kind(keys.source)} source, "
            f"so --input cannot turn it into {source.plugin_class.name}; "
            "remove each subset's `source`, or use another recipe"
        )
    steps = None
    subsets = []
    competition = CompetitionKeys()
    with errors.catch_errors(prefix + "competition."):
        competition = CompetitionKeys(**keys.competition)
    with errors.catch_errors(prefix):
        steps = parse_steps(keys.steps, base_directory)
    for number, subset_values in enumerate(keys.subsets, 1):
        with errors.catch_errors(f"{prefix}subsets[{number}]."):
            subsets += _expand_subsets(SubsetKeys(**subset_values), steps, source, base_directory)
    for name, use_count in Counter(["default", *(subset.name.lower() for subset in subsets)]).items():
        if use_count > 1:
            errors.add_error(
                f"{prefix}subsets: the name {name!r} is {'reserved' if name == 'default' else 'used twice'}"
            )
    errors.raise_errors()
    assert source
    return Recipe(
        name=keys.name or "dataset",
        description=keys.description,
        count=keys.count,
        seed=keys.seed,
        splits=keys.splits,
        source=source,
        subsets=tuple(subsets),
        licence=keys.licence,
        competition=competition,
    )


def select_source_for_path(path: Path) -> tuple[str, str]:
    """Return the name of the highest-priority source that accepts `path`, and the key that takes the path."""
    for source in sorted(SOURCES.load_plugins().values(), key=lambda source: -source.path_priority):
        if source.accepts_path(path):
            return source.name, next((key for key in _INPUT_KEYS if key in source.model_fields), "path")
    raise InputError(f"{path}: no installed source accepts this input")


def _read_recipe_values(recipe: RecipeLike) -> tuple[dict[str, Any], Path, str]:
    """Return the values of `recipe`, the base directory of its relative paths, and the prefix for its errors."""
    if isinstance(recipe, Mapping):
        return dict(recipe), Path.cwd(), ""
    path = Path(recipe)
    if not path.is_file():
        if str(recipe) not in find_built_in_recipes():
            hint = "" if path.suffix else f", nor a built-in recipe; {suggest_name(path.name, find_built_in_recipes())}"
            raise InputError(f"{recipe}: no such file{hint}")
        path = find_built_in_recipes()[str(recipe)]
    values = (
        Manifest.from_directory(path.parent).get_reproducible_recipe() if path.name == MANIFEST else read_toml(path)
    )
    return {"name": path.stem, **values}, path.parent.absolute(), f"{recipe}: "


def _get_source_kind(values: Mapping[str, Any]) -> str:
    return str(values.get("kind", "scans" if "path" in values else "scenes" if "domain" in values else "typeset"))


def _parse_source(values: dict[str, Any], base_directory: Path, input: Path | None) -> ParameterSpace[Source]:
    name = _get_source_kind(values)
    if input is not None:
        input_kind, key = select_source_for_path(input)
        if name != input_kind and name in SOURCES.list_names() and input_kind in SOURCES[name].takes:
            input_kind, key = name, SOURCES[name].takes[input_kind]
        if name != input_kind:
            values = _convert_source_keys(values, input_kind)
        name = input_kind
        values = values | {key: Path(os.path.normpath(input.absolute()))}
    try:
        source_class = SOURCES[name]
    except InputError as error:
        raise InputError(f"kind: {error}") from None
    return ParameterSpace.from_values(
        source_class, {key: value for key, value in values.items() if key != "kind"}, base_directory
    )


def _convert_source_keys(values: dict[str, Any], new_kind: str) -> dict[str, Any]:
    """Return the keys of the `[source]` table `values` that still apply after `--input` changes its kind.

    Raises `InputError` for each key that the user set and that `new_kind` lacks. The table of a built-in recipe only
    describes the input that `--input` replaces, so none of its keys applies.
    """
    if any(values == read_toml(path).get("source") for path in find_built_in_recipes().values()):
        return {}
    old_kind = _get_source_kind(values)
    old_fields = SOURCES[old_kind].model_fields if old_kind in SOURCES.list_names() else {}
    defaults = {
        key: to_jsonable_python(info.get_default(call_default_factory=True))
        for key, info in old_fields.items()
        if not info.is_required()
    }
    errors = ErrorCollector()
    converted = {}
    for key, value in values.items():
        if key in ("kind", *_INPUT_KEYS) or (key in defaults and value == defaults[key]):
            continue
        if key in SOURCES[new_kind].model_fields:
            converted[key] = value
        else:
            errors.add_error(
                f"{key}: --input turns the {old_kind} source into {new_kind}, which has no such key; "
                "remove the key, or omit --input"
            )
    errors.raise_errors()
    return converted


def _expand_subsets(
    keys: SubsetKeys, inherited: Step | None, source: ParameterSpace[Source] | None, base_directory: Path
) -> list[Subset]:
    steps = inherited if keys.steps is None else parse_steps(keys.steps, base_directory)
    family = keys.family or keys.name
    if steps is None or source is None:
        return []
    source = _override_source_parameters(source, keys.source) if keys.source else source
    if not keys.levels:
        steps = steps if keys.level is None else _set_default_level(steps, keys.level)
        return [Subset(keys.name, family, keys.weight, keys.level, steps, source)]
    if keys.level is not None:
        raise InputError("level: give either this or `levels`")
    if all("level" in degradation.options for degradation in steps.list_degradations()):
        raise InputError("levels: no step would follow the sweep; omit `level` from the steps that should")
    return [
        Subset(f"{keys.name}-{level:g}", family, keys.weight, level, _set_default_level(steps, level), source)
        for level in keys.levels
    ]


def _override_source_parameters(source: ParameterSpace[Source], values: dict[str, Any]) -> ParameterSpace[Source]:
    errors = ErrorCollector()
    for key in (
        key for key in values if key in source.plugin_class.model_fields and not can_vary(source.plugin_class, key)
    ):
        errors.add_error(f"source.{key}: names an input, which all subsets share")
    with errors.catch_errors("source."):
        source = ParameterSpace.from_values(source.plugin_class, {**source.raw_values, **values}, source.base_directory)
    errors.raise_errors()
    return source


def _set_default_level(steps: Step, level: float) -> Step:
    return steps.map_degradations(
        lambda degradation: degradation if "level" in degradation.options else degradation.fix_values(level=level)
    )
