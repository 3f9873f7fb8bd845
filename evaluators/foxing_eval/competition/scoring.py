"""Scores one submission. The submission is untrusted input, and error messages may be shown to its author."""

import re
import sqlite3
from hashlib import sha256 as digest
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from foxing.core import InputError, WorkError
from foxing.dataset import Dataset
from foxing.runtime import compute_file_sha256
from foxing_eval.competition.rules import Rules
from foxing_eval.competition.submission import ID_PATTERN, SubmissionRejectedError, extract_submission
from foxing_eval.harness import MISSING_PREDICTION, SUMMARY_FILENAME, Run, open_run
from foxing_eval.harness.score import score

_MAX_REASON_LENGTH = 300
_TEMPORARY_PREFIX = "foxing-submission-"


def score_submission(
    submission: Path, reference: Dataset, rules: Rules, runs_directory: Path | None = None, workers: int | None = None
) -> Run:
    """Score a submission, or raise `SubmissionRejectedError`.

    Args:
        submission: A zip file, a directory or a table.
        reference: The phase's private dataset.
        rules: The private rules.
        runs_directory: If given, runs are cached there by content, so identical predictions are scored once.
        workers: The number of scoring processes.
    """
    with TemporaryDirectory(prefix=_TEMPORARY_PREFIX) as temporary_directory:
        predictions_path = extract_submission(
            submission, Path(temporary_directory), rules.suffixes, rules.most_files, rules.most_bytes
        )
        run_directory = (
            runs_directory / _compute_cache_key(Path(temporary_directory), reference, rules) if runs_directory else None
        )
        run = (
            open_run(run_directory)
            if run_directory and (run_directory / SUMMARY_FILENAME).is_file()
            else _score_predictions(predictions_path, reference, rules, run_directory, workers)
        )
    if run.failures == run.samples:
        raise SubmissionRejectedError(f"none of its predictions could be scored: {describe_first_failure(run)}")
    return run


def _score_predictions(
    predictions_path: Path, reference: Dataset, rules: Rules, run_directory: Path | None, workers: int | None
) -> Run:
    try:
        return score(
            reference, predictions_path, rules.create_task(), out=run_directory, overwrite=True, workers=workers
        )
    except (OSError, WorkError, ImportError):  # errors of the environment must not reject a submission
        raise
    except sqlite3.OperationalError as error:
        raise WorkError(f"the scores cannot be stored ({error}); the same command resumes") from error
    except Exception as error:  # no prediction may prevent the other teams from being ranked
        message = error.faults[0] if isinstance(error, InputError) else ""
        if message.startswith((str(reference.directory / "data"), str(run_directory))):
            raise
        if "none of its ids" in message:
            raise SubmissionRejectedError("none of its ids is of this phase; it may be meant for another") from error
        if _TEMPORARY_PREFIX in message:
            raise SubmissionRejectedError(_redact_reason(message)) from error
        raise SubmissionRejectedError(
            f"it contains data that cannot be parsed as predictions ({type(error).__name__})"
        ) from error


def describe_first_failure(run: Run) -> str | None:
    """Describe the failure in `run` with the lowest id. Storage order would reveal the subset of an id."""
    failures = (
        (result.failure == MISSING_PREDICTION, result.id, result.failure)
        for result in run.iter_results(predictions=False)
        if result.failure
    )
    if not (first := min(failures, default=None)):
        return None
    # An exception from the scoring code could quote the ground truth.
    return f"{first[1]}: {_redact_reason(re.split('(?<=cannot be scored):', first[2])[0])}"


def _redact_reason(reason: str) -> str:
    """Remove the organiser's paths from `reason`, and the ids, whose order could reveal their subsets."""
    reason = re.sub(rf"^.*?{_TEMPORARY_PREFIX}\w+(: |[/\\])", "", reason)
    return ID_PATTERN.sub("ID_PATTERN", reason.encode(errors="replace").decode())[:_MAX_REASON_LENGTH]


def _compute_cache_key(directory: Path, reference: Dataset, rules: Rules) -> str:
    files = [(file.name, compute_file_sha256(file)) for file in sorted(directory.iterdir())]
    key_parts = files, reference.shards, rules.task, rules.parameters, version("foxing")
    return digest(ascii(key_parts).encode()).hexdigest()[:24]
