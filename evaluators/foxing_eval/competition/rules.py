"""The model of rules.json. The public and the private part of a competition each have one."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from foxing.core import InputError, suggest_name
from foxing.formats import parse_versioned_json, read_text
from foxing_eval.competition.submission import ID_PATTERN
from foxing_eval.tasks import TASKS, Task

FORMAT_VERSION = 1
PUBLIC = "public"
PRIVATE = "private"
RULES_FILE = "rules.json"
_Phase = Annotated[str, StringConstraints(pattern=r"^[a-z]+$")]
_Id = Annotated[str, StringConstraints(pattern=f"^{ID_PATTERN.pattern}$")]


class Rules(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    name: str
    task: str
    parameters: dict[str, Any]
    """The task's parameters. In the public part they depend only on the training set."""
    suffixes: tuple[str, ...]
    same_size: bool
    """Whether an image prediction must have the size of its input."""
    most_files: int
    most_bytes: int
    phases: dict[_Phase, dict[_Id, tuple[int, int]]]
    """For each phase, the image width and height by id, in alphabetical order."""
    withheld_phases: tuple[_Phase, ...] = ()
    """In the public part, the phases that are not yet released. They are absent from `phases`."""

    @classmethod
    def from_directory(cls, directory: Path) -> "Rules":
        if not (path := directory / RULES_FILE).is_file():
            raise InputError(
                f"{directory}: has no {RULES_FILE}; `foxing competition build` makes a competition, or finishes one"
            )
        return parse_versioned_json(cls, read_text(path), FORMAT_VERSION, path)

    def to_json(self) -> str:
        return self.model_dump_json() + "\n"

    def create_task(self) -> Task:
        return TASKS[self.task](**self.parameters)

    def resolve_phase(self, name: str | None) -> str:
        """Validate the phase `name` and return it. If `name` is None, return the first phase."""
        if name in self.withheld_phases or not self.phases:
            raise InputError(
                f"phase: the inputs of the {self.withheld_phases[0]} phase are withheld until the organiser runs "
                "`foxing competition release`; download the public part again after that"
            )
        if name is not None and name not in self.phases:
            raise InputError(f"phase: there is no {name!r}; {suggest_name(name, self.phases)}")
        return name or next(iter(self.phases))


def resolve_part_directory(directory: Path, part: str) -> Path:
    """Return the directory of `part`. `directory` is the competition's directory, or already that part."""
    return directory / part if (directory / part / RULES_FILE).is_file() else directory
