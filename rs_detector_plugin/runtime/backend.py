"""Running one of the backend's commands. Its events are listed in docs/events.md."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsMessageLog, QgsProcessingFeedback

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime.environment import certificate_variables
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.process import Child
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.translation import tr

LOG_TAG = "RS Detector"
Event = dict[str, Any]

_EXIT_CANCELLED = 130
_SAVING_S = 120.0


def run(
    python: Path, job: str, arguments: Sequence[str], feedback: QgsProcessingFeedback, relay: bool = True
) -> dict[str, Event]:
    """Run `backend.<job>` to its end, and return the last event of each kind.

    A command that only serves another job does not `relay` its events to that job's panel.
    """
    # -I keeps a `backend` folder of the user's from shadowing ours.
    command = [str(python), "-I", "-X", "utf8", "-m", f"backend.{job}", "--events", *arguments]
    child = Child(command, certificate_variables())
    events: dict[str, Event] = {}
    tail: deque[str] = deque(maxlen=200)
    try:
        for is_stderr, line in child.lines(feedback):
            if isinstance(feedback, JobFeedback) and feedback.stop_requested:
                child.ask_to_stop()
            event = None if is_stderr else _parse(line)
            if event is not None:
                _pass_on(event, events.get("progress", {}).get("stage"), feedback)
                events[event["event"]] = event
                if relay and isinstance(feedback, JobFeedback):
                    feedback.received.emit(event)
            elif line:
                tail.append(redact(line))
                feedback.pushConsoleInfo(tail[-1])
    finally:
        if job == "train":
            child.end_in_background(_SAVING_S)  # A cancelled trainer first saves its best model.
        else:
            child.end()
    if "error" in events:
        raise PluginError(redact(events["error"]["text"]))
    if child.status == _EXIT_CANCELLED and "result" not in events:
        raise Cancelled
    if child.status not in (0, _EXIT_CANCELLED):
        raise _crash(child.status, tail)
    return events


def _parse(line: str) -> Event | None:
    """A library may print on standard output too, so a line need not be an event."""
    try:
        event = json.loads(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) and "event" in event else None


def _pass_on(event: Event, last_stage: str | None, feedback: QgsProcessingFeedback) -> None:
    if event["event"] == "progress":
        if event["stage"] != last_stage:
            feedback.setProgressText(event["stage"])
        feedback.setProgress(100 * event["done"] / event["total"] if event["total"] else 0)
    elif event["event"] == "info":
        feedback.pushInfo(redact(event["text"]))
    elif event["event"] == "warning":
        feedback.pushWarning(redact(event["text"]))


def _crash(status: int | None, tail: Sequence[str]) -> PluginError:
    text = tr("The backend stopped unexpectedly with status {0}.").format(status)
    QgsMessageLog.logMessage("\n".join([text, *tail]), LOG_TAG, Qgis.MessageLevel.Critical, False)
    remedy = tr("See the log. If it keeps happening, repair the backend in Raster > RS Detector > Set up.")
    return PluginError(" ".join([text, *list(tail)[-1:], remedy]))
