"""Writes the reference pages from the code: the commands, the Python names, and the keys of recipes and plug-ins."""

import argparse
import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Protocol

import foxing
import foxing_eval
from foxing.cli import build_parser, load_commands
from foxing.core.plugins import Plugin, Registry
from foxing.ontology.spec import GroupKeys, PieceKeys, SceneKeys
from foxing.recipes.recipe import CompetitionKeys, RecipeKeys, SubsetKeys
from foxing.recipes.schema import describe_keys
from foxing.recipes.steps import StepProbability
from foxing.rendering.paper_3d.catalogue import load_catalogue
from foxing_eval import baselines, metrics, protocols

GENERATED_NOTICE = "`make docs` writes this page from the code."


def format_table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return (
        ["| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines] + [""] if rows else []
    )


def find_leaf_parsers(parser):
    """Return the parser of each executable command, at any depth."""
    children = [
        item
        for action in parser._actions
        if isinstance(action, argparse._SubParsersAction)
        for item in action.choices.values()
    ]
    return [leaf for item in children for leaf in find_leaf_parsers(item)] or [parser]


def format_argument(argument):
    value = [] if argument.nargs == 0 else [argument.metavar or argument.dest.upper()]
    return f"`{' '.join([*argument.option_strings[:1], *value])}`"


def build_commands_page():
    lines = ["# Commands", "", f"{GENERATED_NOTICE} `foxing COMMAND --help` prints the same.", ""]
    lines += [foxing.cli.__doc__.split("\n\n")[1], ""]
    for parser in find_leaf_parsers(build_parser(load_commands())):
        rows = [
            [
                format_argument(item),
                (item.help % {}) + " (required)" * (item.required and bool(item.option_strings)),
            ]
            for item in parser._actions
            if item.dest not in ("help", "json")
        ]
        lines += [f"## {parser.prog}", "", parser.description, "", *format_table(["Argument", "Meaning"], rows)]
    return lines


def build_python_page():
    lines = ["# Python names", "", GENERATED_NOTICE, ""]
    for package in (foxing, foxing_eval, metrics, protocols, baselines):
        lines += [f"## {package.__name__}", ""]
        for name in package.__all__:
            value = getattr(package, name)
            if callable(value):
                lines += describe_callable(name, value)
    lines += ["## Returned types", ""]
    for function in (foxing.open_dataset, foxing.stream, foxing.fit):
        return_type = inspect.signature(function).return_annotation
        lines += describe_callable(return_type.__name__, return_type, show_constructor=False)
    return lines


def describe_callable(name, value, show_constructor=True):
    lines = [f"### `{name}`", ""]
    if show_constructor and (signature := format_signature(value)):
        lines += [f"`{name}{signature}`", ""]
    lines += [format_docstring(value), ""]
    if isinstance(value, type):
        lines += format_table(["Member", "Description"], list(describe_members(value)))
    return lines


def describe_members(owner):
    """Yield a table row for each documented method and property of the class `owner`."""
    members = {}
    for base in reversed(owner.__mro__):
        if base.__module__.startswith("foxing") and (base is owner or not issubclass(owner, Plugin)):
            members |= vars(base)
    for name, member in members.items():
        function = getattr(member, "fget", getattr(member, "func", getattr(member, "__func__", member)))
        if name.startswith("_") or not inspect.isfunction(function) or not function.__doc__:
            continue
        signature = format_signature(function)
        if isinstance(member, property | cached_property):
            signature = ": " + signature.rpartition(" -> ")[2]
        summary = inspect.cleandoc(function.__doc__).split("\n\n")[0].replace("\n", " ")
        yield [f"`{name}{signature}`", summary]


def format_docstring(value):
    """Convert the `Args:` section of a docstring to a Markdown list."""
    summary, _, remainder = inspect.cleandoc(value.__doc__ or "").partition("\nArgs:\n")
    arguments, _, ending = remainder.partition("\n\n")
    arguments = re.sub(r"\n {8}", " ", arguments)
    arguments = re.sub(r"(?m)^ {4}([\w*]+):", r"- `\1`:", arguments)
    return "\n\n".join(filter(None, [summary.strip(), arguments, ending]))


def format_signature(value):
    """Return the parameters and the return type, with module paths and non-literal defaults abbreviated."""
    if isinstance(value, type) and (issubclass(value, BaseException | Plugin) or Protocol in value.__bases__):
        return ""
    signature = inspect.signature(value)
    parameters = [
        parameter
        if isinstance(parameter.default, str | int | float | None) or parameter.default is parameter.empty
        else parameter.replace(default=...)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return_type = signature.empty if isinstance(value, type) else signature.return_annotation
    text = str(signature.replace(parameters=parameters, return_annotation=return_type))
    text = re.sub(r"\b(?:[A-Za-z_]\w*\.)+(?=[A-Za-z_])", "", text.replace("Ellipsis", "..."))
    return re.sub(r"ndarray\[tuple\[\w+, \.\.\.\], dtype\[\w+\]\]", "ndarray", text)


def format_section(title, model_class, skip=()):
    rows = [
        [f"`{key.name}`", key.takes, key.default and f"`{key.default}`", key.meaning]
        for key in describe_keys(model_class)
        if key.name not in skip
    ]
    return [
        f"### {title}",
        "",
        inspect.cleandoc(model_class.__doc__),
        "",
        *format_table(["Key", "Takes", "Default", "Meaning"], rows),
    ]


def build_keys_page():
    lines = ["# Keys", "", f"{GENERATED_NOTICE} `foxing list NAME` prints the same.", ""]
    lines += ["## Recipes", "", *format_section("Top level", RecipeKeys), *format_section("Subsets", SubsetKeys)]
    lines += [*format_section("Steps", StepProbability), *format_section("Competition", CompetitionKeys)]
    lines += ["## scene.toml", "", *format_section("Scene", SceneKeys)]
    lines += [*format_section("Groups", GroupKeys), *format_section("Pieces", PieceKeys)]
    for noun in ("source", "degradation", "task", "system", "descriptor"):
        lines += [f"## {noun.title()}s", ""]
        if noun == "degradation":
            lines += ['Each also takes `level`, from 0 to 5 (default 3). "By level" gives levels 1, 3 and 5.', ""]
        for name, model_class in Registry(noun).load_plugins().items():
            lines += format_section(f"`{name}`", model_class, skip=["level"])
    sheets = [
        [
            f"`{name}`",
            model_class.description,
            ", ".join(f"{key} {span.min:g} to {span.max:g}" for key, span in model_class if hasattr(span, "min")),
        ]
        for name, model_class in load_catalogue().items()
    ]
    return [*lines, "## Sheets", "", *format_table(["Name", "Is", "Shapes at level 3"], sheets)]


def build_pages():
    page_lines = {
        "commands.md": build_commands_page(),
        "python.md": build_python_page(),
        "reference.md": build_keys_page(),
    }
    return {Path(__file__).with_name(name): "\n".join(lines) for name, lines in page_lines.items()}


if __name__ == "__main__":
    for path, text in build_pages().items():
        path.write_text(text, encoding="utf-8")
