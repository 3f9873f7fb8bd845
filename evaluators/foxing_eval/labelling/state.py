"""The labelling state, and its history on disk. The field names are stored in the files."""

import json
import secrets
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from foxing.core import Array, InputError
from foxing.formats import validate_format_version
from foxing.runtime import open_atomic_path

FORMAT_VERSION = 1
MAX_UNDO_STEPS = 200


@dataclass(eq=False)
class LabellingState:
    """A row is an image or an ink segment. An item is the group of rows that have the same head row."""

    keys: Array
    """Content hashes of the rows, so that constraints follow a renamed file and not a replaced one."""
    heads: Array
    cells: Array
    """Each row's cell. A cell has one centre; a merged cluster has several, so re-clustering does not split it."""
    confirmed: Array
    bars: Array
    """The (row, cluster) pairs that the user has rejected."""
    owners: Array
    """The cluster of each cell."""
    names: list[str]
    """The name of each cluster, or an empty string."""
    action: str = ""
    version: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def create_empty(cls) -> "LabellingState":
        empty = np.empty(0, np.int64)
        return cls(empty, empty, empty, empty.astype(bool), empty.reshape(0, 2), empty, [])

    @property
    def clusters(self) -> Array:
        clusters: Array = self.owners[self.cells]
        return clusters

    def get_label(self, cluster: int) -> str:
        return self.names[cluster] or f"cluster-{cluster + 1}"

    def copy_for_action(self, action: str) -> "LabellingState":
        """Return a mutable copy with a new version, for the action named `action`."""
        copies = {name: value.copy() for name, value in vars(self).items() if not isinstance(value, str)}
        return LabellingState(**copies, action=action)

    def add_cell(self, cluster: int | None = None) -> int:
        """Add a cell to `cluster`, or to a new cluster if that is None, and return its index."""
        self.owners = np.append(self.owners, len(self.names) if cluster is None else cluster)
        self.names += [""] * (cluster is None)
        return len(self.owners) - 1

    def align_rows(self, keys: Array, heads: Array) -> "LabellingState":
        """Return the state with the rows `keys` first. A new row gets the cell -1 and its head from `heads`.

        Missing rows follow, and keep their constraints in case they reappear.
        """
        if np.array_equal(self.keys[: len(keys)], keys):
            return self
        rows = {key: index for index, key in enumerate(self.keys.tolist())}
        old_rows = np.array([rows.pop(key, -1) for key in keys.tolist()] + list(rows.values()))
        is_known = old_rows >= 0
        new_rows = np.empty(len(self.keys), np.int64)
        new_rows[old_rows[is_known]] = np.flatnonzero(is_known)
        heads = np.concatenate([heads, np.zeros(len(rows), np.int64)])
        heads[is_known] = new_rows[self.heads[old_rows[is_known]]]
        return replace(
            self,
            keys=np.concatenate([keys, np.array(list(rows), np.int64)]),
            heads=heads,
            cells=np.append(self.cells, -1)[old_rows],
            confirmed=np.append(self.confirmed, False)[old_rows],
            bars=np.column_stack([new_rows[self.bars[:, 0]], self.bars[:, 1]]),
        )


class StateHistory:
    """Stores one file for each action, written atomically before the action is acknowledged."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._numbers = sorted(int(file.stem) for file in directory.glob("*.npz") if file.stem.isdecimal())

    def __len__(self) -> int:
        return len(self._numbers)

    def read_state(self, index: int = -1) -> LabellingState:
        path = self._get_path(self._numbers[index])
        try:
            with path.open("rb") as file, np.load(file) as stored:
                metadata = json.loads(stored["about"].item())
                validate_format_version(metadata.pop("format_version"), FORMAT_VERSION, path)
                return LabellingState(**metadata, **{key.name: stored[key.name] for key in fields(LabellingState)[:6]})
        except InputError:
            raise
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(f"{path}: is corrupt; remove it, and the work resumes from the step before") from error

    def append_state(self, state: LabellingState) -> None:
        arrays: dict[str, Any] = {name: value for name, value in vars(state).items() if isinstance(value, np.ndarray)}
        metadata = {name: value for name, value in vars(state).items() if name not in arrays}
        number = max(self._numbers, default=0) + 1
        with open_atomic_path(self._get_path(number)) as partial, partial.open("wb") as file:
            np.savez(file, about=json.dumps(metadata | {"format_version": FORMAT_VERSION}), **arrays)
        self._numbers.append(number)
        while len(self._numbers) > MAX_UNDO_STEPS + 1:
            self._get_path(self._numbers.pop(0)).unlink(missing_ok=True)

    def remove_latest(self) -> None:
        self._get_path(self._numbers[-1]).unlink(missing_ok=True)
        self._numbers.pop()

    def _get_path(self, number: int) -> Path:
        return self._directory / f"{number:06d}.npz"
