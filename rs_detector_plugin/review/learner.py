"""The requests of Find by example, with the pixels that they need. Any thread may make them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingFeedback, QgsRectangle

from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.vectors import bounds_of
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.review.pixels import Pixels

_OBJECT_PX = 48
"""A web layer is copied at the scale that makes the examples this long, which is ample."""


class Learner:
    """For a layer that only QGIS can read, it copies the pixels around the examples and in each view."""

    def __init__(self, path: Path, subject: Subject) -> None:
        """Raises `PluginError` for several layers of which one is not a file."""
        self._path, self._pixels = path, Pixels(subject)
        self.bands = self._pixels.bands

    def _ask(self, request: str, feedback: QgsProcessingFeedback, **more: Any) -> Any:
        return ask(request, feedback, path=self._path, **self._pixels.parameters(), **more)

    def suggest(
        self, view: QgsRectangle, screen_pixel: float, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        """The reply of `live.suggest` for a view in the result's CRS, whose pixels are this high."""
        searched = self._copy_pixels(view, screen_pixel, feedback) if self._pixels.is_copied else view
        reply = self._ask("live.suggest", feedback, bounds=bounds_of(searched))
        return {**reply, "is_partial": reply["is_partial"] or searched.area() < 0.99 * view.area()}

    def _copy_pixels(
        self, view: QgsRectangle, screen_pixel: float, feedback: QgsProcessingFeedback
    ) -> QgsRectangle:
        marked = ask("review.marked", feedback, path=self._path)
        # Points have no size, so they get the scale at which the user first saw them.
        pixel = marked["object_size"] / _OBJECT_PX or self._pixels.pixel or screen_pixel
        return self._pixels.cover([QgsRectangle(*box) for box in marked["bounds"]], view, pixel, feedback)

    def train_network(self, feedback: QgsProcessingFeedback) -> None:
        """Train a network in the background. The backend uses it once it does better."""
        self._ask("live.train_network", feedback)

    def save(self, name: str, feedback: QgsProcessingFeedback) -> str:
        """Keep what makes the suggestions as a model in the profile, and return its path."""
        return self._ask("live.save", feedback, out=models.free_path(name))["model"]

    def close(self, feedback: QgsProcessingFeedback) -> None:
        """Let the backend free its caches and release the rasters."""
        ask("live.close", feedback, path=self._path)
