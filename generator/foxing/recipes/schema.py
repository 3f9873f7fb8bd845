"""Derives the documentation and the JSON Schema of plug-in parameters from their typed fields."""

import json
from dataclasses import dataclass
from typing import Any

from foxing.core import Parameters, Plugin, Range, get_plugin_summary
from foxing.degrade import DEGRADATIONS
from foxing.recipes.parameter_space import can_vary
from foxing.recipes.recipe import CompetitionKeys, RecipeKeys, SubsetKeys
from foxing.recipes.steps import StepProbability
from foxing.sources import SOURCES

_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}


@dataclass(frozen=True)
class KeyDescription:
    """One parameter, as `foxing list` prints it. The field names are keys of its JSON output."""

    name: str
    takes: str
    default: str
    meaning: str


def describe_keys(model: type[Parameters]) -> list[KeyDescription]:
    """Return a description of each field of `model`."""
    schema = model.model_json_schema()
    return [
        KeyDescription(
            name=name,
            takes=_describe_accepted_values(field),
            default="required" if name in schema.get("required", ()) else _format_default(field),
            meaning=field.get("description", ""),
        )
        for name, field in schema["properties"].items()
    ]


def _format_default(field: dict[str, Any]) -> str:
    default = field.get("default")
    return "" if default in (None, []) else json.dumps(default)


def build_recipe_schema() -> dict[str, Any]:
    """Return a JSON Schema for recipes, which editors use to complete and validate TOML."""
    steps = {"type": "array", "items": {"$ref": "#/$defs/step"}}
    probability_properties = StepProbability.model_json_schema()["properties"]
    degradations = [
        _build_plugin_schema(plugin_class, "model", probability_properties)
        for plugin_class in DEGRADATIONS.load_plugins().values()
    ]
    groups = [_build_object_schema({form: steps, **probability_properties}, [form]) for form in ("sequence", "one_of")]
    sources: list[dict[str, Any]] = [
        _build_plugin_schema(plugin_class, "kind", {}) | {"required": []}
        for plugin_class in SOURCES.load_plugins().values()
    ]
    subset = SubsetKeys.model_json_schema()
    recipe = RecipeKeys.model_json_schema()
    subset["properties"]["steps"] = recipe["properties"]["steps"] = steps
    recipe["properties"] |= {"source": {"anyOf": sources}, "subsets": {"type": "array", "items": subset}}
    recipe["properties"]["competition"] = CompetitionKeys.model_json_schema()
    return recipe | {
        "title": "foxing recipe",
        "$defs": {"step": {"anyOf": [*degradations, *groups, {"enum": DEGRADATIONS.list_names()}]}},
    }


def _build_plugin_schema(plugin_class: type[Plugin], selector: str, extra_properties: dict[str, Any]) -> dict[str, Any]:
    properties = {
        selector: {"const": plugin_class.name, "description": get_plugin_summary(plugin_class)},
        **extra_properties,
    }
    for name, field in plugin_class.model_json_schema()["properties"].items():
        if "$ref" in json.dumps(field) or "additionalProperties" in field:
            field = {"type": ["object", "array", "string"], "description": field.get("description", "")}
        alternatives = [field, field["items"]] if "items" in field else [field]
        if can_vary(plugin_class, name):
            alternatives += [Range.model_json_schema()]
            alternatives += [{"type": "array", "items": {"anyOf": alternatives.copy()}, "minItems": 1}]
        properties[name] = {"anyOf": alternatives, "description": field.get("description", "")}
    return _build_object_schema(properties, [selector])


def _build_object_schema(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _describe_accepted_values(field: dict[str, Any]) -> str:
    if len(field.get("anyOf", ())) > 2:
        return "any value"
    field = field.get("anyOf", [field])[0]
    if "$ref" in field:
        return "table"
    if "prefixItems" in field or "oneOf" in field:
        return "two numbers" if "prefixItems" in field else "number or range"
    if "enum" in field:
        return ", ".join(field["enum"])
    if field.get("type", "array") == "array":
        return "list"
    if "minimum" in field and "maximum" in field:
        return f"{field['minimum']:,.10g} to {field['maximum']:,.10g}"
    bounds = " ".join(f"{word} {field[key]:g}" for key, word in _BOUNDS.items() if key in field)
    return bounds or {"boolean": "true, false", "object": "table", "number": "number"}.get(
        field["type"], field.get("format", "text")
    )
