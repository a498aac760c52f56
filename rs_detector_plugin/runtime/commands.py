"""Running one of the backend's commands in a process of its own, as every long job is."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin.errors import Cancelled
from rs_detector_plugin.runtime.environment import backend_variables
from rs_detector_plugin.runtime.events import Event, Events, crash, parse_event
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.process import Child
from rs_detector_plugin.runtime.secrets import redact

_EXIT_CANCELLED = 130
_SAVING_S = 120.0


def start(python: Path, name: str, arguments: Sequence[str] = ()) -> Child:
    """Start `backend.<name>`. `-I` keeps a `backend` folder of the user's from shadowing ours."""
    return Child([python, "-I", "-X", "utf8", "-m", f"backend.{name}", *arguments], backend_variables())


def run(
    python: Path, job: str, arguments: Sequence[str], feedback: QgsProcessingFeedback
) -> dict[str, Event]:
    """Run `backend.<job>` to its end, and return the last event of each kind."""
    child = start(python, job, ["--events", *arguments])
    events = Events(feedback, relay=True)
    tail: deque[str] = deque(maxlen=200)
    try:
        for is_stderr, line in child.lines(feedback):
            if isinstance(feedback, JobFeedback) and feedback.stop_requested:
                child.ask_to_stop()
            event = None if is_stderr else parse_event(line)
            if event is not None:
                events.take(event)
            elif line:
                tail.append(redact(line))
                feedback.pushConsoleInfo(tail[-1])
    finally:
        if job == "train":
            child.end_in_background(_SAVING_S)  # A cancelled trainer first saves its best model.
        else:
            child.end()
    events.raise_any_error()
    if child.status == _EXIT_CANCELLED and "result" not in events.last:
        raise Cancelled
    if child.status not in (0, _EXIT_CANCELLED):
        raise crash(child.status, tail)
    return events.last
