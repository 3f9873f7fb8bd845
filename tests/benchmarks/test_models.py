"""The speed of every degradation and of its peers: the tables of docs/figures.md."""

import json
import os
import subprocess
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import ROOT, make_typeset_page

pytestmark = pytest.mark.benchmark(timer=time.process_time)

A4 = {"width": 210, "height": 297, "fonts": "eb-garamond", "font_size": 11, "line_spacing": 1.12}  # 3,800 glyphs
PEERS = Path(os.environ.get("FOXING_PEERS", ROOT / ".venv-peers")).absolute() / "bin" / "python"
SAMPLES = {
    "a4": cache(lambda: make_typeset_page(**A4)),
    "colour": cache(lambda: make_typeset_page(**A4, colour=True)),
    "line": cache(lambda: foxing.Sample(make_typeset_page().image[100:164, 100:1100])),
}
PEER_EFFECTS = {
    "paper_3d": "augraphy.BookBinding",
    "elastic": "albumentations.ElasticTransform",
    "line_warp": "albumentations.ThinPlateSpline",
    "bleed_through": "augraphy.BleedThrough",
    "ink_spread": "augraphy.InkBleed",
    "letterpress": "augraphy.Letterpress",
    "fading": "augraphy.InkMottling",
    "paper_texture": "augraphy.NoiseTexturize",
    "yellowing": "augraphy.PaperFactory",
    "water_stains": "augraphy.Stains",
    "marks": "augraphy.Markup",
    "cast_shadow": "augraphy.ShadowCast",
    "uneven_light": "augraphy.LightingGradient",
    "copier_streaks": "augraphy.DirtyDrum",
    "toner": "augraphy.BadPhotoCopy",
    "sensor_noise": "augraphy.SubtleNoise",
    "dithering": "augraphy.Dithering",
    "fax": "augraphy.Faxify",
}


def time_call(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


@cache
def time_degradation(name, kind):
    """Return the CPU time at each seed: the minimum of two runs, which excludes compilation and machine load."""
    sample = SAMPLES[kind]()
    model = foxing.degradation(name)
    rounds = {"a4": 12, "colour": 3, "line": 60}[kind]
    return np.min([[time_call(model, sample, seed=seed) for seed in range(rounds)] for _ in range(2)], axis=0)


@pytest.mark.parametrize("name", foxing.degradations())
def test_degradation_speed(benchmark, one_pass, report, name):
    a4, colour, line = benchmark.pedantic(lambda: [time_degradation(name, kind) for kind in SAMPLES])
    worst = max(times.max() / np.median(times) for times in (a4, line))
    figures = (np.median(a4) / one_pass, np.median(colour) / one_pass, 1000 * np.median(line))
    report(f"| `{name}` | {' | '.join(f'{figure:.2f}' for figure in figures)} | {worst:.1f} |")


def time_peer_effect(name, image, rounds, directory):
    if not PEERS.exists():
        pytest.skip(f"the peers' environment is not at {PEERS.parent.parent}; `make figures` makes it")
    np.save(directory / "image.npy", image)
    command = [PEERS, Path(__file__).with_name("peers.py"), "image.npy", str(rounds), name]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    completed = subprocess.run(command, cwd=directory, env=os.environ | threads, stdout=subprocess.PIPE, check=True)
    return json.loads(completed.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", PEER_EFFECTS)
def test_speed_against_peer(benchmark, one_pass, report, tmp_path, name):
    runs = [(PEER_EFFECTS[name], SAMPLES[kind]().image, rounds, tmp_path) for kind, rounds in (("a4", 3), ("line", 15))]
    a4, line = benchmark.pedantic(lambda: [np.median(time_peer_effect(*run)) for run in runs])
    a4_speedup = a4 / np.median(time_degradation(name, "a4"))
    line_speedup = line / np.median(time_degradation(name, "line"))
    peer_name = PEER_EFFECTS[name].replace("augraphy.", "Augraphy ").replace("albumentations.", "Albumentations ")
    report(
        f"| `{name}` | {peer_name} | {a4 / one_pass:.1f} | {a4_speedup:.1f} | {1000 * line:.2f} | {line_speedup:.1f} |"
    )


def test_peer_pipeline_speed(benchmark, one_pass, report, tmp_path):
    arguments = ("augraphy.default_augraphy_pipeline", SAMPLES["colour"]().image, 5, tmp_path)
    report(f"{np.median(benchmark.pedantic(time_peer_effect, arguments)) / one_pass:.0f} passes")


def make_opencv_call(name, image, values):
    """Return the single OpenCV call that is equivalent to the degradation `name` with the sampled `values`."""
    height, width = image.shape
    if name == "defocus":
        return lambda: cv2.GaussianBlur(image, (0, 0), values["sigma"])
    if name == "jpeg":
        return lambda: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, values["quality"]])[1], -1)
    if name == "rotation":
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), values["angle"], 1)
        return lambda: cv2.warpAffine(image, matrix, (width, height))
    kernel = np.eye(round(values["length"] / 2**0.5) | 1, dtype=np.float32)
    return lambda: cv2.filter2D(image, -1, kernel / kernel.sum())


@pytest.mark.parametrize("kind", ["a4", "line"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("defocus", {}), ("motion_blur", {"angle": 45}), ("jpeg", {}), ("rotation", {"angle": 3, "expand": False})],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_speed_against_opencv(benchmark, one_pass, report, name, parameters, kind):
    """The sample has no ground truth, since OpenCV transforms none. The calls are interleaved to equalise load."""
    sample = foxing.Sample(SAMPLES[kind]().image)
    model = foxing.degradation(name, **parameters)
    functions = (
        lambda: model(sample, seed=1),
        make_opencv_call(name, sample.image, model(sample, seed=1).history[0].values),
    )

    foxing_seconds, opencv_seconds = np.median(
        benchmark.pedantic(lambda: [list(map(time_call, functions)) for _ in range(31)]), axis=0
    )
    report(
        f"| `{name}` | {kind} | {1000 * foxing_seconds:.2f} | {1000 * opencv_seconds:.2f} | "
        f"{foxing_seconds / opencv_seconds:.2f} |"
    )
