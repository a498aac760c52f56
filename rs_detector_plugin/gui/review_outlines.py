"""The part of the Review panel that turns boxes into outlines, and corrects outlines."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QTimer, pyqtSlot
from qgis.PyQt.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.client import outlining
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job, LatestRequest
from rs_detector_plugin.gui.review_session import Session
from rs_detector_plugin.gui.review_vertices import VertexEditor, VertexTool
from rs_detector_plugin.gui.sam_dialog import SamDialog
from rs_detector_plugin.review.outliner import Outliner
from rs_detector_plugin.review.reviewer import REJECTED, Item, Reviewer
from rs_detector_plugin.translation import tr

_SETTLE_MS = 300
_OBJECTS_ACROSS = 10
"""Until there is an object to go by, a view is taken to be as high as this many."""


@dataclass
class _Order:
    """A box to outline or, with a `click`, an outline that gains or loses the part there."""

    item: Item
    click: QgsPointXY | None = None


class OutlineBox(QWidget):
    """A box is saved at once, and its outline replaces it on arrival, so the user never waits."""

    def __init__(self, session: Session, bar: QgsMessageBar, sam: SamDialog, vertex_tool: VertexTool) -> None:
        super().__init__()
        self._session, self._bar, self._sam = session, bar, sam
        self.vertices = VertexEditor(session, vertex_tool)
        self._outliner: Outliner | None = None
        """None until the model is known to be there."""
        self._orders: deque[_Order] = deque()
        self._is_working, self._remark = False, ""
        self._like: QgsGeometry | None = None
        self._request, self._preparing = LatestRequest(self), LatestRequest(self)
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        is_on = session.tool.shape.has_outline and settings.OUTLINES_BOXES.get() == "yes"
        self.switch = QCheckBox(tr("Turn boxes into outlines"), checked=is_on)
        self.switch.setToolTip(tr("Each box that you draw, accept or get from Find all becomes an outline."))
        self.square = QCheckBox(tr("Square the corners, as for buildings"))
        self.status = widgets.note()
        self.polygon_button = widgets.button(
            tr("Polygon (P)"),
            lambda: session.tool.keys.pressed.emit("polygons"),
            "/mActionCapturePolygon.svg",
        )
        self.vertex_button = widgets.button(
            tr("Vertices (V)"), self.vertices.toggle, "/mActionVertexToolActiveLayer.svg"
        )
        self._lay_out()
        self._connect()
        self._on_toggle()
        if is_on:
            self._check_model()

    def _lay_out(self) -> None:
        self.polygon_button.setToolTip(tr("Draw outlines yourself, by clicking their corners."))
        self.vertex_button.setToolTip(tr("Correct the selected outline with QGIS's Vertex Tool."))
        self.polygon_button.setCheckable(True)
        self.vertex_button.setCheckable(True)
        self._buttons = widgets.row(self.polygon_button, self.vertex_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.switch, self.square, self._buttons, self.status):
            layout.addWidget(widget)

    def _connect(self) -> None:
        session = self._session
        self.switch.toggled.connect(self._on_toggle)
        self.switch.clicked.connect(self._on_switch_clicked)
        self._request.failed.connect(self._on_failure)
        self._timer.timeout.connect(self._prepare)
        session.canvas.extentsChanged.connect(self._prepare_soon)
        session.tool.part_clicked.connect(self._on_part_clicked)
        session.changed.connect(self._show)

    @property
    def is_waiting(self) -> bool:
        """Whether any outline has yet to arrive."""
        return bool(self._orders)

    def hint(self) -> str:
        """What to do next, or "" if there is nothing to say about outlines."""
        if self.vertices.layer is not None:
            return tr(
                "Click a vertex, and then its new place. Click the middle of a side to add a vertex, and "
                "press Delete to remove one. Each change is saved at once. Press V when the outline is right."
            )
        if self._session.tool.draws_polygons:
            return tr(
                "Click the corners of an object, and right-click to finish. Backspace removes the last "
                "corner. Press P to go back to boxes and selecting."
            )
        return ""

    def require_model(self, then: Callable[[], None]) -> None:
        """Call `then` once boxes can be outlined or the switch is off, as it is if the model is declined."""

        def answer(is_ready: bool) -> None:
            self._on_model(is_ready)
            then()

        if self.switch.isChecked() and self._outliner is None:
            self._sam.require(self, answer)
        else:
            then()

    def stop(self) -> None:
        """Drop the work in progress, and let the backend free its memory."""
        self.vertices.stop()
        if left := sum(order.click is None for order in self._orders):
            text = tr(
                "Boxes that were not outlined yet: {0:,}. To outline one, select it in Review and press A."
            )
            messages.warn(self._bar, text.format(left))
        self._drop_work()
        self._session.canvas.extentsChanged.disconnect(self._prepare_soon)
        if self._outliner is not None:
            Job(quiet=True).run_in_thread(self._outliner.close)

    def _drop_work(self) -> None:
        self._sam.forget(self)
        self._timer.stop()
        self._preparing.stop()
        self._request.stop()
        self._orders.clear()
        self._is_working = False

    def _on_toggle(self) -> None:
        self._session.reviewer.on_boxes_kept = self._on_boxes_kept if self.switch.isChecked() else None
        if not self.switch.isChecked():
            self._drop_work()
        self._show()

    def _on_switch_clicked(self) -> None:
        self._remember_switch()
        self._remark = ""
        if self.switch.isChecked():
            self._sam.require(self, self._on_model)
        self._show()

    def _remember_switch(self) -> None:
        if self._session.tool.shape.has_outline:
            settings.OUTLINES_BOXES.set("yes" if self.switch.isChecked() else "no")

    def _check_model(self) -> None:
        """With no model, the user is asked only once there is a box to outline."""
        job = self._preparing.new_job(lambda status: self._on_model(True) if status["ready"] else None)
        job.run_in_thread(outlining.status)

    def _on_model(self, is_ready: bool) -> None:
        if not is_ready:
            self._give_up(
                tr(
                    "Without the outlining model, boxes stay boxes. Press P to draw outlines yourself, or "
                    "tick Turn boxes into outlines to get the model."
                )
            )
            self._remember_switch()
            return
        try:
            self._outliner = self._outliner or Outliner(self._session.subject, self._session.tool.crs)
        except PluginError as error:
            self._give_up(str(error))
            return
        self._work()
        self._prepare_soon()

    def _give_up(self, remark: str) -> None:
        self._drop_work()
        self._remark = remark
        self.switch.setChecked(False)
        self._show()

    def _on_failure(self, text: str) -> None:
        """The model may have been deleted, so the next order looks for it again."""
        self._drop_work()
        self._outliner = None
        self._remark = tr("No outline could be made: {0}").format(text.strip().rpartition("\n")[2])
        self._show()

    @pyqtSlot()
    def _prepare_soon(self) -> None:
        if self.switch.isChecked() and self._outliner is not None:
            self._timer.start()

    def _prepare(self) -> None:
        outliner, view = self._outliner, self._session.tool.view().boundingBox()
        side = self._session.reviewer.state["object_size"] or view.height() / _OBJECTS_ACROSS
        like = self._like or QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(view.center(), side, side))
        if outliner is not None and not view.isEmpty():
            job = self._preparing.new_job(lambda _: None)
            job.run_in_thread(lambda feedback: outliner.prepare(view, like, feedback))

    def _on_boxes_kept(self, boxes: list[Item]) -> None:
        known = {str(order.item.value) for order in self._orders}
        self._order([_Order(box) for box in boxes if str(box.value) not in known])

    def _on_part_clicked(self, point: QgsPointXY) -> None:
        selection = self._session.reviewer.selection
        if len(selection) == 1 and selection[0].decision != REJECTED:
            self._order([_Order(selection[0], QgsPointXY(point))])
        else:
            self._remark = tr("Select one object first. Ctrl+click then adds a part to it, or removes one.")
        self._show()

    def _order(self, orders: list[_Order]) -> None:
        if orders:
            self._orders.extend(orders)
            self._remark = ""
            self._work()

    def _work(self) -> None:
        """Start on the first order that still makes sense. The user may have undone or moved its object."""
        outliner, reviewer = self._outliner, self._session.reviewer
        if self._is_working or not self._orders:
            return
        if outliner is None:
            self._sam.require(self, self._on_model)
            return
        try:
            while self._orders and not reviewer.holds(self._orders[0].item):
                self._orders.popleft()
            neighbours = (
                [item.geometry for item in reviewer.neighbours(self._orders[0].item)] if self._orders else []
            )
        except PluginError as error:
            self._on_failure(str(error))
            return
        if self._orders:
            shape, click = QgsGeometry(self._orders[0].item.geometry), self._orders[0].click
            square, self._is_working = self.square.isChecked(), True
            self._request.new_job(self._take).run_in_thread(
                lambda feedback: (
                    outliner.outline(shape, neighbours, square, feedback)
                    if click is None
                    else outliner.toggle_part(shape, click, feedback)
                )
            )

    def _take(self, outline: QgsGeometry | None) -> None:
        order, self._is_working = self._orders.popleft(), False

        def apply(reviewer: Reviewer) -> None:
            if reviewer.holds(order.item):
                for outlined in reviewer.outline(order.item, outline, completes_edit=order.click is None):
                    for later in self._orders:
                        later.item = outlined if later.item == order.item else later.item

        if outline is not None:
            self._session.act(apply, with_handles=self._session.tool.has_handles)
        elif order.click is None:
            self._remark = tr(
                "No outline was found in that box, so it stays a box. Press P to draw one yourself."
            )
        else:
            self._remark = tr("No part was found there. Press V to move the vertices yourself.")
        if order.click is None:
            self._like = order.item.geometry
        self._work()
        if not self._orders:
            self._prepare_soon()  # The objects' size may have changed, and with it the scale to encode.
        self._show()

    @pyqtSlot()
    def _show(self) -> None:
        tool, selection, is_on = self._session.tool, self._session.reviewer.selection, self.switch.isChecked()
        is_editing, is_one = self.vertices.layer is not None, len(selection) == 1
        self.square.setHidden(not is_on)
        self._buttons.setHidden(
            not (is_on or tool.shape.has_outline or tool.draws_polygons or is_editing or self._remark)
        )
        self.polygon_button.setChecked(tool.draws_polygons)
        self.vertex_button.setChecked(is_editing)
        self.vertex_button.setEnabled(is_one)
        waiting = tr("Outlining… Objects to go: {0:,}.").format(len(self._orders)) if self._orders else ""
        can_click = (
            is_on and is_one and selection[0].is_outline and not is_editing and not tool.draws_polygons
        )
        advice = tr("Ctrl+click beside the outline to add a part, or inside it to remove one.")
        widgets.say(self.status, waiting or self._remark or (advice if can_click else ""))
        tool.marks.waiting.outline([order.item.geometry for order in self._orders], tool.crs)
