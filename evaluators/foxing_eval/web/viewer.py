"""The routes of the dataset viewer, which filters by split, subset, level and label, and overlays the ground truth."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foxing.core import Array, InputError, RegionKind, Sample
from foxing.dataset import Dataset, draw_ground_truth
from foxing.formats import encode_image
from foxing.hub import count_label_values
from foxing_eval.web.server import Content, Site, create_asset_route

PAGE_ROWS = 24
_THUMBNAIL_SIZE = 420  # px
_MAX_LABEL_VALUES = 200  # offered for one label
_COLOURS = np.array(
    [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233)], np.uint8
)  # Okabe and Ito's
_SAMPLE_CACHE_SIZE = 6  # decoded samples


class Viewer:
    """Serves `dataset`. Only the columns that the filters need are held in memory."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._load_sample = lru_cache(_SAMPLE_CACHE_SIZE)(dataset.__getitem__)
        self._masks = [name[5:] for name in dataset.columns if name.startswith("mask_")]
        self._labels = pa.chunked_array(dataset.read_column("labels")) if "labels" in dataset.columns else None
        self._ids = pa.chunked_array(dataset.read_column("id"))
        levels = np.concatenate([column.to_numpy() for column in dataset.read_column("level")])
        self._levels = (
            levels if len(np.unique(levels)) <= _MAX_LABEL_VALUES // 10 else levels.round()
        )  # if sampled from a range

    def create_site(self) -> Site:
        files = {
            "": create_asset_route("viewer.html"),
            "viewer.js": create_asset_route("viewer.js"),
            "viewer.css": create_asset_route("viewer.css"),
        }
        return Site(
            files
            | {
                "metadata": self.get_metadata,
                "rows": self.list_rows,
                "ground-truth": self.get_ground_truth,
                "image": self.render_image,
            }
        )

    def get_metadata(self, query: Mapping[str, str]) -> dict[str, Any]:
        dataset = self._dataset
        counts = count_label_values(self._dataset)
        masks = [{"name": f"mask {name}", "colour": self._get_mask_colour(name).tolist()} for name in self._masks]
        shapes = [{"name": name} for name in ("regions", "keypoints") if name in dataset.columns]
        return {
            "name": dataset.manifest.recipe["name"],
            "split": dataset.splits,
            "subset": dataset.subsets,
            "level": [f"{level:g}" for level in np.unique(self._levels)],
            "labels": {
                name: sorted(value for value, _ in value_counts.most_common(_MAX_LABEL_VALUES))
                for name, value_counts in counts.items()
            },
            "layers": masks + shapes,
        }

    def list_rows(self, query: Mapping[str, str]) -> dict[str, Any]:
        shards = self._dataset.shards
        shard_matches = [
            query.get("split", shard.split) == shard.split and query.get("subset", shard.subset) == shard.subset
            for shard in shards
        ]
        is_selected = np.repeat(shard_matches, [len(shard.indexes) for shard in shards])
        if "level" in query:
            is_selected &= np.isin(
                self._levels, [level for level in np.unique(self._levels) if f"{level:g}" == query["level"]]
            )
        if "label" in query and "value" in query:
            is_selected &= self._match_label(query["label"], query["value"])
        positions = np.flatnonzero(is_selected)
        start = _parse_integer(query, "page") * PAGE_ROWS
        rows = [
            {"position": index, "id": self._ids[index].as_py()}
            for index in positions[start : start + PAGE_ROWS].tolist()
        ]
        return {"count": len(positions), "pages": -(-len(positions) // PAGE_ROWS), "rows": rows}

    def get_ground_truth(self, query: Mapping[str, str]) -> dict[str, Any]:
        sample = self._get_sample(query)
        metadata = {"source": sample.source_id, "split": sample.split, "subset": sample.subset, "level": sample.level}
        kinds, counts = np.unique(sample.regions.kind, return_counts=True)
        applied = (step for step in sample.history if step.values.get("level") != 0)
        steps = {f"{index}. {step.name}": _format_parameters(step.values) for index, step in enumerate(applied, 1)}
        return {
            "id": sample.id,
            "text": sample.text,
            "tables": {
                "Sample": _format_pairs(metadata | {"size": "{}×{}".format(*sample.size)}),
                "Labels": _format_pairs(sample.labels),
                "Regions": _format_pairs(dict(zip(kinds, counts, strict=True))),
                "Degradations": _format_pairs(steps),
            },
        }

    def render_image(self, query: Mapping[str, str]) -> Content:
        """Render a sample as PNG with the comma-separated `layers`, as a thumbnail unless `query` has `whole`."""
        sample = self._get_sample(query)
        layers = query.get("layers", "").split(",")
        image = sample.image.copy() if sample.image.ndim == 3 else cv2.cvtColor(sample.image, cv2.COLOR_GRAY2RGB)
        for name in (name for name in self._masks if f"mask {name}" in layers and name in sample.masks):
            mask = sample.masks[name]
            marked = np.nonzero(mask)
            tint = self._get_mask_colour(name) if mask.dtype == bool else _COLOURS[mask[marked] % len(_COLOURS)]
            opacity = 0.85 if mask.dtype == bool else 0.5
            image[marked] = (1 - opacity) * image[marked] + opacity * tint
        scale = 1 if "whole" in query else min(1, _THUMBNAIL_SIZE / max(sample.size))
        size = [max(1, round(side * scale)) for side in sample.size]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        regions, keypoints = (getattr(sample, name) if name in layers else () for name in ("regions", "keypoints"))
        overlay_sample = Sample(sample.image, regions=regions, keypoints=keypoints)  # type: ignore[arg-type]
        draw_ground_truth(
            image,
            overlay_sample,
            scale,
            (0, 0),
            skip=(RegionKind.GLYPH,) if scale == 1 else (RegionKind.GLYPH, RegionKind.WORD),
        )
        return Content(encode_image(image), "image/png")

    def _get_mask_colour(self, mask: str) -> Array:
        colour: Array = _COLOURS[self._masks.index(mask) % len(_COLOURS)]
        return colour

    def _get_sample(self, query: Mapping[str, str]) -> Sample:
        if (position := _parse_integer(query, "position")) >= len(self._levels):
            raise InputError(f"position: there are only {len(self._levels)} samples")
        return self._load_sample(position)

    def _match_label(self, label: str, value: str) -> Array:
        if self._labels is None or (index := self._labels.type.get_field_index(label)) < 0:
            raise InputError(f"label: there is no {label!r}")
        values = self._labels.flatten()[index].combine_chunks()
        is_selected = np.zeros(len(self._levels), bool)
        is_list = pa.types.is_list(values.type)
        equal = pc.equal((values.flatten() if is_list else values).cast("string"), value).fill_null(False)
        rows = pc.list_parent_indices(values).filter(equal) if is_list else pc.indices_nonzero(equal)
        is_selected[rows.to_numpy()] = True
        return is_selected


def _parse_integer(query: Mapping[str, str], name: str) -> int:
    if not (text := query.get(name, "0")).isdecimal() or len(text) > 12:
        raise InputError(f"{name}: {text!r} is not a non-negative integer")
    return int(text)


def _format_pairs(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, ", ".join(value) if isinstance(value, tuple) else str(value)) for name, value in values.items()]


def _format_parameters(values: Mapping[str, Any]) -> str:
    scalars = ((name, value) for name, value in values.items() if value and isinstance(value, str | int | float))
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}" for name, value in scalars
    )
