"""An open review on the map: it carries out what the user does, and draws the outcome."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from qgis.core import QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QObject, pyqtSignal, pyqtSlot
from qgis.PyQt.QtGui import QColor

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages
from rs_detector_plugin.gui.review_tool import ReviewTool
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.results import CHECKED, DETECTIONS, REVIEW, Summary
from rs_detector_plugin.options import geometries
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.review.reviewer import Reviewer, is_same_cell

REFIT_FACTOR = 1.5
"""The cells and the view are fitted again once the objects' size has changed this much."""


class Session(QObject):
    """Making one adds the result's layers to the project. Raises `PluginError` if the file cannot be read."""

    changed = pyqtSignal()
    """The file, the cell, the selection, the suggestions or the classes may have changed."""

    def __init__(
        self, canvas: QgsMapCanvas, bar: QgsMessageBar, subject: Subject, path: Path, summary: Summary
    ) -> None:
        super().__init__()
        self.canvas, self.subject, self.path, self._bar = canvas, subject, path, bar
        self.classes: list[str] = list(summary["classes"])
        self.class_name = ""
        """The class of the objects that the user draws."""
        self.colours: dict[str, QColor] = {}
        self.last_click: QgsPointXY | None = None
        self._is_acting, self._fitted_size = False, 0.0
        results.take_changes(path, summary)
        for layer in (
            style.show_review(path, CHECKED),
            style.show(path, DETECTIONS, path.stem),
            style.show_review(path, REVIEW),
        ):
            style.set_visible(layer, True)
        style.raise_review(path)
        self.reviewer = Reviewer(path)
        self.tool = ReviewTool(canvas, subject.crs_of(summary), geometries()[summary["geometry"]])
        self.tool.clicked.connect(self._on_click)
        self.tool.drawn.connect(self.add)
        self.tool.polygon_drawn.connect(lambda shape: self.add(shape, is_outline=True))
        self.tool.mode_changed.connect(self.changed)
        self.tool.enclosed.connect(lambda area: self.act(lambda reviewer: reviewer.select_in(area)))
        self.tool.reshaped.connect(lambda shape: self.act(lambda r: r.reshape(shape), with_handles=True))
        results.signals.changed.connect(self._on_file_change)
        canvas.destinationCrsChanged.connect(self._draw)

    def close(self) -> None:
        """Take the tool and its marks off the map. The layers stay."""
        results.signals.changed.disconnect(self._on_file_change)
        self.canvas.destinationCrsChanged.disconnect(self._draw)
        self.tool.dispose()
        for layer in results.project_layers(self.path, DETECTIONS):
            style.label_by_class(layer, False)

    def act(self, action: Callable[[Reviewer], object], with_handles: bool = False) -> bool:
        """Carry out an action, and show its outcome or its error. Returns whether it succeeded.

        Only a clicked object gets handles, or they would catch the next box that is drawn beside it.
        """
        reviewer, cell, succeeded = self.reviewer, self.reviewer.cell, False
        self._is_acting = True
        try:
            action(reviewer)
            self._colour_classes()
            succeeded = True
        except PluginError as error:
            messages.warn(self._bar, str(error))
        finally:
            self._is_acting = False
        if reviewer.cell is not None:
            self._fit_view(reviewer.cell, is_new=not is_same_cell(cell, reviewer.cell))
        if with_handles and len(reviewer.selection) == 1:
            self.tool.offer_handles(reviewer.selection[0].geometry, reviewer.selection[0].is_outline)
        else:
            self.tool.offer_handles(None)
        self.show()
        return succeeded

    def _fit_view(self, cell: QgsGeometry, is_new: bool) -> None:
        """Zoom to a new cell, and out from the same one if its objects turn out too large for the view."""
        view, size = self.reviewer.view_of(cell), self.reviewer.state["object_size"]
        has_grown = size > REFIT_FACTOR * self._fitted_size
        if is_new or (has_grown and not self.tool.view().boundingBox().contains(view)):
            self.tool.zoom_to(view)
        if is_new or has_grown:
            self._fitted_size, self.last_click = size, None

    def show(self) -> None:
        """Draw the marks again, and tell the panel."""
        self._draw()
        self.changed.emit()

    @pyqtSlot()
    def _draw(self) -> None:
        reviewer = self.reviewer
        self.tool.marks.show(reviewer.cell, reviewer.selection, reviewer.suggestions, self.colours)

    @pyqtSlot(object)
    def _on_file_change(self, path: Path) -> None:
        """Follows a rerun, a move of the Confidence slider, or an edit with QGIS's own tools."""
        if path == self.path and not self._is_acting:
            self.act(Reviewer.reload)

    def _on_click(self, point: QgsPointXY, reach: float, with_shift: bool) -> None:
        def click(reviewer: Reviewer) -> None:
            if (
                not reviewer.pick(point, reach, with_shift)
                and not self.tool.shape.has_size
                and not with_shift
            ):
                reviewer.add(QgsGeometry.fromPointXY(point), self.class_name)

        self.last_click = point
        self.act(click, with_handles=True)

    def add(self, shape: QgsGeometry, is_outline: bool = False) -> None:
        """Add an object of the current class."""
        self.act(lambda reviewer: reviewer.add(shape, self.class_name, is_outline))

    def choose_class(self, name: str) -> None:
        """Draw objects of this class from now on. It may be a new one."""
        self.class_name, self.classes = name, list(dict.fromkeys([*self.classes, name]))
        self.act(lambda _: None)

    def rename_class(self, name: str) -> None:
        """Give the current class another name. That of another class merges the two."""
        old = self.class_name

        def rename(reviewer: Reviewer) -> None:
            reviewer.rename(old, name)
            self.class_name = name
            self.classes = list(dict.fromkeys(name if one == old else one for one in self.classes))

        self.act(rename)

    def change_class(self, number: int | None) -> None:
        """Give the selection the class of this number, from 1, or with None the class after its own."""
        selection = self.reviewer.selection
        if number is None and selection:
            number = (self.classes.index(selection[0].class_name or self.class_name) + 1) % len(
                self.classes
            ) + 1
        if number is not None and number <= len(self.classes):
            self.class_name = self.classes[number - 1]
            self.act(lambda reviewer: reviewer.set_class(self.class_name))

    def _colour_classes(self) -> None:
        selected = (item.class_name for item in self.reviewer.selection)
        names = [*self.classes, *self.reviewer.state["counts"], *selected]
        self.classes = list(dict.fromkeys(filter(None, names)))
        if set(self.classes) != set(self.colours):
            colours = style.save_class_style(self.path, self.classes)
            for layer in results.project_layers(self.path, DETECTIONS):
                if layer.renderer().type() in ("singleSymbol", "categorizedSymbol"):
                    colours = style.outline_by_class(layer, self.classes)
                style.label_by_class(layer, len(self.classes) > 1)
            self.colours = {name: colours[name] for name in self.classes}
            results.refresh(self.path)  # Saving a style can change the journal mode under QGIS's readers.
