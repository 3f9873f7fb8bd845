"""Three-way merges of a dataset card or another text file that was changed both locally and on the Hub."""

import re
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import yaml

_ABSENT = object()


class MergeConflictError(Exception):
    """Both sides changed the same part in different ways. The message names the part."""


class _Edit(NamedTuple):
    """Replaces the lines of the base from `start` up to `stop`."""

    start: int
    stop: int
    lines: tuple[str, ...]


def split_card(card: str) -> tuple[dict[str, Any], str]:
    """Return the YAML header and the body of `card`. If it has no valid header, all of it is the body."""
    parts = re.match(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", card, re.S)
    try:
        if parts and isinstance(header := yaml.safe_load(parts[1]), dict):
            return header, parts[2]
    except yaml.YAMLError:
        pass
    return {}, card


def join_card(header: dict[str, Any], body: str) -> str:
    """The inverse of `split_card`."""
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n{body}"


def merge_cards(base: str, local: str, remote: str) -> str:
    """Apply the changes from `base` to `local` and to `remote`: by key in the header, and by line in the body."""
    base_header, base_body = split_card(base)
    local_header, local_body = split_card(local)
    remote_header, remote_body = split_card(remote)
    header = {}
    for key in local_header | remote_header:
        base_value = base_header.get(key, _ABSENT)
        local_value = local_header.get(key, _ABSENT)
        remote_value = remote_header.get(key, _ABSENT)
        if local_value not in (base_value, remote_value) and remote_value != base_value:
            raise MergeConflictError(f"the header key {key!r}")
        value = local_value if remote_value == base_value else remote_value
        if value is not _ABSENT:
            header[key] = value
    return join_card(header, merge_text(base_body, local_body, remote_body))


def merge_text(base: str, local: str, remote: str) -> str:
    """Apply the changed lines of both `local` and `remote` to `base`. Raises `MergeConflictError` if they overlap."""
    if remote.strip() == base.strip():
        return local
    if local.strip() in (base.strip(), remote.strip()):
        return remote
    base_lines = base.splitlines()
    merged: list[str] = []
    previous = _Edit(-1, 0, ())
    for edit in sorted(_find_edits(base_lines, local.splitlines()) | _find_edits(base_lines, remote.splitlines())):
        if edit.start < previous.stop or (edit.start, edit.stop) == (previous.start, previous.stop):
            nearby_lines = (*base_lines[edit.start : edit.stop], *edit.lines)
            raise MergeConflictError(f"the text at {next(filter(None, nearby_lines), '')!r:.60}")
        merged += [*base_lines[previous.stop : edit.start], *edit.lines]
        previous = edit
    return "\n".join([*merged, *base_lines[previous.stop :]]) + "\n"


def _find_edits(base_lines: list[str], lines: list[str]) -> set[_Edit]:
    opcodes = SequenceMatcher(None, base_lines, lines, autojunk=False).get_opcodes()
    return {
        _Edit(start, stop, tuple(lines[new_start:new_stop]))
        for operation, start, stop, new_start, new_stop in opcodes
        if operation != "equal"
    }
