"""The installed libraries and font packages that the bytes of a shard can depend on."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution

import cv2
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# Every other extra counts, so a new one is covered by default.
_EXTRAS_UNUSED_BY_BUILDS = frozenset({"dev", "cluster", "hub", "ocr", "hmm", "reasoner"})


def get_library_versions() -> dict[str, str]:
    """Return the version of Python, foxing, its transitive dependencies, and the installed packages of its extras.

    The list comes from package metadata, so nothing is imported to compute it.
    """
    return dict(_read_versions())


def find_version_conflicts(recorded: Mapping[str, str], installed: Mapping[str, str]) -> list[str]:
    """Describe each library whose version in `installed` is not known to equal that in `recorded`.

    A package that only one side lists is optional or specific to a platform, and the other side cannot have used it.
    The exception is a direct dependency that `recorded` lacks: it was in use at an unknown version.
    """
    required = set(_list_requirements(_read_metadata("foxing")[1], ""))
    return [
        f"{name} {recorded.get(name, '(not recorded)')}, not {version}"
        for name, version in installed.items()
        if recorded.get(name) != version and (name in recorded or name in required)
    ]


@cache
def _read_versions() -> dict[str, str]:
    versions: dict[str, str] = {}
    pending = ["foxing"]
    while pending:
        name = pending.pop()
        version, requirements = _read_metadata(name)
        if version and name not in versions:
            versions[name] = version
            pending += _list_requirements(requirements, "")
    extras = set(distribution("foxing").metadata.get_all("Provides-Extra") or ()) - _EXTRAS_UNUSED_BY_BUILDS
    for extra in extras:
        for name in _list_requirements(_read_metadata("foxing")[1], extra):
            if version := _read_metadata(name)[0]:
                versions[name] = version
    versions["opencv"] = cv2.__version__  # several distributions provide this module
    versions["python"] = f"{sys.version_info.major}.{sys.version_info.minor}"  # fixes the Unicode database
    return dict(sorted(versions.items()))


@cache
def _read_metadata(name: str) -> tuple[str | None, list[str]]:
    """Return the version and the requirements of the distribution `name`; the version is None if it is absent."""
    try:
        metadata = distribution(name).metadata
    except PackageNotFoundError:
        return None, []
    return metadata["Version"], metadata.get_all("Requires-Dist") or []


def _list_requirements(requirements: list[str], extra: str) -> Iterator[str]:
    """Yield the names in `requirements` that apply on this platform with `extra`, or with no extra if it is empty."""
    for text in requirements:
        if extra not in text.partition(";")[2]:
            continue
        requirement = Requirement(text)
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            yield canonicalize_name(requirement.name)
