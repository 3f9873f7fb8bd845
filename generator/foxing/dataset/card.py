"""README.md: the dataset card, whose header tells `datasets` the files of each config."""

import re
from collections import Counter
from hashlib import sha256

import yaml

from foxing.core import find_column_field
from foxing.formats import Manifest

CARD = "README.md"
TEST_INPUTS = "test-inputs"
"""The config that holds a competition's test images."""
_COMPETITION_NOTES = {
    None: "`manifest.json` holds the recipe.",
    "public": f"They are a competition's training set: see [TASK.md](TASK.md). "
    f"Released test images are in the config `{TEST_INPUTS}`.",
    "private": "They are a competition's hidden truth. Keep them private.",
}


def render_card(manifest: Manifest, columns: list[str]) -> str:
    """Return the card of the dataset that has `manifest` and `columns`."""
    row_counts = Counter[tuple[str, str]]()
    for shard in manifest.shards:
        row_counts[shard.subset, shard.split] += len(shard.indexes)
    subsets = list(dict.fromkeys(subset for subset, _ in row_counts))
    splits = [split for split in manifest.recipe["splits"] if any(row_counts[subset, split] for subset in subsets)]

    hashes = [*(shard.sha256 for shard in manifest.shards), *manifest.extras.values()]
    content_hash = sha256("".join(hashes).encode()).hexdigest()[:16]

    def build_config(name: str, directory_pattern: str, subset_names: list[str]) -> dict[str, object]:
        populated_splits = [split for split in splits if any(row_counts[subset, split] for subset in subset_names)]
        files = [{"split": split, "path": f"data/{directory_pattern}/{split}-*.parquet"} for split in populated_splits]
        # `datasets` keys its cache on the directory name and these values, not on the files.
        return {"config_name": name, "data_files": files, "description": f"content {content_hash}"}

    configs = [build_config("default", "*", subsets), *(build_config(subset, subset, [subset]) for subset in subsets)]
    if inputs := [{"split": phase, "path": f"test/{phase}-*.parquet"} for phase in manifest.phases]:
        configs.append({"config_name": TEST_INPUTS, "data_files": inputs, "description": f"content {content_hash}"})
    header = {"pretty_name": manifest.recipe["name"], "tags": ["foxing", "synthetic"], "configs": configs}
    header |= {"license": manifest.recipe["licence"]} if "licence" in manifest.recipe else {}
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n",
        f"# {escape_markdown(manifest.recipe['name'])}\n",
        f"{escape_markdown(manifest.recipe['description'])}\n",
        f"{manifest.count:,} images made by foxing {manifest.libraries['foxing']}.",
        _COMPETITION_NOTES[manifest.competition],
        "Coordinates are in pixels from the top left corner of the image.\n",
        f"| Subset | {' | '.join(splits)} |\n|---|{'--:|' * len(splits)}",
        *(f"| {subset} | {' | '.join(str(row_counts[subset, split]) for split in splits)} |" for subset in subsets),
        "\n| Column | Holds |\n|---|---|",
        *(f"| `{name}` | {describe_column(name)} |" for name in columns),
    ]
    return "\n".join(lines) + "\n"


def describe_column(column: str) -> str:
    """Return the description of `column`, which must be a column of a foxing dataset."""
    if not (field := find_column_field(column)):
        raise KeyError(column)
    return field.description


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    return re.sub(r"([\\`*_\[\]<>#|&~$])", r"\\\1", " ".join(text.split()))
