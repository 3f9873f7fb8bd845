"""Identifies the files that `report` writes, so that it replaces only its own."""

import re
from pathlib import Path

from foxing.runtime import read_header

_GENERATOR = "foxing report"
_MARKDOWN_SIGNATURE = f"<!-- {_GENERATOR} -->"
_JSON_SIGNATURE = f'{{\n "generator": "{_GENERATOR}",'

# CSV has no comments, so its header row is the signature.
_CSV_HEADERS = (
    "system,subset,level,samples,failures,",
    "system,id,source,subset,level,degradations,failure,seconds",
    "descriptor,subset,level,samples,",
    "descriptor,position,subset,symbol,nearest,rank\n",
    "system,repeat,round,clicks,v_measure,seconds\n",
)
_PREFIXES = (_MARKDOWN_SIGNATURE, _JSON_SIGNATURE, *_CSV_HEADERS)
_HTML_SIGNATURE = re.compile(rf'\s*<!doctype html>.*<meta name="generator" content="{_GENERATOR}">', re.I | re.S)


def add_signature(text: str, format: str) -> str:
    """Return the report `text` as it is written to a file. In the `format`s HTML and CSV, it is already signed."""
    if format == "markdown":
        return f"{_MARKDOWN_SIGNATURE}\n\n{text}"
    return _JSON_SIGNATURE + text.removeprefix("{") if format == "json" else text


def is_report(path: Path) -> bool:
    """Whether the file `path` starts as a report does, in any format."""
    header = read_header(path).decode(errors="replace").replace("\r\n", "\n")
    return header.startswith(_PREFIXES) or bool(_HTML_SIGNATURE.match(header))
