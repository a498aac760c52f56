"""Requests to the model that turns boxes into outlines."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin import settings
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError


def ask_model(request: str, feedback: QgsProcessingFeedback, /, **parameters: Any) -> Any:
    """Make a request of the model in the user's folder, or else of the downloaded one."""
    return ask(f"outlining.{request}", feedback, folder=settings.SAM_FOLDER.get() or None, **parameters)


def status(feedback: QgsProcessingFeedback) -> dict[str, Any]:
    """Whether the model is `ready`, what its download is, and any `problem` with the user's folder."""
    try:
        return {**ask_model("status", feedback), "problem": ""}
    except PluginError as error:
        return {**ask("outlining.status", feedback), "ready": False, "problem": str(error)}
