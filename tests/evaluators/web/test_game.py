import json
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.browser import open_browser_page
from fixtures.samples import make_typeset_page
from foxing_eval.web.game import Game
from foxing_eval.web.game_answers import AnswerLog
from foxing_eval.web.server import start_server

REAL = [replace(make_typeset_page(0, paper_colour="#f0f0f0", dpi=150), id="scan")]
SYNTHETIC = [replace(make_typeset_page(1, paper=180, dpi=200), id="made")]


def test_crops_differ_only_in_pixels_and_answers_persist(tmp_path):
    site = Game(REAL, SYNTHETIC, tmp_path / "answers.jsonl").create_site()
    positions = set()
    for round_index in range(40):
        response = site.post_routes["round"]({})
        assert response.keys() == {"round", "score"}
        files = [
            site.get_routes["crop"]({"round": response["round"], "position": str(index)}).data for index in range(4)
        ]
        assert len({(len(content), content[:54]) for content in files}) == 1
        assert len(set(files)) == 4
        positions.add(synthetic_position := int(np.argmin([np.max(Image.open(BytesIO(content))) for content in files])))
        answer = {"round": response["round"], "position": (synthetic_position + (round_index >= 30)) % 4}
        assert site.post_routes["answer"](answer)["synthetic"] == synthetic_position
        with pytest.raises(foxing.InputError, match="over"):
            site.post_routes["answer"](answer)
    assert positions == {0, 1, 2, 3}
    score = Game(REAL, SYNTHETIC, tmp_path / "answers.jsonl").answers.compute_score()
    assert score["rate"] == 0.75
    assert score["interval"] == pytest.approx([0.588, 0.873], abs=0.001)
    with pytest.raises(foxing.InputError, match="other pages"):
        Game(SYNTHETIC, REAL, tmp_path / "answers.jsonl")


def test_real_and_synthetic_crops_repeat_together(tmp_path):
    site = Game(REAL, SYNTHETIC, tmp_path / "answers.jsonl").create_site()
    seen = set()
    for _ in range(60):
        round_id = site.post_routes["round"]({})["round"]
        files = {site.get_routes["crop"]({"round": round_id, "position": str(index)}).data for index in range(4)}
        assert files <= seen or files.isdisjoint(seen)
        seen |= files


def test_answer_log_accepts_bom_and_crlf(tmp_path):
    line = json.dumps({"format_version": 1, "pages": "x", "right": True})
    (path := tmp_path / "answers.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n{line}".encode())
    AnswerLog(path, "x").append_answer(False)
    assert AnswerLog(path, "x").outcomes == [True, True, False]
    path.write_text("my notes")
    with pytest.raises(foxing.InputError, match="line 1"):
        AnswerLog(path, "x")


def test_browser_records_answers(tmp_path):
    game = Game(REAL, SYNTHETIC, tmp_path / "answers.jsonl")
    with start_server(game.create_site()) as url, open_browser_page() as browser:
        browser.goto(url)
        browser.click("#crops button:nth-child(2)")
        browser.click("#next")
        browser.wait_for_selector("#crops button:enabled")
        browser.keyboard.press("3")
        browser.wait_for_selector("#next")
        assert f"{sum(game.answers.outcomes)} of 2 found" in browser.inner_text("#score")
    assert [json.loads(line)["chosen"] for line in (tmp_path / "answers.jsonl").read_text().splitlines()] == [1, 2]
