import shutil
import time

import numpy as np
import pytest

import foxing
from benchmarks.process_monitor import measure_command
from fixtures.opengl_scene import build_textured_scene
from fixtures.samples import make_typeset_page, require_public_data
from foxing.degrade import Paper3D
from foxing.formats.text import read_toml
from foxing.recipes.recipe import find_built_in_recipes
from foxing.rendering.paper_3d.catalogue import load_catalogue

pytestmark = pytest.mark.benchmark(timer=time.process_time)

A4 = {"width": 210, "height": 297, "fonts": "eb-garamond", "font_size": 11, "line_spacing": 1.12}  # 3,800 glyphs
SPOT_AND_WARP_STEPS = [{"model": "ink_spots", "spots_per_component": 2}, "paper_3d"]


@pytest.mark.parametrize("name", ["paper_3d", "ink_spots", "kanungo", "rotation"])
@pytest.mark.parametrize("kind", ["a4 at 600 dpi", "colour scan"])
def test_degradation_speed_on_large_and_scanned_pages(passes, kind, name):
    sample = (
        foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif"))
        if kind == "colour scan"
        else make_typeset_page(**A4, dpi=600)
    )
    model = foxing.degradation(name)
    assert passes(lambda seed: model(sample, seed=seed)).history[0].name == name


@pytest.mark.parametrize("sheet", load_catalogue())
def test_paper_3d_at_level_5(passes, sheet):
    model = Paper3D(sheet=sheet, level=5)
    assert passes(lambda seed: model(make_typeset_page(**A4), seed=seed), rounds=7).size == (2480, 3508)


def test_pyrender_speed(passes, pyrender):
    """Only rendering is timed: the mesh is prebuilt, the context stays open, and no ground truth is transformed."""
    sample = make_typeset_page(**A4)
    renderer = pyrender.OffscreenRenderer(2480, 3508)
    view, _ = Paper3D(sheet="old_book").sample_view(sample.size, np.random.default_rng(0))
    rendered, _ = passes(
        lambda seed: renderer.render(*build_textured_scene(pyrender, view, sample.image, lit=True)), rounds=3
    )
    renderer.delete()
    assert rendered.std() > 10


def test_page_generation_speed(passes, tmp_path):
    recipe = {"source": A4, "steps": SPOT_AND_WARP_STEPS, "count": 11}
    dataset = passes(
        lambda seed: foxing.generate(recipe, tmp_path / str(seed), seed=seed, workers=1), rounds=3, pages=11
    )
    assert len(dataset[0].regions.of_kind("glyph")) > 3600


@pytest.mark.parametrize("recipe", ["pizzaiolo", "trains"])
def test_scene_generation_speed(benchmark, one_pass, report, tmp_path, recipe):
    """The whole recipe, from reading the ontology, with no cache warm but the compiled code."""
    foxing.generate(recipe, tmp_path / "first", count=20, workers=1)
    dataset = benchmark.pedantic(lambda: foxing.generate(recipe, tmp_path / "ds", workers=1))
    sample_seconds = benchmark.stats["median"] / len(dataset)
    size = sum(shard.size for shard in dataset.shards) / len(dataset)
    report(f"{sample_seconds / one_pass:.3f} passes ({1000 * sample_seconds:.2f} ms), in {size / 1000:.1f} kB")
    assert size < 40_000


def run_generate_command(arguments, output_directory):
    shutil.rmtree(output_directory, ignore_errors=True)
    return measure_command("generate", *arguments.split(), "--out", output_directory)


@pytest.mark.parametrize("recipe", ["archive", "photocopy", "phone-photo", "fax"])
def test_recipe_speed(benchmark, one_pass, report, tmp_path, recipe):
    """Typesetting, degradation and storage with all ground truth: the mean over levels 1 to 5."""
    keys = read_toml(find_built_in_recipes()[recipe]) | {"subsets": [{"name": "level", "levels": [1, 2, 3, 4, 5]}]}
    foxing.generate(keys, tmp_path / "warm", count=10, workers=1)
    dataset = benchmark.pedantic(lambda: foxing.generate(keys, tmp_path / "timed", count=40, workers=1))
    sample_seconds = benchmark.stats["median"] / len(dataset)
    size = sum(shard.size for shard in dataset.shards) / len(dataset)
    peak = run_generate_command(f"{recipe} --count 48 --workers 2", tmp_path / "ds").megabytes
    shutil.rmtree(tmp_path)
    report(
        f"| `{recipe}` | {sample_seconds / one_pass:.1f} | {1000 * sample_seconds:.0f} | "
        f"{size / 1e6:.1f} | {peak:.0f} |"
    )


def test_two_workers_against_one(benchmark, report, tmp_path):
    run_generate_command("archive --count 12 --workers 1", tmp_path / "ds")
    one_worker, two_workers = benchmark.pedantic(
        lambda: [run_generate_command(f"archive --count 180 --workers {n}", tmp_path / "ds") for n in (1, 2)]
    )
    shutil.rmtree(tmp_path)
    report(
        f"{one_worker.seconds / two_workers.seconds:.2f} times "
        f"({one_worker.seconds:.1f} s and {two_workers.seconds:.1f} s for 180 pages)"
    )


def test_first_page_latency(benchmark, report, tmp_path, monkeypatch):
    """At level 3, so that every step runs. The first run starts with an empty JIT cache."""
    recipe = find_built_in_recipes()["archive"].read_text().replace("levels = [0, 1, 2, 3, 4, 5]", "levels = [3]")
    (tmp_path / "r.toml").write_text(recipe)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "compiled"))
    first, *later = benchmark.pedantic(
        lambda: [run_generate_command(f"{tmp_path}/r.toml --count 1", tmp_path / "ds") for _ in range(6)]
    )
    warm_seconds = np.median([usage.seconds for usage in later])
    report(f"{warm_seconds:.2f} s; {first.seconds:.0f} s and {first.megabytes:.0f} MB when it compiles")
