"""The backend's events (docs/events.md), passed on to a job's feedback in words that suit QGIS."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from qgis.core import Qgis, QgsMessageLog, QgsProcessingFeedback

from rs_detector_plugin import options
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.translation import tr

LOG_TAG = "RS Detector"
Event = dict[str, Any]

_OVERLAP_QUESTION = "whether they are one survey"
_FLAG = re.compile(r"(?<![\w/\\.-])--([a-z][a-z-]*)")
_SETTING = r"\b([Gg]ive|[Uu]se|with) (--(?:device|geometry|out-crs|overlapping|recipe)) ([A-Z]+:\d+|{})\b"
_PHRASES = (
    # QGIS keeps no journal, and has no control for these.
    (r" (with|in place of) --resume", ""),
    (r"Leave out --resume to start again", "Start again"),
    (r"with --candidates or a lower", "with a lower"),
    (r"(--[\w-]+, as in|Write it as in) --[\w-]+", r"\1"),
    (r"--image RASTER --labels VECTOR, or --data PATH", "--image with --labels, or --data"),
    (r"\bAdd (--(overwrite|keep-review))", r"Tick \1"),
    (r"\badd (--(overwrite|keep-review))", r"tick \1"),
    (r"Give --crs", "Assign one in the layer's properties (Source > Assigned CRS)"),
    (r"(with|give) --crs", r"\1 the layer's properties (Source > Assigned CRS)"),
)


def controls() -> dict[str, str]:
    """For each flag that a message may name, the words with which the label of its control begins."""
    return {
        "arch": tr("Architecture"),
        "area": tr("Area"),
        "backbone": tr("Backbone"),
        "bands": tr("Bands"),
        "best-class": tr("One class for each object"),
        "class-field": tr("Class field"),
        "classes": tr("Classes"),
        "data": tr("Labelled folder"),
        "detections": tr("Detections"),
        "device": tr("Device"),
        "download": tr("Download"),
        "examples": tr("Use as examples"),
        "from": tr("Start from"),
        "geometry": tr("Shape"),
        "image": tr("Image"),
        "iou": tr("Minimum overlap"),
        "keep-review": tr("Keep the review"),
        "labels": tr("Labels"),
        "match-distance": tr("Match distance"),
        "max-size": tr("Maximum size"),
        "min-score": tr("Minimum confidence"),
        "min-size": tr("Minimum size"),
        "minutes": tr("Time budget"),
        "model": tr("Model"),
        "model-folder": tr("Model folder"),
        "objects": tr("Boxes or points"),
        "out": tr("Output"),
        "out-crs": tr("Output CRS"),
        "overlap": tr("Tile overlap"),
        "overlapping": tr("Overlapping images"),
        "overwrite": tr("Replace the output"),
        "pixel-size": tr("Pixel size"),
        "recipe": tr("Method"),
        "report": tr("Report"),
        "resolution": tr("Resolution"),
        "seed": tr("Random seed"),
        "steps": tr("Steps"),
        "tile": tr("Tile size"),
    }


def for_qgis(text: str) -> str:
    """A message of the backend's, without credentials, and with QGIS's controls in place of its flags."""
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern, replacement, text)
    choices = {name: shape.title for name, shape in options.geometries().items()}
    choices |= {**options.devices(), **options.overlapping(), options.INSTANT: tr("Instant")}

    def setting(found: re.Match[str]) -> str:
        verb = "with" if found[1] == "with" else "Set" if found[1].istitle() else "set"
        return f'{verb} {found[2]} {"set " * (verb == "with")}to "{choices.get(found[3], found[3])}"'

    text, names = re.sub(_SETTING.format("|".join(choices)), setting, redact(text)), controls()
    return _FLAG.sub(lambda flag: f'"{names.get(flag[1], flag[1].replace("-", " ").capitalize())}"', text)


def asks_about_overlap(error: str) -> bool:
    """Whether a job failed because the files cannot tell one survey from two dates."""
    return _OVERLAP_QUESTION in error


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
