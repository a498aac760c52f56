"""The Review panel."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from qgis.core import (
    QgsGeometry,
    QgsMapLayer,
    QgsPointXY,
    QgsProcessingUtils,
    QgsProject,
)
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QGroupBox, QVBoxLayout, QWidget

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.area_picker import view_in
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.output_path import OutputField
from rs_detector_plugin.gui.review_tool import ReviewTool
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.results import CHECKED, DETECTIONS, REVIEW
from rs_detector_plugin.options import geometries
from rs_detector_plugin.review.opening import Opened, open_review
from rs_detector_plugin.review.reviewer import REJECTED, Reviewer
from rs_detector_plugin.translation import tr


class ReviewPanel(QWidget):
    result_changed = pyqtSignal(object)
    """The `path` of the result that has been opened, or None once it is closed."""
    cell_done = pyqtSignal()
    cell_skipped = pyqtSignal()
    undone = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas, bar: QgsMessageBar) -> None:
        super().__init__()
        self._canvas, self._bar = canvas, bar
        self.reviewer: Reviewer | None = None
        self._tool: ReviewTool | None = None
        self._has_size = True
        self.image = widgets.layers(widgets.Filter.RasterLayer)
        self.objects = widgets.layers(widgets.Filter.HasGeometry, empty=tr("None: label from nothing"))
        self.shape = widgets.shapes()
        self.output = OutputField()
        self.cell_size = widgets.optional_number(100_000, 0, " m")
        self.start_button = widgets.button(tr("Start"), self.start, "/mActionStart.svg")
        self.job_bar = JobBar(bar)
        self.class_name = widgets.narrow(QComboBox(editable=True))
        self.class_name.setToolTip(
            tr("The class of the objects that you add. Type a name to make a new class.")
        )
        self.status, self._hint = widgets.note(), widgets.note()
        self.buttons = {
            command: widgets.button(text, lambda command=command: self.do(command), icon)  # type: ignore[misc]
            for command, text, icon in (
                ("accept", tr("Accept (A)"), "/mIconSuccess.svg"),
                ("reject", tr("Reject (R)"), "/mActionDeleteSelected.svg"),
                ("class", tr("Class (C)"), "/mActionToggleEditing.svg"),
                ("undo", tr("Undo (Z)"), "/mActionUndo.svg"),
                ("skip", tr("Skip cell (N)"), "/mActionArrowRight.svg"),
                ("done", tr("Cell done (D)"), "/mActionFileSave.svg"),
            )
        }
        self.finish_button = widgets.button(tr("Finish"), self.finish)
        self._lay_out()
        self.image.layerChanged.connect(self._on_image)
        self.objects.layerChanged.connect(self._on_change)
        self.job_bar.busy_changed.connect(self._on_change)
        self.class_name.activated.connect(self._take_keys)
        QgsProject.instance().layersAdded.connect(self._offer_results)
        QgsProject.instance().cleared.connect(self.finish)
        self._offer_results()
        self._on_image()

    def _lay_out(self) -> None:
        self._choosing = QWidget()
        self._form = widgets.form(self._choosing)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow(tr("Image"), self.image)
        self._form.addRow(tr("Detections"), self.objects)
        self._form.addRow(tr("Shape"), self.shape)
        self._form.addRow(tr("Output"), self.output)
        self._form.addRow(tr("Cell size"), self.cell_size)
        self._form.addRow(self.start_button)
        self._working = QGroupBox(tr("This cell"), visible=False)
        form = widgets.form(self._working)
        form.addRow(self.status)
        form.addRow(tr("New objects"), self.class_name)
        for pair in (("accept", "reject"), ("class", "undo"), ("skip", "done")):
            form.addRow(widgets.row(*(self.buttons[command] for command in pair)))
        form.addRow(self._hint)
        self._embedded = QVBoxLayout()
        form.addRow(self._embedded)
        form.addRow(self.finish_button)
        layout = QVBoxLayout(self)
        for widget in (self._choosing, self.job_bar, self._working):
            layout.addWidget(widget)
        layout.addStretch()

    @property
    def path(self) -> Path | None:
        """The result file that is open."""
        return self.reviewer.path if self.reviewer else None

    def embed(self, widget: QWidget) -> None:
        """Show a widget under the cell's buttons while a result is open."""
        self._embedded.addWidget(widget)

    def show_cell(self, polygon: QgsGeometry | None) -> None:
        """Make a polygon in the result's CRS the cell, and leave the choice of the next to the caller.

        None gives the choice back to the panel.
        """
        self._edit(lambda reviewer: reviewer.show_given(polygon.boundingBox() if polygon else None))
        self._show(moved=True)
        self._take_keys()

    def suggest(self, layer: QgsMapLayer | None) -> None:
        """Offer a layer of results, with the image that it came from."""
        path = results.package_of(layer, DETECTIONS, REVIEW)
        if path is not None:
            self.objects.setLayer(layer)
            try:
                images = results.images_of(results.describe(path))
            except PluginError as error:
                messages.warn(self._bar, str(error))
                return
            if images and self.image.currentLayer() not in images:
                self.image.setLayer(images[0])

    def _offer_results(self) -> None:
        layers = QgsProject.instance().mapLayers().values()
        self.objects.setExceptedLayerList(
            [x for x in layers if not results.package_of(x, DETECTIONS, REVIEW)]
        )

    def _on_image(self) -> None:
        self.output.follow(self.image.currentLayer())
        self._on_change()

    def _on_change(self) -> None:
        for field in (self.shape, self.output):
            widgets.show_row(self._form, field, self.objects.currentLayer() is None)
        self.start_button.setEnabled(self.image.currentLayer() is not None and self.job_bar.job is None)

    def start(self) -> None:
        layer = self.image.currentLayer()
        path = results.package_of(self.objects.currentLayer(), DETECTIONS, REVIEW)
        try:
            path = path or self.output.chosen(self.shape.currentData()).with_suffix(".gpkg")
        except PluginError as error:
            messages.warn(self._bar, str(error))
            return
        if path.is_relative_to(QgsProcessingUtils.tempFolder()):
            messages.warn(
                self._bar,
                tr("This layer is temporary, and a review of it would be lost. Detect into a file."),
            )
            return
        image, near = Image(layer), view_in(self._canvas, layer).center()
        shape, cell_m = self.shape.currentData(), self.cell_size.value()
        job = self.job_bar.new_job(lambda opened: self._begin(path, opened, image))
        job.run_function(
            tr("Review"), lambda feedback: open_review(path, image, shape, cell_m, near, feedback)
        )

    def _begin(self, path: Path, opened: Opened, image: Image) -> None:
        results.take_changes(path, opened.summary)
        if layer := QgsProject.instance().mapLayer(image.id):
            self.output.remember(layer, path)
        try:
            for table in (CHECKED, REVIEW):
                style.set_visible(style.show_review(path, table), True)
            self.reviewer = Reviewer(path, opened.grid, opened.order)
        except PluginError as error:
            messages.warn(self._bar, str(error))
            return
        geometry = geometries()[opened.summary["geometry"]]
        self._has_size = geometry.has_size
        self.class_name.clear()
        self.class_name.addItems(opened.summary["classes"] or ["object"])
        rest = tr("Click an object to select it. Cell done accepts the rest. Every edit is saved at once.")
        self._hint.setText(f"{geometry.how_to_draw} {rest}")
        self._tool = ReviewTool(self._canvas, image.crs, geometry)
        self._tool.keys.pressed.connect(self.do)
        self._tool.clicked.connect(self._on_click)
        self._tool.drawn.connect(self._add)
        self._choosing.hide()
        self._working.show()
        self._show(moved=True)
        self._take_keys()
        self.result_changed.emit(path)

    def finish(self) -> None:
        if self._tool is not None:
            self._tool.dispose()
        self._tool = self.reviewer = None
        self._working.hide()
        self._choosing.show()
        self.result_changed.emit(None)

    def _take_keys(self) -> None:
        if self._tool is not None:
            if self._canvas.mapTool() is not self._tool:
                self._canvas.setMapTool(self._tool)
            self._canvas.setFocus(Qt.FocusReason.OtherFocusReason)

    def do(self, command: str) -> None:
        """Carry out a key's or a button's command. A digit picks a class by its place in the list."""
        actions: dict[str, Callable[[Reviewer], None]] = {
            "accept": Reviewer.accept,
            "reject": Reviewer.reject,
            "undo": Reviewer.undo,
            "done": Reviewer.finish_cell,
            "skip": Reviewer.next_cell,
            "next": lambda reviewer: reviewer.step(1),
            "previous": lambda reviewer: reviewer.step(-1),
        }
        self._edit(actions.get(command, lambda reviewer: self._change_class(reviewer, command)))
        signal = {"done": self.cell_done, "skip": self.cell_skipped, "undo": self.undone}.get(command)
        if signal is not None and self.reviewer is not None and self.reviewer.given is not None:
            signal.emit()
        self._take_keys()

    def _classes(self) -> list[str]:
        """The listed classes, which take in a name that has just been typed."""
        typed = self.class_name.currentText().strip()
        if typed and self.class_name.findText(typed) < 0:
            self.class_name.addItem(typed)
        return [self.class_name.itemText(index) for index in range(self.class_name.count())]

    def _change_class(self, reviewer: Reviewer, command: str) -> None:
        classes = self._classes()
        if command.isdigit() and int(command) <= len(classes):
            reviewer.set_class(classes[int(command) - 1])
        elif command == "class" and reviewer.current is not None:
            name = reviewer.current.class_name
            reviewer.set_class(
                classes[(classes.index(name) + 1) % len(classes)] if name in classes else classes[0]
            )

    def _on_click(self, point: QgsPointXY, reach: float) -> None:
        if self.reviewer is not None and not self.reviewer.pick(point, reach) and not self._has_size:
            self._add(QgsGeometry.fromPointXY(point))
        self._show(moved=False)

    def _add(self, geometry: QgsGeometry) -> None:
        classes = self._classes()
        self._edit(
            lambda reviewer: reviewer.add(geometry, self.class_name.currentText().strip() or classes[0])
        )

    def _edit(self, action: Callable[[Reviewer], None]) -> None:
        reviewer = self.reviewer
        if reviewer is None:
            return
        cell = reviewer.cell
        try:
            action(reviewer)
        except PluginError as error:
            messages.warn(self._bar, str(error))
        self._show(moved=reviewer.cell != cell)

    def _show(self, moved: bool) -> None:
        reviewer, tool = self.reviewer, self._tool
        if reviewer is None or tool is None:
            return
        cell, item = reviewer.rectangle(), reviewer.current
        tool.outline(cell, item.geometry if item else None)
        if moved and cell is not None:
            tool.zoom_to(cell)
        for command, button in self.buttons.items():
            needs = {"undo": reviewer.can_undo, "skip": cell is not None, "done": cell is not None}
            button.setEnabled(needs.get(command, item is not None))
        if cell is None:
            widgets.say(
                self.status, tr("No cells are left. Press Finish, and then Fine-tune in the toolbar.")
            )
            return
        kept = sum(other.decision != REJECTED for other in reviewer.items)
        undecided = sum(not other.decision for other in reviewer.items)
        score = f" ({item.score:.2f})" if item and item.score is not None else ""
        widgets.say(
            self.status,
            tr("Objects: {0}. Undecided: {1}.").format(kept, undecided),
            tr("Selected: {0}").format(item.class_name + score) if item else tr("Nothing is selected."),
        )
