"""The card for the Hub: the dataset's card, with its licence, samples, statistics and reproduction command."""

import re
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import pyarrow.compute as pc
import yaml
from PIL import Image

from foxing.core import InputError
from foxing.dataset import CARD, Dataset, escape_markdown, render_contact_sheet, select_evenly_spaced_indexes
from foxing.formats import CONTACT_SHEET_COMMENT, read_text

CONTACT_SHEET_NAME = "samples.jpg"
_CONTACT_SHEET_SAMPLE_COUNT = 6
# listed, at most
_MAX_LISTED_LABELS = 20
_MAX_LISTED_VALUES = 8
_SIZE_CATEGORIES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B", "1B<n<10B")
_GENERATED_SECTION_MARKER = "<!-- foxing publish writes what follows -->"


def read_local_card(dataset: Dataset) -> tuple[dict[str, Any], str]:
    """Return the header and the body of the card of `dataset`, including the user's edits."""
    path = dataset.directory / CARD
    parts = re.match(r"\s*---\n(.*?)\n---\n(.*)", read_text(path), re.S)
    try:
        if parts and isinstance(header := yaml.safe_load(parts[1]), dict):
            return header, parts[2].partition(_GENERATED_SECTION_MARKER)[0].strip()
    except yaml.YAMLError as error:
        raise InputError(f"{path}: its header is not valid YAML: {error}") from error
    raise InputError(f"{path}: has no YAML header; remove the file, and run `foxing generate` again for a new one")


def render_release_card(dataset: Dataset, repo: str, licence: str | None) -> str:
    """Return the card of `dataset` for the repository `repo`, which states `licence` if there is one."""
    header, text = read_local_card(dataset)
    header["size_categories"] = [_SIZE_CATEGORIES[max(len(str(len(dataset))) - 3, 0)]]
    if licence:
        header["license"] = licence
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n",
        f"{text}\n\n{_GENERATED_SECTION_MARKER}\n",
        f"## Samples\n\n![Some of the images, each close up and whole]({CONTACT_SHEET_NAME})\n",
        f'## Use\n\n```python\nimport datasets\n\nrows = datasets.load_dataset("{repo}", streaming=True)\n```\n',
        "## Statistics\n",
        *_format_statistics(dataset),
        f"\n## Licence\n\n{escape_markdown(licence) if licence else 'None has been stated.'}\n",
        f"## Making it again\n\n{_format_reproduction_section(dataset)}",
    ]
    return "\n".join(lines) + "\n"


def encode_contact_sheet(dataset: Dataset) -> bytes:
    """Return a JPEG contact sheet of evenly spaced samples from the first split of `dataset`."""
    first_split = dataset.where(dataset.splits[0])
    indexes = select_evenly_spaced_indexes(len(first_split), _CONTACT_SHEET_SAMPLE_COUNT)
    sheet = render_contact_sheet((first_split[index] for index in indexes), columns=3)
    jpeg = BytesIO()
    Image.fromarray(sheet).save(jpeg, "JPEG", quality=88, comment=CONTACT_SHEET_COMMENT)
    return jpeg.getvalue()


def _format_statistics(dataset: Dataset) -> Iterator[str]:
    yield "| Split | Images | Clean pages | Levels | MB |\n|---|--:|--:|--:|--:|"
    for split in dataset.splits:
        split_dataset = dataset.where(split)
        page_count = len(
            {hash(name) for column in split_dataset.read_column("source_id") for name in column.to_pylist()}
        )
        level_extremes = [
            value for column in split_dataset.read_column("level") for value in pc.min_max(column).as_py().values()
        ]
        megabytes = sum(shard.size for shard in split_dataset.shards) / 1e6
        level_range = f"{min(level_extremes):.2g} to {max(level_extremes):.2g}"
        yield f"| {split} | {len(split_dataset):,} | {page_count:,} | {level_range} | {megabytes:,.1f} |"
    if counts := count_label_values(dataset):
        yield "\n| Label | Commonest values |\n|---|---|"
    for name, values in list(counts.items())[:_MAX_LISTED_LABELS]:
        entries = (f"{escape_markdown(value)} ({count:,})" for value, count in values.most_common(_MAX_LISTED_VALUES))
        yield f"| {escape_markdown(name)} | {', '.join(entries)} |"


def count_label_values(dataset: Dataset) -> dict[str, Counter[str]]:
    """For each label of `dataset`, return the number of samples with each value."""
    counts: dict[str, Counter[str]] = {}
    for column in dataset.read_column("labels") if "labels" in dataset.columns else ():
        for field, values in zip(column.type, column.flatten(), strict=True):
            values = values.flatten() if hasattr(values, "value_lengths") else values
            value_counts = pc.value_counts(values.drop_null().cast("string")).to_pylist()
            counts.setdefault(field.name, Counter()).update(
                {entry["values"]: entry["counts"] for entry in value_counts}
            )
    return counts


def _format_reproduction_section(dataset: Dataset) -> str:
    manifest = dataset.manifest
    if manifest.competition:
        return "The organiser can, from the recipe and a secret. Both are withheld, to keep the test's truth hidden."
    inputs_note = f" It also lists the SHA-256 of the {len(manifest.inputs):,} input file(s)." * bool(manifest.inputs)
    return (
        f"`manifest.json` is a recipe. With the library versions that it lists, it gives the same rows.{inputs_note} "
        f"Put any files that it names beside it, or pass `--input`.\n\n"
        "```\nfoxing generate manifest.json --out again\n```"
    )
