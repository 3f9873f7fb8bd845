"""A completed run: the scores and stored results of one system on one dataset."""

import heapq
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foxing.core import InputError
from foxing.runtime import InputMirror, is_url, resolve_storage_path
from foxing_eval.harness.data import EvaluationData, open_data
from foxing_eval.harness.records import Result, iter_records
from foxing_eval.harness.store import FORMAT_VERSION, STORE_FILENAME, RunStore
from foxing_eval.harness.summary import BLOCK_COUNT, CellTotals, Summary
from foxing_eval.tasks import TASKS, Task, Visualization


class Run(Summary):
    """The scores of a whole run. Its results stay on disk in `folder`, which is temporary if no `out` was given."""

    def __init__(
        self,
        folder: Path,
        data: EvaluationData | None = None,
        keep: TemporaryDirectory[str] | None = None,
        task: Task | None = None,
        *,
        allow_unscored: bool = False,
    ) -> None:
        """Read a run.

        Args:
            folder: The run directory.
            data: The scored split. Default: reopened on demand from its recorded path.
            keep: A temporary directory that must exist as long as this object.
            task: The task. Default: rebuilt from its recorded name and parameters.
            allow_unscored: Whether to accept a run whose scorer raised, to read its predictions.
        """
        self.folder = folder
        self._temporary_directory = keep
        if data is not None:
            self.data = data
        with RunStore.open_directory(folder) as store:
            metadata = store.read_metadata()
            if metadata and metadata.scorer_error and not allow_unscored:
                raise InputError(f"{folder}: has predictions but no scores, since {metadata.scorer_error}")
            if not metadata or not (metadata.complete or metadata.scorer_error):
                raise InputError(f"{folder}: is not finished; run the same command again to resume it")
            self.metadata = metadata
            self.system = metadata.system
            self.split = metadata.split
            scored_count, self.sources = store.count_scored_samples_and_sources()
            self.without_truth: int = store.count_samples() - scored_count
            """The number of samples that were skipped because they have no ground truth for the task."""
            first_sources = store.list_sources(4 * BLOCK_COUNT)
            self._blocks = {source: index % BLOCK_COUNT for index, source in enumerate(first_sources)}
            super().__init__(task or TASKS[metadata.task](**metadata.parameters), self._accumulate_cells(store))

    def get_block_index(self, source: str) -> int:
        """Return the jackknife block of `source`: round-robin for the first sources, for balance, then by hash."""
        return self._blocks.get(source, zlib.crc32(source.encode()) % BLOCK_COUNT)

    def by_subset_and_level(self) -> dict[tuple[str, float], Summary]:
        """Return a summary per (subset, level). Levels sampled from a range are rounded to integers."""
        return self._summaries_by_cell

    def group_by_subset(self) -> dict[str, Summary]:
        return self._summaries_by_subset

    def iter_results(self, subset: str | None = None, predictions: bool = True) -> Iterator[Result]:
        """Yield the results of `subset`, or all, in data order. They include predictions if `predictions` is set."""
        with RunStore.open_directory(self.folder) as store:
            yield from store.iter_results(subset, predictions)

    def load_result(self, result: Result) -> Result:
        """Return `result` with its stored prediction."""
        with RunStore.open_directory(self.folder) as store:
            stored = store.find_result(result.position, result.question_index)
        if stored is None:
            raise InputError(f"{self.folder}: has no result for {result.id}")
        return stored

    def find_first_failure(self) -> Result | None:
        with RunStore.open_directory(self.folder) as store:
            return store.find_first_failure() if self.failures else None

    def worst(self, count: int, measure: str | None = None) -> list[Result]:
        """Return up to `count` results with the worst individual scores on `measure`, excluding perfect ones."""
        metric = self.task.get_metric(measure)[1]
        scored = ((metric.compute_value(result.tally), result) for result in self.iter_results(predictions=False))
        errors = ((metric.compute_error(value), result) for value, result in scored if value is not None)
        return [
            self.load_result(result)
            for error, result in heapq.nlargest(count, errors, lambda entry: entry[0])
            if error > 1e-9
        ]

    @cached_property
    def data(self) -> EvaluationData:
        """The scored split, reopened from its recorded path."""
        if self.metadata.dataset is None:
            raise InputError(f"{self.folder}: was run on a dataset in memory, or at a URL")
        path = Path(os.path.normpath(self.folder.resolve() / self.metadata.dataset))
        return open_data(path, self.metadata.columns, self.task).select_split(self.split)

    def visualize_result(self, result: Result) -> Visualization:
        """Render `result` with its ground truth. Raises `InputError` if the dataset is missing or has changed."""
        if result.position < len(self.data):
            for record, question in iter_records(self.task, result.position, self.data.read_sample(result.position)):
                if record.checksum == result.checksum:
                    return self.task.visualize_prediction(question, result.prediction)
        raise InputError(f"{self.data.name}: has changed since the run")

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `run.json`."""
        subsets = [
            {"subset": subset, "level": level, "degradations": summary.degradations, **summary.to_dict()}
            for (subset, level), summary in self._summaries_by_cell.items()
        ]
        return {
            "format_version": FORMAT_VERSION,
            "system": self.system,
            "task": self.task.name,
            "measure": self.task.primary_metric,
            "split": self.split,
            "sources": self.sources,
            "without_truth": self.without_truth,
            "notes": self.metadata.notes,
            "overall": super().to_dict(),
            "subsets": subsets,
        }

    @cached_property
    def _summaries_by_cell(self) -> dict[tuple[str, float], Summary]:
        return {(cell.subset, cell.level): Summary(self.task, [cell]) for cell in self.cells}

    @cached_property
    def _summaries_by_subset(self) -> dict[str, Summary]:
        cells = defaultdict[str, list[CellTotals]](list)
        for cell in self.cells:
            cells[cell.subset].append(cell)
        return {
            subset: Summary(self.task, subset_cells)
            if subset_cells[1:]
            else self._summaries_by_cell[subset, subset_cells[0].level]
            for subset, subset_cells in cells.items()
        }

    def _accumulate_cells(self, store: RunStore) -> Sequence[CellTotals]:
        is_continuous = store.detect_continuous_levels()
        cells = dict[tuple[str, float], CellTotals]()
        for result_index, result in enumerate(store.iter_results(predictions=False)):
            key = result.subset, float(round(result.level)) if is_continuous[result.subset] else result.level
            if key not in cells:
                cells[key] = CellTotals(*key)
            cells[key].add_result(result, result_index, self.get_block_index(result.group))
        order = {subset: index for index, subset in enumerate(is_continuous)}
        return sorted(cells.values(), key=lambda cell: (order[cell.subset], cell.level))


def open_run(folder: "str | os.PathLike[str] | Run") -> Run:
    """Open the completed run in `folder`, which is a directory or an fsspec URL."""
    if isinstance(folder, str) and is_url(folder):
        local_copy = TemporaryDirectory(prefix="foxing-run-")
        InputMirror(resolve_storage_path(folder) / STORE_FILENAME, Path(local_copy.name, STORE_FILENAME)).fetch_files()
        return Run(Path(local_copy.name), keep=local_copy)
    return folder if isinstance(folder, Run) else Run(Path(folder))
