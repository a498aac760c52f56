"""The map tool of a review: keys, clicks and drags, and the outlines of the cell and the selected object."""

from __future__ import annotations

import math
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
    QgsWkbTypes,
)
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeyEvent

from rs_detector_plugin.options import Geometry

_CLICK_PX = 4
_REACH_PX = 7
_Key = Qt.Key
_COMMANDS = {
    _Key.Key_A: "accept",
    _Key.Key_R: "reject",
    _Key.Key_Delete: "reject",
    _Key.Key_C: "class",
    _Key.Key_Z: "undo",
    _Key.Key_D: "done",
    _Key.Key_N: "skip",
    _Key.Key_Period: "next",
    _Key.Key_Comma: "previous",
    **{_Key.Key_0 + digit: str(digit) for digit in range(1, 10)},
}


class _Keys(QObject):
    """Takes the review's keys from the map, ahead of QGIS's own one-letter shortcuts."""

    pressed = pyqtSignal(str)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress) or not _command(event):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress and not (event.isAutoRepeat() and _command(event) == "done"):
            self.pressed.emit(_command(event))
        return True


def _command(event: QKeyEvent) -> str:
    command, modifiers = _COMMANDS.get(event.key(), ""), event.modifiers()
    is_chord = modifiers & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier)
    is_undo = command == "undo" and modifiers == Qt.KeyboardModifier.ControlModifier
    return command if is_undo or not is_chord else ""


class ReviewTool(QgsMapTool):
    """Its signals and methods speak in the CRS of the review's file."""

    clicked = pyqtSignal(QgsPointXY, float)
    """A point, and the distance within which it touches an object."""
    drawn = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas, crs: QgsCoordinateReferenceSystem, shape: Geometry) -> None:
        super().__init__(canvas)
        self.keys = _Keys(self)
        self._crs, self._shape = crs, shape
        self._press: Any = None
        self._axis: tuple[QgsPointXY, QgsPointXY] | None = None
        self._cell, self._selected, self._sketch = (
            self._band(colour, 2) for colour in ("white", "white", "cyan")
        )
        self._cell.setLineStyle(Qt.PenStyle.DashLine)
        self._selected.setWidth(3)
        self._selected.setFillColor(QColor(255, 255, 255, 60))
        self._selected.setIconSize(18)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def _band(self, colour: str, width: int) -> QgsRubberBand:
        band = QgsRubberBand(self.canvas(), QgsWkbTypes.GeometryType.PolygonGeometry)
        band.setStrokeColor(QColor(colour))
        band.setSecondaryStrokeColor(QColor(0, 0, 0, 140))
        band.setFillColor(QColor(0, 0, 0, 0))
        band.setWidth(width)
        return band

    def activate(self) -> None:
        super().activate()
        self.canvas().installEventFilter(self.keys)

    def deactivate(self) -> None:
        self.canvas().removeEventFilter(self.keys)
        self._drop_sketch()
        super().deactivate()

    def dispose(self) -> None:
        self.canvas().unsetMapTool(self)
        for band in (self._cell, self._selected, self._sketch):
            self.canvas().scene().removeItem(band)
        self.deleteLater()

    def outline(self, cell: QgsRectangle | None, selected: QgsGeometry | None) -> None:
        self._cell.setToGeometry(QgsGeometry() if cell is None else QgsGeometry.fromRect(cell), self._crs)
        self._selected.setToGeometry(QgsGeometry() if selected is None else selected, self._crs)

    def zoom_to(self, cell: QgsRectangle) -> None:
        box = self._transform().transformBoundingBox(cell)
        box.scale(1.2)
        self.canvas().setExtent(box)
        self.canvas().refresh()

    def _transform(self) -> QgsCoordinateTransform:
        return QgsCoordinateTransform(
            self._crs, self.canvas().mapSettings().destinationCrs(), QgsProject.instance()
        )

    def _to_file(self, point: QgsPointXY) -> QgsPointXY:
        return self._transform().transform(point, Qgis.TransformDirection.Reverse)

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self._drop_sketch()
        elif self._axis is None:
            self._press = event.pos()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._press is not None or self._axis is not None:
            self._sketch.setToGeometry(self._geometry(event.mapPoint()), self._crs)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        """A drag draws a box. For an oriented box it draws the long axis, and a click then sets the width."""
        point = event.mapPoint()
        if self._press is not None:
            drag = event.pos() - self._press
            extent = (max if self._shape.has_angle else min)(abs(drag.x()), abs(drag.y()))
            if not self._shape.has_size or extent < _CLICK_PX:
                self._drop_sketch()
                aside = QgsPointXY(point.x() + _REACH_PX * self.canvas().mapUnitsPerPixel(), point.y())
                self.clicked.emit(self._to_file(point), self._to_file(point).distance(self._to_file(aside)))
                return
            if self._shape.has_angle:
                self._axis, self._press = (self.toMapCoordinates(self._press), point), None
                return
        elif self._axis is None:
            return
        geometry = self._geometry(point)
        self._drop_sketch()
        self.drawn.emit(geometry)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == _Key.Key_Escape:
            self._drop_sketch()

    def _drop_sketch(self) -> None:
        self._press = self._axis = None
        self._sketch.reset(QgsWkbTypes.GeometryType.PolygonGeometry)

    def _geometry(self, cursor: QgsPointXY) -> QgsGeometry:
        if not self._shape.has_size:
            return QgsGeometry()
        start, end = self._axis or (self.toMapCoordinates(self._press), cursor)
        if not self._shape.has_angle:
            return QgsGeometry.fromRect(QgsRectangle(self._to_file(start), self._to_file(end)))
        along = end - start
        across = along.rotateBy(math.pi / 2).normalized() if along.length() else along
        side = across * max(abs((cursor - start) * across), self.canvas().mapUnitsPerPixel())
        corners = [start + side, end + side, end - side, start - side]
        return QgsGeometry.fromPolygonXY([[self._to_file(corner) for corner in corners]])
