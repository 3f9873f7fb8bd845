import json
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import foxing
from fixtures.browser import open_browser_page
from fixtures.evaluation import get_cached_dataset
from fixtures.samples import write_small_scan
from foxing.formats.png import decode_image
from foxing_eval.web.server import start_server
from foxing_eval.web.viewer import Viewer

MARKUP_INJECTION = "<img src=x onerror=alert(1)>"


def test_browser_filters_pages_and_shows_ground_truth():
    data = get_cached_dataset("pages")
    from playwright.sync_api import expect

    with start_server(Viewer(data).create_site()) as url, open_browser_page() as page:
        page.goto(url)
        cards = page.locator("#grid button")
        expect(page.locator("#status")).to_have_text("60 images, page 1 of 3")
        page.get_by_role("button", name="Next").click()
        expect(cards.first).to_have_text(data[24].id)
        page.select_option("[name=level]", "5")
        page.select_option("[name=split]", "test")
        expect(cards).to_have_text([entry.id for entry in data.where("test", "noise-5")])
        page.select_option("[name=subset]", "noise-0")
        expect(page.locator("#status")).to_have_text("No image matches")
        page.select_option("[name=level]", "")
        expect(cards).to_have_count(4)
        cards.first.click()
        page.keyboard.press("ArrowRight")
        sample = data.where("test", "noise-0")[1]
        expect(page.locator("#metadata pre")).to_have_text(sample.text)
        with page.expect_response(
            lambda response: "mask+ink" in response.url and "whole" in response.url
        ) as image_response:
            page.get_by_label("mask ink").check()
        coloured = np.ptp(decode_image(image_response.value.body()), axis=2) > 0
        assert np.array_equal(coloured, sample.masks["ink"])
        expect(page.locator("#image")).to_have_js_property("naturalWidth", sample.size[0])


def test_labels_filter_and_are_escaped(tmp_path):
    for index in range(3):
        write_small_scan(tmp_path / "in" / f"{index}.png", index)
    rows = ["file_name,hand,text", f"0.png,{MARKUP_INJECTION},{MARKUP_INJECTION}", "1.png,=1+1,b", "2.png,=1+1,c"]
    (tmp_path / "in/metadata.csv").write_text("\n".join(rows))
    recipe = {"name": "<script>alert(1)</script>", "count": 3, "splits": {"train": 1}}
    data = foxing.generate(recipe, tmp_path / "ds", input=tmp_path / "in", workers=1)
    from playwright.sync_api import expect

    with start_server(Viewer(data).create_site()) as url, open_browser_page() as page:
        page.goto(url)
        expect(page.locator("h1")).to_have_text(recipe["name"])
        page.select_option("[name=label]", "hand")
        for value, count in {"=1+1": 2, MARKUP_INJECTION: 1}.items():
            page.select_option("[name=value]", value)
            expect(page.locator("#grid button")).to_have_count(count)
        page.locator("#grid button").click()
        expect(page.locator("#metadata").get_by_text(MARKUP_INJECTION)).to_have_count(2)
        assert not page.locator("#metadata img").count()


def test_label_filters_match_sample_labels():
    data = get_cached_dataset("pizzas")
    viewer = Viewer(data)
    labels = [sample.labels for sample in data.iter_samples(masks_and_maps=False)]
    for name, values in viewer.get_metadata({})["labels"].items():
        for value in values[:2]:
            label_values = [
                entry.get(name) if isinstance(entry.get(name), tuple) else [entry.get(name)] for entry in labels
            ]
            expected = sum(
                value.lower() in [str(label_value).lower() for label_value in entry] for entry in label_values
            )
            assert viewer.list_rows({"label": name, "value": value})["count"] == expected > 0
    plain, outlined = (viewer.render_image({"position": "0", "layers": layers}).data for layers in ("", "regions"))
    assert plain != outlined
    for query in ({"position": "90"}, {"position": "-1"}):
        with pytest.raises(foxing.InputError, match="position"):
            viewer.get_ground_truth(query)


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_the_command_prints_its_address_and_stops():
    command = [sys.executable, "-m", "foxing", "view", get_cached_dataset("pages").directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[0]
            assert json.load(build_opener(ProxyHandler({})).open(url + "rows"))["count"] == 60
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()
