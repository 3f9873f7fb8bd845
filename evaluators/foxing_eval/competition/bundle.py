"""Writes the scorer directory, and a Codabench bundle (version 2) that runs offline on a plain Python image."""

import sys
from collections.abc import Iterable
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import cv2
import yaml

from foxing.core import get_plugin_summary
from foxing.dataset import Dataset, escape_markdown, open_dataset
from foxing.formats import SOURCE_DIRECTORY, encode_image
from foxing.runtime import PARTIAL_SUFFIX, list_files_recursively, open_atomic_path, write_file_atomically
from foxing_eval.competition.dependency_installer import install_dependencies
from foxing_eval.competition.description import TASK_FILE
from foxing_eval.competition.rules import RULES_FILE, Rules

BUNDLE_FILE = "codabench.zip"
SCORER_DIRECTORY = "scorer"
DOCKER_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim-trixie"
"""It has this interpreter's minor version, for which the bundled extension modules were built."""
_PHASE_DAYS = {"development": 60, "final": 7}
_PHASE_LIMITS = {
    "development": {"max_submissions_per_day": 5, "max_submissions": 100},
    "final": {"max_submissions_per_day": 1, "max_submissions": 1, "hide_output": True},
}
_SCORING_TIMEOUT = 1200  # seconds for one submission
_LOGO_SIZE = 256  # px
_TERMS = """# Terms

Do not label the test images by hand, look for the pages that they were made from, or probe the scorer for their
truth. Each team uses one account.
"""


def write_scorer(private: Path) -> None:
    """Write the scoring program and its rules into the competition's private directory `private`."""
    directory = private / SCORER_DIRECTORY
    write_file_atomically(directory / "score.py", (files("foxing_eval.competition") / "scorer.py").read_bytes())
    write_file_atomically(
        directory / "metadata.yaml", "command: python3 /app/program/score.py /app/input /app/output\n"
    )
    write_file_atomically(directory / RULES_FILE, (private / RULES_FILE).read_bytes())


def write_bundle(private: Path, training: Dataset) -> None:
    """Write codabench.zip. It includes the reference data but not the secret, from which the test set is derived.

    Args:
        private: The competition's private directory, in which `write_scorer` has run.
        training: The public dataset, which supplies the logo and the task description.
    """
    rules = Rules.from_directory(private)
    source_kinds = (
        [training.manifest.recipe["source"]["kind"]] if (training.directory / SOURCE_DIRECTORY).is_dir() else []
    )
    subsets = dict.fromkeys(name for phase in rules.phases for name in open_dataset(private / phase).subsets)
    image = training[0].image
    scale = _LOGO_SIZE / max(image.shape)
    logo = cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]], None, 0, 0, cv2.INTER_AREA)
    with (
        open_atomic_path(private / BUNDLE_FILE) as partial,
        ZipFile(partial, "w") as bundle,
        TemporaryDirectory(PARTIAL_SUFFIX, ".", private) as temporary_directory,
    ):
        bundle.writestr("competition.yaml", yaml.safe_dump(_create_competition_config(rules, subsets), sort_keys=False))
        bundle.writestr("logo.png", encode_image(logo))
        bundle.writestr("terms.md", _TERMS)
        bundle.write(training.directory / TASK_FILE, "task.md")
        packages = (
            (f"lib/{name}", file)
            for name, file in install_dependencies(rules.task, source_kinds, Path(temporary_directory)).items()
        )
        _add_zip(bundle, "scoring_program.zip", [*_list_members(private / SCORER_DIRECTORY), *packages])
        for phase in rules.phases:
            _add_zip(bundle, f"reference_{phase}.zip", _list_members(private / phase))


def _create_competition_config(rules: Rules, subsets: Iterable[str]) -> dict[str, Any]:
    task = rules.create_task()
    start = date.today()
    primary_metric = task.get_metric(None)[1]
    metrics = [
        (name, task.measures[name].title, task.measures[name])
        for name in sorted(task.measures, key=task.primary_metric.__ne__)
    ]
    columns = [
        {"title": title, "key": key, "index": index, "sorting": "desc" if metric.sign > 0 else "asc", "precision": 4}
        for index, (key, title, metric) in enumerate(
            [*metrics, *((f"subset_{name}", name, primary_metric) for name in subsets)]
        )
    ]
    tasks = []
    phases = []
    for index, phase in enumerate(rules.phases):
        common_fields = {"index": index, "name": phase.title(), "description": f"The {phase} phase."}
        tasks.append(
            common_fields | {"scoring_program": "scoring_program.zip", "reference_data": f"reference_{phase}.zip"}
        )
        dates = {"start": str(start), "end": str(start := start + timedelta(_PHASE_DAYS[phase]))}
        phases.append(
            common_fields | dates | {"tasks": [index], "execution_time_limit": _SCORING_TIMEOUT} | _PHASE_LIMITS[phase]
        )
    return {
        "version": 2,
        "title": rules.name,
        "description": escape_markdown(get_plugin_summary(task)),
        "image": "logo.png",
        "terms": "terms.md",
        "docker_image": DOCKER_IMAGE,
        "pages": [{"title": "Task", "file": "task.md"}],
        "tasks": tasks,
        "phases": phases,
        "leaderboards": [{"index": 0, "title": "Results", "key": "main", "columns": columns}],
    }


def _list_members(directory: Path) -> list[tuple[str, Path]]:
    return [(file.relative_to(directory).as_posix(), file) for file in list_files_recursively(directory)]


def _add_zip(bundle: ZipFile, name: str, members: Iterable[tuple[str, Path]]) -> None:
    with (
        bundle.open(name, "w", force_zip64=True) as file,
        ZipFile(file, "w", strict_timestamps=False) as nested_archive,
    ):
        for member, path in members:
            nested_archive.write(path, member, ZIP_STORED if path.suffix == ".parquet" else ZIP_DEFLATED, 1)
