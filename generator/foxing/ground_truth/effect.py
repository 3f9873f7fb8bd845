"""`Effect`: the description of what a degradation does to a sample. The module `application` applies it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2

from foxing.core import Array, Regions, compute_border_median
from foxing.geometry import Warp


@dataclass(frozen=True, eq=False)
class Effect:
    """The output of a degradation. All fields are optional, and are applied in the listed order."""

    image: Array | None = None
    """New pixels, of the input's size."""
    masks: Mapping[str, Array] = field(default_factory=dict)
    """Masks that annotate the degradation, in the input's frame."""
    regions: Regions | None = None
    """Regions that annotate the degradation, in the input's frame."""
    warp: Warp | None = None
    backdrop: Array | None = None
    """The fill where the warp has no input: a colour, or an image of the output's size.

    The default is the median of the image's border for a matrix, and the paper colour for a grid, whose gaps may be
    the back of the sheet. A page with a dark border is always filled with the border's colour.
    """
    light: Array | None = None
    """A gain map, H×W or H×W×3, which is resized to the output if it is smaller."""
    cover: Array | None = None
    """True where the output is occluded. Without a warp, it does not apply to this effect's `masks` and `regions`."""
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Dense ground truth for the output. `declare_map_frame` sets how later warps transform each map."""
    drawn: Mapping[str, Any] = field(default_factory=dict)
    """The sampled values to record in the history, as JSON types."""

    def is_pure_warp(self) -> bool:
        """Whether the effect has only a warp and its light, so that it can be composed with another such effect."""
        others = (self.image, self.regions, self.backdrop, self.cover)
        return self.warp is not None and all(other is None for other in others) and not (self.masks or self.maps)

    def compose_with(self, next_effect: "Effect") -> "Effect":
        """Return this effect followed by `next_effect` as a single effect. Both must be pure warps."""
        assert self.warp
        assert next_effect.warp
        light = next_effect.light
        if self.light is not None:
            light = next_effect.warp.resample_array(
                cv2.resize(self.light, self.warp.size), cv2.INTER_LINEAR, compute_border_median(self.light)
            )
            if next_effect.light is not None:
                light *= cv2.resize(next_effect.light, next_effect.warp.size)
        return Effect(warp=self.warp.compose_with(next_effect.warp), light=light)
