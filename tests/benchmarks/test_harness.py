import json
import resource
import subprocess
import sys
import time

import cv2
import dinglehopper
import doxapy
import numpy as np
import pytest

import foxing
from fixtures.samples import make_typeset_page
from foxing.formats.png import decode_image
from foxing_eval import evaluate, metrics
from foxing_eval.baselines.tesseract import Tesseract

A4 = {"width": 210, "height": 297}


def measure_cpu_seconds(function, rounds=7):
    """Return the minimum CPU time of `function` over `rounds` calls, after a warm-up call."""
    function()
    times = []
    for _ in range(rounds):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


@pytest.mark.parametrize("accents", [False, True])
def test_text_metric_speed_against_dinglehopper(benchmark, report, accents):
    reference = make_typeset_page(**A4).text.replace("q", "q\u0323" if accents else "q").replace("w", "ſ")
    prediction = "".join(
        "x" if random_value < 0.05 else c
        for c, random_value in zip(reference, np.random.default_rng(0).random(len(reference)), strict=True)
    )
    foxing_seconds = benchmark.pedantic(
        lambda: measure_cpu_seconds(lambda: (metrics.cer(reference, prediction), metrics.wer(reference, prediction))),
        rounds=1,
    )
    peer_seconds = measure_cpu_seconds(
        lambda: (
            dinglehopper.character_error_rate(reference, prediction),
            dinglehopper.word_error_rate(reference, prediction),
        )
    )
    report(
        f"{1000 * foxing_seconds:.2f} ms against {1000 * peer_seconds:.0f} ms: "
        f"{peer_seconds / foxing_seconds:.0f} times"
    )


@pytest.mark.parametrize("level", [1, 5])
def test_binarisation_metric_speed_against_doxapy(benchmark, report, level):
    reference = make_typeset_page(**A4).masks["ink"]
    prediction = foxing.degradation("kanungo", level=level)(make_typeset_page(**A4), seed=0).image

    def compute_scores(*names):
        scores = metrics.binarisation(reference, prediction < 128)
        return [getattr(scores, name) for name in ("accuracy", "f_measure", "psnr", "nrm", "drd", *names)]

    base_seconds, pseudo_f_seconds = benchmark.pedantic(
        lambda: (measure_cpu_seconds(compute_scores), measure_cpu_seconds(lambda: compute_scores("pseudo_f"))), rounds=1
    )
    reference_image = np.uint8(255) * ~reference
    peer_seconds = measure_cpu_seconds(lambda: doxapy.calculate_performance(reference_image, prediction))
    report(
        f"{1000 * base_seconds:.0f} ms ({1000 * pseudo_f_seconds:.0f} with pseudo-F) "
        f"against {1000 * peer_seconds:.0f} ms"
    )


def test_harness_overhead_on_tesseract(benchmark, report, tmp_path):
    """Compare wall time with Tesseract's calls alone, and CPU time with a loop that decodes each PNG and calls it."""
    cv2.setNumThreads(1)
    data = foxing.generate("archive", tmp_path / "ds", count=36, workers=1)
    evaluate(data, lambda image: "warm", workers=0)
    encoded_images = [image["bytes"] for column in data.read_column("image") for image in column.to_pylist()]

    def read_cpu_seconds():
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start = read_cpu_seconds()
    wall_start = time.perf_counter()
    run = benchmark.pedantic(
        lambda: evaluate(data, "tesseract", split="all", workers=1, out=tmp_path / "run"), rounds=1
    )
    harness_cpu_seconds = read_cpu_seconds() - start
    wall_seconds = time.perf_counter() - wall_start
    system_seconds = sum(cell.seconds for cell in run.cells)
    start = read_cpu_seconds()
    for encoded_image in encoded_images:
        Tesseract()(decode_image(encoded_image))
    loop_cpu_seconds = read_cpu_seconds() - start
    report(
        f"{100 * (wall_seconds / system_seconds - 1):.1f}% to the wall time, "
        f"{100 * (harness_cpu_seconds / loop_cpu_seconds - 1):.1f}% to {loop_cpu_seconds:.0f} s of CPU"
    )


def test_memory_of_scoring(benchmark, report, tmp_path):
    def measure_scoring(count):
        recipe = {"source": {"kind": "lines", "font_size": 4, "dpi": 150, "characters": 12}, "splits": {"test": 1}}
        data = foxing.generate(recipe, tmp_path / str(count), count=count)
        with (tmp_path / "p.jsonl").open("w") as file:
            for ids, texts in zip(data.read_column("id"), data.read_column("text"), strict=True):
                for name, text in zip(ids.to_pylist(), texts.to_pylist(), strict=True):
                    file.write(json.dumps({"id": name, "text": text.replace("e", "c")}) + "\n")
        code = (
            "import sys, time; from foxing_eval import score; score(*sys.argv[1:]).to_dict();"
            "print(time.process_time(), [line.split()[1] for line in open('/proc/self/status') if 'HWM' in line][0])"
        )
        seconds, kilobytes = subprocess.check_output(
            [sys.executable, "-c", code, data.directory, tmp_path / "p.jsonl"]
        ).split()
        return f"{count:,} samples in {float(seconds):.0f} s and {int(kilobytes) / 1000:.0f} MB"

    report("; ".join(benchmark.pedantic(lambda: [measure_scoring(10_000), measure_scoring(100_000)], rounds=1)))
