"""Applies an `Effect` to a sample's image and to every kind of ground truth."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from foxing.core import AppliedStep, Array, Sample, compile_kernel, compute_border_median
from foxing.geometry import Warp
from foxing.ground_truth.effect import Effect
from foxing.ground_truth.map_frames import MapFrame, get_map_frame
from foxing.ground_truth.tracker import TextTracker
from foxing.ground_truth.visibility import VisibilityTracker
from foxing.imaging import estimate_paper_colour

_DARK_BORDER_INTENSITY = 0.6  # of the paper's intensity: a darker image border is a dark background


def apply_effect(sample: Sample, effect: Effect, *steps: AppliedStep) -> Sample:
    """Return `sample` with `effect` applied, and with `steps` appended to its history."""
    tracker = TextTracker(sample)
    return finalize_effects(apply_tracked_effect(tracker.sample, effect, steps, tracker), tracker)


def apply_tracked_effect(sample: Sample, effect: Effect, steps: Sequence[AppliedStep], tracker: TextTracker) -> Sample:
    """Apply one effect of a sequence. The transcription is out of date until `finalize_effects` is called.

    Args:
        sample: `tracker.sample`, or the result of the previous effect.
        effect: What to apply.
        steps: The entries to append to the history.
        tracker: The sequence's tracker, which records the effect's warp and cover.
    """
    image = sample.image if effect.image is None else effect.image
    result = replace(sample, image=image, history=(*sample.history, *steps))
    if effect.warp:
        tracker.apply_warp(effect.warp)
        result = _apply_warp_and_cover(_add_annotations(result, effect), effect)
    else:
        result = _add_annotations(result if effect.cover is None else _apply_warp_and_cover(result, effect), effect)
    if effect.cover is not None:
        tracker.add_cover(effect.cover)
    if not tracker.is_active and result.regions is not sample.regions:
        result = replace(result, regions=result.regions.remove_invisible())
    if effect.light is not None:
        output = result.image if effect.warp else np.empty_like(result.image)  # a warp's output is a new array
        result = replace(result, image=_apply_light(result.image, effect.light, output))
    if effect.maps:
        result = replace(result, maps={**result.maps, **effect.maps})
    return result if tracker.is_active else _relabel_sample(result)


def finalize_effects(sample: Sample, tracker: TextTracker) -> Sample:
    """Measure legibility on the final pixels of `sample`, and update its transcription and labels."""
    return _relabel_sample(tracker.finalize_sample(sample)) if tracker.is_active else sample


def _relabel_sample(sample: Sample) -> Sample:
    return sample.relabel(sample) if sample.relabel else sample


def _add_annotations(sample: Sample, effect: Effect) -> Sample:
    if not effect.masks and effect.regions is None:
        return sample
    masks = {name: _merge_masks(sample.masks.get(name), mask) for name, mask in effect.masks.items()}
    regions = sample.regions if effect.regions is None else sample.regions + effect.regions
    return replace(sample, masks={**sample.masks, **masks}, regions=regions)


def _merge_masks(previous_mask: Array | None, mask: Array) -> Array:
    """Merge the masks of a degradation that is applied twice."""
    return mask if previous_mask is None else np.where(mask, mask, previous_mask)


def _apply_light(image: Array, light: Array, output: Array) -> Array:
    contiguous_light = np.ascontiguousarray(light, np.float32)
    gains = (
        cv2.cvtColor(contiguous_light, cv2.COLOR_RGB2GRAY) if contiguous_light.ndim > image.ndim else contiguous_light
    )
    _multiply_by_gain(np.atleast_3d(image), np.atleast_3d(gains), np.atleast_3d(output))
    return output


def _apply_warp_and_cover(sample: Sample, effect: Effect) -> Sample:
    warp = effect.warp
    cover = None if effect.cover is None else np.ascontiguousarray(effect.cover, bool)
    visibility = VisibilityTracker(sample.size, warp, cover)
    keypoints = sample.keypoints
    if len(keypoints):
        transformed, is_visible = visibility.track_points(keypoints)
        keypoints = np.where(is_visible[:, None], transformed, np.nan)
    masks = {name: warp.resample_mask(mask) if warp else mask for name, mask in sample.masks.items()}
    if cover is not None:
        masks = {name: mask > cover if mask.dtype == bool else mask * ~cover for name, mask in masks.items()}
    return replace(
        sample,
        image=_warp_image(sample.image, warp, effect.backdrop) if warp else sample.image,
        masks=masks,
        maps={name: _warp_map(name, array, warp) if warp else array for name, array in sample.maps.items()},
        keypoints=keypoints,
        regions=visibility.track_regions(sample.regions) if sample.regions.row_count else sample.regions,
    )


def _warp_image(image: Array, warp: Warp, backdrop: Array | None) -> Array:
    if backdrop is not None and np.ndim(backdrop) < 2:
        return warp.resample_image(image, backdrop)
    fill = compute_border_median(image)
    if warp.matrix is None and fill.mean() >= _DARK_BORDER_INTENSITY * (paper := estimate_paper_colour(image)).mean():
        fill = paper
    warped = warp.resample_image(image, fill)
    if backdrop is not None:
        is_backdrop = ~warp.resample_mask(np.ones(image.shape[:2], bool))
        np.copyto(np.atleast_3d(warped), np.atleast_3d(backdrop), where=is_backdrop[..., None])
    return warped


def _warp_map(name: str, array: Array, warp: Warp) -> Array:
    frame = get_map_frame(name)
    if frame is MapFrame.PAGE:
        return array
    if frame is MapFrame.PAGE_TO_IMAGE:
        transformed, is_visible = warp.transform_points(array.reshape(-1, 2))
        return np.where(is_visible[:, None], transformed, np.nan).astype(np.float32).reshape(array.shape)
    return warp.resample_array(array, cv2.INTER_LINEAR, np.nan)


@compile_kernel
def _multiply_by_gain(image: Array, light: Array, output: Array) -> None:
    """`output` = `image` × `light`. `light` is resized bilinearly row by row, to avoid a page-sized float array."""
    height, width, channels = image.shape
    resized_rows = np.empty((2, width * channels), np.float32)
    cached_rows = np.full(2, -1)
    lefts, rights = np.empty((2, width * channels), np.uint32)
    x_weights = np.empty(width * channels, np.float32)
    gain_channel_count = light.shape[2]
    flat_light = light.reshape(len(light), -1)
    for x in range(width):
        x_position = max((x + 0.5) * light.shape[1] / width - 0.5, 0.0)
        for channel in range(channels):
            index = x * channels + channel
            gain_channel = min(channel, gain_channel_count - 1)
            lefts[index] = int(x_position) * gain_channel_count + gain_channel
            x_weights[index] = x_position - int(x_position)
            rights[index] = min(int(x_position) + 1, light.shape[1] - 1) * gain_channel_count + gain_channel
    flat_image = image.reshape(height, -1)
    flat_output = output.reshape(height, -1)
    for y in range(height):
        y_position = max((y + 0.5) * light.shape[0] / height - 0.5, 0.0)
        above = int(y_position)
        below = min(int(y_position) + 1, light.shape[0] - 1)
        y_weight = np.float32(y_position % 1)
        for row in (above, below):
            if cached_rows[row % 2] != row:
                cached_rows[row % 2] = row
                source = flat_light[row]
                target = resized_rows[row % 2]
                for x in range(len(target)):
                    target[x] = source[lefts[x]] + (source[rights[x]] - source[lefts[x]]) * x_weights[x]
        upper = resized_rows[above % 2]
        lower = resized_rows[below % 2]
        input_row = flat_image[y]
        output_row = flat_output[y]
        for x in range(len(input_row)):
            value = np.float32(input_row[x]) * (upper[x] + (lower[x] - upper[x]) * y_weight) + np.float32(0.5)
            output_row[x] = np.int32(max(min(value, np.float32(255)), np.float32(0)))
