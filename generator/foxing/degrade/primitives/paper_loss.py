"""Removes parts of the sheet, for holes and tears."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, RegionKind, get_image_size
from foxing.degrade.primitives.compositing import apply_paint, apply_tint
from foxing.degrade.primitives.fields import apply_gaussian_blur, render_noise, sample_noise_offsets
from foxing.degrade.primitives.outlines import Window, compute_window, create_spot_regions, rasterize_polygon
from foxing.degrade.primitives.sheet import Sheet, SheetOnBed
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect
from foxing.imaging import estimate_paper_colour

_GRIME_COLOUR = (120, 85, 45)
_RIM_WIDTH = 1 / 900  # of the page length: the width of a frayed edge


@dataclass(frozen=True, eq=False)
class PaperLoss:
    """One removed polygon."""

    outline: Array
    window: Window
    origin: Array
    """The top left corner of `window`."""
    fibre_offsets: Array
    bed_offsets: Array | None
    """The noise offsets of the bed; None if a uniform backdrop is visible instead."""


@dataclass(frozen=True, eq=False)
class PaperLossParameters(ParameterRecord):
    backdrop: Recorded[float | None]
    """The intensity of what is visible through a loss, relative to the paper's; None for the scanner bed."""
    losses: tuple[PaperLoss, ...]


def sample_loss_parameters(
    sheet: Sheet,
    outlines: Iterable[Array],
    rng: np.random.Generator,
    *,
    backdrop: float | None,
    default_backdrop: float,
) -> PaperLossParameters:
    """Sample the edge noise of each loss that intersects the image.

    Args:
        sheet: The sheet to remove paper from.
        outlines: The polygons to remove.
        rng: The source of the noise offsets.
        backdrop: The intensity of what is visible through a loss, relative to the paper's; None for the scanner bed.
        default_backdrop: Replaces a `backdrop` of None if `sheet` has no bed.
    """
    if backdrop is None and not isinstance(sheet, SheetOnBed):
        backdrop = default_backdrop
    losses = []
    for outline in outlines:
        if placement := compute_window(outline, 5 * _compute_rim_width(sheet), sheet.frame_size):
            window, origin = placement
            fibre_offsets = sample_noise_offsets(rng)
            bed_offsets = sample_noise_offsets(rng) if backdrop is None else None
            losses.append(PaperLoss(outline, window, origin, fibre_offsets, bed_offsets))
    return PaperLossParameters(backdrop=backdrop, losses=tuple(losses))


def remove_paper(sheet: Sheet, parameters: PaperLossParameters, label: str) -> Effect:
    """Remove the losses in `parameters` from `sheet`, and record each as a region with `label`."""
    rim_width = _compute_rim_width(sheet)
    backdrop = parameters.backdrop
    image = sheet.image.copy()
    cover = np.zeros(image.shape[:2], bool)
    paper_colour = (
        sheet.bed.paper_colour if isinstance(sheet, SheetOnBed) else np.resize(estimate_paper_colour(image), 3)
    )
    outlines = []
    for loss in parameters.losses:
        window = loss.window
        size = get_image_size(image[window])
        grain = render_noise(0.5, size, loss.fibre_offsets, rim_width / 2, relative=0.4, texture="fibres")
        polygon = rasterize_polygon(loss.outline - loss.origin, grain.shape)
        removed, grime, light = _render_loss(polygon, grain, rim_width)
        light[cover[window]] = 255  # an earlier loss has no paper left to carry grime or to cast a shadow
        removed[cover[window]] = 255
        if isinstance(sheet, SheetOnBed):
            is_sheet = sheet.mask[window].view(np.uint8)
            grime *= is_sheet
            light |= is_sheet - np.uint8(1)  # 255 on the bed
            removable = _extend_mask(is_sheet, rim_width) if backdrop is None else 255 * is_sheet
            removed = cv2.multiply(removed, removable, scale=1 / 255)
        patch = apply_tint(image[window], grime, _GRIME_COLOUR)
        if backdrop is None:
            assert isinstance(sheet, SheetOnBed)
            patch = _paint_bed(patch, removed, sheet, loss)
        else:
            patch = apply_paint(patch, removed, np.minimum(backdrop * paper_colour, 255))
        image[window] = apply_tint(patch, cv2.multiply(removed, cv2.bitwise_not(light), scale=1.1 / 255), 0)
        cover[window] |= removed >= 128
        outlines.append(cv2.approxPolyDP(loss.outline.astype(np.float32), rim_width / 2, True)[:, 0])
    regions = create_spot_regions(outlines, sheet.frame_size, label, RegionKind.LIGHT_SPOT)
    return Effect(image=image, cover=cover, regions=regions)


def _compute_rim_width(sheet: Sheet) -> float:
    return max(0.6, _RIM_WIDTH * sheet.length)


def _render_loss(polygon: Array, grain: Array, rim_width: float) -> tuple[Array, Array, Array]:
    """From a filled `polygon`, return uint8 planes of the removed paper, the surrounding grime and the light."""
    blurred = apply_gaussian_blur(polygon, 1.5 * rim_width)
    # Fibres displace the edge in both directions. The paper outside it has grime, and the sheet casts a shadow inside.
    frayed = cv2.add(cv2.addWeighted(polygon, 0.5, blurred, 0.5, 0), cv2.multiply(blurred, grain, scale=0.003))
    removed = cv2.addWeighted(frayed, 4, frayed, 0, -440)
    translation = np.array([[1, 0, rim_width], [0, 1, rim_width]])
    light = cv2.warpAffine(blurred, translation, get_image_size(blurred), borderMode=cv2.BORDER_REPLICATE)
    return removed, cv2.multiply(blurred, grain, scale=1.3 / 255), light


def _extend_mask(is_sheet: Array, rim_width: float) -> Array:
    """Return a plane that is 255 on and near the sheet and then decays, so that a tear also erases the old edge."""
    diameter = 2 * round(3 * rim_width) + 3
    return cv2.blur(cv2.dilate(255 * is_sheet, np.ones((2 * diameter - 1,) * 2, np.uint8)), (diameter, diameter))


def _paint_bed(patch: Array, amount: Array, sheet: SheetOnBed, loss: PaperLoss) -> Array:
    """Composite the bed over `patch`, which is the window of `loss`, with `amount` as its alpha."""
    assert loss.bed_offsets is not None
    grain = render_noise(0.5, get_image_size(amount), loss.bed_offsets, 1, additive=0.2)
    if patch.ndim == 3:
        amount = cv2.cvtColor(amount, cv2.COLOR_GRAY2RGB)
        grain = cv2.cvtColor(grain, cv2.COLOR_GRAY2RGB)
    gain = sheet.bed.noise / 50  # the texture has a mean of 128 and a standard deviation of 50
    bed = cv2.addWeighted(sheet.sample_bed_colours(loss.window), 1, grain, gain, -128 * gain)
    remaining = cv2.multiply(patch, cv2.bitwise_not(amount), scale=1 / 255)
    return cv2.add(remaining, cv2.multiply(bed, amount, scale=1 / 255))
