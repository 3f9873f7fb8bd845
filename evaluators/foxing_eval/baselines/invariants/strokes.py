"""Segments ink into primary strokes at the junctions of its skeleton, and joins collinear ones."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foxing.core import Array, compile_kernel
from foxing.imaging import InkAnalysis, analyse_ink
from foxing_eval.metrics.bits import compute_skeleton
from foxing_eval.metrics.centroids import compute_group_means

# Lengths are in stroke widths.
_MIN_COMPONENT_AREA = 0.7  # squared stroke widths
_MAX_COMPONENT_LENGTH = 60  # a longer component is a rule, a border or a picture
_MIN_BRANCH_LENGTH = 0.75  # for a branch with a free end, measured outside its junction zone
_DIRECTION_LENGTH = 2.0  # the length over which a branch's direction is estimated
_NEIGHBOUR_RADIUS = 1.0  # half the maximum gap between neighbouring strokes, such as a dot and its stem
_MIN_CONTINUATION_COSINE = np.cos(np.radians(40))
_GRID_SIZE = 8
_SIZE_WEIGHT = 0.5  # relative to shape
_NEIGHBOUR_OFFSETS = np.array([(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)])


@dataclass(frozen=True, eq=False)
class Strokes:
    """The ink as fragments. A long enough primary stroke has two fragments, so that it can be split later."""

    pixels: list[Array]
    """The (x, y) coordinates of each fragment."""
    primary: Array
    """The primary stroke id of each fragment."""
    stroke: Array
    """The stroke id of each fragment, after primary strokes are joined."""
    neighbours: Array
    """The pairs of fragments that touch or nearly touch."""


def denoise_ink(ink: InkAnalysis) -> InkAnalysis:
    """Remove the ragged edges, pinholes and specks of `ink` that would give its skeleton false junctions."""
    original = ink.mask.astype(np.float32)
    for _ in range(2):  # noise makes the first stroke width an underestimate
        blurred = cv2.GaussianBlur(original, (0, 0), 0.5 + ink.stroke_width / 10)
        mask = blurred > 0.42
        min_area = _MIN_COMPONENT_AREA * ink.stroke_width**2
        components, stats = map(np.asarray, cv2.connectedComponentsWithStats(mask.view(np.uint8))[1:3])
        kept = (stats[:, 4] >= min_area) & (stats[:, 2:4].max(axis=1) < _MAX_COMPONENT_LENGTH * ink.stroke_width)
        mask &= kept[np.asarray(components, np.int32)]
        holes, stats = map(np.asarray, cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)[1:3])
        mask |= (stats[:, 4] < min_area / 2)[np.asarray(holes, np.int32)]
        ink = analyse_ink(np.uint8(255) * ~mask)
    return ink


def segment_strokes(mask: Array, stroke_width: float) -> Strokes:
    """Assign every pixel of the ink `mask` to exactly one fragment. `stroke_width` is in pixels."""
    mask = np.pad(mask, 1)
    skeleton_mask = compute_skeleton(mask)
    depth = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    zones = _find_junction_zones(skeleton_mask, depth)
    count, branches = cv2.connectedComponents((skeleton_mask & (zones == 0)).view(np.uint8))
    ys, xs = np.nonzero(branches)
    branch_ids = branches[ys, xs]
    adjacent_zones = _get_neighbour_values(zones, ys, xs).max(axis=0, initial=0)
    ends = np.unique(np.column_stack([adjacent_zones, branch_ids])[adjacent_zones > 0], axis=0)
    spur = (np.bincount(ends[:, 1], minlength=count) == 1) & (
        np.bincount(branch_ids, minlength=count) < _MIN_BRANCH_LENGTH * stroke_width
    )
    branches[ys[spur[branch_ids]], xs[spur[branch_ids]]] = 0
    links = _find_continuations(branches, ys, xs, adjacent_zones * ~spur[branch_ids], stroke_width)
    fragments = _propagate_labels(_split_branches(branches, stroke_width), mask, mask.size)[0]
    blots = cv2.connectedComponents((mask & (fragments == 0)).view(np.uint8))[1]  # no branch
    fragments[blots > 0] = 2 * (count + blots[blots > 0])
    ys, xs = np.nonzero(fragments)
    names, numbers, sizes = np.unique(fragments[ys, xs], return_inverse=True, return_counts=True)
    fragments[ys, xs] = numbers + 1
    pixels = (np.column_stack([xs, ys]) - 1).astype(np.int16)[np.argsort(numbers, kind="stable")]
    joined = _label_components(count + blots.max() + 1, links)
    return Strokes(
        np.split(pixels, sizes.cumsum())[:-1], names // 2, joined[names // 2], _find_neighbours(fragments, stroke_width)
    )


def _label_components(count: int, pairs: Array) -> Array:
    """Return the connected component of each of `count` nodes, with `pairs` as the edges."""
    groups: Array = connected_components(sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count)))[1]
    return groups


def _get_neighbour_values(image: Array, ys: Array, xs: Array) -> Array:
    ring: Array = image[ys + _NEIGHBOUR_OFFSETS[:, :1], xs + _NEIGHBOUR_OFFSETS[:, 1:]]
    return ring


def _find_junction_zones(skeleton_mask: Array, depth: Array) -> Array:
    """Label the ambiguous zones: the skeleton within the largest inscribed disc around each junction."""
    ys, xs = np.nonzero(skeleton_mask)
    ring = _get_neighbour_values(skeleton_mask, ys, xs)
    discs = np.zeros(skeleton_mask.shape, np.uint8)
    is_junction = (np.sum(ring & ~np.roll(ring, 1, axis=0), axis=0) > 2) | (ring.sum(axis=0) > 3)
    for y, x in zip(ys[is_junction].tolist(), xs[is_junction].tolist(), strict=True):
        cv2.circle(discs, (x, y), max(2, round(depth[y, x])), 1, -1)
    return cv2.connectedComponents(discs & skeleton_mask)[1]


def _find_continuations(branches: Array, ys: Array, xs: Array, adjacent_zones: Array, stroke_width: float) -> Array:
    """Return the straightest pairs of branches at each zone. A zone with only two branches always joins them."""
    tips = np.zeros_like(branches)
    tips[ys, xs] = adjacent_zones > 0
    tip_of = cv2.connectedComponents(tips.astype(np.uint8))[1][ys, xs]  # a loop has two tips in one zone
    ends, numbers = np.unique(
        np.column_stack([adjacent_zones, branches[ys, xs], tip_of])[adjacent_zones > 0], axis=0, return_inverse=True
    )
    if not len(ends):
        return ends[:, :2]
    tips[ys[adjacent_zones > 0], xs[adjacent_zones > 0]] = numbers + 1
    tips = _propagate_labels(tips, branches > 0, round(_DIRECTION_LENGTH * stroke_width))[0]
    positions = np.column_stack([xs, ys]).astype(float)
    reached = tips[ys, xs] > 0
    tip_centres = compute_group_means(positions[adjacent_zones > 0], numbers)[0]
    zone_of = np.unique(ends[:, 0], return_inverse=True)[1]
    directions = (
        compute_group_means(positions[reached], tips[ys, xs][reached] - 1)[0]
        - compute_group_means(tip_centres, zone_of)[0][zone_of]
    )
    directions /= np.maximum(np.hypot(*directions.T), 1e-9)[:, None]
    links = []
    for zone_ends in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(zone_of)) + 1):
        free = set(zone_ends.tolist())
        for cosine, first, second in sorted(
            (directions[a] @ directions[b], a, b) for a, b in combinations(sorted(free)[:12], 2)
        ):
            if {first, second} <= free and (-cosine > _MIN_CONTINUATION_COSINE or len(zone_ends) == 2):
                free -= {first, second}
                links.append(ends[[first, second], 1])
    return np.array(links, np.int64).reshape(-1, 2)


def _split_branches(branches: Array, stroke_width: float) -> Array:
    """Split branch b into 2b and 2b + 1 where it is farthest from its chord, or otherwise in the middle."""
    ys, xs = np.nonzero(branches)
    halves = 2 * branches
    order = np.argsort(branches[ys, xs], kind="stable")
    if not len(ys):
        return halves
    ys = ys[order]
    xs = xs[order]
    _, starts, branch_ids = np.unique(branches[ys, xs], return_index=True, return_inverse=True)

    def argmax_per_branch(values: Array) -> Array:
        return np.lexsort((-values, branch_ids))[starts]

    first = last = starts
    for _ in range(2):  # the pixel farthest from any start is an endpoint
        seeds = np.zeros_like(branches)
        seeds[ys[last], xs[last]] = 1
        steps = _propagate_labels(seeds, branches > 0, branches.size)[1][ys, xs]
        first = last
        last = argmax_per_branch(steps)
    dx = (xs[last] - xs[first])[branch_ids]
    dy = (ys[last] - ys[first])[branch_ids]
    length = steps[last][branch_ids]
    chord_distance = np.abs((xs - xs[first][branch_ids]) * dy - (ys - ys[first][branch_ids]) * dx) / (
        np.hypot(dx, dy) + 1
    )
    cut = steps[
        argmax_per_branch(chord_distance + 2 * stroke_width * np.minimum(steps, length - steps) / (length + 1))
    ][branch_ids]
    halves[ys, xs] += (steps > cut) & (length > 2 * stroke_width)
    return halves


def _find_neighbours(fragments: Array, stroke_width: float) -> Array:
    grown = _propagate_labels(
        fragments, np.pad(np.ones_like(fragments[1:-1, 1:-1], bool), 1), round(_NEIGHBOUR_RADIUS * stroke_width)
    )[0]
    pairs = []
    for first, second in ((grown[1:], grown[:-1]), (grown[:, 1:], grown[:, :-1])):
        is_boundary = (first != second) & (first > 0) & (second > 0)
        pairs.append(np.column_stack([first[is_boundary], second[is_boundary]]))
    return np.unique(np.sort(np.concatenate(pairs), axis=1) - 1, axis=0)


@compile_kernel
def _propagate_labels(seeds: Array, mask: Array, max_steps: int) -> tuple[Array, Array]:
    """Return each pixel's nearest seed within `max_steps` steps, and the step count. `mask` must exclude the border."""
    labels = seeds.copy().ravel()
    steps = np.zeros(seeds.size, np.int32)
    width = seeds.shape[1]
    queue = np.empty(seeds.size, np.int32)
    allowed = mask.ravel()
    head = 0
    tail = 0
    for index in range(len(labels)):
        if labels[index]:
            queue[tail] = index
            tail = tail + 1
    while head < tail and steps[queue[head]] < max_steps:
        current = queue[head]
        head = head + 1
        for step in (-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1):
            if allowed[current + step] and not labels[current + step]:
                labels[current + step] = labels[current]
                steps[current + step] = steps[current] + 1
                queue[tail] = current + step
                tail = tail + 1
    return labels.reshape(seeds.shape), steps.reshape(seeds.shape)


def compute_signature(pixels: Array, stroke_width: float) -> Array:
    """Describe `pixels` by a blurred thumbnail that keeps the aspect ratio, and by size over `stroke_width`."""
    low = pixels.min(axis=0)
    high = pixels.max(axis=0) + 1.0
    cells = ((pixels + 0.5 - (low + high) / 2) / (high - low).max() + 0.5) * (_GRID_SIZE - 1)
    x_weights, y_weights = np.exp(-0.5 * (cells.T[..., None] - np.arange(_GRID_SIZE)) ** 2 / 0.7)
    shape = (y_weights.T @ x_weights).ravel()
    return np.concatenate([shape / np.linalg.norm(shape), _SIZE_WEIGHT * np.log((high - low) / stroke_width)]).astype(
        np.float32
    )
