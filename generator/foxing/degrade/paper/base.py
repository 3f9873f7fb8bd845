"""The base classes of the degradations that act on the sheet of paper, and not on the scanner bed around it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Generic

import cv2
import numpy as np

from foxing.core import Array, Sample
from foxing.degrade.primitives.ink_guard import InkGuard
from foxing.degrade.primitives.ink_measurement import finalize_ink_effect
from foxing.degrade.primitives.sheet import Sheet, SheetOnBed, detect_sheet
from foxing.degrade.sampled import RecordT, SampledDegradation
from foxing.ground_truth import Effect, has_unlocated_text
from foxing.imaging import InkAnalysis, analyse_ink


@dataclass(frozen=True, eq=False)
class SheetInput:
    """The sheet that `detect_sheet` finds in a sample. An effect on it is in the frame of `sheet.image`."""

    sheet: Sheet
    guard: InkGuard
    """Positions every shape that may occlude text."""
    scan_image: Array
    """The sample's whole image."""


@dataclass(frozen=True, eq=False)
class SheetInkInput(SheetInput):
    """A sheet whose image has dark ink on light paper, with the analysis of that ink."""

    ink: InkAnalysis


class PaperDegradation(SampledDegradation[SheetInput, RecordT], Generic[RecordT]):
    """A degradation whose pixels, masks and regions are confined to the sheet."""

    removes_paper: ClassVar[bool] = False
    """True if it paints the bed over parts of the sheet, and so must also repaint the blurred edge next to them."""

    def prepare_input(self, sample: Sample) -> SheetInput:
        sheet = detect_sheet(sample)
        return SheetInput(sheet=sheet, guard=_create_guard(sheet, sample), scan_image=sample.image)

    def finalize_effect(self, inputs: SheetInput, effect: Effect) -> Effect:
        return _to_scan_frame(effect, inputs, removes_paper=self.removes_paper)


class PaperInkDegradation(SampledDegradation[SheetInkInput, RecordT], Generic[RecordT]):
    """A degradation that adds dark ink to the sheet. A negative is inverted for it, and inverted back afterwards."""

    def prepare_input(self, sample: Sample) -> SheetInkInput:
        sheet = detect_sheet(sample)
        ink = analyse_ink(sheet.erase_bed(), sheet.ink_mask)
        positive = replace(sheet, image=cv2.bitwise_not(sheet.image)) if ink.is_negative else sheet
        return SheetInkInput(sheet=positive, guard=_create_guard(sheet, sample), scan_image=sample.image, ink=ink)

    def finalize_effect(self, inputs: SheetInkInput, effect: Effect) -> Effect:
        return _to_scan_frame(finalize_ink_effect(effect, inputs.ink), inputs, removes_paper=False)


def _create_guard(sheet: Sheet, sample: Sample) -> InkGuard:
    return InkGuard(sheet, is_active=has_unlocated_text(sample))


def _to_scan_frame(effect: Effect, inputs: SheetInput, *, removes_paper: bool) -> Effect:
    """Clip an `effect` to the sheet, and translate it to the frame of the sample's image."""
    sheet = inputs.sheet
    if not isinstance(sheet, SheetOnBed):
        return effect
    assert effect.image is not None
    image = inputs.scan_image.copy()
    if removes_paper:
        image[sheet.window] = effect.image
    else:
        cv2.copyTo(effect.image, sheet.mask.view(np.uint8), image[sheet.window])
    return replace(
        effect,
        image=image,
        masks={name: _expand_mask(mask, sheet) for name, mask in effect.masks.items()},
        regions=None if effect.regions is None else sheet.clip_regions(effect.regions),
        cover=None if effect.cover is None else _expand_mask(effect.cover, sheet),
        drawn={**effect.drawn, "sheet_corners": (sheet.corners + sheet.origin).round().astype(int).tolist()},
    )


def _expand_mask(mask: Array, sheet: SheetOnBed) -> Array:
    """Return the part of a boolean `mask` that is on the sheet, in the frame of the sample's image."""
    expanded = np.zeros(sheet.scan_size[::-1], bool)
    np.logical_and(mask, sheet.mask, out=expanded[sheet.window])
    return expanded
