import csv
import io
import json
import shutil

import lxml.html
import pytest
from markdown_it import MarkdownIt

from fixtures.evaluation import get_cached_dataset
from foxing.cli import main
from foxing_eval import report, score
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.reports.charts import create_charts
from foxing_eval.tasks.ocr import Ocr

MARKUP_INJECTION = "=<script>alert(1)</script>|[x](y)"


@pytest.fixture
def runs(tmp_path):
    shutil.copytree(get_cached_dataset("pages").directory, tmp_path / "ds")
    predictors = {
        "good": lambda s: s.text.replace("e", "c", int(s.level)),
        MARKUP_INJECTION: lambda s: f"{MARKUP_INJECTION} {s.text[9:]}",
    }
    for index, (name, predict) in enumerate(predictors.items()):
        score(
            tmp_path / "ds",
            {s.id: predict(s) for s in get_cached_dataset("pages").where("test")},
            name=name,
            out=tmp_path / f"run{index}",
        )
    return [str(tmp_path / f"run{index}") for index in range(2)]


def test_html_is_self_contained_and_escaped(runs, tmp_path):
    assert main(["report", *runs, "--out", str(tmp_path / "r.html"), "--worst", "2"]) == 0
    text = (tmp_path / "r.html").read_text()
    page = lxml.html.fromstring(text)
    assert not page.xpath("//script | //link | //a")
    assert str(tmp_path) not in text
    assert [source[:11] for source in page.xpath("//@src")] == ["data:image/"] * 4
    assert MARKUP_INJECTION in page.xpath("string(//h1)")
    assert any(MARKUP_INJECTION in ins.text for ins in page.xpath("//ins"))
    assert [len(line.split()) for line in page.xpath("//polyline/@points")] == [3, 3]
    headings = {"By subset", "Mean corruption error", "Tolerance intervals", "Against good", "Confusions"}
    assert headings < set(page.xpath("//h2/text()"))
    assert page.xpath("//tr[td[1]='e'][td[2]='c']")


def test_formats_have_equal_values(runs, tmp_path):
    values = json.loads(report(runs, format="json"), parse_constant=pytest.fail)["systems"][1]
    rows = list(csv.DictReader(io.StringIO(report(runs, tmp_path / "r.csv"))))
    assert (rows[-1]["system"], float(rows[-1]["cer"])) == (f"'{MARKUP_INJECTION}", values["overall"]["cer"])
    page = lxml.html.fromstring(MarkdownIt("commonmark").enable("table").render(report(runs)))
    name, first = (cell.text_content() for cell in page.xpath("(//table)[1]/tbody/tr[2]/td")[:2])
    assert (name, first.split()[0]) == (MARKUP_INJECTION, f"{100 * values['overall']['cer_capped']:.2f}")
    assert values["differences"]["(all)"]["verdict"] == "worse"
    assert values["mce"]["value"] > 1
    assert len(report(runs, format="samples").splitlines()) == 1 + 2 * 12


def test_chart_axis_contains_confidence_bands():
    curve = {0.0: Estimate(0, {}), 1.0: Estimate(0.3, {0: 0.1, 1: 0.4, 2: 0.4}, (0, 1))}
    (chart,) = create_charts({"blur": {"mine": curve}}, Ocr.measures["cer_capped"])
    assert float(chart.y_ticks[-1][1]) >= 100 * curve[1].compute_interval()[1] > 90


def test_reference_matches_equivalent_path(runs):
    assert json.loads(report(runs, format="json", reference=f"{runs[1]}/"))["reference"] == MARKUP_INJECTION


def test_corrupt_run_error_names_file(runs, tmp_path, capsys):
    file = tmp_path / "run0/run.sqlite"
    file.write_bytes(file.read_bytes().replace(b'"edits":', b'"edits"?'))
    assert main(["report", runs[0], "--json"]) == 2
    assert "run.sqlite: damaged" in capsys.readouterr().err


def test_report_works_without_dataset(runs, tmp_path):
    shutil.rmtree(tmp_path / "ds")
    text = report(runs, format="html")
    assert "There are no images" in text
    assert "<polyline" in text
    assert str(tmp_path) not in text
