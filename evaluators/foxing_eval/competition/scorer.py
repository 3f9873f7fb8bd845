"""The scoring program: python score.py INPUT OUTPUT

As on Codabench, INPUT contains a phase's ground truth in ref/ and a submission in res/. It writes OUTPUT/scores.json.
Its standard output and standard error are visible to participants.
"""

import json
import logging
import os
import site
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory


def main(arguments: Sequence[str], program_directory: Path) -> int:
    """Return the exit code. `program_directory` contains rules.json and, in a bundle, the packages in lib/."""
    if len(arguments) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    if (program_directory / "lib").is_dir():
        sys.path.insert(0, str(program_directory / "lib"))
        site.addsitedir(str(program_directory / "lib"))
    logging.disable()  # the harness logs ids in storage order, which reveals their subsets
    with TemporaryDirectory() as cache:
        os.environ.setdefault("NUMBA_CACHE_DIR", cache)
        return _write_scores(Path(arguments[0]), Path(arguments[1]), program_directory)


def _write_scores(input_directory: Path, output_directory: Path, program_directory: Path) -> int:
    from foxing.dataset import open_dataset
    from foxing_eval.competition.rules import Rules
    from foxing_eval.competition.scoring import describe_first_failure, score_submission
    from foxing_eval.competition.submission import SubmissionRejectedError

    try:
        run = score_submission(
            input_directory / "res", open_dataset(input_directory / "ref"), Rules.from_directory(program_directory)
        )
    except SubmissionRejectedError as error:
        print(f"rejected: {error}", file=sys.stderr)
        return 1
    primary_metric = run.task.primary_metric
    subsets = {
        f"subset_{name}": summary.scores[primary_metric]
        for name, summary in run.group_by_subset().items()
        if primary_metric in summary.scores
    }
    scores = json.dumps({**run.scores, "failures": run.failures, **subsets}, indent=1)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "scores.json").write_text(scores, encoding="utf-8")
    print(scores)
    if run.failures:
        print(f"{run.failures} of {run.samples} count as wrong, such as {describe_first_failure(run)}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Path(__file__).resolve().parent))
