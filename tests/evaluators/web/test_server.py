import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import foxing
from fixtures.browser import open_browser_page
from foxing_eval.web.server import MAX_BODY_BYTES, Content, Site, start_server

JSON = {"Content-Type": "application/json"}
SCRIPT = b"""fetch("keep", {method: "POST", headers: {"Content-Type": "application/json"}, body: '{"n": 7}'})
    .then(reply => reply.json()).then(kept => document.title = `kept ${kept}`)"""


@pytest.fixture
def site():
    def raise_input_error(query):
        raise foxing.InputError("no such thing")

    posted_bodies = []
    get_routes = {
        "": lambda query: Content(b'<!doctype html><script src="page.js"></script>', "text/html"),
        "page.js": lambda query: Content(SCRIPT, "text/javascript"),
        "echo": dict,
        "refuse": raise_input_error,
        "crash": lambda query: 1 / 0,
    }
    with start_server(
        Site(get_routes, {"keep": lambda body: posted_bodies.append(body) or len(posted_bodies)})
    ) as address:
        yield address, posted_bodies


def send_request(address, route, body=None, **headers):
    url = urlsplit(address)
    connection = HTTPConnection(url.netloc)
    connection.request("GET" if body is None else "POST", route if route[0] == "/" else url.path + route, body, headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_routes_return_results_and_error_statuses(site):
    assert send_request(site[0], "echo?a=%C3%A9") == (200, {"a": "é"})
    assert send_request(site[0], "refuse") == (400, {"error": "no such thing"})
    assert send_request(site[0], "crash")[0] == 500
    assert [send_request(site[0], route)[0] for route in ("/echo", "../echo", "server.py", "keep")] == [404] * 4


def test_foreign_hosts_and_origins_are_rejected(site):
    address, posted_bodies = site
    assert send_request(address, "echo", Host="example.test")[0] == 403
    assert send_request(address, "echo", Host="localhost:9")[0] == 200
    assert send_request(address, "keep", "{}", **JSON, Origin="http://example.test")[0] == 403
    assert send_request(address, "keep", "{}", **{"Content-Type": "text/plain"})[0] == 403
    assert send_request(address, "keep", "", **JSON, **{"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413
    assert [send_request(address, "keep", body, **JSON)[0] for body in ("[]", "{", "[" * 10**5)] == [400] * 3
    assert not posted_bodies


def test_port_in_use_is_reported(site):
    port = urlsplit(site[0]).port
    with pytest.raises(foxing.InputError, match=f"port {port}"), start_server(Site({}), port):
        pass


def test_a_page_posts_to_its_own_server(site):
    with open_browser_page() as page:
        page.goto(site[0])
        page.locator("title").wait_for(state="attached")
        assert page.title() == "kept 1"
    assert site[1] == [{"n": 7}]
