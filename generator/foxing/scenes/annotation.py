"""Derives a scene's ground truth from its instance mask, both after rendering and after a degradation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foxing.core import Array, InputError, Label, Polylines, RegionKind, Regions, Sample
from foxing.imaging import trace_instance_contours
from foxing.ontology import TRUE, Domain, EvaluatedScene, Expression, Piece

COUNT_PREFIX = "n_"
"""The prefix of the labels that count pieces."""


class Instance(NamedTuple):
    piece: Piece
    parent: int
    """Index of the parent instance; -1 for the root, and for a piece whose parent is occluded."""
    number: int
    visible: float


@dataclass(frozen=True)
class SceneAnnotator:
    """Computes labels, reasons, masks and regions for scenes of `domain`. `types` are the goals, by type name."""

    domain: Domain
    types: Mapping[str, Expression]

    def get_label_types(self) -> dict[str, type[Label]]:
        counts = [COUNT_PREFIX + piece.name for piece in self.domain.pieces.values() if piece.number]
        if reserved := sorted({"type", "concepts", "flipped", *counts}.intersection(self.domain.labels)):
            raise InputError(
                f"labels: the class {reserved[0]} has a reserved label name; list only the other classes here"
            )
        label_types: dict[str, type[Label]] = {"type": str} if self.types else {}
        label_types["concepts"] = tuple
        label_types |= dict.fromkeys(self.domain.labels, bool)
        label_types |= dict.fromkeys(counts, int)
        return label_types

    def evaluate_instances(self, instances: Sequence[Instance]) -> EvaluatedScene:
        return self.domain.evaluate_scene([(instance.piece, instance.parent) for instance in instances])

    def annotate_sample(
        self,
        sample: Sample,
        mask: Array,
        instances: Sequence[Instance],
        frame: Array,
        evaluated: EvaluatedScene | None = None,
    ) -> Sample:
        """Return `sample` with its ground truth. Its `type` label is kept if that type still holds.

        Args:
            sample: The scene.
            mask: The instance mask.
            instances: The visible pieces, root first.
            frame: The root's polygon.
            evaluated: The evaluation of `instances`, if it is already available.
        """
        evaluated = evaluated or self.evaluate_instances(instances)
        numbers = [instance.number for instance in instances]
        reasons = evaluated.compute_reasons(numbers)
        counts = dict.fromkeys(self.domain.pieces.values(), 0)
        for instance in instances:
            counts[instance.piece] += 1
        labels: dict[str, Label | None] = {name: value for name, value in sample.labels.items() if name != "type"}
        matching_types = (
            n
            for n in (sample.labels.get("type"), *self.types)
            if n in self.types and evaluated.evaluate_expression(self.types[str(n)]) == TRUE
        )
        labels |= {"type": name} if (name := next(matching_types, None)) else {}
        labels["concepts"] = evaluated.list_concepts([instance.piece for instance in instances[1:]])
        labels |= {name: reason.value for name, reason in reasons.items()}
        labels |= {COUNT_PREFIX + piece.name: count for piece, count in counts.items() if piece.number}
        semantic = np.zeros(max(numbers) + 1, np.uint8 if len(counts) <= 256 else np.uint16)
        semantic[numbers] = [instance.piece.number for instance in instances]
        masks = {**sample.masks, "instance": mask, "semantic": semantic.take(mask)}
        regions = _build_regions(mask, instances, frame)
        if (others := np.array([kind not in _SCENE_REGION_KINDS for kind in sample.regions.kind], bool)).any():
            regions += sample.regions.filter_rows(others)
        return replace(sample, masks=masks, regions=regions, labels=labels, reasons=reasons)

    def relabel_sample(self, sample: Sample) -> Sample:
        """Remove pieces below their visibility threshold from the masks of `sample`, and evaluate the rest again."""
        instances = self.find_visible_instances(sample)
        mask = sample.masks["instance"]
        numbers = [instance.number for instance in instances]
        kept = np.zeros(int(mask.max()) + 1, mask.dtype)
        kept[numbers] = numbers
        frames = np.flatnonzero(sample.regions.kind == RegionKind.SCENE)
        return self.annotate_sample(
            sample, kept.take(mask), instances, sample.regions.polygons[frames[0]] if len(frames) else np.zeros((3, 2))
        )

    def find_visible_instances(self, sample: Sample) -> list[Instance]:
        """Return the root, and the pieces of `sample` that have pixels and meet their visibility threshold."""
        regions = sample.regions
        pixels = set(np.unique(sample.masks["instance"]).tolist())
        instances = [Instance(self.domain.root, -1, 0, 1.0)]
        positions = {}
        for row, kind in enumerate(regions.kind):
            if kind == RegionKind.SCENE:
                positions[row] = 0
                instances[0] = instances[0]._replace(visible=regions.visible[row])
            elif kind == RegionKind.PIECE:
                piece = self.domain.pieces[regions.label[row]]
                number = int(regions.id[row])
                visible = regions.visible[row]
                if number in pixels and visible >= 0.999 * piece.min_visible_fractions[1]:
                    positions[row] = len(instances)
                    instances.append(Instance(piece, positions.get(regions.parent[row], -1), number, visible))
        return instances


_SCENE_REGION_KINDS = (RegionKind.SCENE, RegionKind.PIECE, RegionKind.VISIBLE_PART)


def _build_regions(mask: Array, instances: Sequence[Instance], frame: Array) -> Regions:
    pieces, parents, numbers, visible = zip(*instances, strict=True)
    polygons, parts, owners = trace_instance_contours(mask, np.array(numbers[1:], np.int64))
    names = [piece.name for piece in pieces]
    return Regions.from_columns(
        Polylines.from_parts([Polylines.from_counts(frame, [len(frame)]), polygons, parts]),
        kind=[RegionKind.SCENE] + [RegionKind.PIECE] * len(polygons) + [RegionKind.VISIBLE_PART] * len(parts),
        parent=[*parents, *(owners + 1).tolist()],
        id=[None, *map(str, numbers[1:])] + [None] * len(parts),
        label=names + [None] * len(parts),
        visible=[*visible] + [1] * len(parts),
    )
