"""Frayed and torn edges."""

from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from foxing.core import Array, Size, Yields
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.ink_guard import InkGuard
from foxing.degrade.primitives.outlines import sample_periodic_noise
from foxing.degrade.primitives.paper_loss import PaperLossParameters, remove_paper, sample_loss_parameters
from foxing.ground_truth import Effect

_EDGE_POINT_COUNT = 1024
_DEFAULT_BACKDROP = 0.3  # the relative intensity of a dark table
_TAPER_SLOPE = 0.2  # of a frayed edge, where it recedes to avoid ink
_TEAR_ATTEMPTS = 12
_SUFFICIENT_SCALE = 0.7  # a tear that must shrink further to avoid the ink is sampled again


class _Tear(NamedTuple):
    side: int
    positions: Array
    """Along the side, in pixels."""
    depths: Array
    """The depth at each position."""


class TornEdges(PaperDegradation[PaperLossParameters]):
    """Frays every edge, and tears parts from edges and corners. Words on those parts leave the transcription.

    Each loss is recorded as a `light_spot` region labelled `tear`.
    """

    name: ClassVar[str] = "torn_edges"
    removes_paper: ClassVar[bool] = True

    fraying: float | None = declare_level_field(0, 0.003, 0.007, 0.012, ge=0, le=0.1)
    """The mean depth that every edge loses, as a fraction of the page's shorter side."""
    tears: float | None = declare_level_field(0, 1, 3, 5, ge=0, le=30)
    """The number of tears. A fractional part adds a smaller one."""
    depth: float | None = declare_level_field(0, 0.04, 0.13, 0.22, is_magnitude=False, ge=0, le=0.5)
    """The maximum depth of a tear, as a fraction of the page's shorter side."""
    backdrop: float | None = Field(default=None, ge=0, le=4)
    """The intensity behind a tear, relative to the paper's. Default: the scanner bed, or 0.3 if there is none."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> PaperLossParameters:
        sheet = inputs.sheet
        tear_rng, edge_rng = rng.spawn(2)
        shorter_side = min(sheet.size)
        fraying = self.resolve_field("fraying")
        outlines = []
        for side in range(4):
            positions = np.linspace(0, 1, _EDGE_POINT_COUNT) * sheet.size[side % 2]
            variation = np.exp(0.55 * sample_periodic_noise(_EDGE_POINT_COUNT, 4, tear_rng, slope=0.8) - 0.15)
            if fraying:
                depths = _taper_fraying(inputs.guard, side, positions, fraying * shorter_side * variation)
                outlines.append(sheet.outline_edge_strip(side, positions, depths))
        tear_count = self.resolve_field("tears")
        for index in range(int(np.ceil(tear_count))):
            max_depth = self.resolve_field("depth") * shorter_side * min(1, tear_count - index)
            if tear := _fit_tear(inputs.guard, max_depth, sheet.size, tear_rng):
                outlines.append(sheet.outline_edge_strip(tear.side, tear.positions, tear.depths))
        return sample_loss_parameters(
            sheet, outlines, edge_rng, backdrop=self.backdrop, default_backdrop=_DEFAULT_BACKDROP
        )

    def render(self, inputs: SheetInput, parameters: PaperLossParameters) -> Effect:
        return remove_paper(inputs.sheet, parameters, "tear")


def _sample_tear(max_depth: float, size: Size, rng: np.random.Generator) -> _Tear:
    """Sample one nearly straight tear across a corner, or two that meet in a notch."""
    side = int(rng.integers(4))
    position, depth_quantile, width_quantile, peak_quantile, corner_quantile = rng.random(5).tolist()
    steps = np.linspace(0, 1, 256)
    depth = max_depth * (0.45 + 0.55 * depth_quantile)
    if corner_quantile < 0.4:
        start = 0 if position < 0.5 else size[side % 2]
        width = depth * (0.6 + width_quantile) * (1 if position < 0.5 else -1)
        profile = 1 - steps
    else:
        width = depth * (0.8 + 2.2 * width_quantile)
        start = position * size[side % 2] - width / 2
        profile = np.interp(steps, (0, 0.15 + 0.7 * peak_quantile, 1), (0, 1, 0))
    positions = start + width * (steps + 0.035 * sample_periodic_noise(256, 3, rng) * np.sin(np.pi * steps))
    return _Tear(side, positions, depth * (profile + 0.09 * sample_periodic_noise(256, 3, rng) * np.sqrt(profile)))


def _fit_tear(guard: InkGuard, max_depth: float, size: Size, rng: np.random.Generator) -> _Tear | None:
    """Sample a tear that is clear of the guarded ink, or return None if no edge has space for one.

    Its depth is scaled as a whole, since a tear that followed the text's outline would look cut.
    """
    tear = _sample_tear(max_depth, size, rng)
    if not guard.is_active:
        return tear
    retry_rng = rng.spawn(1)[0]
    best_tear = None
    best_scale = 0.0
    for _ in range(_TEAR_ATTEMPTS):
        limits = guard.limit_depths(tear.side, tear.positions, tear.depths)
        is_limited = limits < tear.depths
        scale = (limits / np.maximum(tear.depths, 1e-6))[is_limited].min(initial=1.0)
        if scale > best_scale:
            best_tear = tear._replace(depths=scale * tear.depths)
            best_scale = scale
        if best_scale >= _SUFFICIENT_SCALE:
            break
        tear = _sample_tear(max_depth, size, retry_rng)
    return best_tear


def _taper_fraying(guard: InkGuard, side: int, positions: Array, depths: Array) -> Array:
    """Reduce `depths` gradually on each side of any guarded ink, so that the edge has no square notches."""
    if not guard.is_active:
        return depths
    excess = depths - guard.limit_depths(side, positions, depths)
    ramp = _TAPER_SLOPE * positions
    forward = np.maximum.accumulate(excess + ramp) - ramp
    backward = np.maximum.accumulate((excess - ramp)[::-1])[::-1] + ramp
    tapered: Array = depths - np.maximum(forward, backward)
    return tapered
