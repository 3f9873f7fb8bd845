"""Uploads a dataset to the Hugging Face Hub. Only the files that its manifest lists are uploaded."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foxing.core import InputError, import_extra
from foxing.dataset import CARD, Dataset, open_dataset, parse_hub_id, translate_hub_errors
from foxing.formats import MANIFEST, SOURCE_DIRECTORY, read_text
from foxing.hub.croissant import build_croissant_metadata
from foxing.hub.release_card import CONTACT_SHEET_NAME, encode_contact_sheet, render_release_card
from foxing.hub.remote_documents import RemoteDocuments, fetch_documents, merge_documents, read_licence
from foxing.recipes import RecipeKeys
from foxing.runtime import Progress, compute_file_sha256

CROISSANT = "croissant.json"
# as the Hub advises
_COMMIT_FILES = 100
_COMMIT_BYTES = 20 * 10**9


@dataclass(frozen=True)
class Release:
    """The result of `publish`."""

    url: str
    public: bool
    licence: str | None
    files: dict[str, int]
    """The size of each file in bytes, by its path in the repository."""
    card: str


@dataclass(frozen=True)
class _FinalCommit:
    """The files that are committed last, so that a repository with a manifest has every file that it lists."""

    files: dict[str, bytes]
    licence: str | None
    parent_commit: str | None


def publish(
    folder: str | os.PathLike[str],
    repo_id: str,
    *,
    public: bool = False,
    licence: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Release:
    """Upload a dataset to the Hugging Face Hub. A repeated call resumes, and merges the edits made on the Hub.

    Args:
        folder: The dataset's directory.
        repo_id: The repository, as `owner/name`.
        public: Makes the repository public. This needs `licence`, or a licence in the local or the remote card.
        licence: The Hub's identifier of the licence, such as `cc-by-4.0`.
        dry_run: Validates every file, and uploads nothing.
        overwrite: Replaces a file on the Hub whose edits cannot be merged.
        progress: Called with the number of files uploaded and the total.
    """
    hub = import_extra("huggingface_hub", "hub")
    (repo, revision) = parse_hub_id(repo_id)
    if revision:
        raise InputError(f"{repo_id}: datasets are published to the main branch; omit @{revision}")
    with translate_hub_errors(repo):
        import_extra("huggingface_hub.utils", "hub").validate_repo_id(repo)
    dataset = _open_publishable_dataset(Path(folder))
    api = hub.HfApi()
    url = f"{api.endpoint}/datasets/{repo}"
    hashes = {shard.path: shard.sha256 for shard in dataset.shards} | dataset.manifest.extras
    hashes |= {
        name: compute_file_sha256(file)
        for name, file in _iter_attachments(dataset.directory, dataset.manifest.attachments)
    }
    _validate_hashes(dataset, hashes)
    descriptions = {
        name: read_text(dataset.directory / name) for name in dataset.manifest.extras if name.endswith(".md")
    }
    hashes = {name: file_hash for name, file_hash in hashes.items() if name not in descriptions}
    sizes = {name: (dataset.directory / name).stat().st_size for name in hashes}
    fixed_files = {
        CONTACT_SHEET_NAME: encode_contact_sheet(dataset),
        MANIFEST: (dataset.directory / MANIFEST).read_bytes(),
    }

    def prepare_final_commit() -> _FinalCommit:
        names = [CARD, CROISSANT, *descriptions]
        remote = RemoteDocuments() if dry_run else fetch_documents(api, repo, names)
        selected_licence = _choose_licence(dataset, licence, remote, public)
        generated = descriptions | {
            CARD: render_release_card(dataset, repo, selected_licence),
            CROISSANT: json.dumps(build_croissant_metadata(dataset, repo, url, selected_licence), indent=1),
        }
        documents = merge_documents(generated, remote, repo, overwrite)
        files = {name: text.encode() for name, text in documents.items()}
        return _FinalCommit(files=files | fixed_files, licence=selected_licence, parent_commit=remote.commit)

    with translate_hub_errors(repo):
        final_commit = prepare_final_commit()  # a conflict is reported before the upload
        if not dry_run:
            pending = _find_pending_uploads(api, repo, public, hashes, final_commit.files)
            total = len(hashes) + len(final_commit.files)
            uploaded_count = len(hashes) - len(pending)
            for batch in _split_into_batches({name: sizes[name] for name in pending}):
                _create_commit(api, repo, {name: dataset.directory / name for name in batch})
                uploaded_count += len(batch)
                if progress:
                    progress(uploaded_count, total)
            final_commit = prepare_final_commit()  # the card may have been edited during the upload
            _create_commit(api, repo, final_commit.files, final_commit.parent_commit)
            if progress:
                progress(total, total)
            if public:
                api.update_repo_settings(repo, private=False, repo_type="dataset")
    sizes |= {name: len(content) for name, content in final_commit.files.items()}
    return Release(url, public, final_commit.licence, sizes, final_commit.files[CARD].decode())


def _create_commit(api: Any, repo: str, files: Mapping[str, bytes | Path], parent_commit: str | None = None) -> None:
    """The Hub rejects the commit if `parent_commit` is given and is no longer the head of the branch."""
    hub = import_extra("huggingface_hub", "hub")
    operations = [hub.CommitOperationAdd(name, content) for name, content in files.items()]
    message = f"Add {len(files)} file(s)"
    api.create_commit(repo, operations, commit_message=message, repo_type="dataset", parent_commit=parent_commit)


def _open_publishable_dataset(directory: Path) -> Dataset:
    if not (directory / MANIFEST).exists() and (directory / "public" / MANIFEST).exists():
        raise InputError(f"{directory}: is a whole competition; only {directory / 'public'} may be published")
    if (directory / "secret.txt").exists() or (dataset := open_dataset(directory)).manifest.competition == "private":
        raise InputError(f"{directory}: is a competition's private part, which is never published")
    if dataset.manifest.competition and not dataset.manifest.extras:
        raise InputError(f"{directory}: is not finished; run the same `foxing competition build` command again")
    return dataset


def _choose_licence(dataset: Dataset, requested: str | None, remote: RemoteDocuments, public: bool) -> str | None:
    """Only the user chooses a licence, and only `requested` changes one that the Hub's card states."""
    if requested:
        return RecipeKeys(licence=requested).licence
    local_licence = RecipeKeys(licence=read_licence(read_text(dataset.directory / CARD))).licence
    remote_licence = read_licence(remote.current.get(CARD, ""))
    had_remote_licence = remote_licence or (CARD in remote.current and read_licence(remote.base.get(CARD, "")))
    if local_licence and had_remote_licence and local_licence != remote_licence:
        raise InputError(
            f"{dataset.directory}: its card states the licence {local_licence}, "
            f"and the Hub's states {remote_licence or 'none'}; "
            "choose one with --licence"
        )
    if public and not (local_licence or remote_licence):
        raise InputError(
            f"{dataset.directory}: has no licence; to make it public, state one that its inputs allow with --licence, "
            "as in --licence cc-by-4.0"
        )
    return local_licence or remote_licence


def _iter_attachments(directory: Path, names: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield the relative and the full path of each attachment in `names`. Raises `InputError` for an outside link."""
    for file in (directory / SOURCE_DIRECTORY / name for name in names):
        if not file.resolve().is_relative_to(directory.resolve() / SOURCE_DIRECTORY):
            raise InputError(f"{file}: links outside the dataset; remove it, or replace it with a copy")
        yield file.relative_to(directory).as_posix(), file


def _validate_hashes(dataset: Dataset, hashes: Mapping[str, str]) -> None:
    for name, file_hash in hashes.items():
        path = dataset.directory / name
        # An organiser may edit the task's description.
        if compute_file_sha256(path) != file_hash and (path.suffix != ".md" or path.is_symlink()):
            raise InputError(
                f"{path}: has changed since it was written; run the command that wrote it again to repair it"
            )


def _find_pending_uploads(
    api: Any, repo: str, public: bool, hashes: Mapping[str, str], final_files: Mapping[str, bytes]
) -> list[str]:
    """Create `repo` if it does not exist, and return the names in `hashes` that it lacks."""
    api.create_repo(repo, repo_type="dataset", private=True, exist_ok=True)
    if not public and not api.dataset_info(repo).private:
        raise InputError(f"{repo}: exists and is public; pass --public to publish there, or choose another name")
    entries = api.list_repo_tree(repo, recursive=True, repo_type="dataset")
    remote_hashes = {entry.path: entry.lfs and entry.lfs.sha256 for entry in entries if hasattr(entry, "lfs")}
    for name, file_hash in remote_hashes.items():
        is_data = name.startswith(("data/", "test/"))
        is_foreign = name not in hashes and (
            is_data or not (MANIFEST in remote_hashes or name in final_files or name[0] == ".")
        )
        if is_foreign or (is_data and file_hash not in (None, hashes[name])):
            raise InputError(f"{repo}: holds another dataset ({name}), which is never overwritten; choose another name")
    return [name for name, file_hash in hashes.items() if remote_hashes.get(name) != file_hash]


def _split_into_batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    batch = list[str]()
    batch_bytes = 0
    for file_number, (name, size) in enumerate(sizes.items(), 1):
        batch.append(name)
        batch_bytes += size
        if len(batch) == _COMMIT_FILES or batch_bytes >= _COMMIT_BYTES or file_number == len(sizes):
            yield batch
            batch = []
            batch_bytes = 0
