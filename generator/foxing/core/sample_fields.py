"""The table of `Sample`'s fields, from which storage, exports and checksums are derived.

A new field of `Sample` needs a row here. A new `Encoding` also needs a codec in `foxing.dataset.rows`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Encoding(Enum):
    """How the value of a field is represented in a dataset and in an export."""

    STRING = auto()
    FLOAT = auto()
    IMAGE = auto()
    HISTORY = auto()
    REGIONS = auto()
    LABELS = auto()
    REASONS = auto()
    KEYPOINTS = auto()
    STROKES = auto()
    MASK = auto()
    ARRAY = auto()


class JsonKey(NamedTuple):
    """The entry of a field in the JSON metadata of an exported sample."""

    name: str
    position: int
    """Keys are written in ascending order of this."""
    is_nullable: bool = False
    """Whether None is written as `null`. Otherwise the key is omitted."""


@dataclass(frozen=True, kw_only=True)
class SampleField:
    """One field of `Sample`."""

    name: str
    """The attribute of `Sample`; for ground truth, also that of `Yields`."""
    is_ground_truth: bool = False
    """Ground truth enters a run's checksum, and has a column only if `Yields` declares it."""
    encoding: Encoding | None = None
    """None if the field has no column."""
    column: str = ""
    """The name of the column, or the prefix of the columns if `has_column_per_key`."""
    has_column_per_key: bool = False
    """Whether the value is a mapping in which each key has its own column."""
    json_key: JsonKey | None = None
    """None if exports hold the field in a separate file, or in a file name."""
    description: str = ""
    """The text for the column in the dataset card, whose hash the manifest records."""


SAMPLE_FIELDS = (
    SampleField(name="id", encoding=Encoding.STRING, column="id", description="unique within the dataset"),
    SampleField(
        name="subset",
        encoding=Encoding.STRING,
        column="subset",
        json_key=JsonKey("subset", position=3),
        description="also the name of a config",
    ),
    SampleField(
        name="level",
        encoding=Encoding.FLOAT,
        column="level",
        json_key=JsonKey("level", position=4),
        description="the sweep's level, or else the highest that any step used, from 0 (clean) to 5",
    ),
    SampleField(
        name="source_id",
        encoding=Encoding.STRING,
        column="source_id",
        json_key=JsonKey("source", position=0, is_nullable=True),
        description="the clean page; rows that share it are not independent",
    ),
    SampleField(name="image", encoding=Encoding.IMAGE, column="image", description="the degraded page"),
    SampleField(
        name="history",
        encoding=Encoding.HISTORY,
        column="degradations",
        json_key=JsonKey("history", position=2),
        description="JSON: each step, with the values that it drew",
    ),
    SampleField(
        name="text",
        is_ground_truth=True,
        encoding=Encoding.STRING,
        column="text",
        description="what can be read on the page",
    ),
    SampleField(
        name="regions",
        is_ground_truth=True,
        encoding=Encoding.REGIONS,
        column="regions",
        description="a tree, by `parent` row: kind, polygon, baseline, text, label, visible share, "
        "and whether to ignore",
    ),
    SampleField(
        name="labels",
        is_ground_truth=True,
        encoding=Encoding.LABELS,
        column="labels",
        json_key=JsonKey("labels", position=1),
        description="facts about the page",
    ),
    SampleField(
        name="reasons",
        is_ground_truth=True,
        encoding=Encoding.REASONS,
        column="reasons",
        json_key=JsonKey("reasons", position=7),
        description="JSON: for each label, the axiom, the conditions that decide, "
        "and the pieces that meet or break them",
    ),
    SampleField(
        name="keypoints",
        is_ground_truth=True,
        encoding=Encoding.KEYPOINTS,
        column="keypoints",
        json_key=JsonKey("keypoints", position=5),
        description="x and y; NaN once out of sight",
    ),
    SampleField(
        name="strokes",
        is_ground_truth=True,
        encoding=Encoding.STROKES,
        column="strokes",
        json_key=JsonKey("strokes", position=6),
        description="the pen's path: for each stroke, x, y, t in seconds and the letter's place in `text`",
    ),
    SampleField(
        name="masks",
        is_ground_truth=True,
        encoding=Encoding.MASK,
        column="mask_",
        has_column_per_key=True,
        description="a mask that lies exactly on the image",
    ),
    SampleField(
        name="maps",
        is_ground_truth=True,
        encoding=Encoding.ARRAY,
        column="map_",
        has_column_per_key=True,
        description="dense truth, as the bytes of a `.npy` file",
    ),
    SampleField(name="split"),  # encoded in the path of the shard
    SampleField(name="relabel"),  # rebuilt from the source's attachments
)
"""Every field of `Sample`, in the order of a dataset's columns."""

STORED_FIELDS = tuple(field for field in SAMPLE_FIELDS if field.encoding)

REQUIRED_COLUMNS = tuple(field.column for field in STORED_FIELDS if not field.is_ground_truth)
"""The columns that every dataset has."""

_FIELDS_BY_COLUMN = {field.column: field for field in STORED_FIELDS}


def find_column_field(column: str) -> SampleField | None:
    """Return the field that is stored in `column`, or None if there is none."""
    prefix, separator, _ = column.partition("_")
    return _FIELDS_BY_COLUMN.get(column) or _FIELDS_BY_COLUMN.get(prefix + separator)
