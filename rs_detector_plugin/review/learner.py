"""The requests of Find by example, with the pixels that they need. Any thread may make them."""

from __future__ import annotations

import math
import re
import tempfile
import threading
from pathlib import Path
from typing import Any

from qgis.core import QgsGeometry, QgsProcessingFeedback, QgsProcessingUtils, QgsRectangle

from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.layers.pieces import GrowingCopy
from rs_detector_plugin.layers.vectors import bounds_of
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.translation import tr

_OBJECT_PX = 48
"""A web layer is copied at the scale that makes the examples this long, which is ample."""
_MAX_VIEW_PX = 3000
_RESCALE_FACTOR = 2


class Learner:
    """For a layer that only QGIS can read, it copies the pixels around the examples and in each view."""

    def __init__(self, path: Path, subject: Subject) -> None:
        """Raises `PluginError` for several layers of which one is not a file."""
        self._path, self._image, self._values = path, subject.first, subject.values
        chosen = [int(band) for band in re.findall(r"\d+", subject.imagery.recall("bands"))]
        self.bands = chosen or self._image.bands_for(("red", "green", "blue"))
        self._is_copied = not all(value.get("source") for value in self._values)
        if self._is_copied and len(self._values) > 1:
            raise PluginError(tr("Find by example takes a web layer on its own. Choose just that layer."))
        self._copy: GrowingCopy | None = None
        self._pixel = 0.0
        self._turn = threading.Lock()

    def _ask(self, request: str, feedback: QgsProcessingFeedback, **more: Any) -> Any:
        return ask(request, feedback, path=self._path, images=self._values, bands=self.bands or None, **more)

    def suggest(
        self, view: QgsRectangle, screen_pixel: float, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        """The reply of `live.suggest` for a view in the result's CRS, whose pixels are this high."""
        searched = self._copy_pixels(view, screen_pixel, feedback) if self._is_copied else view
        reply = self._ask("live.suggest", feedback, bounds=bounds_of(searched))
        return {**reply, "is_partial": reply["is_partial"] or searched.area() < 0.99 * view.area()}

    def _copy_pixels(
        self, view: QgsRectangle, screen_pixel: float, feedback: QgsProcessingFeedback
    ) -> QgsRectangle:
        """Returns the view or, of one that would take too long to read, the middle."""
        with self._turn:
            marked = ask("review.marked", feedback, path=self._path)
            # Points have no size, so they get the scale at which the user first saw them.
            pixel = marked["object_size"] / _OBJECT_PX or self._pixel or screen_pixel
            shapes = [QgsGeometry.fromRect(QgsRectangle(*box).buffered(pixel)) for box in marked["bounds"]]
            if self._copy is None or abs(math.log(pixel / self._pixel)) > math.log(_RESCALE_FACTOR):
                metres = pixel * metres_per_unit(self._image.crs, shapes[0].boundingBox().center())[1]
                folder = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()))
                self._copy, self._pixel = GrowingCopy(self._image, shapes[0], metres, folder), pixel
            side = _MAX_VIEW_PX * self._pixel
            middle = view.intersect(QgsRectangle.fromCenterAndSize(view.center(), side, side))
            mosaic = self._copy.cover([*shapes, QgsGeometry.fromRect(middle)], feedback)
            self._values = [{"name": self._image.name, "source": str(mosaic)}]
            return middle

    def train_network(self, feedback: QgsProcessingFeedback) -> None:
        """Train a network in the background. The backend uses it once it does better."""
        self._ask("live.train_network", feedback)

    def save(self, name: str, feedback: QgsProcessingFeedback) -> str:
        """Keep what makes the suggestions as a model in the profile, and return its path."""
        return self._ask("live.save", feedback, out=models.free_path(name))["model"]

    def close(self, feedback: QgsProcessingFeedback) -> None:
        """Let the backend free its caches and release the rasters."""
        ask("live.close", feedback, path=self._path)
