"""A single-user web server on the loopback interface, which serves only the routes that it is given.

Pages use relative URLs, since all routes are below a random path that other local users cannot guess. The content
security policy forbids inline scripts and styles, to prevent script injection, so those must be separate routes.
"""

import json
import logging
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl

from foxing.core import InputError

MAX_BODY_BYTES = 10_000_000
_JSON_TYPE = "application/json"
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Content:
    data: bytes
    type: str


Route = Callable[[dict[str, Any]], object]
"""Maps a GET query or a POST's JSON object to `Content` or JSON values. An `InputError` gives status 400."""


@dataclass(frozen=True)
class Site:
    """Routes by name; `""` is the index page. GET requests run concurrently, and POST requests serially."""

    get_routes: Mapping[str, Route]
    post_routes: Mapping[str, Route] | None = None


def create_asset_route(name: str) -> Route:
    """Return a route that serves the HTML, JavaScript or CSS file `name` of this package."""
    content = Content(
        (files("foxing_eval.web") / name).read_bytes(), f"{_CONTENT_TYPES[PurePosixPath(name).suffix]}; charset=utf-8"
    )
    return lambda query: content


@contextmanager
def start_server(site: Site, port: int = 0) -> Iterator[str]:
    """Serve `site` in a background thread, and yield the URL of its index page. `port` 0 selects a free port."""
    try:
        server = _Server(site, port)
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port}: {getattr(error, 'strerror', error)}; choose another") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{server.root}"
        finally:
            server.shutdown()


def serve_until_interrupted(site: Site, port: int, browse: bool, announce: Callable[[str], None]) -> None:
    """Serve `site` on `port` until Ctrl-C. Pass its URL to `announce`, and open a browser if `browse` is set."""
    with start_server(site, port) as url, suppress(KeyboardInterrupt):
        announce(url)
        sys.stdout.flush()
        if browse:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        while not threading.Event().wait(1):  # Windows notices Ctrl-C only between waits
            pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, site: Site, port: int) -> None:
        self.site = site
        self.root = f"/{secrets.token_urlsafe(12)}/"
        self.post_lock = threading.Lock()
        super().__init__(("127.0.0.1", port), _Handler)


class _HttpError(Exception):
    """Its arguments are an HTTP status and a message."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        query = dict(parse_qsl(self.path.partition("?")[2]))
        self._send_result(lambda: self._find_route(self.server.site.get_routes)(query))

    def do_POST(self) -> None:
        def handle_post() -> object:
            route = self._find_route(self.server.site.post_routes or {})
            body = self._read_body()
            with self.server.post_lock:
                return route(body)

        self._send_result(handle_post)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _find_route(self, routes: Mapping[str, Route]) -> Route:
        # Prevents DNS rebinding. The port is not checked, since it may differ through a tunnel.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise _HttpError(HTTPStatus.FORBIDDEN, "this server answers only as 127.0.0.1 or localhost")
        path = self.path.partition("?")[0]
        root = self.server.root
        if not secrets.compare_digest(path[: len(root)].encode(), root.encode()) or path[len(root) :] not in routes:
            raise _HttpError(HTTPStatus.NOT_FOUND, "there is no such page; open the whole address that foxing printed")
        return routes[path[len(root) :]]

    def _read_body(self) -> dict[str, Any]:
        expected_origin = f"http://{self.headers['Host']}"
        length = self.headers.get("Content-Length", "")
        # Prevents cross-site requests: a form cannot send the JSON content type, and a script cannot hide its origin.
        if (
            self.headers.get("Origin", expected_origin) != expected_origin
            or self.headers.get_content_type() != _JSON_TYPE
        ):
            raise _HttpError(HTTPStatus.FORBIDDEN, f"posts must come from this server's own page, as {_JSON_TYPE}")
        if not length.isdecimal() or int(length[:20]) > MAX_BODY_BYTES:
            raise _HttpError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"a POST needs a Content-Length of at most {MAX_BODY_BYTES:,} bytes",
            )
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(self.rfile.read(int(length))), dict):
                return body
        raise InputError("the request body is not a JSON object")

    def _send_result(self, handler: Callable[[], object]) -> None:
        try:
            status = HTTPStatus.OK
            content = _encode_content(handler())
        except _HttpError as http_error:
            status = http_error.args[0]
            content = _encode_content({"error": http_error.args[1]})
        except InputError as error:
            status = HTTPStatus.BAD_REQUEST
            content = _encode_content({"error": str(error)})
        except Exception as error:
            logging.getLogger("foxing").warning(f"a request failed: {error!r}", exc_info=True)
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            content = _encode_content({"error": repr(error)})
        with suppress(ConnectionError):  # the client has disconnected
            self.send_response(status)
            for name, value in {**_HEADERS, "Content-Type": content.type, "Content-Length": len(content.data)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content.data)


def _encode_content(result: object) -> Content:
    return result if isinstance(result, Content) else Content(json.dumps(result, allow_nan=False).encode(), _JSON_TYPE)
