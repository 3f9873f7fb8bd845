import shutil
import time

import pytest

import foxing
from fixtures.samples import require_public_data
from fixtures.script_texts import SCRIPTS

pytestmark = pytest.mark.benchmark(timer=time.process_time)

RICH = {"columns": 2, "hyphenate": True, "drop_capitals": 1, "paper_colour": "ivory"}
RICH |= dict.fromkeys(["headings", "marginalia", "tables", "figures"], 0.2)


def time_stream(passes, recipe, pages=1, **options):
    samples = foxing.stream(recipe, count=10**6, **options)
    assert passes(lambda seed: [samples[seed * pages + index] for index in range(pages)], pages=pages)[0].text


@pytest.mark.parametrize("source", [{}, RICH], ids=["plain", "every part, in colour"])
def test_typeset_page(passes, source):
    time_stream(passes, {"source": source})


@pytest.mark.parametrize("script", ["arabic", "devanagari", "khmer", "chinese"])
def test_typeset_script(passes, tmp_path, script):
    (tmp_path / "text.txt").write_text("\n".join([SCRIPTS[script][1] * 6] * 40), encoding="utf-8")
    time_stream(passes, {"source": {"text": tmp_path}})


@pytest.mark.parametrize("recipe", [{"source": {"kind": "lines"}}, "ocr-lines"], ids=["clean", "ocr-lines"])
def test_line_generation_speed(passes, recipe):
    time_stream(passes, recipe, pages=20)


def test_line_extraction_speed(passes):
    time_stream(passes, {"source": {"kind": "lines"}}, pages=20, input=require_public_data("page/ocrd_gt"))


def test_glyph_reuse_speed(passes, tmp_path):
    for name in ("INPUT_0017.tif", "OCR-D-GT-SEG-WORD_GLYPH_0001.xml"):
        shutil.copy(require_public_data(f"page/kant_1784/{name}"), tmp_path)
    time_stream(passes, {"source": {"kind": "reset", "path": tmp_path}})
