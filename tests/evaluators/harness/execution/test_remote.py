import os
import sys

import pytest

import foxing
from fixtures.dask_cluster import start_dask_cluster
from fixtures.evaluation import RECIPES, get_cached_dataset
from fixtures.mock_hub import run_mock_hub
from foxing.hub.publish import publish
from foxing_eval import evaluate, open_run


@pytest.mark.skipif(sys.platform == "win32", reason="ends a worker with a signal")
def test_cluster_results_survive_worker_and_system_crashes(tmp_path):
    data = get_cached_dataset("pages")
    crash_pixels = data[7].image.tobytes()

    def read_image(image):
        return os._exit(1) if image.tobytes() == crash_pixels else str(image.sum())

    with start_dask_cluster(tmp_path) as cluster:
        kill_worker = lambda completed, total: completed == 20 and cluster.workers[0].kill()  # noqa: E731
        run = evaluate(data, read_image, split="all", scheduler=cluster.address, progress=kill_worker)
    assert cluster.workers[0].returncode == -9
    assert [result.prediction for result in run.iter_results()] == [
        None if index == 7 else str(sample.image.sum()) for index, sample in enumerate(data)
    ]


def test_dataset_and_run_accept_urls(tmp_path, caplog):
    root = f"memory://{tmp_path.name}"
    foxing.generate(RECIPES["pages"], f"{root}/ds", workers=1)
    for _ in range(2):
        evaluate(f"{root}/ds", "otsu", out=f"{root}/run", workers=0, resume=True)
    assert "keeping the predictions for 12" in caplog.text
    assert open_run(f"{root}/run").scores == evaluate(get_cached_dataset("pages"), "otsu", workers=0).scores


def test_evaluate_accepts_a_hub_id(tmp_path):
    with run_mock_hub(tmp_path):
        publish(get_cached_dataset("pages").directory, "me/pages")
        run = evaluate("me/pages", "otsu", workers=0)
    assert run.scores == evaluate(get_cached_dataset("pages"), "otsu", workers=0).scores
