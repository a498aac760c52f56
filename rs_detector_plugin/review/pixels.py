"""The imagery of a review in a form that the backend can read."""

from __future__ import annotations

import math
import re
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsGeometry, QgsProcessingFeedback, QgsProcessingUtils, QgsRectangle

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.layers.pieces import GrowingCopy
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.translation import tr

_MAX_VIEW_PX = 3000
_RESCALE_FACTOR = 2


class Pixels:
    """Files are passed on as they are. A layer that only QGIS can read `is_copied`, a part at a time."""

    def __init__(self, subject: Subject) -> None:
        """Main thread only. Raises `PluginError` for several layers of which one is not a file."""
        self._image, self.values = subject.first, subject.values
        chosen = [int(band) for band in re.findall(r"\d+", subject.imagery.recall("bands"))]
        self.bands = chosen or self._image.bands_for(("red", "green", "blue"))
        self.is_copied = not all(value.get("source") for value in self.values)
        if self.is_copied and len(self.values) > 1:
            raise PluginError(tr("This tool takes a web layer on its own. Choose just that layer."))
        self.pixel = 0.0
        """The height of the copy's pixels, or 0 while there is no copy."""
        self._copy: GrowingCopy | None = None
        self._turn = threading.Lock()

    def parameters(self) -> dict[str, object]:
        """The imagery as a request takes it."""
        return {"images": self.values, "bands": self.bands or None}

    def cover(
        self,
        boxes: Sequence[QgsRectangle],
        view: QgsRectangle,
        pixel: float,
        feedback: QgsProcessingFeedback,
    ) -> QgsRectangle:
        """Copy some boxes and a view, with pixels of about this height. Any thread may call it.

        Returns the view or, of one that would take too long to read, the middle that was copied.
        """
        if not self.is_copied:
            return view
        with self._turn:
            shapes = [QgsGeometry.fromRect(box.buffered(pixel)) for box in boxes]
            if self._copy is None or abs(math.log(pixel / self.pixel)) > math.log(_RESCALE_FACTOR):
                near = shapes[0] if shapes else QgsGeometry.fromRect(view)
                metres = pixel * metres_per_unit(self._image.crs, near.boundingBox().center())[1]
                folder = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()))
                self._copy, self.pixel = GrowingCopy(self._image, near, metres, folder), pixel
            side = _MAX_VIEW_PX * self.pixel
            middle = view.intersect(QgsRectangle.fromCenterAndSize(view.center(), side, side))
            mosaic = self._copy.cover([*shapes, QgsGeometry.fromRect(middle)], feedback)
            self.values = [{"name": self._image.name, "source": str(mosaic)}]
            return middle
