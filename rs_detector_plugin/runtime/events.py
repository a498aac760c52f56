"""The backend's events (docs/events.md), passed on to a job's feedback in words that suit QGIS."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from qgis.core import Qgis, QgsMessageLog, QgsProcessingFeedback

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.translation import tr

LOG_TAG = "RS Detector"
Event = dict[str, Any]

_PHRASES = (
    (r" with --resume", ""),
    (r"(with --[\w-]+, as in) --[\w-]+", r"\1"),
    (
        r"\b([Aa])dd (--(overwrite|keep-review))",
        lambda found: f"{'T' if found[1] == 'A' else 't'}ick {found[2]}",
    ),
    (r"(with|Give|give) --crs", r"\1 the layer's properties (Source > Assigned CRS)"),
)
_CONTROLS = {
    "arch": "Architecture",
    "from": "Start from",
    "geometry": "Shape",
    "keep-review": "Keep the review",
    "min-score": "Least confidence",
    "minutes": "Time budget",
    "out": "Output",
    "overwrite": "Replace the output",
}
_FLAG = re.compile(r"(?<![\w/\\.-])--([a-z][a-z-]*)")


def for_qgis(text: str) -> str:
    """A message of the backend's, without credentials, and with QGIS's controls in place of its flags."""
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return _FLAG.sub(
        lambda flag: f'"{_CONTROLS.get(flag[1], flag[1].replace("-", " ").capitalize())}"', redact(text)
    )


def parse_event(line: str) -> Event | None:
    """A library may print on standard output too, so a line need not be an event."""
    try:
        event = json.loads(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) and "event" in event else None


class Events:
    """The last event of each kind that one job has sent. With `relay`, the job's panel hears each of them."""

    def __init__(self, feedback: QgsProcessingFeedback, relay: bool) -> None:
        self.last: dict[str, Event] = {}
        self._feedback, self._relay = feedback, relay

    def take(self, event: Event) -> None:
        """Show an event's progress or text, and keep it."""
        feedback, kind = self._feedback, event["event"]
        if kind == "progress":
            if event["stage"] != self.last.get(kind, {}).get("stage"):
                feedback.setProgressText(event["stage"])
            feedback.setProgress(100 * event["done"] / event["total"] if event["total"] else 0)
        elif kind == "info":
            feedback.pushInfo(for_qgis(event["text"]))
        elif kind == "warning":
            feedback.pushWarning(for_qgis(event["text"]))
        self.last[kind] = event
        if self._relay and isinstance(feedback, JobFeedback):
            feedback.received.emit(event)

    def raise_any_error(self) -> None:
        """Raise the job's `error` event as a `PluginError`."""
        if "error" in self.last:
            raise PluginError(for_qgis(self.last["error"]["text"]))


def crash(status: int | None, tail: Sequence[str]) -> PluginError:
    """Log the last lines of a backend that has died, and return the error to raise."""
    text = tr("The backend stopped unexpectedly with status {0}.").format(status)
    QgsMessageLog.logMessage("\n".join([text, *tail]), LOG_TAG, Qgis.MessageLevel.Critical, False)
    remedy = tr("See the log. If it keeps happening, repair the backend in Raster > RS Detector > Set up.")
    return PluginError(" ".join([text, *list(tail)[-1:], remedy]))
