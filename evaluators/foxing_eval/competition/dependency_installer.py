"""Collects the distributions that a bundle's scorer needs, at the versions that are installed here."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution, PackageNotFoundError, distribution, distributions, entry_points
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from foxing.core import WorkError

_EXCLUDED_DISTRIBUTIONS = {"owlready2"}  # it has no wheel, and only parses ontologies, which scoring does not do
_IMAGE_MARKERS = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
_PIP_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64")
_UV_PLATFORM = "x86_64-manylinux_2_28"
_COMPATIBLE_TAG = re.compile(r"^Tag: .*-(any|(many)?linux\w*_x86_64)", re.M)


def install_dependencies(task: str, source_kinds: Iterable[str], target_directory: Path) -> dict[str, Path]:
    """Return the files of foxing, the plug-ins in use and their requirements, by path relative to site-packages.

    Every distribution is complete and has its own metadata. One whose installed files run on the bundle's image is
    used in place, which needs no network. Any other is installed by pip or uv: an editable project from its source
    directory, and the rest from the package index, as wheels for x86-64 Linux.

    Args:
        task: The name of the task plug-in.
        source_kinds: The names of the source plug-ins whose code reads the stored ground truth.
        target_directory: An empty directory for the installer. It must exist for as long as the files are used.
    """
    plugins = [*entry_points(group="foxing.tasks", name=task)]
    plugins += [plugin for kind in source_kinds for plugin in entry_points(group="foxing.sources", name=kind)]
    compatible = []
    pinned_requirements = []
    for installed in _resolve_requirements(["foxing", *(plugin.dist.name for plugin in plugins if plugin.dist)]):
        if project_url := _get_editable_url(installed):
            _install_project(installed.name, project_url, target_directory)
        elif _is_compatible(installed):
            compatible.append(installed)
        else:
            pinned_requirements.append(f"{installed.name}=={installed.version}")
    if pinned_requirements:
        _install_wheels(pinned_requirements, target_directory)
    compatible += distributions(path=[str(target_directory)])
    return {name: path for installed in compatible for name, path in _iterate_files(installed)}


def _resolve_requirements(names: Iterable[str]) -> list[Distribution]:
    """Return the installed distributions that are in `names` or that those require on the image, recursively."""
    resolved: dict[str, Distribution] = {}
    visited: set[tuple[str, str]] = set()
    pending = [(canonicalize_name(name), "") for name in names]
    while pending:
        name, extra = pending.pop()
        if (name, extra) in visited or name in _EXCLUDED_DISTRIBUTIONS:
            continue
        visited.add((name, extra))
        try:
            resolved[name] = distribution(name)
        except PackageNotFoundError:
            continue
        for requirement in map(Requirement, resolved[name].requires or ()):
            if not requirement.marker or requirement.marker.evaluate(_IMAGE_MARKERS | {"extra": extra}):
                pending += [(canonicalize_name(requirement.name), option) for option in ("", *requirement.extras)]
    return [resolved[name] for name in sorted(resolved)]


def _get_editable_url(installed: Distribution) -> str | None:
    """Return the URL of the source directory if the installation is editable (PEP 610)."""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return str(origin["url"]) if origin.get("dir_info", {}).get("editable") else None


def _is_compatible(installed: Distribution) -> bool:
    """Whether the installed files run on the image. Those of conda link against conda's shared libraries."""
    is_from_conda = "conda" in (installed.read_text("INSTALLER") or "")
    return not is_from_conda and bool(_COMPATIBLE_TAG.search(installed.read_text("WHEEL") or ""))


def _iterate_files(installed: Distribution) -> Iterator[tuple[str, Path]]:
    """Yield the files in RECORD, except scripts, bytecode and direct_url.json, which contain local paths."""
    for entry in installed.files or ():
        if entry.parts[0] in ("..", "bin", "Scripts") or entry.suffix == ".pyc" or entry.name == "direct_url.json":
            continue
        if (path := Path(str(installed.locate_file(entry)))).is_file():
            yield entry.as_posix(), path


def _install_project(name: str, url: str, target_directory: Path) -> None:
    # uv's build cache does not notice changed source files.
    arguments = [f"{name} @ {url}", *([] if _has_pip() else [f"--reinstall-package={name}"])]
    try:
        _run_installer(["--no-build-isolation", *arguments], target_directory)  # needs no network
    except WorkError:  # the build backend may not be installed
        _run_installer(arguments, target_directory)


def _install_wheels(requirements: Sequence[str], target_directory: Path) -> None:
    pip_options = [f"--platform={platform}" for platform in _PIP_PLATFORMS]
    platform_options = pip_options if _has_pip() else [f"--python-platform={_UV_PLATFORM}"]
    _run_installer(["--only-binary=:all:", *platform_options, *requirements], target_directory)


def _run_installer(arguments: Sequence[str], target_directory: Path) -> None:
    command = [*_find_install_command(), "--quiet", "--no-deps", f"--target={target_directory}", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise WorkError(
            f"the bundle's packages could not be installed for x86-64 Linux ({process.stderr.strip()[-300:]}); "
            "everything else is built. Run the same command on x86-64 Linux, or with --no-bundle"
        )


def _has_pip() -> bool:
    return find_spec("pip") is not None


def _find_install_command() -> list[str]:
    """Return pip's command if this environment has pip, and otherwise uv's."""
    if _has_pip():
        return [sys.executable, "-m", "pip", "install", "--no-compile"]
    arguments = ["pip", "install", f"--python={sys.executable}"]
    if find_spec("uv"):
        return [sys.executable, "-m", "uv", *arguments]
    if executable := os.environ.get("UV") or shutil.which("uv"):  # `uv run` sets UV
        return [executable, *arguments]
    raise WorkError(
        "the bundle needs pip or uv, and neither was found; everything else is built. "
        "Install one and run the same command again, or pass --no-bundle"
    )
