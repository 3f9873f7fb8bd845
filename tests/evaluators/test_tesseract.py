import json

import pytest
from PIL import Image

import foxing
from foxing.cli import main
from foxing_eval import evaluate


def test_tesseract_orders_the_spot_types_as_the_paper_found(tmp_path):
    subsets = [
        {"name": kind, "family": "spots", "steps": [{"model": "ink_spots", "spots_per_component": 2, kind: 1}]}
        for kind in ("isolated", "connected", "disconnecting")
    ]
    recipe = {"source": {"height": 80}, "subsets": subsets, "splits": {"test": 1}, "count": 24}
    run = evaluate(foxing.generate(recipe, tmp_path, workers=1), "tesseract")
    isolated, connected, disconnecting = (part.scores["cer"] for part in run.group_by_subset().values())
    assert isolated < connected < disconnecting
    assert isolated < 0.01


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--count", "6", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    rates = [row["cer"] for row in result["subsets"]]
    assert rates[0] == pytest.approx(0, abs=0.003)
    assert rates[1] < rates[3] < rates[5]
    assert Image.open(result["contact_sheet"]).width > 2000
