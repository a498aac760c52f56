"""The loop that reads requests and writes their events. It opens no port, and keeps nothing but caches."""

import json
import os
import threading
import time
import traceback
from contextlib import suppress
from typing import IO, Any

from backend.console import EventReporter
from backend.errors import RSDetectorError
from backend.interactive.protocol import find_request

_LAST_WORK_S = 2.0
"""How long requests may go on after the input has closed. One that is cut short is rolled back."""


class _Request(EventReporter):
    """One request in progress, and the reporter of its events."""

    def __init__(self, server: "Server", message: dict[str, Any]) -> None:
        super().__init__()
        self.id, self.is_cancelled = message["id"], False
        self._server, self._message = server, message
        self.thread = threading.Thread(target=self._run, daemon=True)

    def progress(self, stage: str, done: float, total: float) -> None:
        if self.is_cancelled:
            raise KeyboardInterrupt
        super().progress(stage, done, total)

    def data(self, event: str, **fields: Any) -> None:
        self._server.send({"id": self.id, "event": event, **fields})

    def _run(self) -> None:
        try:
            function = find_request(self._message["request"])
            self.data("reply", value=function(self, **self._message.get("parameters", {})))
        except RSDetectorError as error:
            self.fail(str(error))
        except KeyboardInterrupt:
            self.data("cancelled")
        except BaseException:  # A bug in one request must not take the others with it.
            self.fail(traceback.format_exc())
        finally:
            self._server.running.pop(self.id, None)


class Server:
    """Each request gets a thread, so that a review's edits never wait for an estimate or a label check."""

    def __init__(self, output: IO[str]) -> None:
        self.running: dict[Any, _Request] = {}
        self._output, self._turn = output, threading.Lock()

    def send(self, event: dict[str, Any]) -> None:
        """Write one line. A reader that has gone is no error."""
        line = json.dumps(event) + "\n"
        with self._turn, suppress(OSError):
            self._output.write(line)
            self._output.flush()

    def take(self, line: bytes) -> None:
        """Start or cancel the request that a line of input names."""
        try:
            message = json.loads(line)
            if "cancel" in message:
                if cancelled := self.running.get(message["cancel"]):
                    cancelled.is_cancelled = True
                return
            started = self.running[message["id"]] = _Request(self, message)
        except (ValueError, TypeError, KeyError):
            self.send({"id": None, "event": "error", "text": "A request is a JSON object with an id."})
            return
        started.thread.start()

    def finish(self) -> None:
        """Give the requests in progress a moment to end."""
        deadline = time.monotonic() + _LAST_WORK_S
        for request in list(self.running.values()):
            request.thread.join(max(deadline - time.monotonic(), 0))


def serve() -> None:
    """Answer requests until standard input closes, and then end the process."""
    # Private copies: a library may print on descriptor 1, and on Windows loading a DLL blocks while another
    # thread reads descriptor 0.
    requests, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    server = Server(output)
    for line in requests:
        if line.strip():
            server.take(line)
    server.finish()
    os._exit(0)  # A request may be blocked inside GDAL, where it cannot be stopped.
