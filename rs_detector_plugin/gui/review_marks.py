"""What a review draws over all the map's layers: the cell, the suggestions, the selection and its handles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from rs_detector_plugin.review.reviewer import Item

_Icon = QgsRubberBand.IconType
_CLEAR, _SHADOW = QColor(0, 0, 0, 0), QColor(0, 0, 0, 140)


class Band(QgsRubberBand):
    """Outlines in one colour, with a shadow so that they show on any imagery."""

    def __init__(
        self, canvas: QgsMapCanvas, colour: QColor, width: int, icon_px: int = 14, is_dashed: bool = False
    ) -> None:
        super().__init__(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self.setStrokeColor(colour)
        self.setSecondaryStrokeColor(_SHADOW)
        self.setFillColor(_CLEAR)
        self.setWidth(width)
        self.setIconSize(icon_px)
        self.setLineStyle(Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine)

    def outline(self, shapes: Sequence[QgsGeometry | None], crs: QgsCoordinateReferenceSystem) -> None:
        """Show these shapes and no others."""
        self.setToGeometry(QgsGeometry.collectGeometry([shape for shape in shapes if shape]), crs)


class Marks:
    """Its methods take shapes in `crs`."""

    def __init__(self, canvas: QgsMapCanvas, crs: QgsCoordinateReferenceSystem) -> None:
        self._canvas, self._crs = canvas, crs
        white = QColor("white")
        self._cell = Band(canvas, white, 2, is_dashed=True)
        self._selection = Band(canvas, white, 3, icon_px=20)
        self._selection.setFillColor(QColor(255, 255, 255, 40))
        self.sketch = Band(canvas, QColor("cyan"), 2)
        self.waiting = Band(canvas, QColor("cyan"), 3, is_dashed=True)
        """Boxes whose outlines have yet to arrive."""
        self.handles, self.turning_handle = (Band(canvas, QColor("black"), 1, size) for size in (8, 11))
        for band in (self.handles, self.turning_handle):
            band.setFillColor(white)
        self.handles.setIcon(_Icon.ICON_FULL_BOX)
        self._fixed = [
            self._cell,
            self._selection,
            self.waiting,
            self.sketch,
            self.handles,
            self.turning_handle,
        ]
        for height, band in enumerate(self._fixed, 1):
            band.setZValue(height)
        self._suggestions: list[Band] = []

    def show(
        self,
        cell: QgsGeometry | None,
        selection: Sequence[Item],
        suggestions: Sequence[Item],
        colours: Mapping[str, QColor],
    ) -> None:
        """Suggestions are dashed, in the `colours` of their classes."""
        self._cell.outline([cell], self._crs)
        self._selection.outline([item.geometry for item in selection], self._crs)
        self._remove(self._suggestions)
        for name in {item.class_name for item in suggestions}:
            band = Band(self._canvas, colours.get(name, QColor("white")), 2, is_dashed=True)
            band.outline([item.geometry for item in suggestions if item.class_name == name], self._crs)
            self._suggestions.append(band)

    def remove(self) -> None:
        """Take everything off the map, for good."""
        self._remove(self._suggestions)
        self._remove(self._fixed)

    def _remove(self, bands: list[Band]) -> None:
        while bands:
            self._canvas.scene().removeItem(bands.pop())
