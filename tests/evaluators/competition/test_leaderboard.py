import csv
import json
import platform
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import pytest
from PIL import Image
from scipy.stats import ttest_rel

import foxing
from fixtures.browser import open_browser_page
from fixtures.competitions import CASES, build_cached_competition, run_bundle, score_directly, write_test_submission
from foxing.sources.scores import Scores
from foxing_eval import score
from foxing_eval.competition import scorer
from foxing_eval.competition.bundle import write_bundle
from foxing_eval.competition.leaderboard import compute_ranks, leaderboard
from foxing_eval.competition.leaderboard_writer import write_leaderboard
from foxing_eval.competition.rules import Rules
from foxing_eval.competition.submission import SubmissionRejectedError, extract_submission, validate_submission
from foxing_eval.competition.submission_writer import enter
from foxing_eval.metrics.intervals import Estimate

PERFECT_PREDICTOR = CASES["staff_removal"][1]


def write_zip(path, members, method=ZIP_DEFLATED):
    path.parent.mkdir(exist_ok=True)
    with ZipFile(path, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)
    return path


def read_members(path):
    with ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


@pytest.mark.parametrize("task", CASES)
def test_leaderboard_scores_equal_direct_scores(task, tmp_path):
    directory = build_cached_competition(task)
    entry = write_test_submission(directory, tmp_path / "entries/fair.zip", CASES[task][1])
    shutil.copy(directory / "public/sample-final.zip", tmp_path / "entries/sample.zip")
    rules = json.loads((directory / "public/rules.json").read_text())
    assert [validate_submission(path, rules) for path in (tmp_path / "entries").iterdir()] == [("final", [])] * 2
    board = leaderboard(directory, tmp_path / "entries", phase="final")
    standings = {item.team: item for item in board.overall}
    run = score_directly(directory, entry, task, tmp_path / "own")
    assert not board.rejected
    assert [item.failures for item in board.overall] == [0, 0]
    assert (standings["fair"].value, standings["fair"].interval) == (
        run.scores[run.task.primary_metric],
        run.interval(),
    )
    assert board.measure.sign * (standings["fair"].value - standings["sample"].value) >= 0


@pytest.mark.parametrize(("task", "system"), [("classification", "nearest_neighbour"), ("clustering", "kmeans")])
def test_estimator_enters_with_only_public_part(task, system, tmp_path):
    shutil.copytree(build_cached_competition(task) / "public", tmp_path / "public")
    assert (
        enter(tmp_path / "public", system + ":clusters=2" * (task == "clustering"), tmp_path / "e/a.zip", workers=0)
        == 3
    )
    assert leaderboard(build_cached_competition(task), tmp_path / "e").overall[0].failures == 0


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the bundle is for x86-64 Linux")
def test_bundle_scores_in_python_without_packages(tmp_path):
    directory = shutil.copytree(build_cached_competition("staff_removal"), tmp_path / "c")
    write_bundle(directory / "private", foxing.open_dataset(directory / "public"))
    entry = write_test_submission(
        directory, tmp_path / "entry.zip", lambda sample, _: np.roll(sample.masks["symbols"], 1, 0)
    )
    config, scores = run_bundle(directory / "private/codabench.zip", entry, tmp_path / "app")
    run = score_directly(directory, entry, "staff_removal", tmp_path / "own")
    subsets = {f"subset_{name}": summary.scores["f_measure"] for name, summary in run.group_by_subset().items()}
    assert scores == {**run.scores, **subsets, "failures": 0}
    assert 0.5 < scores["f_measure"] < 0.99
    assert config["version"] == 2
    assert config["docker_image"].startswith("python:{}.{}-".format(*sys.version_info))
    assert {column["key"] for column in config["leaderboards"][0]["columns"]} == set(scores) - {"failures"}
    assert all(
        (tmp_path / "app/bundle" / name).stat().st_size for name in (config["image"], config["terms"], "task.md")
    )
    assert config["phases"][0]["end"] <= config["phases"][1]["start"]
    assert not list(tmp_path.glob("app/**/secret.txt"))
    shutil.rmtree(tmp_path)  # a gigabyte, which pytest would keep


def test_scorer_output_hides_storage_order(tmp_path):
    directory = build_cached_competition("staff_removal")
    shutil.copytree(directory / "private/final", tmp_path / "ref")
    first, *others = sorted(read_members(write_test_submission(directory, tmp_path / "all.zip", PERFECT_PREDICTOR)))
    ZipFile(write_zip(tmp_path / "one.zip", [first])).extractall(tmp_path / "res")
    command = [sys.executable, directory / "private/scorer/score.py", tmp_path, tmp_path / "out"]
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
    assert [name for name, _ in others if name[:-4] in output] == [others[0][0]]
    assert json.loads((tmp_path / "out/scores.json").read_text())["failures"] == 11
    assert scorer.main([], tmp_path) == 2


def test_checker_runs_without_packages_and_lists_invalid_ids(tmp_path):
    directory = build_cached_competition("staff_removal")
    good = sorted(read_members(write_test_submission(directory, tmp_path / "good.zip", PERFECT_PREDICTOR)))
    small = BytesIO()
    Image.new("L", (3, 3)).save(small, "PNG")
    bad = write_zip(tmp_path / "bad.zip", [(good[1][0], small.getvalue()), ("t0123456789abcde.png", b""), *good[2:]])

    def run_checker(path):
        command = [sys.executable, "-I", "-S", directory / "public/check.py", path]
        process = subprocess.run(command, capture_output=True, text=True)
        return process.returncode, process.stdout.splitlines()

    assert run_checker(tmp_path / "good.zip") == (0, ["final phase: every id has a prediction"])
    assert run_checker(tmp_path / "absent.zip") == (2, [])
    status, (_, *lines) = run_checker(bad)
    assert status == 1
    assert [line.split()[-1] for line in lines] == [
        good[0][0][:-4],
        "t0123456789abcde",
        good[1][0][:-4],
    ]


def test_invalid_submissions_are_rejected_and_others_ranked(tmp_path):
    directory = build_cached_competition("staff_removal")
    entries = tmp_path / "entries"
    good = read_members(write_test_submission(directory, entries / "good.zip", PERFECT_PREDICTOR))
    name = good[0][0]
    link = ZipInfo(good[0][0])
    rules = Rules.from_directory(directory / "private")
    link.external_attr = 0o120777 << 16
    write_zip(entries / "from a mac.zip", [*((f"results/{n}", c) for n, c in good), (f"__MACOSX/._{name}", b"x")])
    write_zip(entries / "partial.zip", [(name, b"damaged"), ("run.sqlite", b"x"), *good[2:]])
    bad = {
        "traversal": ([*good, ("../../escaped.png", b"x")], "leads out"),
        "absolute": ([(f"{tmp_path}/escaped.png", b"x")], "leads out"),
        "link": ([(link, str(tmp_path / "other.png"))], "is a link"),
        "twice": ([*good, good[0]], "two files"),
        "many": ([(f"{index}.png", b"") for index in range(rules.most_files + 1)], "exceeds the limit"),
        "empty": ([], "should contain"),
        "unknown_ids": ([("t0123456789abcde.png", good[0][1])], "none of its ids"),
        "noise": ([(n, b"x") for n, _ in good], "not an image"),
        "table": ([("predictions.jsonl", "{")], "not valid JSON"),
        "array": ([("predictions.json", json.dumps({name[:-4]: {"$npy": "AAAA"}}))], "is damaged"),
    }
    for team, (members, _) in bad.items():
        write_zip(entries / f"{team}.zip", members)
    write_zip(entries / "bzip.zip", good, ZIP_BZIP2)
    (entries / "cut.zip").write_bytes((entries / "good.zip").read_bytes()[:500])
    with ZipFile(entries / "huge.zip", "w") as archive:
        archive.writestr(name, b"x")
        archive.filelist[0].file_size = 10**12
    (entries / "linked").mkdir()
    (entries / "linked" / name).symlink_to(entries / "good.zip")
    reasons = {team: reason for team, (_, reason) in bad.items()}
    reasons |= {"bzip": "deflate", "cut": "corrupt", "huge": "exceeds the limit", "linked": "is a link"}

    board = leaderboard(directory, entries, phase="final")
    assert [(item.team, item.failures) for item in board.overall] == [("from a mac", 0), ("good", 0), ("partial", 2)]
    assert {
        team: reason if reason in board.rejected[team] else board.rejected[team] for team, reason in reasons.items()
    } == reasons
    output = " ".join(text for team, text in board.rejected.items() if team != "absolute")
    assert "foxing-" not in output
    assert "/tmp" not in output
    assert not (tmp_path / "escaped.png").exists()
    assert not [item for item in rules.phases["final"] if item in board.rejected["unknown_ids"]]


def test_corrupted_zip_is_extracted_or_rejected(tmp_path):
    original = np.fromfile(
        write_zip(tmp_path / "a.zip", [(f"é/t{index:015x}.txt", "words " * 9) for index in range(2)]), np.uint8
    )
    rng = np.random.default_rng(0)
    outcomes = set()
    for trial in range(600):
        changed = original.copy()
        target = tmp_path / str(trial)
        changed[rng.integers(len(original), size=3)] = rng.integers(256, size=3)
        changed.tofile(tmp_path / "b.zip")
        target.mkdir()
        try:
            outcomes.add(extract_submission(tmp_path / "b.zip", target, [".txt"], 10, 1000) == target)
        except SubmissionRejectedError:
            outcomes.add(False)
    assert outcomes == {True, False}
    assert len(list(tmp_path.iterdir())) == 602


def test_warped_page_without_staves_scores_near_one():
    page = Scores(width=120, height=60, dpi=200).sample(None, np.random.default_rng(0), None)
    without_staves = replace(page, image=np.where(page.masks["symbols"], 0, 255).astype(np.uint8))
    warped, prediction = (
        foxing.degradation("paper_3d", gutter=40, lighting="none", backdrop=1)(s, 1) for s in (page, without_staves)
    )
    assert score([replace(warped, id="a")], {"a": prediction.image}, "staff_removal").scores["f_measure"] > 0.98


def test_ties_match_paired_t_test():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(100):
        pages = rng.normal(0, 5, 12)
        scores = {"a": pages + rng.normal(0.7, 1, 12), "b": pages + rng.normal(0, 1, 12)}
        means = {
            team: Estimate(s.mean(), {index: np.delete(s, index).mean() for index in range(12)})
            for team, s in scores.items()
        }
        is_significant = ttest_rel(*scores.values()).pvalue < 0.05
        order = sorted(scores, key=lambda team: scores[team].mean())
        assert compute_ranks(means, -1) == {order[0]: 1, order[1]: 1 + is_significant}
        outcomes.add(is_significant)
    assert outcomes == {True, False}


def test_html_and_csv_escape_team_names(tmp_path):
    directory = build_cached_competition("staff_removal")
    entries = tmp_path / "entries"
    names = ["<img src=x onerror=alert(1)>", "<script>", "=1+1"]
    shutil.copy(
        write_test_submission(directory, entries / f"{names[0]}.zip", PERFECT_PREDICTOR), entries / f"{names[1]}.zip"
    )
    shutil.copy(directory / "public/sample-final.zip", entries / f"{names[2]}.zip")
    write_zip(entries / "@rejected.zip", [("../<script>alert(2)</script>", b"")])
    path = write_leaderboard(leaderboard(directory, entries, phase="final"), tmp_path / "board")
    with open_browser_page() as page:
        page.goto(path.as_uri())
        rows = [row.locator("td").all_inner_texts()[:2] for row in page.locator("#overall tbody tr").all()]
        assert rows == [["1=", names[0]], ["1=", names[1]], ["3", names[2]]]
        assert page.locator("#subsets th").all_inner_texts() == ["Team", "noise-1", "noise-5"]
        assert page.locator("#subsets td.label").all_inner_texts() == names
        assert "<script>alert(2)" in page.locator("#rejected").inner_text()
        assert not page.locator("script, img").count()
    with path.with_suffix(".csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["subset"] == "(all)"]
    assert [row["team"] for row in rows] == [*names[:2], "'=1+1", "'@rejected"]
    assert float(rows[2]["low"]) < float(rows[2]["score"]) < float(rows[2]["high"]) < float(rows[0]["low"])
