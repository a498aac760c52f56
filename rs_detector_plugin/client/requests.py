"""Requests to the backend's long-lived process. Each is a function in `backend/interactive/`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin.runtime import server
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.setup.interpreter import backend_python


def ask(request: str, feedback: QgsProcessingFeedback | None = None, /, **parameters: Any) -> Any:
    """Wait for a request's value. On the main thread, ask only for what takes a moment.

    Raises `PluginError` with the backend's message, and `Cancelled` once `feedback` is cancelled.
    """
    feedback = feedback or JobFeedback()
    return server.ask(backend_python(feedback), request, parameters, feedback)["reply"]["value"]


def run_command(name: str, arguments: Sequence[str], feedback: QgsProcessingFeedback) -> dict[str, Event]:
    """Run a short command with no process to start, and return the last event of each kind."""
    parameters = {"name": name, "arguments": list(arguments)}
    return server.ask(backend_python(feedback), "commands.run", parameters, feedback, relay=True)
