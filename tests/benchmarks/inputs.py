"""Builds the inputs of the timed commands, at any sample count."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from faker import Faker

import foxing
from fixtures.symbol_data import SYMBOL_NAMES
from foxing_eval import evaluate
from foxing_eval.competition.build import build_competition
from foxing_eval.competition.submission_writer import enter

A5 = {"width": 148, "height": 210}
SMALL_SYMBOLS = {"kind": "symbols", "size": 128, "only": SYMBOL_NAMES[:10]}


@dataclass(frozen=True)
class Inputs:
    """`inputs["pages"]` is the path of `count` pages, which `write_pages` creates on first access."""

    directory: Path
    count: int

    def __getitem__(self, name):
        if name in ("count", "out"):
            return self.count if name == "count" else self.directory / "out"
        if not (path := self.directory / f"{name}-{self.count}").exists():
            globals()[f"write_{name}"](self, path)
        return path


def write_pages(inputs, path):
    """Write a dataset of grey A5 pages with `ink_spots` and `paper_3d`."""
    recipe = {"source": A5, "steps": ["ink_spots", "paper_3d"], "splits": {"test": 1}}
    foxing.generate(recipe, path, count=inputs.count, seed=11)


def write_scans(inputs, path):
    """Write those pages as image files, with PAGE XML and masks."""
    foxing.export(inputs["pages"], "files", path.with_name("exported"))
    (path.with_name("exported") / "test").rename(path)
    (path / "metadata.csv").unlink(missing_ok=True)
    shutil.rmtree(path.with_name("exported"))


def write_lines(inputs, path):
    foxing.generate("ocr-lines", path, count=inputs.count, seed=11)


def write_pizzas(inputs, path):
    foxing.generate("pizzaiolo", path, count=inputs.count, seed=11)


def write_symbols(inputs, path):
    recipe = {"source": SMALL_SYMBOLS, "steps": ["kanungo"], "splits": {"train": 1, "test": 1}}
    foxing.generate(recipe, path, count=inputs.count, seed=11)


def write_words(inputs, path):
    foxing.generate("pen-words", path, count=inputs.count, seed=11)


def write_mail(inputs, path):
    Faker.seed(inputs.count)
    fake = Faker()
    rng = np.random.default_rng(inputs.count)
    for index in range(inputs.count):
        kind = ("ham", "spam")[index % 2]
        body = fake.text(1500) + " Claim your free prize now!" * int(rng.integers(3)) * (kind == "spam")
        headers = (
            f"From: {fake.email()}\nDate: {fake.date_time():%a, %d %b %Y %H:%M:%S} +0000\nSubject: {fake.sentence()}"
        )
        (path / kind).mkdir(parents=True, exist_ok=True)
        (path / kind / f"{index}.eml").write_text(f"{headers}\n\n{body}\n")


def write_run(inputs, path):
    """Write a run on lines, whose predictions are as long as the references and often wrong."""
    evaluate(inputs["lines"], lambda image: "the same words again " * 3, "ocr", split="all", workers=0, out=path)


def write_competition(inputs, path):
    build_competition("ocr-lines", path, count=inputs.count, seed=11, bundle=False)


def write_submissions(inputs, path):
    for team in range(5):
        enter(inputs["competition"], lambda image, team=team: "words " * team, path / f"{team}.zip", workers=0)


def write_recipe(inputs, path):
    path.write_text('steps = ["ink_spots", "paper_3d"]\n')
