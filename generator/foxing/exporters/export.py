"""Runs an exporter, so that its output appears atomically."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from foxing.core import InputError, WorkError, suggest_name
from foxing.dataset import TEST_INPUTS, Dataset, open_dataset, read_phase_inputs
from foxing.exporters.base import EXPORTERS, ExportJob
from foxing.exporters.encoded_rows import validate_file_name
from foxing.runtime import PARTIAL_SUFFIX, Progress, lock_directory, require_empty_directory

_log = logging.getLogger("foxing")


def export(
    folder: str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    kinds: Sequence[str] = (),
    progress: Progress | None = None,
    workers: int | None = None,
) -> int:
    """Write a dataset in another tool's layout, and return its sample count.

    Args:
        folder: The dataset's directory.
        format: The name of an exporter; `foxing list exporters` shows them.
        out: A new or empty directory. The files appear in it only when the export is complete.
        kinds: The object classes or region kinds to include. Default: all but glyphs and degradation regions.
        progress: Called with the number of samples written and the total.
        workers: The number of processes, for the layouts with separate files for each sample.
    """
    dataset = open_dataset(folder)
    if format not in EXPORTERS.list_names():
        raise InputError(f"there is no format {format!r}; {suggest_name(format, EXPORTERS.list_names())}")
    exporter = EXPORTERS[format]()
    if kinds and not exporter.accepts_kinds:
        raise InputError(f"kinds: the {format} format always holds the same kinds")
    categories = exporter.select_categories(dataset, kinds)
    total_count = len(dataset)
    written_count = 0

    def advance_progress(sample_count: int) -> None:
        nonlocal written_count
        written_count += sample_count
        if progress:
            progress(written_count, total_count)

    with _create_directory_atomically(Path(out)) as staging_directory:
        exporter.write_dataset(ExportJob(dataset, categories, staging_directory, workers, advance_progress))
        _write_phase_inputs(dataset, staging_directory / TEST_INPUTS)
    if omitted := exporter.list_omitted_columns(dataset):
        _log.warning(f"{format} cannot represent the columns {', '.join(omitted)}; 'files' and 'webdataset' keep them")
    return total_count


def _write_phase_inputs(dataset: Dataset, directory: Path) -> None:
    """If `dataset` is a competition's public part, write its test images to a subdirectory for each phase."""
    for phase in dataset.manifest.phases:
        (directory / phase).mkdir(parents=True)
        for sample_id, png in read_phase_inputs(dataset, phase):
            (directory / phase / f"{validate_file_name(dataset, sample_id)}.png").write_bytes(png)


@contextmanager
def _create_directory_atomically(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory, and rename it to `output_directory` on success.

    Its path is deterministic, so a run removes the files that a killed run left.
    """
    target = output_directory.resolve()
    if target == Path.cwd():  # the rename would delete the shell's working directory
        raise InputError(f"{output_directory}: is the current directory; choose a new one")
    require_empty_directory(output_directory)
    locked_directory = target.with_name(f".{target.name[:60]}{PARTIAL_SUFFIX}")
    staging_directory = locked_directory / "export"
    try:
        with lock_directory(locked_directory):
            try:
                shutil.rmtree(staging_directory, ignore_errors=True)
                staging_directory.mkdir()
                yield staging_directory
                staging_directory.replace(target)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise WorkError(f"{output_directory}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            locked_directory.rmdir()
