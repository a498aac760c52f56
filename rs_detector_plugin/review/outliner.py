"""The requests that turn a box or a click into an outline. Any thread may make them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingFeedback,
    QgsRectangle,
)

from rs_detector_plugin.client.outlining import ask_model
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.image import crs_text
from rs_detector_plugin.layers.vectors import bounds_of, from_wkb, to_wkb
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.review.pixels import Pixels

_OBJECT_PX = 96
"""A web layer is copied at the scale that makes an object this long."""
_SURROUNDINGS = 3
"""How many times its own size is copied around an object."""


def _around(shape: QgsGeometry) -> QgsRectangle:
    return shape.boundingBox().scaled(_SURROUNDINGS)


class Outliner:
    """Its methods take and return shapes in `crs`, and write nothing."""

    def __init__(self, subject: Subject, crs: QgsCoordinateReferenceSystem) -> None:
        """Raises `PluginError` for several layers of which one is not a file."""
        self._pixels, self._crs = Pixels(subject), crs_text(crs)

    def _ask(
        self,
        request: str,
        area: QgsRectangle,
        like: QgsGeometry,
        feedback: QgsProcessingFeedback,
        /,
        **more: Any,
    ) -> Any:
        self._pixels.cover([], area, like.boundingBox().area() ** 0.5 / _OBJECT_PX, feedback)
        return ask_model(request, feedback, crs=self._crs, **self._pixels.parameters(), **more)

    def prepare(self, view: QgsRectangle, like: QgsGeometry, feedback: QgsProcessingFeedback) -> None:
        """Encode a view ahead of time, for objects of about the size of `like`."""
        self._ask("prepare", view, like, feedback, bounds=bounds_of(view), like=to_wkb(like))

    def outline(
        self,
        box: QgsGeometry,
        neighbours: Sequence[QgsGeometry],
        regularise: bool,
        feedback: QgsProcessingFeedback,
    ) -> QgsGeometry | None:
        """The outline of the object in a box, clear of its `neighbours`, or None if there is none."""
        more = {"boxes": [to_wkb(box)], "avoid": list(map(to_wkb, neighbours)), "regularise": regularise}
        (wkb,) = self._ask("from_boxes", _around(box), box, feedback, **more)
        return wkb and from_wkb(wkb)

    def toggle_part(
        self, outline: QgsGeometry, point: QgsPointXY, feedback: QgsProcessingFeedback
    ) -> QgsGeometry | None:
        """An outline without the part at a point inside it, or with the part at a point outside it."""
        click = {"point": (point.x(), point.y()), "include": not outline.contains(point)}
        wkb = self._ask("refine", _around(outline), outline, feedback, outline=to_wkb(outline), **click)
        return wkb and from_wkb(wkb)

    def close(self, feedback: QgsProcessingFeedback) -> None:
        """Let the backend free the model and release the rasters."""
        ask("outlining.close", feedback)
