import shutil

import pytest

import foxing
from fixtures.samples import require_public_data
from foxing.formats.annotations import read_annotation

PAGE_COUNT = 6


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    recipe = {"source": {"kind": "typeset"}, "steps": ["paper_3d"], "splits": {"train": 1}, "count": PAGE_COUNT}
    return foxing.generate(recipe, tmp_path_factory.mktemp("pages"), workers=1)


@pytest.mark.parametrize("export_format", ["page", "alto", "hocr", "files", "webdataset", "coco", "lines"])
def test_export_warped_a4_page(passes, pages, tmp_path, export_format):
    def export_dataset(seed):
        foxing.export(pages.directory, export_format, tmp_path / "out", workers=1)
        shutil.rmtree(tmp_path / "out")

    passes(export_dataset, rounds=3, pages=PAGE_COUNT)


@pytest.mark.parametrize("export_format", ["page", "alto", "hocr"])
def test_read_warped_a4_annotation(passes, pages, tmp_path, export_format):
    foxing.export(pages.directory, export_format, tmp_path, workers=1)
    files = sorted(path for path in tmp_path.glob("train/*") if path.suffix != ".png")
    passes(lambda seed: [read_annotation(path) for path in files], rounds=3, pages=PAGE_COUNT)


def test_read_a_pdf_page_with_its_words(passes):
    passes(lambda seed: foxing.load(require_public_data("formats/pdflatex-4-pages.pdf"), seed % 3), rounds=6)
