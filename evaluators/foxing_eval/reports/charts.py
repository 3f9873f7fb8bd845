"""Computes the SVG coordinates of line charts with confidence bands."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from foxing_eval.protocols.robustness import Curve
from foxing_eval.reports.text_report import format_interval
from foxing_eval.tasks import Measure

WIDTH = 300
HEIGHT = 190
LEFT = 38
RIGHT = 290
TOP = 10
BOTTOM = 158


@dataclass(frozen=True)
class Line:
    system: str
    points: list[tuple[float, float, str]]
    """The x, y and tooltip of each point."""
    band: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    axis: str


def create_charts(curves: Mapping[str, Mapping[str, Curve]], metric: Measure, axis: str = "level") -> list[Chart]:
    """Return a chart for each entry of `curves`. They share one y scale, so that they are comparable.

    Args:
        curves: The curves by chart title, and then by system.
        metric: Scales and formats the values.
        axis: The label of the x axis.
    """
    points = [
        point for system_curves in curves.values() for curve in system_curves.values() for point in curve.values()
    ]
    values = [metric.scale * value for point in points for value in (point.value, *(point.compute_interval() or ()))]
    ticks = _compute_ticks(min(values), max(values)) if values else []
    return [_create_chart(title, system_curves, metric, ticks, axis) for title, system_curves in curves.items()]


def _create_chart(title: str, curves: Mapping[str, Curve], metric: Measure, ticks: list[float], axis: str) -> Chart:
    levels = sorted({level for curve in curves.values() for level in curve})

    def to_svg_point(level: float, value: float) -> tuple[float, float]:
        x = np.interp(level, (levels[0], levels[-1]), (LEFT, RIGHT))
        y = np.interp(value * metric.scale, (ticks[0], ticks[-1]), (BOTTOM, TOP))
        return round(float(x), 1), round(float(y), 1)

    lines = []
    for system, curve in curves.items():
        intervals = {level: interval for level, point in curve.items() if (interval := point.compute_interval())}
        band = [to_svg_point(level, low) for level, (low, _) in intervals.items()]
        band += [to_svg_point(level, high) for level, (_, high) in reversed(intervals.items())]
        labels = {
            level: metric.format_value(point.value)
            + (f" ({format_interval(metric, intervals[level])})" if level in intervals else "")
            for level, point in curve.items()
        }
        points = [
            (*to_svg_point(x_value, point.value), f"{system}, {axis} {x_value:g}: {labels[x_value]}")
            for x_value, point in curve.items()
        ]
        lines.append(Line(system, points, band))
    x_ticks = [(to_svg_point(level, 0)[0], f"{level:g}") for level in levels[:: 1 + len(levels) // 12]]
    return Chart(
        title, lines, x_ticks, [(to_svg_point(0, tick / metric.scale)[1], f"{tick:g}") for tick in ticks], axis
    )


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return round numbers that enclose the range from `low` to `high`."""
    min_step = (high - low) / 5 or 1
    power = 10 ** math.floor(math.log10(min_step))
    step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= min_step)
    first = math.floor(low / step + 1e-9)
    return [round(index * step, 10) for index in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
