"""Rewrites a COCO file for degraded images. Ids, categories and unrecognised keys are kept."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foxing.core import Array, InputError, Sample, Size
from foxing.formats.coco.reader import CocoImage, read_box, read_coco, read_keypoints, read_rings
from foxing.formats.coco.rle import decode_runs, encode_runs
from foxing.formats.markup.partial_lines import PARTIAL_TEXT, find_partial_lines
from foxing.formats.markup.rewriter import SpatialGroundTruth, assign_tracking_ids, is_unmoved, map_visible_rows
from foxing.formats.object_annotations import compute_bbox, compute_polygon_area

_BITS_PER_MASK = 32  # objects may overlap, so each run-length mask is one bit plane of a sample's mask
_STALE_IMAGE_KEYS = ("coco_url", "flickr_url")  # they refer to the undegraded image


class CocoRewriter:
    """Rewrites the annotations of `image`. Degrade `ground_truth`, and pass the sample to `rewrite_annotation`.

    `size` is used if the file specifies no size.
    """

    def __init__(self, image: CocoImage, size: Size) -> None:
        self._image = image
        self._annotations = image.parse_annotations()
        page = image.read_page(size)
        rings = list[Array]()
        keypoints = [np.empty((0, 2))]
        masks = dict[str, Array]()
        self._ring_rows = list[range]()
        self._bit_indices = dict[int, int]()
        for index, annotation in enumerate(self._annotations):
            first_row = page.regions.row_count + len(rings)
            rings += read_rings(annotation)
            self._ring_rows.append(range(first_row, page.regions.row_count + len(rings)))
            if isinstance(rle := annotation.get("segmentation"), dict) and rle:
                layer, bit = divmod(self._bit_indices.setdefault(index, len(self._bit_indices)), _BITS_PER_MASK)
                mask = masks.setdefault(f"coco_{layer}", np.zeros(page.size[::-1], np.uint32))
                mask[decode_runs(rle, page.size)] |= np.uint32(1 << bit)
            keypoints.append(read_keypoints(annotation)[:, :2])
        self.ground_truth = SpatialGroundTruth(assign_tracking_ids(page.regions, rings), np.vstack(keypoints), masks)

    def rewrite_annotation(self, after: Sample, file_name: str) -> CocoImage:
        """Return the entry for the degraded sample `after`, whose image is saved as `file_name`."""
        rows = map_visible_rows(after.regions)
        before = self.ground_truth.regions
        regions = after.regions
        annotations = []
        keypoint_offset = 0
        is_partial = find_partial_lines(regions)
        for index, annotation in enumerate(self._annotations):
            original_keypoints = read_keypoints(annotation)
            annotation = dict(annotation)
            keypoints = after.keypoints[keypoint_offset : keypoint_offset + len(original_keypoints)]
            keypoint_offset += len(original_keypoints)
            if (row := rows.get(index)) is None:
                continue
            ring_rows = self._ring_rows[index]
            rings = [regions.polygons[rows[ring]] for ring in ring_rows if ring in rows]
            if index in self._bit_indices:
                layer, bit = divmod(self._bit_indices[index], _BITS_PER_MASK)
                mask = after.masks[f"coco_{layer}"] & np.uint32(1 << bit) > 0
                annotation["segmentation"] = encode_runs(mask, isinstance(annotation["segmentation"]["counts"], str))
                ys = np.flatnonzero(mask.any(1))
                xs = np.flatnonzero(mask.any(0))
                outline = np.array([(xs[0], ys[0]), (xs[-1] + 1, ys[-1] + 1)]) if len(xs) else regions.polygons[row]
                annotation |= {"bbox": compute_bbox(outline), "area": int(np.count_nonzero(mask))}
            elif is_unmoved(before.polygons[index], regions.polygons[row]) and len(rings) == len(ring_rows):
                pass
            elif ring_rows:
                rings = rings or [regions.polygons[row]]
                annotation["segmentation"] = [_flatten_points(ring) for ring in rings]
                annotation |= {
                    "bbox": compute_bbox(np.vstack(rings)),
                    "area": round(sum(map(compute_polygon_area, rings)), 2),
                }
            else:
                annotation |= {"bbox": compute_bbox(regions.polygons[row])}
                annotation["area"] = compute_polygon_area(read_box(annotation))
            if len(original_keypoints):
                is_visible = (original_keypoints[:, 2] > 0) & np.isfinite(keypoints[:, 0])
                flagged = np.column_stack([keypoints, original_keypoints[:, 2]])
                triples = np.where(is_visible[:, None], flagged, 0).round(2).tolist()
                annotation["keypoints"] = [value for x, y, flag in triples for value in (x, y, int(flag))]
                annotation["num_keypoints"] = int(is_visible.sum())
            if annotation.get("baseline"):
                annotation["baseline"] = _flatten_points(regions.baselines[row])
            if regions.ignore[row] and not before.ignore[index]:
                annotation.pop("text", None)
                annotation.pop(PARTIAL_TEXT, None)
                annotation["iscrowd"] = 1
            elif is_partial[row] and regions.text[row] is not None:
                annotation.pop("text", None)
                annotation[PARTIAL_TEXT] = regions.text[row]
            elif regions.text[row] != before.text[index]:
                annotation["text"] = regions.text[row]
            annotations.append(annotation)
        record = {key: value for key, value in self._image.record.items() if key not in _STALE_IMAGE_KEYS}
        record |= {"file_name": file_name, "width": after.size[0], "height": after.size[1]}
        return CocoImage(record, json.dumps(annotations), len(annotations), {})


def read_previous_results(source: Path, target: Path, images: Sequence[CocoImage]) -> list[CocoImage]:
    """Return the entries that a previous run on `source` wrote to `target`, except `images`, which are regenerated."""
    current = read_coco(source)
    previous = read_coco(target) if target.exists() else None
    if not (current and previous):
        return []
    stems = {image.record["id"]: image.path.stem for image in current.images}
    if previous.header != current.header or any(
        stems.get(result.record["id"]) != result.path.stem for result in previous.images
    ):
        raise InputError(f"{target}: contains the results for a file other than {source}; choose another directory")
    regenerated_ids = {image.record["id"] for image in images}
    return [image for image in previous.images if image.record["id"] not in regenerated_ids]


def serialize_coco(source: Path, images: Sequence[CocoImage]) -> bytes:
    """Return the COCO file `source` with `images` in place of its own, in the order of `source`."""
    coco = read_coco(source)
    assert coco
    indices = {image.record["id"]: index for index, image in enumerate(coco.images)}
    images = sorted(images, key=lambda image: indices[image.record["id"]])
    header = json.dumps(coco.header | {"images": [image.record for image in images]})
    annotations = ",\n".join(image.annotations_json[1:-1] for image in images if image.annotation_count)
    return f'{header[:-1]}, "annotations": [{annotations}]}}\n'.encode()


def _flatten_points(points: Array) -> list[float]:
    flat: list[float] = points.astype(float).ravel().round(2).tolist()
    return flat
