"""A web server on loopback that answers late, as a distant one does."""

import multiprocessing
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DELAY_S = 0.05


class DelayedServer(ThreadingHTTPServer):
    """`body_at(path)` gives a whole file, or None if there is none. Requests may ask for a range of it."""

    request_queue_size = 64

    def __init__(self, body_at: Callable[[str], bytes | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.body_at = body_at
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[tuple[float, str, str, int]] = []
        """The time, method, path and bytes sent of each."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: DelayedServer

    def do_GET(self) -> None:
        began, body = time.monotonic(), self.server.body_at(self.path)
        time.sleep(DELAY_S)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(404 if body is None else 206 if asked else 200)
        if body and asked:
            start, stop = int(asked[1]), min(int(asked[2]) + 1, len(body))
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(body)}")
            body = body[start:stop]
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", '"1"')
        sent = body if body and self.command == "GET" else b""
        self.server.requests.append((began, self.command, self.path, len(sent)))
        with suppress(OSError):  # The client has gone.
            self.end_headers()
            self.wfile.write(sent)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(body_at: Callable[[str], bytes | None]) -> Iterator[DelayedServer]:
    with DelayedServer(body_at) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving_apart(body_at: Callable[[str], bytes | None]) -> Iterator[str]:
    """The URL of a server in a process of its own. GDAL holds Python's lock during some of its requests."""
    with DelayedServer(body_at) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield server.url
        finally:
            process.kill()
            process.join()
