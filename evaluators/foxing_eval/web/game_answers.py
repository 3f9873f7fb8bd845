"""Stores the game's answers as JSON Lines, and computes their accuracy."""

import json
import os
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from foxing.core import InputError
from foxing.formats import validate_format_version

FORMAT_VERSION = 1
CHOICE_COUNT = 4


class AnswerLog:
    """The answers in the file `path`. `pages_checksum` covers both image sets, so that games are never pooled."""

    def __init__(self, path: Path, pages_checksum: str) -> None:
        self.path = path
        self.pages_checksum = pages_checksum
        self.outcomes = list[bool]()
        if path.is_dir():
            raise InputError(f"{path}: is a directory; name a file for the answers")
        for line_number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
            if line.strip():
                self.outcomes.append(self._parse_record(line, line_number))
        path.parent.mkdir(parents=True, exist_ok=True)

    def append_answer(self, is_correct: bool, **details: object) -> None:
        record = json.dumps(
            {"format_version": FORMAT_VERSION, "pages": self.pages_checksum, "right": is_correct, **details}
        )
        with self.path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            file.write(b"\n" * (file.read() not in (b"", b"\n")) + record.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.outcomes.append(is_correct)

    def compute_score(self) -> dict[str, Any]:
        """Return the accuracy, its Clopper-Pearson 95% interval and the one-sided p-value against chance."""
        correct_count = sum(self.outcomes)
        count = len(self.outcomes)
        if not count:
            return {"answers": 0, "right": 0, "says": "No answers yet. Guessing finds 25%."}
        low, high = map(float, binomtest(correct_count, count).proportion_ci())
        p_value = float(binomtest(correct_count, count, 1 / CHOICE_COUNT, "greater").pvalue)
        relation = (
            "above" if low > 1 / CHOICE_COUNT else "below" if high < 1 / CHOICE_COUNT else "not clearly different from"
        )
        message = (
            f"{correct_count} of {count} found: {correct_count / count:.0%} (95% interval {low:.0%} to {high:.0%}), "
        )
        message += f"which is {relation} the 25% of guessing."
        rate = {"rate": correct_count / count, "interval": [low, high], "p_value": p_value}
        return {"answers": count, "right": correct_count, **rate, "says": message}

    def _parse_record(self, line: bytes, line_number: int) -> bool:
        try:
            record = json.loads(line)
            version, pages_checksum, is_correct = (record[key] for key in ("format_version", "pages", "right"))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(
                f"{self.path}: line {line_number} is not an answer of the game; choose another file"
            ) from None
        validate_format_version(version, FORMAT_VERSION, self.path)
        if pages_checksum != self.pages_checksum:
            raise InputError(f"{self.path}: contains the answers for other pages; choose another file")
        return is_correct is True
