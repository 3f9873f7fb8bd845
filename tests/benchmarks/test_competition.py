import resource
import shutil
import time

import pytest

import foxing
from fixtures.competitions import CASES, build_cached_competition, run_bundle, score_directly, write_test_submission
from foxing.dataset.rows import to_row
from foxing_eval.competition.bundle import write_bundle

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize("recipe", [{"source": {"kind": "scores"}}, "staff-removal"], ids=["A4", "staff-removal"])
def test_stored_page_of_music(passes, recipe):
    pages = foxing.stream(recipe, count=10**6)
    assert passes(lambda seed: to_row(pages[seed]))["mask_staff"]


@pytest.mark.parametrize("task", CASES)
def test_bundle_scores_equal_foxing_scores(task, report, benchmark, tmp_path):
    directory = shutil.copytree(build_cached_competition(task), tmp_path / "c")
    bundle = directory / "private/codabench.zip"
    entry = write_test_submission(directory, tmp_path / "entry.zip", CASES[task][1])
    benchmark.pedantic(lambda: write_bundle(bundle.parent, foxing.open_dataset(directory / "public")), rounds=1)
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    scores = run_bundle(bundle, entry, tmp_path / "app")[1]
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    assert score_directly(directory, entry, task, tmp_path / "own").scores.items() <= scores.items()
    report(f"{bundle.stat().st_size / 1e6:.0f} MB, made in {benchmark.stats['mean']:.0f} s, run in {seconds:.0f} s")
    shutil.rmtree(tmp_path)
