"""Preserves what was edited on the Hub when a dataset is published again."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foxing.core import InputError
from foxing.dataset import CARD
from foxing.hub.three_way_merge import MergeConflictError, join_card, merge_cards, merge_text, split_card

MERGE_BASE = ".foxing-published.json"
"""The repository's record of each document as foxing last generated it, before any merge."""


@dataclass(frozen=True)
class RemoteDocuments:
    """The text files of a Hub repository at one commit. The default is a repository that does not exist."""

    commit: str | None = None
    current: Mapping[str, str] = field(default_factory=dict)
    base: Mapping[str, str] = field(default_factory=dict)


def fetch_documents(api: Any, repo: str, names: Iterable[str]) -> RemoteDocuments:
    """Download those of the files `names` that `repo` has, and their merge base, through the `HfApi` `api`."""
    if not api.repo_exists(repo, repo_type="dataset"):
        return RemoteDocuments()
    commit = api.dataset_info(repo).sha
    current = {}
    with TemporaryDirectory(prefix="foxing-") as cache:
        for entry in api.get_paths_info(repo, [*names, MERGE_BASE], repo_type="dataset", revision=commit):
            path = api.hf_hub_download(repo, entry.path, repo_type="dataset", revision=commit, cache_dir=cache)
            current[entry.path] = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    return RemoteDocuments(commit, current, _parse_merge_base(current.pop(MERGE_BASE, "{}")))


def _parse_merge_base(text: str) -> dict[str, str]:
    """A corrupt record is treated as absent, so every difference is then a conflict."""
    try:
        return {name: content for name, content in json.loads(text).items() if isinstance(content, str)}
    except (ValueError, AttributeError):
        return {}


def merge_documents(
    generated: Mapping[str, str], remote: RemoteDocuments, repo: str, overwrite: bool
) -> dict[str, str]:
    """Return the `generated` documents with the edits in `remote` applied, and the new merge base.

    A conflict raises `InputError`. With `overwrite`, the generated version of the conflicting document is used.
    """
    merged = dict(generated)
    for name, text in generated.items():
        if name not in remote.current:
            continue
        try:
            merged[name] = _merge_document(name, remote.base.get(name, ""), text, remote.current[name])
        except MergeConflictError as conflict:
            if not overwrite:
                raise InputError(
                    f"{repo}: {name} differs from the copy on the Hub, which may have been edited there, "
                    f"in {conflict}; copy the edits to keep into the dataset's directory, then pass --overwrite"
                ) from None
    return merged | {MERGE_BASE: json.dumps(dict(generated), indent=1, ensure_ascii=False)}


def _merge_document(name: str, base: str, local: str, remote: str) -> str:
    if name != CARD:
        return merge_text(base, local, remote)
    # The caller has already resolved the licence against the Hub's, so that key takes no part in the merge.
    licence = read_licence(local)
    cards = [split_card(card) for card in (base, local, remote)]
    header_value = cards[2][0].get("license") if read_licence(remote) == licence else licence
    for header, _ in cards:
        header.pop("license", None)
        header.update({"license": header_value} if header_value else {})
    return merge_cards(*(join_card(header, body) for header, body in cards))


def read_licence(card: str) -> str | None:
    """Return the licence in the header of `card`, or the first if it lists several."""
    header_value = split_card(card)[0].get("license")
    first = next(iter(header_value), None) if isinstance(header_value, list) else header_value
    return str(first).lower() if first else None
