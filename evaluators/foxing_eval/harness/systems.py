"""Resolves system specifications. The system's subprocess imports this module, so its imports must stay light."""

import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from foxing.core import InputError, Plugin, Registry, parse_shorthand, suggest_name

if TYPE_CHECKING:
    from foxing_eval.tasks import Task

_Function = TypeVar("_Function", bound=Callable[..., Any])


class System(Plugin):
    """A system with a name and typed parameters. A subclass defines `__call__` or `build_estimator`."""

    task: ClassVar[str | None] = None
    """The name of its default task."""
    is_lightweight: ClassVar[bool] = False
    """Whether it runs with one worker per core by default."""

    def adapt_to_task(self, task: "Task") -> Self:
        """Return a copy that is configured for `task`."""
        return self

    def validate_setup(self) -> None:
        """Raise `InputError` if it cannot run. This is called once, before any sample."""

    def build_estimator(self) -> Any:
        """Return the scikit-learn estimator that implements a trainable system, or None."""

    def __call__(self, input: Any, /) -> Any:
        raise NotImplementedError


SYSTEMS = Registry[System]("system")


def batched(size: int) -> Callable[[_Function], _Function]:
    """Decorate a function that takes a list of up to `size` inputs and returns a list of predictions."""
    if not isinstance(size, int) or size < 1:
        raise InputError("batched: give the size of a batch, as in @batched(16)")

    def set_batch_size(function: _Function) -> _Function:
        function.batch_size = size  # type: ignore[attr-defined]
        return function

    return set_batch_size


def is_registered(specification: str) -> bool:
    """Return whether `specification` is `name` or `name:key=value,...`, not `module:name` or `file.py:name`."""
    if specification.endswith(".py"):
        raise InputError(f"{specification}: say which function to call, as in {specification}:read")
    if " " in specification.partition(":")[0].strip() and ".py:" not in specification:
        raise InputError(f"{specification}: a command needs {{image}} where the image's file goes")
    return ":" not in specification or "=" in specification.partition(":")[2]


def load_registered_system(specification: str) -> Any:
    """Load the entry point that `specification` names, which may be a `System` or any other system."""
    name, values = parse_shorthand(specification)
    target: Any = SYSTEMS[name]
    return target(**values) if values or isinstance(target, type) else target


def import_object(specification: str) -> Any:
    """Import the `module:name` or `file.py:name` in `specification`. A class is instantiated with no arguments."""
    module_name, _, name = specification.rpartition(":")
    is_file = module_name.endswith(".py")
    if is_file and not Path(module_name).is_file():
        raise InputError(f"{module_name}: no such file")
    # Extend the path as `python file.py` and `python -m` do, so that sibling modules can be imported.
    sys.path.insert(0, str(Path(module_name).resolve().parent if is_file else Path.cwd()))
    try:
        module = import_module(module_name) if not is_file else _import_file(Path(module_name))
    except (Exception, SystemExit) as error:
        raise InputError(f"{module_name}: could not be imported: {type(error).__name__}: {error}") from error
    try:
        target = reduce(getattr, name.split("."), module)
    except AttributeError:
        functions = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(
            f"{module_name}: has no {name!r}" + (f"; {suggest_name(name, functions)}" if functions else "")
        ) from None
    try:
        return target() if isinstance(target, type) else target
    except Exception as error:
        raise InputError(
            f"{specification}: could not be instantiated with no arguments: {type(error).__name__}: {error}"
        ) from error


def get_estimator(system: object) -> Any:
    """Return the scikit-learn estimator that `system` is or builds, or None."""
    candidate = system.build_estimator() if isinstance(system, System) else system
    return candidate if hasattr(candidate, "fit") and hasattr(candidate, "get_params") else None


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its stem if that name is available, so that spawned processes can import it too."""
    is_name_unavailable = path.stem in sys.modules or not path.stem.isidentifier()
    spec = spec_from_file_location(f"foxing_system_{path.stem}" if is_name_unavailable else path.stem, path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    # Compile the source: cached bytecode is reused for any file with the same size and modification second.
    exec(compile(path.read_bytes(), str(path.absolute()), "exec"), vars(module))
    return module
