import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import cv2

from fixtures.browser import open_browser_page
from fixtures.clustering_data import create_letter_page, write_digit_images
from foxing_eval.labelling.workspace import open_workspace
from foxing_eval.web.clusters import ClusterPage
from foxing_eval.web.server import start_server

MARKUP_INJECTION = "<img src=x onerror=alert(1)>"


@contextmanager
def run_cluster_command(directory):
    """Yield the server's URL. The process is killed afterwards, so it cannot save on exit."""
    arguments = [sys.executable, "-m", "foxing", "cluster", str(directory), "--clusters", "3", "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[0]
        finally:
            process.kill()


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]", timeout=90_000)


def click_button(page, name, within=None):
    (within or page).get_by_role("button", name=name).first.click()
    wait_until_idle(page)


def download_labels(page):
    with page.expect_download() as download_event:
        page.get_by_text("Export labels").click()
    return download_event.value.path().read_text().splitlines()[1:]


def test_browser_labelling_persists_after_process_kill(tmp_path):
    write_digit_images(tmp_path / "d", 150)
    with open_browser_page(1400, 1100) as page:
        with run_cluster_command(tmp_path / "d") as url:
            page.goto(url)
            wait_until_idle(page)
            click_button(page, "cluster-1")
            panel = page.locator("section").first
            assert panel.locator(".member").count() == 21
            items = [int(entry.get_attribute("data-item")) for entry in panel.locator(".member").all()]
            panel.locator(".member .no").nth(20).dblclick()
            panel.locator(".member button").nth(3 * 19).drag_to(page.locator("#plane [data-cluster='1']"))
            panel.get_by_label("Name").fill(MARKUP_INJECTION)
            click_button(page, "The rest are right")
            marked = download_labels(page)
            assert marked[items[0]].endswith(f"{MARKUP_INJECTION},True")
            assert marked[items[19]].endswith("cluster-2,True")
            assert MARKUP_INJECTION not in marked[items[20]]
            assert sum(row.endswith("True") for row in marked) == 20
            click_button(page, "Undo")
            assert sum(row.endswith("True") for row in download_labels(page)) == 2
            click_button(page, "Split in")
            assert page.locator("#plane button").count() == 4
            page.locator("#plane [data-cluster='3']").drag_to(page.locator("#plane [data-cluster='1']"))
            wait_until_idle(page)
            assert page.locator("#plane button").count() == 3
            first = download_labels(page)
            click_button(page, "Re-cluster")
            last = download_labels(page)
            assert sum(a.split(",")[1] != b.split(",")[1] for a, b in zip(first, last, strict=True)) > 0
        click_button(page, "Undo")
        assert "Not saved" in page.inner_text("#status")
        with run_cluster_command(tmp_path / "d") as url:
            page.goto(url)
            wait_until_idle(page)
            assert download_labels(page) == last
            assert page.locator("#undo").is_enabled()


def test_strokes_are_joined_and_cut_in_browser(tmp_path):
    (tmp_path / "p").mkdir()
    cv2.imwrite(str(tmp_path / "p/page.png"), create_letter_page())
    with (
        open_workspace(tmp_path / "p", strokes=True) as workspace,
        start_server(ClusterPage(workspace).create_site()) as url,
        open_browser_page() as page,
    ):
        page.goto(url)
        click_button(page, "cluster-1")
        click_button(page, "Join 12 with cluster-2")
        assert page.inner_text("#counts").startswith("12 strokes in 1 ")
        click_button(page, "cluster-3")
        click_button(page, "Select", page.locator("section"))
        assert page.locator("#preview").evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
        click_button(page, "Cut the selected")
        assert page.inner_text("#counts").startswith("14 strokes")


def test_invalid_requests_are_rejected(tmp_path):
    write_digit_images(tmp_path / "d", 20)
    with open_workspace(tmp_path / "d") as workspace, start_server(ClusterPage(workspace).create_site()) as url:

        def send_request(route, body=None, **headers):
            payload = body and json.dumps({"version": workspace.layout.state.version} | body).encode()
            request = Request(url + route, payload, {"Content-Type": "application/json"} | headers)
            try:
                response = build_opener(ProxyHandler({})).open(request)
            except HTTPError as error:
                response = error
            with response:
                return response.status

        before = workspace.create_label_table()
        move = {"action": "move", "items": [0], "cluster": None}
        assert send_request("image?items=19") == 200
        assert [send_request(f"image?items={entry}") for entry in ("20", "-1", "0000.png", "")] == [400] * 4
        assert send_request("0000.png") == send_request("features.npz") == 404
        assert send_request("action", move, Origin="http://127.0.0.1:1") == 403
        for invalid_fields in (
            {"version": "old"},
            {"items": [-1]},
            {"items": []},
            {"cluster": 99},
            {"action": "labels"},
        ):
            assert send_request("action", move | invalid_fields) == 400
        assert workspace.create_label_table() == before
        assert len(workspace.history) == 1
        assert send_request("action", move) == 200
        assert workspace.create_label_table() != before


def test_selecting_merge_target_does_not_merge(tmp_path):
    write_digit_images(tmp_path / "d", 30)
    with open_browser_page(1400, 1100) as page, run_cluster_command(tmp_path / "d") as url:
        page.goto(url)
        wait_until_idle(page)
        click_button(page, "cluster-1")
        page.get_by_label("Merge into").press("ArrowDown")
        wait_until_idle(page)
        assert "in 3 clusters" in page.inner_text("#counts")
        click_button(page, "Merge")
        assert "in 2 clusters" in page.inner_text("#counts")
