"""The collections that can be labelled: whole images, or the strokes on pages."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np

from foxing.core import Array, InputError, get_image_size
from foxing.imaging import analyse_ink
from foxing.runtime import Progress, open_atomic_path
from foxing_eval.baselines.interactive.birch import compute_leaf_entries
from foxing_eval.baselines.interactive.relocation import run_k_means
from foxing_eval.baselines.invariants.consensus import cluster_by_consensus
from foxing_eval.baselines.invariants.strokes import compute_signature, denoise_ink, segment_strokes
from foxing_eval.harness import DESCRIPTORS, EvaluationData, compute_feature_matrix, is_registered, list_file_names
from foxing_eval.metrics.centroids import compute_group_means
from foxing_eval.tasks import get_input

MAX_SEGMENTS = 1_000_000
_DEFAULT_CLUSTER_COUNT = 10
# px
_THUMBNAIL_SIZE = 160
_PREVIEW_SIZE = 700
_HIGHLIGHT_COLOUR = (0, 114, 255)


class Collection(ABC):
    """A row is an image or an ink segment. An item is a group of rows, identified by its first row: its head."""

    keys: Array
    heads: Array
    """The head of each row, before any cut or join."""
    columns: tuple[str, ...] = ("file_name",)

    def __init__(self, data: EvaluationData) -> None:
        self.data = data
        self.files = list_file_names(data)

    @abstractmethod
    def compute_features(self, heads: Array) -> Array:
        """Return a feature row for each item in `heads`, in ascending order of head."""

    @abstractmethod
    def render_image(self, rows: Array, in_context: bool) -> Array: ...

    @abstractmethod
    def get_location(self, rows: Array) -> list[str | int]:
        """Return the values of `columns` for the item that consists of `rows`."""

    def compute_initial_clusters(self, points: Array, count: int | None) -> Array:
        count = count or min(_DEFAULT_CLUSTER_COUNT, len(points))
        centres, sizes = compute_group_means(points, entries := compute_leaf_entries(points, min_entries=3 * count))
        assignments: Array = run_k_means(centres, count, 0, sizes)[entries]
        return assignments


class ImageCollection(Collection):
    """Whole images. Their features are cached in the file `cache` until the images or `features` change."""

    _table: Array

    def __init__(self, data: EvaluationData, features: str | None, cache: Path, progress: Progress | None) -> None:
        super().__init__(data)
        self.heads = np.arange(len(data))
        content = _hash_contents([repr((data.content_hash, self.files)).encode()])
        cached: dict[str, Array] = {}
        with suppress(OSError, EOFError, ValueError, BadZipFile), cache.open("rb") as file, np.load(file) as stored:
            cached = dict(stored)
        cached_descriptor = str(cached.get("named", ""))
        is_unchanged = np.array_equal(cached.get("content", ()), content)
        # The cache is untrusted data and must not cause code to run, so only a registered descriptor name is reused.
        is_built_in = cached_descriptor.partition(":")[0] in (
            "",
            "pixels",
            *DESCRIPTORS.list_names(),
        ) and is_registered(cached_descriptor)
        if is_unchanged and (features is None or (features == cached_descriptor and is_built_in)):
            self.keys = cached["keys"]
            self._table = cached["table"]
            return
        if features is None and not is_built_in:
            raise InputError(f"{data.name}: has changed, so give --features again; it was {cached_descriptor}")
        features = cached_descriptor if features is None else features
        table = compute_feature_matrix(data, features or None, progress)
        self._table = (table - table.mean(axis=0)).astype(np.float32)
        self.keys = _hash_contents(get_input(decode()).tobytes() for decode in data.iter_decoders(()))
        with open_atomic_path(cache) as partial, partial.open("wb") as out:
            np.savez(out, named=features, content=content, keys=self.keys, table=self._table)

    def compute_features(self, heads: Array) -> Array:
        return self._table

    def render_image(self, rows: Array, in_context: bool) -> Array:
        image: Array = get_input(self.data.read_sample(int(rows[0])))
        scale = min(1, (_PREVIEW_SIZE if in_context else _THUMBNAIL_SIZE) / max(get_image_size(image)))
        return cv2.resize(
            image, [max(1, round(side * scale)) for side in get_image_size(image)], interpolation=cv2.INTER_AREA
        )

    def get_location(self, rows: Array) -> list[str | int]:
        return [self.files[rows[0]]]


class StrokeCollection(Collection):
    columns = ("file_name", "left", "top", "right", "bottom")

    def __init__(self, data: EvaluationData, progress: Progress | None) -> None:
        super().__init__(data)
        self.pixels: list[Array] = []
        self.stroke_widths: list[float] = []
        self._load_page = lru_cache(4)(lambda index: get_input(data.read_sample(index)))
        self._signatures: dict[bytes, Array] = {}
        keys = []
        heads = []
        primaries = []
        neighbours = []
        for decode in data.iter_decoders(()):
            ink = denoise_ink(analyse_ink(get_input(decode())))
            segmentation = segment_strokes(ink.mask, ink.stroke_width)
            start = len(self.pixels)
            heads.append(start + find_group_heads(segmentation.stroke))
            primaries.append(start + find_group_heads(segmentation.primary))
            neighbours.append(start + segmentation.neighbours)
            page = blake2b(b"|".join(segment.tobytes() for segment in segmentation.pixels)).digest()
            keys += [page + index.to_bytes(4) for index in range(len(segmentation.pixels))]
            self.pixels += segmentation.pixels
            self.stroke_widths.append(ink.stroke_width)
            if len(self.pixels) > MAX_SEGMENTS:
                raise InputError(f"{data.name}: its ink is in over {MAX_SEGMENTS:,} segments; use fewer pages")
            if progress:
                progress(len(self.stroke_widths), len(data))
        if not self.pixels:
            raise InputError(f"{data.name}: no ink was found on its pages")
        self.keys = _hash_contents(keys)
        self.pages = np.repeat(np.arange(len(heads)), list(map(len, heads)))
        self.heads, self.primaries, self.neighbours = map(np.concatenate, (heads, primaries, neighbours))
        self.areas = np.array(list(map(len, self.pixels)))
        self.centroids = (
            np.array([segment.mean(axis=0) for segment in self.pixels])
            / np.take(self.stroke_widths, self.pages)[:, None]
        )
        """The centroid of each segment, in stroke widths."""

    def compute_features(self, heads: Array) -> Array:
        signatures = []
        for rows in group_rows(heads):
            if (key := rows.tobytes()) not in self._signatures:
                self._signatures[key] = compute_signature(
                    self._collect_pixels(rows), self.stroke_widths[self.pages[rows[0]]]
                )
            signatures.append(self._signatures[key])
        return np.array(signatures)

    def compute_initial_clusters(self, points: Array, count: int | None) -> Array:
        return super().compute_initial_clusters(points, count) if count else cluster_by_consensus(points)

    def render_image(self, rows: Array, in_context: bool) -> Array:
        ink = self._collect_pixels(rows)
        stroke_width = self.stroke_widths[self.pages[rows[0]]]
        low = ink.min(axis=0)
        high = ink.max(axis=0) + 1
        if not in_context:  # small strokes are not enlarged, since size distinguishes them
            side = int(max(*(high - low) + 2, 10 * stroke_width))
            image = np.full((side, side), 255, np.uint8)
            image[*(ink - (low + high - side) // 2).T[::-1]] = 0
            return image
        margin = np.round(np.array([30, 9]) * stroke_width).astype(int)
        (left, top) = np.maximum(low - margin, 0)
        (right, bottom) = high + margin
        window = self._load_page(int(self.pages[rows[0]]))[top:bottom, left:right]
        preview: Array = np.broadcast_to(np.atleast_3d(window), (*window.shape[:2], 3)).copy()
        preview[ink[:, 1] - top, ink[:, 0] - left] = _HIGHLIGHT_COLOUR
        return preview

    def get_location(self, rows: Array) -> list[str | int]:
        ink = self._collect_pixels(rows)
        return [self.files[self.pages[rows[0]]], *ink.min(axis=0).tolist(), *(ink.max(axis=0) + 1).tolist()]

    def _collect_pixels(self, rows: Array) -> Array:
        return np.concatenate([self.pixels[row] for row in rows.tolist()]).astype(np.int64)


def find_group_heads(groups: Array) -> Array:
    """For each row, return the index of the first row with the same value in `groups`."""
    _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices[inverse]


def group_rows(heads: Array) -> list[Array]:
    """Return the row indices of each item in `heads`."""
    order = np.argsort(heads, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(heads[order])) + 1)


def _hash_contents(contents: Iterable[bytes]) -> Array:
    """Return a 56-bit key for each of `contents`. Duplicates get consecutive keys."""
    keys = []
    copies = Counter[int]()
    for content in contents:
        key = int.from_bytes(blake2b(content, digest_size=7).digest())
        keys.append(key + copies[key])
        copies[key] += 1
    return np.array(keys, np.int64)
