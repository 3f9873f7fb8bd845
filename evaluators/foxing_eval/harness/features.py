"""Builds the feature matrix of a collection, from a descriptor or an embeddings file."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any
from zipfile import BadZipFile

import numpy as np

from foxing.core import Array, InputError, Sample
from foxing.formats import read_rows
from foxing.sources import normalise_name
from foxing_eval.harness.data import DirectoryData, EvaluationData
from foxing_eval.harness.descriptors import DescriptorFunction, LearnedDescriptor
from foxing_eval.harness.estimators import apply_feature_extractor, resolve_feature_extractor
from foxing_eval.tasks import get_input, parse_number, reject_ambiguous_separators

MAX_CLUSTERS = 2000
MAX_CELLS = 200_000_000  # images times clusters
_TRAINING_IMAGE_COUNT = 100  # images
_ID_COLUMNS = ("id", "file_name", "filename", "file", "image", "path")
_GROUND_TRUTH_COLUMNS = (
    "label",
    "labels",
    "class",
    "class_id",
    "target",
    "category",
    "category_id",
    "cluster",
    "truth",
)
_EMBEDDING_SUFFIXES = (".npy", ".npz", ".csv", ".tsv")


def compute_feature_matrix(
    data: EvaluationData,
    specification: str | DescriptorFunction | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Array:
    """Return one feature vector per sample of `data`.

    Args:
        data: The samples.
        specification: A descriptor or the path of an embeddings file. Default: rgSIFT for colour, or else pixels.
        progress: Called with the completed and the total sample count.
    """
    if isinstance(specification, str) and specification.lower().endswith(_EMBEDDING_SUFFIXES):
        return _load_embeddings(Path(specification), data)
    first = data.read_first_sample()
    is_colour = isinstance(first, Sample) and first.image.ndim == 3 and np.ptp(first.image, axis=2).mean() > 2
    extractor = resolve_feature_extractor(specification or ("rgsift" if is_colour else None), first)
    if isinstance(extractor, LearnedDescriptor):
        if extractor.needs_classes:
            raise InputError(f"features: {extractor.name} learns from classes; fit it on other images, and give that")
        training_indexes = np.sort(np.random.default_rng(0).permutation(len(data))[:_TRAINING_IMAGE_COUNT]).tolist()
        extractor = extractor.fitted(
            [extractor.preprocess_image(get_input(data.read_sample(index))) for index in training_indexes],
            [0] * len(training_indexes),
        )
    rows = []
    for decode_sample in data.iter_decoders(()):
        rows.append(np.ravel(apply_feature_extractor(extractor, get_input(decode_sample()))))
        if progress:
            progress(len(rows), len(data))
    return to_feature_matrix(rows, "features", list(data.iter_ids()))


def to_feature_matrix(rows: Any, description: str, names: list[str] | None = None) -> Array:
    """Validate `rows` as a 2-D float array. Error messages use `description`, and `names` for the rows."""
    try:
        matrix = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{description}: expected a row of numbers for each image, all of one length") from None
    if matrix.ndim < 2 or not matrix.size:
        raise InputError(f"{description}: expected a row of numbers for each image, not the shape {matrix.shape}")
    matrix = matrix.reshape(len(matrix), -1)
    if len(invalid_rows := np.flatnonzero(~(np.abs(matrix) < 1e15).all(axis=1))):
        row_name = names[invalid_rows[0]] if names else f"row {invalid_rows[0]}"
        raise InputError(f"{description}: {row_name} has NaN, or a value past 1e15")
    return matrix


def validate_cluster_count(image_count: int, cluster_count: int) -> None:
    if cluster_count > (maximum := min(image_count, MAX_CLUSTERS, MAX_CELLS // image_count)):
        raise InputError(f"clusters: {image_count:,} images allow at most {maximum:,}, not {cluster_count:,}")


def list_file_names(data: EvaluationData) -> list[str]:
    """Return the names of a directory's images as in metadata.csv, or else the sample ids."""
    return [item.content.name for item in data.items] if isinstance(data, DirectoryData) else list(data.iter_ids())


def _load_embeddings(path: Path, data: EvaluationData) -> Array:
    names, rows = (
        _read_numpy_embeddings(path) if path.suffix.lower().startswith(".np") else _read_table_embeddings(path)
    )
    if names is None and isinstance(data, DirectoryData):
        raise InputError(f"{path}: does not say which image each row is for; save a .npz of `ids` and `features`")
    matrix = to_feature_matrix(rows, str(path))
    if len(matrix) != (expected_count := len(data if names is None else names)):
        raise InputError(f"{path}: has {len(matrix):,} rows for {expected_count:,} images")
    if names is None:
        return matrix
    rows_by_name = defaultdict[str, list[int]](list)
    rows_by_suffix = defaultdict[str, list[int]](list)
    for row, name in enumerate(names):
        rows_by_name[name].append(row)
        for path_suffix in _iter_path_suffixes(name):
            rows_by_suffix[path_suffix].append(row)
    order: dict[int, str] = {}
    for file, name in zip(list_file_names(data), data.iter_ids(), strict=True):
        matches = (
            rows_by_name.get(file)
            or rows_by_name.get(name)
            or rows_by_suffix.get(normalise_name(file))
            or rows_by_suffix.get(normalise_name(name), [])
        )
        if len(matches) != 1 or order.setdefault(matches[0], file) != file:
            raise InputError(f"{path}: has {'no row of its own' if len(matches) < 2 else 'several rows'} for {file}")
    return matrix[list(order)]


def _iter_path_suffixes(name: str) -> Iterator[str]:
    parts = PureWindowsPath(normalise_name(name)).parts
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _read_numpy_embeddings(path: Path) -> tuple[list[str] | None, Any]:
    try:
        with path.open("rb") as file:
            if isinstance(stored := np.load(file), np.ndarray):
                return None, stored
            return stored["ids"].astype(str).ravel().tolist(), stored["features"]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"{path}: expected an array, or `ids` as text and `features`, with nothing pickled") from error


def _read_table_embeddings(path: Path) -> tuple[list[str], Any]:
    names = list[str]()
    rows = []
    for line, name, cells in reject_ambiguous_separators(
        read_rows(path, _ID_COLUMNS, "id,x1,x2", min_column_count=2), path
    ):
        if not names:  # every row has the same columns
            _reject_ground_truth_columns(path, cells)
        rows.append([_parse_cell(cell, f"{path}, line {line}", column) for column, cell in cells.items()])
        names.append(name)
    return names, rows


def _reject_ground_truth_columns(path: Path, columns: Collection[str]) -> None:
    for column in columns:
        if column in _GROUND_TRUTH_COLUMNS or (column == "y" and "x" not in columns):
            raise InputError(f"{path}: the column {column!r} would leak the ground truth; keep only ids and features")


def _parse_cell(cell: str, location: str, column: str) -> float:
    try:
        return parse_number(cell)
    except ValueError:
        raise InputError(f"{location}: {column!r} holds {cell!r}; every column but the id holds a number") from None
