"""Converts samples to and from the plain arrays of a training loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from foxing.core import InputError, Polylines, Regions, Sample
from foxing.formats.images import to_page_array
from foxing.formats.markup.partial_lines import find_partial_lines


def from_arrays(
    image: Image.Image | ArrayLike,
    *,
    mask: ArrayLike | None = None,
    bboxes: ArrayLike = (),
    labels: Sequence[Any] | None = None,
    keypoints: ArrayLike = (),
    text: str | None = None,
) -> Sample:
    """Create a sample from an image and ground truth in the layout that `to_arrays` returns.

    Args:
        image: A Pillow image of any mode, or a uint8 array.
        mask: An H×W array of booleans or integers.
        bboxes: N×4: left, top, right and bottom, in pixels.
        labels: One label for each box.
        keypoints: N×2: x and y, where (0, 0) is the centre of the top left pixel.
        text: The transcription.
    """
    boxes = np.asarray(bboxes, float)
    points = np.asarray(keypoints, float)
    if boxes.size and not (
        boxes.shape[1:] == (4,) and np.isfinite(boxes).all() and (boxes[:, :2] <= boxes[:, 2:]).all()
    ):
        raise InputError("bboxes: expected N×4 numbers: left, top, right and bottom, in pixels")
    if labels is not None and len(labels) != len(boxes):
        raise InputError(f"labels: there are {len(labels)} for {len(boxes)} boxes")
    polygons = Polylines.from_array(boxes.reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
    return Sample(
        to_page_array(image) if isinstance(image, Image.Image) else np.asarray(image),
        masks={} if mask is None else {"mask": np.asarray(mask)},
        regions=Regions.from_columns(polygons, kind="box", label=labels),
        keypoints=points + 0.5,
        text=text,
    )


def to_arrays(sample: Sample, *, boxes: str = "box", mask: str | None = None) -> dict[str, Any]:
    """Return the image and its visible ground truth, with Albumentations' keys and conventions.

    `bboxes` are left, top, right and bottom. `labels` are the regions' labels, or else their text; a line with an
    ignored word is omitted if its text would be its label. `keypoints` are relative to the centre of the top left
    pixel, and `keypoint_ids` are their rows in the sample.

    Args:
        sample: The sample to convert.
        boxes: The kind of the regions to return in `bboxes`.
        mask: The name of the mask to return. Default: the one given to `from_arrays`, or else the ink mask.
    """
    if mask is not None and mask not in sample.masks:
        raise InputError(f"mask: the sample has no {mask!r}; it has {', '.join(sample.masks) or 'none'}")
    regions = sample.regions
    corners = np.clip(regions.polygons.compute_boxes(), 0, sample.size * 2).astype(np.float32)
    is_unusable = regions.ignore | (find_partial_lines(regions) & ~regions.label.astype(bool))
    rows = np.flatnonzero((regions.kind == boxes) & ~is_unusable & (corners[:, :2] < corners[:, 2:]).all(1))
    visible_rows = np.flatnonzero(np.isfinite(sample.keypoints).all(1))
    arrays = {
        "image": sample.image,
        "bboxes": corners[rows],
        "labels": [regions.text[row] or boxes if regions.label[row] is None else regions.label[row] for row in rows],
        "keypoints": np.clip(sample.keypoints[visible_rows] - 0.5, 0, np.subtract(sample.size, 1)).astype(np.float32),
        "keypoint_ids": visible_rows.tolist(),
    }
    if name := mask or next((name for name in ("mask", "ink") if name in sample.masks), None):
        arrays["mask"] = sample.masks[name].astype(np.uint8) if sample.masks[name].dtype == bool else sample.masks[name]
    return arrays
