"""Joins pages into split units, and gives each unit an identity that added copies do not change."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foxing.sources.base import group_by_shared_keys
from foxing.sources.scans.duplicates.grouping import Page, group_copies


class Unit(NamedTuple):
    name: str
    key: str
    """What the unit's split is computed from."""


@dataclass(frozen=True, slots=True)
class UnitMember:
    """A page, with what is known of it apart from its content."""

    page: Page
    key: str
    """The unit's key if this page is the unit's original."""
    link_keys: Sequence[str] = ()
    """Pages that share one of these strings are in one unit."""
    group: str | None = None
    """The group that the user gave it, which replaces `key`."""
    is_derived: bool = False
    """Whether foxing made it from another page."""
    is_lossy: bool = False
    file_size: int = 0


def find_units(members: Sequence[UnitMember]) -> list[Unit]:
    """The unit of each of the `members`.

    Its key comes from the member most likely to be the original. Its name is the least among that member and those
    that share `link_keys` with it.
    """
    ids = [str(index) for index in range(len(members))]
    members_by_id = dict(zip(ids, members, strict=True))
    documents = group_by_shared_keys((member_id, member.link_keys) for member_id, member in members_by_id.items())
    labels = group_copies([member.page for member in members], list(documents.values()))
    roots = group_by_shared_keys(
        (member_id, [f"copy {label}", documents[member_id]]) for member_id, label in zip(ids, labels, strict=True)
    )
    ids_by_root = defaultdict[str, list[str]](list)
    for member_id in ids:
        ids_by_root[roots[member_id]].append(member_id)
    units = {}
    for root, unit_ids in ids_by_root.items():
        original_id = min(unit_ids, key=lambda member_id: _rank_originality(members_by_id[member_id]))
        original = members_by_id[original_id]
        name = min(
            members_by_id[member_id].page.name
            for member_id in unit_ids
            if documents[member_id] == documents[original_id]
        )
        units[root] = Unit(name, f"group {original.group}" if original.group else original.key)
    return [units[roots[member_id]] for member_id in ids]


def _rank_originality(member: UnitMember) -> tuple[bool, bool, str, int, bool, int, str]:
    """Copying usually loses resolution or quality. Timestamps are not used, since they do not survive a checkout."""
    return (
        member.is_derived,
        not member.group,
        member.group or "",
        -member.page.signature.pixel_count,
        member.is_lossy,
        -member.file_size,
        member.page.name,
    )
