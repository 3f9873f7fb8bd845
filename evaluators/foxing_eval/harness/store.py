"""The run store. `run.sqlite` holds every prediction and tally, so memory does not grow with their number."""

import json
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from foxing.core import InputError, WorkError
from foxing.formats import decode_mask, encode_array, encode_mask, parse_versioned_json
from foxing_eval.harness.records import UNSCORED, Result
from foxing_eval.tasks import Tally

FORMAT_VERSION = 1
STORE_FILENAME = "run.sqlite"
SUMMARY_FILENAME = "run.json"
_SCHEMA = """
create table about (json text);
create table samples (position integer primary key);
create table files (path text primary key, stamp text);
create table results (
    position integer, number integer, id text, source text, subset text, level real, damage text, checksum integer,
    truth integer, look text, failure text, seconds real, tally text, prediction text, truth_checksum integer,
    primary key (position, number)
);
create index results_by_id on results (id);
"""


class RunMetadata(BaseModel, frozen=True):
    """Describes a run. The field names are the JSON keys of format version 1."""

    format_version: int = FORMAT_VERSION
    complete: bool = False
    system: str
    system_hash: str
    task: str
    parameters: dict[str, Any]
    dataset: str | None
    """The dataset's path, relative to the run directory."""
    columns: dict[str, str] = {}
    split: str
    origin: str
    content: str
    notes: list[str] = []
    scorer_error: str | None = None
    """Set if every prediction is stored, but the task raised an exception while scoring one."""


class ResultRow(NamedTuple):
    """A row of the `results` table, with the column names and order of format version 1."""

    position: int
    number: int
    id: str
    source: str
    subset: str
    level: float
    damage: str
    checksum: int
    truth: int
    look: str
    failure: str | None
    seconds: float
    tally: str
    prediction: str | None
    truth_checksum: int | None


class RunStore:
    """Makes every SQL query on a run's database. Use it inside `open_directory`, from one thread."""

    def __init__(self, connection: sqlite3.Connection, path: Path, atomic: bool) -> None:
        self._connection = connection
        self.path = path
        self._is_atomic = atomic
        columns = {row[1] for row in connection.execute("pragma table_info(results)")}
        self._has_truth_checksums = "truth_checksum" in columns

    @classmethod
    @contextmanager
    def open_directory(cls, directory: Path, writing: bool = False, atomic: bool = False) -> Iterator["RunStore"]:
        """Open the store of a run.

        Args:
            directory: The run directory.
            writing: Whether to create or migrate the database if necessary.
            atomic: Whether changes are discarded unless `commit_transaction` is called. Otherwise they are committed
                on exit, even after an exception.
        """
        path = directory / STORE_FILENAME
        if not writing and not path.is_file():
            cause = f"it has no {STORE_FILENAME}" if directory.is_dir() else "there is no such directory"
            raise InputError(f"{directory}: not a run: {cause}; `foxing evaluate --out` makes one")
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, timeout=30, uri=True)) as connection:
                if writing and not connection.execute("select 1 from sqlite_master").fetchone():
                    connection.executescript(f"begin; {_SCHEMA} commit;")
                store = cls(connection, path, atomic)
                if writing:
                    store._add_truth_checksum_column()
                try:
                    yield store
                finally:
                    store.commit_progress()
        except (sqlite3.Error, json.JSONDecodeError, UnicodeDecodeError) as error:
            if writing and isinstance(error, sqlite3.OperationalError):
                raise WorkError(
                    f"{path}: {error}; if the disk is full, free some space and run the command again"
                ) from error
            raise InputError(f"{path}: damaged, or not written by foxing ({error})") from error

    def _add_truth_checksum_column(self) -> None:
        """Migrate an older run. Its existing rows hold null there."""
        if not self._has_truth_checksums:
            self._connection.execute("alter table results add column truth_checksum integer")
            self._has_truth_checksums = True

    def has_legacy_results(self) -> bool:
        """Whether any result predates the complete truth checksum. The store must be open for writing."""
        return bool(self._connection.execute("select 1 from results where truth_checksum is null").fetchone())

    def has_unscored_results(self) -> bool:
        return bool(
            self._connection.execute("select 1 from results where tally = ?", [_encode_tally(UNSCORED)]).fetchone()
        )

    def read_metadata(self) -> RunMetadata | None:
        row = self._connection.execute("select json from about").fetchone()
        return parse_versioned_json(RunMetadata, row[0], FORMAT_VERSION, self.path) if row else None

    def write_metadata(self, metadata: RunMetadata) -> None:
        self._connection.execute("delete from about")
        # pydantic's own JSON cannot hold a path that is not UTF-8.
        self._connection.execute("insert into about values (?)", [json.dumps(metadata.model_dump())])
        self.commit_progress()

    def commit_progress(self) -> None:
        """Commit, unless the store was opened as `atomic`."""
        if not self._is_atomic:
            self.commit_transaction()

    def commit_transaction(self) -> None:
        self._connection.commit()

    def delete_all_results(self) -> None:
        for table in ("samples", "results", "files"):
            self._connection.execute(f"delete from {table}")

    def mark_failures_pending(self) -> None:
        self._connection.execute(
            "delete from samples where position in (select position from results where failure not null)"
        )

    def delete_sample(self, position: int) -> None:
        for table in ("samples", "results"):
            self._connection.execute(f"delete from {table} where position = ?", [position])

    def count_samples(self) -> int:
        return int(self._connection.execute("select count(*) from samples").fetchone()[0])

    def has_sample(self, position: int) -> bool:
        return bool(self._connection.execute("select 1 from samples where position = ?", [position]).fetchone())

    def add_results(self, positions: Iterable[int], rows: Iterable[ResultRow], fingerprints: Mapping[str, str]) -> None:
        """Insert `rows` and file `fingerprints`, and then mark the samples at `positions` as complete."""
        self._connection.executemany("insert or ignore into files values (?, ?)", fingerprints.items())
        placeholders = ", ".join("?" * len(ResultRow._fields))
        self._connection.executemany(f"insert or replace into results values ({placeholders})", rows)
        self._connection.executemany("insert or replace into samples values (?)", zip(positions, strict=True))

    def read_fingerprints(self) -> dict[str, str]:
        return dict(self._connection.execute("select path, stamp from files"))

    def count_scored_samples_and_sources(self) -> tuple[int, int]:
        """Return the number of samples that have results, and the number of their sources."""
        query = "select count(distinct position), count(distinct source) from results"
        sample_count, source_count = self._connection.execute(query).fetchone()
        return sample_count, source_count

    def list_sources(self, limit: int) -> list[str]:
        """Return the first `limit` source ids, in sorted order."""
        query = "select distinct source from results order by 1 limit ?"
        return [source for (source,) in self._connection.execute(query, [limit])]

    def detect_continuous_levels(self) -> dict[str, bool]:
        """Return whether each subset has a level with more than two decimals. The subsets are in data order."""
        query = "select subset, max(level != round(level, 2)) from results group by 1 order by min(position)"
        return {subset: bool(is_continuous) for subset, is_continuous in self._connection.execute(query)}

    def select_successful_positions(self, count: int) -> list[int]:
        """Return up to `count` (at least 2) evenly spaced positions of samples with a successful prediction."""
        query = "select distinct position from results where failure is null order by 1"
        total = self._connection.execute(f"select count(*) from ({query})").fetchone()[0]
        offsets = sorted({(total - 1) * step // (count - 1) for step in range(count)}) if total else []
        return [self._connection.execute(f"{query} limit 1 offset ?", [offset]).fetchone()[0] for offset in offsets]

    def iter_results(self, subset: str | None = None, predictions: bool = True) -> Iterator[Result]:
        """Yield the results of `subset`, or all, in data order. They include predictions if `predictions` is set."""
        return self._query_results("? is null or subset = ?", [subset, subset], predictions)

    def iter_sample_results(self, position: int) -> Iterator[Result]:
        return self._query_results("position = ?", [position])

    def find_result(self, position: int, question_index: int) -> Result | None:
        return next(self._query_results("position = ? and number = ?", [position, question_index]), None)

    def find_result_by_id(self, question_id: str) -> Result | None:
        return next(self._query_results("id = ?", [question_id]), None)

    def find_first_failure(self) -> Result | None:
        return next(self._query_results("failure not null", []), None)

    def _query_results(self, condition: str, values: Sequence[Any], predictions: bool = True) -> Iterator[Result]:
        columns = "position, number, id, source, subset, level, damage, checksum, truth, look, failure, seconds, tally"
        columns += f", {'prediction' if predictions else 'null'} as prediction"
        columns += f", {'truth_checksum' if self._has_truth_checksums else 'null'} as truth_checksum"
        rows = self._connection.execute(f"select {columns} from results where {condition} order by 1, 2", values)
        for row in map(ResultRow._make, rows):
            yield _decode_result_row(row)


def to_result_row(result: Result) -> ResultRow:
    """Encode `result` for `RunStore.add_results`. Unlike the store, this may be used from any thread."""
    return ResultRow(
        position=result.position,
        number=result.question_index,
        id=result.id,
        source=result.group,
        subset=result.subset,
        level=result.level,
        damage=result.degradation_names,
        checksum=result.checksum,
        truth=result.legacy_truth_checksum,
        look=json.dumps(result.image_signature),
        failure=result.failure and result.failure.encode(errors="backslashreplace").decode(),
        seconds=result.seconds,
        tally=_encode_tally(result.tally),
        prediction=encode_prediction(result.prediction),
        truth_checksum=result.truth_checksum,
    )


def _decode_result_row(row: ResultRow) -> Result:
    sums, rows, confusions = json.loads(row.tally)
    return Result(
        position=row.position,
        question_index=row.number,
        id=row.id,
        group=row.source,
        subset=row.subset,
        level=row.level,
        degradation_names=row.damage,
        checksum=row.checksum,
        legacy_truth_checksum=row.truth,
        truth_checksum=row.truth_checksum,
        image_signature=json.loads(row.look),
        failure=row.failure,
        seconds=row.seconds,
        tally=Tally(sums, rows, {(truth, predicted): count for truth, predicted, count in confusions}),
        prediction=row.prediction and decode_prediction(row.prediction),
    )


def _encode_tally(tally: Tally) -> str:
    confusions = [(*pair, count) for pair, count in tally.confusions.items()]
    return json.dumps([tally.sums, tally.rows, confusions], default=lambda array: array.tolist())


def encode_prediction(prediction: Any) -> str:
    """Encode `prediction` as JSON, with each array as a base64 PNG or .npy file."""

    def encode_value(value: Any) -> Any:
        array = np.asarray(sorted(value) if isinstance(value, set) else value)
        if array.dtype == object:
            raise InputError(f"a prediction cannot hold a {type(value).__name__}; use numbers, text, lists and arrays")
        if not array.ndim or array.dtype.kind == "U":
            return array.tolist()
        if array.ndim == 2 and array.dtype in (bool, np.uint8):
            return {"$png": b64encode(encode_mask(array)).decode()}
        return {"$npy": b64encode(encode_array(array)).decode()}

    return json.dumps(prediction, default=encode_value)


def decode_prediction(text: str) -> Any:
    return json.loads(text, object_hook=_decode_array_object)


def _decode_array_object(value: dict[str, Any]) -> Any:
    try:
        if "$png" in value:
            return decode_mask(b64decode(value["$png"]))
        return np.load(BytesIO(b64decode(value["$npy"]))) if "$npy" in value else value
    except (ValueError, TypeError, OSError, EOFError, MemoryError) as error:
        raise InputError("an array under $png or $npy is damaged") from error
