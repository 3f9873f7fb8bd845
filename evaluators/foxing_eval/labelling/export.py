"""Formats a workspace's labels as CSV or JSON."""

import json

from foxing.formats import format_csv
from foxing_eval.labelling.workspace import Workspace


def format_labels(workspace: Workspace, as_json: bool = False) -> str:
    """Return the labels of `workspace` as CSV in the layout of metadata.csv, or as JSON if `as_json` is set."""
    header, *rows = workspace.create_label_table()
    if as_json:
        return json.dumps([dict(zip(map(str, header), row, strict=True)) for row in rows], indent=1) + "\n"
    return format_csv([header, *rows])
