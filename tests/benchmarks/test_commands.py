"""Times every feature through the command and the library, on a small input, a typical one and ten times that."""

import shutil
import time

import numpy as np
import pytest

import foxing
import foxing_eval
from benchmarks.inputs import Inputs
from benchmarks.process_monitor import measure_command
from foxing.dataset.preview import render_contact_sheet
from foxing_eval.competition.leaderboard import RUNS_DIRECTORY
from foxing_eval.protocols import study_feedback


def make_generate_job(recipe, unit, small_count, typical_count):
    def call_library(inputs):
        foxing.generate(recipe, inputs["out"], count=inputs["count"], workers=1)

    return (
        f"`generate {recipe}`",
        unit,
        small_count,
        typical_count,
        f"generate {recipe} --count {{count}} --out {{out}}",
        call_library,
    )


def make_export_job(export_format, data, unit, small_count, typical_count):
    def call_library(inputs):
        foxing.export(inputs[data], export_format, inputs["out"], workers=1)

    return (
        f"`export`, {export_format}",
        unit,
        small_count,
        typical_count,
        f"export {{{data}}} --format {export_format} --out {{out}}",
        call_library,
    )


def make_evaluate_job(system, data, unit, small_count, typical_count, split="all"):
    def call_library(inputs):
        foxing_eval.evaluate(inputs[data], system, split=split, out=inputs["out"], workers=0)

    command = f"evaluate {{{data}}} --system {system} --split {split} --out {{out}}"
    return f"`evaluate`, {system}", unit, small_count, typical_count, command, call_library


# Each has a title, a unit, the small and the typical count, the command, and the equivalent library call.
JOBS = [
    make_generate_job("archive", "colour A4 pages", 1, 12),
    make_generate_job("staff-removal", "pages of music", 1, 10),
    make_generate_job("ocr-lines", "lines", 10, 500),
    make_generate_job("pizzaiolo", "scenes", 10, 1000),
    make_generate_job("symbols", "symbols", 10, 500),
    make_generate_job("pen-words", "words", 10, 500),
    (
        *("`generate --input`", "A5 scans", 2, 12),
        "generate {recipe} --input {scans} --count {count} --out {out}",
        lambda inputs: foxing.generate(
            inputs["recipe"], inputs["out"], input=inputs["scans"], count=inputs["count"], workers=1
        ),
    ),
    (
        *("`degrade`", "A5 scans", 2, 12),
        "degrade {scans} --with ink_spots --with paper_3d --out {out}",
        lambda inputs: foxing.degrade_files(
            [inputs["scans"]], foxing.Pipeline(["ink_spots", "paper_3d"]), inputs["out"], workers=1
        ),
    ),
    (
        *("`preview`", "A5 pages", 2, 12),
        "preview {pages} --count {count} --out {out}/sheet.png",
        lambda inputs: render_contact_sheet(foxing.open_dataset(inputs["pages"])),
    ),
    ("`verify`", "A5 pages", 2, 12, "verify {pages}", lambda inputs: foxing.verify(inputs["pages"], workers=1)),
    ("`verify`", "scenes", 10, 1000, "verify {pizzas}", lambda inputs: foxing.verify(inputs["pizzas"], workers=1)),
    make_export_job("page", "pages", "A5 pages", 2, 12),
    make_export_job("coco", "pizzas", "scenes", 10, 1000),
    make_export_job("webdataset", "lines", "lines", 20, 500),
    (
        *("`publish --dry-run`", "lines", 20, 500),
        "publish {lines} owner/name --dry-run",
        lambda inputs: foxing.publish(inputs["lines"], "owner/name", dry_run=True),
    ),
    (
        *("`fit`", "A5 scans", 1, 2),
        "fit {scans} --count {count} --out {out}/recipe.toml",
        lambda inputs: foxing.fit(inputs["scans"], count=inputs["count"], workers=1),
    ),
    make_evaluate_job("tesseract", "lines", "lines", 20, 50),
    make_evaluate_job("sauvola", "pages", "A5 pages", 2, 12),
    make_evaluate_job("navigala", "symbols", "symbols", 40, 200, "test"),
    make_evaluate_job("pen_lattice", "words", "words", 20, 50, "test"),
    make_evaluate_job("mail_filter", "mail", "messages", 20, 500, "test"),
    (
        *("`score`", "lines", 20, 500),
        "score {lines} --predictions {run} --split all --out {out}",
        lambda inputs: foxing_eval.score(inputs["lines"], inputs["run"], split="all", out=inputs["out"], workers=1),
    ),
    (
        *("`report`", "lines", 20, 500),
        "report {run} --out {out}/report.html",
        lambda inputs: foxing_eval.report([inputs["run"]], inputs["out"] / "report.html"),
    ),
    (
        "`check`",
        "lines",
        20,
        500,
        "check {run} --baseline {run}",
        lambda inputs: foxing_eval.check(inputs["run"], inputs["run"]),
    ),
    (
        *("`break`, Tesseract", "lines", 1, 3),
        "break ocr-lines --system tesseract --count {count} --out {out}",
        lambda inputs: foxing_eval.find_break(
            "tesseract", ["ocr-lines"], count=inputs["count"], out=inputs["out"], workers=0
        ),
    ),
    (
        *("`competition build`", "lines", 40, 500),
        "competition build ocr-lines --count {count} --no-bundle --out {out}",
        lambda inputs: foxing_eval.build_competition(
            "ocr-lines", inputs["out"], count=inputs["count"], bundle=False, workers=1
        ),
    ),
    (
        *("`competition enter`, Tesseract", "lines built", 40, 500),
        "competition enter {competition} --system tesseract --out {out}/team.zip",
        lambda inputs: foxing_eval.enter(inputs["competition"], "tesseract", inputs["out"] / "team.zip", workers=0),
    ),
    (
        *("`competition leaderboard`, 5 teams", "lines built", 40, 500),
        "competition leaderboard {competition} {submissions} --out {out}",
        lambda inputs: foxing_eval.leaderboard(inputs["competition"], inputs["submissions"], workers=1),
    ),
    (
        *("`descriptors`", "symbols", 40, 200),
        "descriptors {symbols}",
        lambda inputs: foxing_eval.characterise(inputs["symbols"], ["art", "shape_context"], workers=1),
    ),
    (
        *("`feedback`", "symbols", 40, 200),
        "feedback {symbols} --rounds 10 --repeats 1",
        lambda inputs: study_feedback(inputs["symbols"], ["birch", "hmrf"], rounds=10, repeats=1),
    ),
    (
        *("`realism`", "A5 pages a side", 4, 6),
        "realism {scans} {pages} --count {count}",
        lambda inputs: foxing_eval.realism(inputs["scans"], inputs["pages"], count=inputs["count"]),
    ),
    (
        *("`retrain`, one model", "A5 scans", 2, 2),
        "retrain {scans} --with ink_spots --folds 2",
        lambda inputs: foxing_eval.retrain(inputs["scans"], models=["ink_spots"], folds=2),
    ),
]


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    yield (work_directory := tmp_path_factory.mktemp("commands"))
    shutil.rmtree(work_directory)


def delete_outputs(inputs):
    """Delete a job's outputs, so that the next job does not resume from them."""
    for path in (inputs["out"], *inputs.directory.glob(f"competition-*/private/{RUNS_DIRECTORY}")):
        shutil.rmtree(path, ignore_errors=True)


@pytest.mark.parametrize("job", JOBS, ids=lambda job: f"{job[0].replace('`', '')} {job[1]}")
def test_feature_speed(benchmark, one_pass, report, work_directory, job):
    title, unit, small_count, typical_count, command, call_library = job

    def time_both_interfaces(count):
        inputs = Inputs(work_directory, count)
        # An inconclusive check, and a search that finds no failure, exit with 1.
        usage = measure_command(
            *command.format_map(inputs).split(), exit_codes=(0, 1) if title.startswith(("`check", "`break")) else (0,)
        )
        delete_outputs(inputs)
        start = time.process_time()
        call_library(inputs)
        seconds = time.process_time() - start
        delete_outputs(inputs)
        return usage, seconds

    time_both_interfaces(typical_count)  # compiles
    counts = (small_count, typical_count, 10 * typical_count)
    commands, calls = zip(*benchmark.pedantic(lambda: [time_both_interfaces(count) for count in counts]), strict=True)
    cells = [
        f"{' / '.join(f'{count:,}' for count in counts)} {unit}",
        " / ".join(f"{command_usage.seconds:.1f}" for command_usage in commands),
        " / ".join(f"{seconds:.2f}" if seconds < 1 else f"{seconds:.1f}" for seconds in calls),
        f"{commands[1].megabytes:.0f} / {commands[2].megabytes:.0f}",
        f"{commands[2].megabytes / commands[1].megabytes:.2f}",
    ]
    report(f"| {title} | {' | '.join(cells)} |")


@pytest.mark.parametrize("command", ["--help", "list", "list paper_3d", "init {out}/recipe.toml"])
def test_startup_time(benchmark, one_pass, report, tmp_path, command):
    runs = benchmark.pedantic(
        lambda: [measure_command(*command.format(out=tmp_path / str(index)).split()) for index in range(7)]
    )
    wall_seconds, cpu = np.median([run[:2] for run in runs], axis=0)
    report(f"| `foxing {command.partition(' {')[0]}` | {wall_seconds:.2f} | {cpu / one_pass:.1f} |")
