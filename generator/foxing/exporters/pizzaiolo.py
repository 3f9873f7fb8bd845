"""The layout of the Pizzaïolo dataset."""

from typing import ClassVar

from foxing.dataset import Dataset, load_scene_ground_truth
from foxing.exporters.base import Exporter, ExportJob
from foxing.scenes import write_pizzaiolo


class PizzaioloExporter(Exporter):
    """The directories and CSV columns of the Pizzaïolo dataset, for scenes of any domain."""

    name: ClassVar[str] = "pizzaiolo"
    ground_truth_columns: ClassVar[tuple[str, ...]] = ("regions", "labels", "mask_semantic")
    accepts_kinds: ClassVar[bool] = False

    def write_dataset(self, job: ExportJob) -> None:
        domain = load_scene_ground_truth(job.dataset, "that format").domain
        write_pizzaiolo(job.track_progress(job.dataset), _read_scene_types(job.dataset), domain, job.output_directory)


def _read_scene_types(dataset: Dataset) -> list[str | None]:
    """Return the `type` label of each sample, which is None if the recipe names no classes."""
    if not dataset.manifest.recipe["source"].get("classes"):
        return [None] * len(dataset)
    return [name for column in dataset.read_column("labels.type") for name in column.field("type").to_pylist()]
