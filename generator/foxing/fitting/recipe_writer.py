"""Formats fitted pages as an editable TOML recipe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tomli_w

from foxing.core import get_plugin_summary
from foxing.degrade import DEGRADATIONS
from foxing.fitting.page_fit import STEP_ORDER, PageFit, estimate_nominal_dpi

_HEADER = """# Made by foxing fit. Each range runs from the least to the most that a page showed.
# To set your own words, pass --input book.txt to `foxing generate`.
description = "Pages in the manner of a real collection."
count = 100
seed = 0

[splits]
train = 0.8
test = 0.2
"""
_MIN_INK_CONTRAST = 12  # grey levels between any paper and any ink


def format_recipe(groups: Sequence[Sequence[PageFit]]) -> str:
    """Return the TOML recipe for `groups` of similar pages. Several groups become one subset each."""
    fonts = list(dict.fromkeys(page.source["font"] for group in groups for page in group))
    shared = {"kind": "typeset", "fonts": fonts}
    if len(groups) == 1:
        return "\n".join(
            [
                _HEADER,
                _format_table("[source]", shared | _summarise_source(groups[0])),
                *_format_steps("[[steps]]", groups[0]),
            ]
        )
    parts = [_HEADER, _format_table("[source]", shared)]
    for group_number, group in enumerate(groups, 1):
        parts.append(
            _format_table("[[subsets]]", {"name": f"{group[0].page_type.kind}-{group_number}", "weight": len(group)})
        )
        parts += [
            _format_table("[subsets.source]", _summarise_source(group)),
            *_format_steps("[[subsets.steps]]", group),
        ]
    return "\n".join(parts)


def _summarise_source(pages: Sequence[PageFit]) -> dict[str, Any]:
    def collect_values(key: str, scale: float = 1) -> list[Any]:
        return [page.source[key] * scale for page in pages]

    dpi = estimate_nominal_dpi(float(np.median([page.page_type.height for page in pages])))
    keys = {side: _to_range(collect_values(side, 25.4 / dpi), 1) for side in ("width", "height")}
    keys |= {"dpi": dpi, "margin": round(float(np.median(collect_values("margin"))), 2)}
    keys |= {
        "font_size": _to_range(collect_values("em", 72 / dpi), 1),
        "line_spacing": _to_range(collect_values("line_spacing"), 2),
    }
    papers = np.array(collect_values("paper"))
    inks = np.minimum(collect_values("ink"), np.maximum(papers.min(0) - _MIN_INK_CONTRAST, 0))
    for name, colours in (("paper", papers), ("ink", inks)):
        if pages[0].page_type.kind == "colour":
            keys[f"{name}_colour"] = _to_choices(["#" + bytes(map(round, colour)).hex() for colour in colours.tolist()])
        else:
            keys[name] = _to_range([round(colour[0]) for colour in colours.tolist()], 0)
    return keys | {"colour": pages[0].page_type.kind == "colour", "headings": 0, "page_numbers": False}


def _format_steps(heading: str, pages: Sequence[PageFit]) -> list[str]:
    tables = []
    for model in STEP_ORDER:
        if fitted_steps := [page.steps[model] for page in pages if model in page.steps]:
            keys: dict[str, Any] = {"model": model}
            if len(fitted_steps) < len(pages):
                keys["probability"] = round(len(fitted_steps) / len(pages), 2)
            for key in dict.fromkeys(key for step in fitted_steps for key in step):
                values = [step.get(key, DEGRADATIONS[model].model_fields[key].default) for step in fitted_steps]
                keys[key] = _to_choices(values) if isinstance(values[0], str) else _to_range(values, 2)
            tables.append(f"# {get_plugin_summary(DEGRADATIONS[model])}\n{_format_table(heading, keys)}")
    return tables


def _to_range(values: Sequence[float], digits: int) -> Any:
    low = round(min(values), digits)
    high = round(max(values), digits)
    return low if low == high else {"min": low, "max": high}


def _to_choices(values: Sequence[str]) -> Any:
    return values[0] if len(set(values)) == 1 else list(values)


def _format_table(heading: str, keys: dict[str, Any]) -> str:
    return heading + "\n" + "".join(f"{key} = {_format_inline_value(value)}\n" for key, value in keys.items())


def _format_inline_value(value: Any) -> str:
    """tomli-w would write each range as a separate table, and each choice on a separate line."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_format_inline_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline_value, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").strip()
