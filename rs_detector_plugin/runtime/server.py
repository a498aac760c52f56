"""The one long-lived backend process. It starts at the first request, and again after a crash."""

from __future__ import annotations

import itertools
import json
import queue
import threading
from collections import deque
from pathlib import Path
from typing import Any

from qgis.core import QgsFeedback, QgsProcessingFeedback

from rs_detector_plugin.errors import Cancelled
from rs_detector_plugin.runtime import commands
from rs_detector_plugin.runtime.environment import backend_variables, proxy_variables
from rs_detector_plugin.runtime.events import Event, Events, crash, parse_event
from rs_detector_plugin.runtime.secrets import redact

_POLL_S = 0.05
_ENDINGS = ("reply", "error", "cancelled")


class _Server:
    """Any thread may make requests, and several may be in progress."""

    def __init__(self, python: Path, settings: object) -> None:
        self.python, self.settings = python, settings
        self.child = commands.start(python, "serve")
        self.waiting: dict[int, queue.SimpleQueue[Event]] = {}
        self._ids = itertools.count()
        self._tail: deque[str] = deque(maxlen=200)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for is_stderr, line in self.child.lines(QgsFeedback()):
            event = None if is_stderr else parse_event(line)
            inbox = None if event is None else self.waiting.get(event["id"])
            if event is not None and inbox is not None:
                inbox.put(event)
            elif event is None and line:
                self._tail.append(redact(line))
        self.child.end(0)

    def ask(self, name: str, parameters: dict[str, Any], events: Events, feedback: QgsFeedback) -> None:
        number = next(self._ids)
        inbox = self.waiting[number] = queue.SimpleQueue()
        try:
            self.child.send(
                json.dumps({"id": number, "request": name, "parameters": parameters}, default=str)
            )
            while not any(ending in events.last for ending in _ENDINGS):
                if feedback.isCanceled():
                    self.child.send(json.dumps({"cancel": number}))
                    raise Cancelled
                has_ended = not self._reader.is_alive()
                try:
                    events.take(inbox.get(timeout=_POLL_S))
                except queue.Empty:
                    if has_ended:
                        raise crash(self.child.status, self._tail) from None
        finally:
            del self.waiting[number]


_turn = threading.Lock()
_server: _Server | None = None


def ask(
    python: Path, name: str, parameters: dict[str, Any], feedback: QgsProcessingFeedback, relay: bool = False
) -> dict[str, Event]:
    """Make a request, wait for its end, and return the last event of each kind, the `reply` among them."""
    global _server
    settings = (python, proxy_variables(), backend_variables())
    with _turn:
        if _server is not None and _server.settings != settings and not _server.waiting:
            _server.child.end()  # The user has chosen another Python or proxy.
        if _server is None or _server.child.status is not None:
            _server = _Server(python, settings)
        server = _server
    events = Events(feedback, relay)
    server.ask(name, parameters, events, feedback)
    events.raise_any_error()
    if "reply" not in events.last:
        raise Cancelled
    return events.last


def runs_on(python: Path) -> bool:
    """Whether the process is running, and on this Python."""
    server = _server
    return server is not None and server.python == python and server.child.status is None


def stop() -> None:
    """End the process, as before its files are replaced. The next request starts a new one."""
    with _turn:
        if _server is not None:
            _server.child.end()
