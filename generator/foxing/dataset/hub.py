"""Downloads datasets from the Hugging Face Hub. No other code that reads a dataset uses the network."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foxing.core import InputError, WorkError, import_extra

_ID = re.compile(r"(?:hf://datasets/)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?", re.ASCII)


def is_hub_id(text: object) -> bool:
    """Whether `text` has the form `owner/name` or `owner/name@revision`, and `owner` is not a local path."""
    return isinstance(text, str) and bool(_ID.fullmatch(text)) and not Path(text.partition("/")[0]).exists()


def parse_hub_id(repo_id: str) -> tuple[str, str | None]:
    """Return the repository and the revision of `repo_id`."""
    if not (match := _ID.fullmatch(repo_id)):
        raise InputError(f"{repo_id}: is not a Hub id, which has the form owner/name")
    return match["repo"], match["revision"]


def fetched(repo_id: str) -> Path:
    """Download or update the dataset `repo_id`, and return its directory in huggingface_hub's cache."""
    repo, revision = parse_hub_id(repo_id)
    with translate_hub_errors(repo):
        return Path(
            import_extra("huggingface_hub", "hub").snapshot_download(repo, repo_type="dataset", revision=revision)
        )


@contextmanager
def translate_hub_errors(repo: str) -> Iterator[None]:
    """Convert huggingface_hub's exceptions to `InputError` or `WorkError`, with messages that name `repo`."""
    errors = import_extra("huggingface_hub.errors", "hub")
    try:
        yield
    except (InputError, WorkError):
        raise
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repo}: has no such revision on the Hub") from error
    except Exception as error:  # each transport has its own exception types
        causes = (error, error.__cause__)
        status = next(
            (exception.response.status_code for exception in causes if isinstance(exception, errors.HfHubHTTPError)),
            None,
        )
        if status in (401, 403, 404):
            raise InputError(
                f"{repo}: the Hub has no such dataset, or denies access to it; check the name, "
                "and log in with `hf auth login` (to publish, with a token that can write)"
            ) from error
        if isinstance(error, ValueError) and not isinstance(error, OSError):
            raise InputError(f"{repo}: {error}") from error
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise WorkError(f"{repo}: the transfer failed ({cause}); the same command resumes") from error
