"""Validates the format version of the files that foxing stores. Every version up to the current one is readable."""

import json
from typing import TypeVar

from pydantic import BaseModel

from foxing.core import InputError

_Model = TypeVar("_Model", bound=BaseModel)


def validate_format_version(version: object, max_version: int, name: object) -> None:
    """Raise an `InputError` that cites `name` unless `version` is an integer of at most `max_version`."""
    if not isinstance(version, int) or version > max_version:
        raise InputError(f"{name}: format version {version} is newer than this foxing reads; upgrade foxing")


def parse_versioned_json(model_class: type[_Model], text: str, max_version: int, name: object) -> _Model:
    """Parse a JSON document. Its version is validated first, since a newer one may have other fields.

    Args:
        model_class: The pydantic model of the document.
        text: The JSON, which has a `format_version` key.
        max_version: The newest supported version.
        name: Identifies the document in error messages.
    """
    try:
        values = json.loads(text)
        validate_format_version(values["format_version"], max_version, name)
        return model_class.model_validate(values)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{name}: damaged, or not written by foxing") from error
