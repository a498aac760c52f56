"""The map tool of a review: keys, clicks, drawing a shape, and dragging one by its handles."""

from __future__ import annotations

import math
from collections.abc import Callable

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsPointXY, QgsRectangle
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent

from rs_detector_plugin.gui.review_keys import DRAWING_A_POLYGON, REVIEWING, Keys
from rs_detector_plugin.gui.review_marks import Marks
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.options import Geometry
from rs_detector_plugin.review.handles import MIDDLE, Frame, Handle
from rs_detector_plugin.review.opening import moved

_CLICK_PX = 4
_REACH_PX = 7
_TURNING_HANDLE_PX = 24
_SMALLEST_SHOWN_PX = 16
_SURROUNDINGS = 4
"""How many times its own length shows on each side of an object that the map zooms to."""
_TURN: Handle = (0.5, -1)
_Modifier = Qt.KeyboardModifier

Sketch = Callable[[QgsPointXY], QgsGeometry]
"""From the cursor's place on the map to the shape that the gesture would make."""


class ReviewTool(QgsMapTool):
    """Its signals and methods speak in `crs`, the CRS of the review's file."""

    clicked = pyqtSignal(QgsPointXY, float, bool)
    """A point, the distance within which it touches an object, and whether Shift was held."""
    part_clicked = pyqtSignal(QgsPointXY)
    """A point that was clicked with Ctrl held."""
    drawn = pyqtSignal(QgsGeometry)
    polygon_drawn = pyqtSignal(QgsGeometry)
    mode_changed = pyqtSignal()
    """`draws_polygons` has changed."""
    enclosed = pyqtSignal(QgsGeometry)
    """A rectangle that was dragged with Shift held."""
    reshaped = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas, crs: QgsCoordinateReferenceSystem, shape: Geometry) -> None:
        super().__init__(canvas)
        self.keys = Keys(self, REVIEWING)
        self.keys.pressed.connect(self._on_key)
        self._polygon_keys = Keys(self, {})
        self._polygon_keys.pressed.connect(self._on_key)
        self.draws_polygons = False
        """Whether a click sets a corner of a polygon."""
        self._corners: list[QgsPointXY] = []
        self.crs, self.shape, self.marks = crs, shape, Marks(canvas, crs)
        self._editable: QgsGeometry | None = None
        self._can_turn = False
        self._press: QPoint | None = None
        self._sketch: Sketch | None = None
        self._outcome = self.drawn
        self._is_drawing = False
        self.setCursor(Qt.CursorShape.CrossCursor)
        canvas.extentsChanged.connect(self._show_handles)

    def activate(self) -> None:
        super().activate()
        for keys in (self.keys, self._polygon_keys):
            self.canvas().installEventFilter(keys)

    def deactivate(self) -> None:
        for keys in (self.keys, self._polygon_keys):
            self.canvas().removeEventFilter(keys)
        self._drop_sketch()
        super().deactivate()

    def dispose(self) -> None:
        """Leave the map, for good."""
        self.canvas().extentsChanged.disconnect(self._show_handles)
        self.canvas().unsetMapTool(self)
        self.marks.remove()
        self.deleteLater()

    def set_draws_polygons(self, is_on: bool) -> None:
        """Switch between clicking the corners of polygons, and the other gestures."""
        self.draws_polygons = is_on and self.shape.has_size
        self._drop_sketch()
        self.offer_handles(None)
        self.mode_changed.emit()

    def view(self) -> QgsGeometry:
        """What the map shows."""
        corners = self.canvas().mapSettings().visiblePolygon()
        return moved(QgsGeometry.fromQPolygonF(corners).convexHull(), self._map_crs(), self.crs)

    def zoom_to(self, box: QgsRectangle) -> None:
        """Show this rectangle."""
        self.canvas().setExtent(moved(QgsGeometry.fromRect(box), self.crs, self._map_crs()).boundingBox())
        self.canvas().refresh()

    def bring_into_view(self, box: QgsRectangle) -> None:
        """Pan to an object unless it is well in view. Zoom only if it is too small or too large to judge."""
        box = moved(QgsGeometry.fromRect(box), self.crs, self._map_crs()).boundingBox()
        view, side = self.canvas().extent(), max(box.width(), box.height())
        is_hard_to_see = 0 < side < _SMALLEST_SHOWN_PX * self._pixel() or 2 * side > min(
            view.width(), view.height()
        )
        if is_hard_to_see:
            self.canvas().setExtent(box.buffered(_SURROUNDINGS * side))
        elif not view.scaled(0.9).contains(box):
            self.canvas().setCenter(box.center())
        self.canvas().refresh()

    def offer_handles(self, shape: QgsGeometry | None, is_outline: bool = False) -> None:
        """Let the user move and resize this shape, or none. An outline or an oriented box also rotates."""
        self._editable, self._can_turn = shape, is_outline or self.shape.has_angle or self.shape.has_outline
        self._show_handles()

    @property
    def has_handles(self) -> bool:
        return self._editable is not None

    def handles(self) -> dict[Handle, QgsPointXY]:
        """Where each handle is on the map. The middle is one, though it is not drawn."""
        if self._editable is None:
            return {}
        frame = Frame(self._editable)
        points = {
            handle: QgsGeometry.fromPointXY(frame.place(handle)) for handle in (MIDDLE, *frame.handles())
        }
        places = {h: moved(p, self.crs, self._map_crs()).boundingBox().center() for h, p in points.items()}
        if self._can_turn and (0.5, 0) in places:
            outwards = (places[0.5, 0] - places[MIDDLE]).normalized()
            places[_TURN] = places[0.5, 0] + outwards * (_TURNING_HANDLE_PX * self._pixel())
        return places

    def _show_handles(self) -> None:
        points = {h: QgsGeometry.fromPointXY(place) for h, place in self.handles().items() if h != MIDDLE}
        self.marks.turning_handle.outline([points.pop(_TURN, None)], self._map_crs())
        self.marks.handles.outline(list(points.values()), self._map_crs())

    def _map_crs(self) -> QgsCoordinateReferenceSystem:
        return self.canvas().mapSettings().destinationCrs()

    def _pixel(self) -> float:
        return self.canvas().mapUnitsPerPixel()

    def _to_file(self, point: QgsPointXY) -> QgsPointXY:
        return moved(QgsGeometry.fromPointXY(point), self._map_crs(), self.crs).boundingBox().center()

    def _handle_at(self, point: QgsPointXY) -> Handle | None:
        handles = self.handles()
        nearest = min(handles, key=lambda handle: handles[handle].distance(point), default=None)
        if nearest is None or handles[nearest].distance(point) <= _REACH_PX * self._pixel():
            return nearest
        return MIDDLE if self._editable and self._editable.contains(self._to_file(point)) else None

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if self.draws_polygons:
            self._click_corner(event)
        elif event.button() != Qt.MouseButton.LeftButton:
            self._drop_sketch()
        elif self.shape.has_size and event.modifiers() & _Modifier.ControlModifier:
            self.part_clicked.emit(self._to_file(event.mapPoint()))
        elif self._sketch is None:
            start, handle = event.mapPoint(), self._handle_at(event.mapPoint())
            self._press, self._is_drawing = event.pos(), False
            if event.modifiers() & _Modifier.ShiftModifier:
                self._outcome, self._sketch = self.enclosed, lambda end: self._box(start, end)
            elif handle is not None:
                self._outcome, self._sketch = self.reshaped, self._dragging(handle, self._to_file(start))
            else:
                self._outcome, self._is_drawing = self.drawn, True
                draw = self._line if self.shape.has_angle else self._box
                self._sketch = lambda end: draw(start, end) if self.shape.has_size else QgsGeometry()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self.draws_polygons:
            self._show_corners(self._to_file(event.snapPoint()))
        elif self._sketch is not None:
            self.marks.sketch.outline([self._sketch(event.mapPoint())], self.crs)
        else:
            handle = self._handle_at(event.mapPoint())
            cursors = {None: Qt.CursorShape.CrossCursor, MIDDLE: Qt.CursorShape.SizeAllCursor}
            self.canvas().setCursor(cursors.get(handle, Qt.CursorShape.PointingHandCursor))

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        """A drag draws a box. For an oriented box it draws the long axis, and a click then sets the width."""
        point, sketch, press = event.mapPoint(), self._sketch, self._press
        if sketch is None:
            return
        self._drop_sketch()
        if press is not None:
            drag, is_box = event.pos() - press, self._is_drawing and not self.shape.has_angle
            if (min if is_box else max)(abs(drag.x()), abs(drag.y())) < _CLICK_PX or not sketch(point):
                spot = self._to_file(point)
                reach = spot.distance(
                    self._to_file(QgsPointXY(point.x() + _REACH_PX * self._pixel(), point.y()))
                )
                self.clicked.emit(spot, reach, bool(event.modifiers() & _Modifier.ShiftModifier))
                return
            if self._is_drawing and self.shape.has_angle:
                start = self.toMapCoordinates(press)
                self._sketch = lambda side: self._oriented_box(start, point, side)
                self.canvasMoveEvent(event)
                return
        self._outcome.emit(sketch(point))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            if self.draws_polygons and not self._corners:
                self.set_draws_polygons(False)
            elif self._sketch is None and not self._corners:
                self.keys.pressed.emit("deselect")
            self._drop_sketch()

    def _drop_sketch(self) -> None:
        self._press = self._sketch = None
        self._corners = []
        self._show_corners()

    def _click_corner(self, event: QgsMapMouseEvent) -> None:
        """As in QGIS's own tools, corners snap as the project says, and a right click closes the polygon."""
        first = moved(QgsGeometry.fromMultiPointXY(self._corners[:1]), self.crs, self._map_crs())
        is_on_first = len(self._corners) > 2 and (
            first.boundingBox().center().distance(event.mapPoint()) <= _CLICK_PX * self._pixel()
        )
        if event.button() == Qt.MouseButton.RightButton or is_on_first:
            self._close_polygon()
        elif event.button() == Qt.MouseButton.LeftButton:
            self._corners.append(self._to_file(event.snapPoint()))
            self._show_corners()

    def _on_key(self, command: str) -> None:
        if command == "polygons":
            self.set_draws_polygons(not self.draws_polygons)
        elif command == "close polygon":
            self._close_polygon()
        elif command == "remove corner":
            self._corners.pop()
            self._show_corners()

    def _close_polygon(self) -> None:
        corners = self._corners
        self._drop_sketch()
        if len(corners) > 2:
            self.polygon_drawn.emit(QgsGeometry.fromPolygonXY([corners]))

    def _show_corners(self, *cursor: QgsPointXY) -> None:
        corners = self._corners
        self._polygon_keys.commands = DRAWING_A_POLYGON if corners else {}
        self.keys.commands = {} if corners else REVIEWING
        path = QgsGeometry.fromPolylineXY([*corners, *cursor, corners[0]]) if corners else None
        self.marks.sketch.outline([path], self.crs)

    def _dragging(self, handle: Handle, start: QgsPointXY) -> Sketch:
        frame = Frame(self._editable)
        if handle != _TURN:
            return lambda end: frame.dragged(handle, self._to_file(end) - start)
        along_x, along_y = metres_per_unit(self.crs, start) if self.crs.isGeographic() else (1, 1)
        return lambda end: frame.rotated(start, self._to_file(end), along_x / along_y)

    def _box(self, start: QgsPointXY, end: QgsPointXY) -> QgsGeometry:
        return QgsGeometry.fromRect(QgsRectangle(self._to_file(start), self._to_file(end)))

    def _line(self, start: QgsPointXY, end: QgsPointXY) -> QgsGeometry:
        return self._oriented_box(start, end, end)

    def _oriented_box(self, start: QgsPointXY, end: QgsPointXY, cursor: QgsPointXY) -> QgsGeometry:
        along = end - start
        across = along.rotateBy(math.pi / 2).normalized() if along.length() else along
        side = across * max(abs((cursor - start) * across), self._pixel())
        corners = [start + side, end + side, end - side, start - side]
        return QgsGeometry.fromPolygonXY([[self._to_file(corner) for corner in corners]])
