"""Matches the ids of external predictions to sample ids."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.formats import get_image_suffixes
from foxing.runtime import to_printable_name
from foxing.sources import normalise_name
from foxing_eval.harness.prediction_files import read_prediction_file
from foxing_eval.harness.predictions import PredictionEntry
from foxing_eval.harness.records import SystemResponse
from foxing_eval.harness.store import decode_prediction, encode_prediction

_ROLE_SUFFIX = re.compile(r"[._-](pred|prediction|ocr|page|alto|bin|out|mask)$")
_MAX_LISTED_IDS = 10


class PredictionIndex:
    """Matches predictions to sample ids in a temporary database, so that memory does not grow with their number.

    An id matches exactly, or else ignoring case, a directory prefix, an image suffix and leading zeros. A prediction
    that matches several samples is not used.
    """

    def __init__(
        self, entries: Iterator[PredictionEntry], has_row_per_object: bool, missing_response: SystemResponse
    ) -> None:
        """Index predictions.

        Args:
            entries: The predictions.
            has_row_per_object: Whether the entries of one sample are concatenated, instead of being duplicates.
            missing_response: The response for a sample that has no entry.
        """
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        self._has_row_per_object = has_row_per_object
        self._missing_response = missing_response
        self._connection.executescript(
            """create table entries (id text, name text, parent text, directory text,
                location text, file blob, json text, sample_id text);
            create table samples (id text, name text, parent text, directory text);"""
        )
        rows = (_encode_entry(entry) for entry in entries)
        self._connection.executemany("insert into entries values (?, ?, ?, ?, ?, ?, ?, null)", rows)

    def match_ids(self, ids: Iterator[str]) -> None:
        """Assign each prediction to the matching one of the sample `ids`."""
        rows = ((sample_id, *_normalize_id(sample_id)) for sample_id in ids)
        self._connection.executemany("insert into samples values (?, ?, ?, ?)", rows)
        self._connection.executescript(
            """create index by_id on samples (id);
            create index by_name on samples (name, parent);
            update entries set sample_id = (select id from samples where samples.id = entries.id);
            update entries set sample_id = (
                select iif(count(*) = 1, min(id), null) from samples
                where (name, parent) = (entries.name, entries.parent)
                and (directory = substr(entries.directory, -length(directory))
                    or entries.directory = substr(directory, -length(entries.directory)))
            ) where sample_id is null;
            update entries set sample_id = (
                select iif(count(*) = 1, min(id), null) from samples where (name, parent) = (entries.name, '')
            ) where sample_id is null;
            create table unique_names as select name, min(id) as id from samples group by name having count(*) = 1;
            create index by_unique_name on unique_names (name);
            update entries set sample_id = (select id from unique_names where name = entries.name)
                where sample_id is null and parent = '';
            create index by_sample_id on entries (sample_id);"""
        )

    def get_response(self, sample_id: str, input: Any) -> SystemResponse:
        """Return the prediction for `sample_id`, or a failure. Region files are validated against `input`."""
        with self._lock:
            rows = self._connection.execute(
                "select location, file, json from entries where sample_id = ? order by rowid", [sample_id]
            ).fetchall()
        if not rows:
            return self._missing_response
        try:
            if self._has_row_per_object and all(file is None for _, file, _ in rows):
                parts = [decode_prediction(value) for *_, value in rows]
                if all(isinstance(part, list) for part in parts):
                    return SystemResponse([detection for part in parts for detection in part])
            if len({row[1:] for row in rows}) > 1:
                return SystemResponse(None, f"it has different predictions, at {rows[0][0]} and {rows[-1][0]}")
            _, file, value = rows[0]
            return SystemResponse(
                decode_prediction(value) if file is None else read_prediction_file(Path(os.fsdecode(file)), input)
            )
        except InputError as error:
            return SystemResponse(None, str(error))

    def list_warnings(self) -> list[str]:
        """Return messages that list the unknown, duplicate and missing ids."""
        unmatched = "select distinct id from entries where sample_id is null"
        duplicated = "select sample_id from entries where sample_id not null group by 1 having count(*) > 1"
        missing = "select id from samples where not exists (select 1 from entries where sample_id = samples.id)"
        queries = {"match no sample, or several, and are not used": unmatched}
        if not self._has_row_per_object:
            queries["are repeated, and count as wrong where their predictions differ"] = duplicated
        outcome = "wrong" if self._missing_response.failure else "nothing found"
        queries[f"have no prediction, and count as {outcome}"] = missing
        warnings = []
        for problem, query in queries.items():
            if count := self._connection.execute(f"select count(*) from ({query})").fetchone()[0]:
                names = ", ".join(repr(row[0]) for row in self._connection.execute(f"{query} limit {_MAX_LISTED_IDS}"))
                warnings.append(f"{count} id(s) {problem}: {names}{', ...' * (count > _MAX_LISTED_IDS)}")
        return warnings

    def describe_id_mismatch(self) -> str | None:
        """If no prediction matches any sample, return a message with an example id from each side."""
        if self._connection.execute("select 1 from entries where sample_id not null").fetchone():
            return None
        entry = self._connection.execute("select id from entries").fetchone()
        if not entry:
            return "holds no predictions" if self._missing_response.failure else None
        sample = self._connection.execute("select id from samples").fetchone()
        return f"none of its ids matches a sample: it has {entry[0]!r}, but the samples have ids such as {sample[0]!r}"

    def close(self) -> None:
        self._connection.close()


def _encode_entry(entry: PredictionEntry) -> tuple[str | bytes | None, ...]:
    name, location, value = entry
    file = bytes(value) if isinstance(value, Path) else None
    encoded = None if isinstance(value, Path) else encode_prediction(value)
    return to_printable_name(name), *_normalize_id(name), location, file, encoded


def _normalize_id(name: str) -> tuple[str, str, str]:
    """Return the normalised base name, the parent directory's name, and the slash-delimited directory path."""
    directory, _, last = normalise_name(to_printable_name(name)).replace("\\", "/").rpartition("/")
    last = _ROLE_SUFFIX.sub("", _compile_extension_pattern().sub("", last))
    name = last.lstrip("0") or "0" if last.isdecimal() else last
    return name, directory.strip("./").rpartition("/")[2], f"/{directory.strip('./')}/".replace("//", "/")


@lru_cache(1)
def _compile_extension_pattern() -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, [*get_image_suffixes(), '.txt', '.xml', '.pdf']))})$")
