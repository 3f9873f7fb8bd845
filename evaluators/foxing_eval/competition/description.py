"""Formats TASK.md, the description for participants. It is the same before and after the final phase is released."""

import inspect

from foxing.dataset import TEST_INPUTS, Dataset, escape_markdown
from foxing_eval.competition.rules import Rules

TASK_FILE = "TASK.md"


def format_task_description(rules: Rules, training: Dataset, has_sample_submission: bool) -> str:
    """Return the Markdown of TASK.md.

    Args:
        rules: The rules, with all phases.
        training: The public dataset.
        has_sample_submission: Whether the public part includes a sample submission.
    """
    task = rules.create_task()
    first_phase = rules.resolve_phase(None)
    metric = task.get_metric(None)[1]
    ground_truth_columns = ", ".join(f"`{name}`" for name in training.columns if name.startswith(task.columns))
    settings = [
        f"- {name}: {escape_markdown(str(value))}" for name, value in rules.parameters.items() if value not in ([], ())
    ]
    lines = [
        f"# {escape_markdown(rules.name)}\n\n{escape_markdown(training.manifest.recipe['description'])}\n",
        f"## Task\n\n{inspect.getdoc(type(task))}\n",
        *settings,
        f"\n## Data\n\nThe training set has {len(training):,} images, with their truth in {ground_truth_columns}. "
        "A test row has only an `id` and an `image`.\n",
        "| Phase | Test images | Files |\n|---|--:|---|",
        *(f"| {phase} | {len(ids):,} | `test/{phase}-*.parquet` |" for phase, ids in rules.phases.items()),
        "\nThe final phase's images, ids and sample submission are added when that phase opens. "
        "Download this dataset again then, including `rules.json`.",
        "\n```python\nimport datasets\n\n"
        'train = datasets.load_dataset("PATH_OR_HUB_ID", split="train")\n'
        f'test = datasets.load_dataset("PATH_OR_HUB_ID", "{TEST_INPUTS}", split="{first_phase}")\n```\n',
        f"## Submission\n\nA zip for each phase, with a file for each id, such as `ID{task.suffixes[0]}` "
        f"({', '.join(task.suffixes)}), or with one `predictions.csv` or `predictions.jsonl` that has an `id` and a "
        f"`prediction` in each row. It may hold up to {rules.most_files:,} files and {rules.most_bytes:,} bytes.",
        "A picture has its image's size. Ink may be black on white, or white on black as in the masks."
        * rules.same_size,
        f"`sample-{first_phase}.zip` shows the form." * has_sample_submission,
        "\n```\npython check.py submission.zip\n```\n",
        "With foxing installed and these files in the folder `PATH`, the first command writes every image as a plain "
        "file. The second runs your function on the test images and writes the zip.\n",
        "```\nfoxing export PATH --format files --out files\n"
        f"foxing competition enter PATH --system file.py:function --phase {first_phase} --out submission.zip\n```\n",
        f"## Ranking\n\nBy {metric.title}, of which {'more' if metric.sign > 0 else 'less'} is better. A missing or "
        "malformed answer counts as wrong. Only teams that are significantly ahead of yours, at 5%, lower your rank.",
    ]
    return "\n".join(lines) + "\n"
