"""The panel of Review and of Find by example, which are one tool with two ways to begin."""

from __future__ import annotations

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qgis.core import QgsGeometry, QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import Qt, pyqtSignal, pyqtSlot
from qgis.PyQt.QtWidgets import QAbstractButton, QGroupBox, QVBoxLayout, QWidget

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.count_box import CountBox
from rs_detector_plugin.gui.help import help_button
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.review_cells import CellBox
from rs_detector_plugin.gui.review_classes import ClassList
from rs_detector_plugin.gui.review_find import FindBox, first_example_hint
from rs_detector_plugin.gui.review_form import ReviewForm
from rs_detector_plugin.gui.review_outlines import OutlineBox
from rs_detector_plugin.gui.review_session import Session
from rs_detector_plugin.gui.review_tool import ReviewTool
from rs_detector_plugin.gui.review_vertices import VertexTool
from rs_detector_plugin.gui.sam_dialog import SamDialog
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW, Summary
from rs_detector_plugin.options import geometries
from rs_detector_plugin.review.opening import Subject
from rs_detector_plugin.review.reviewer import Reviewer
from rs_detector_plugin.translation import tr


class Editor(QWidget):
    """The controls of an open review."""

    undone = pyqtSignal()

    def __init__(self, session: Session, bar: QgsMessageBar, cell_m: float, outlines: OutlineBox) -> None:
        super().__init__()
        self.session, self.outlines = session, outlines
        self.classes, self.selected = ClassList(session), widgets.note()
        self.finder, self.cells = FindBox(session, bar, outlines), CellBox(session, cell_m)
        self.buttons = {
            command: widgets.button(text, partial(self.do, command), icon)
            for command, text, icon in (
                ("accept", tr("Accept (A)"), "/mIconSuccess.svg"),
                ("reject", tr("Reject (R)"), "/mActionDeleteSelected.svg"),
                ("undo", tr("Undo (Z)"), "/mActionUndo.svg"),
            )
        }
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            self.classes,
            self.selected,
            widgets.row(*self.buttons.values()),
            outlines,
            self.finder,
            self.cells,
        ):
            layout.addWidget(widget)
        outlines.setVisible(session.tool.shape.has_size)
        outlines.vertices.keys.pressed.connect(self.do)
        self.cells.reopened.connect(self.undone)
        session.tool.keys.pressed.connect(self.do)
        session.changed.connect(self._show)

    def do(self, command: str) -> None:
        """Carry out a key's or a button's command. A digit picks a class by its place in the list."""
        session, act = self.session, self.session.act
        actions: dict[str, Callable[[], object]] = {
            "accept": lambda: act(Reviewer.accept),
            "reject": lambda: act(Reviewer.reject),
            "undo": lambda: act(Reviewer.undo) and self.undone.emit(),
            "class": lambda: session.change_class(None),
            "next": lambda: act(lambda reviewer: reviewer.step(1)),
            "previous": lambda: act(lambda reviewer: reviewer.step(-1)),
            "select all": lambda: act(lambda reviewer: reviewer.select_undecided(session.tool.view())),
            "deselect": lambda: act(lambda reviewer: reviewer.select([])),
            "done": self.cells.finish_cell,
            "skip": self.cells.skip,
            "reopen": self.cells.reopen,
            "question": self.finder.ask_question,
            "vertices": self.outlines.vertices.toggle,
        }
        if command.isdigit():
            session.change_class(int(command))
        elif command in actions:  # The others are the map tool's own.
            actions[command]()

    def hint(self) -> str:
        """What to do next."""
        if self.outlines.hint():
            return self.outlines.hint()
        if self.cells.isChecked():
            return self.cells.hint()
        if self.finder.isChecked():
            return self.finder.hint()
        if self.finder.found is not None:
            return tr(
                "The layer {0} now holds the objects. Correct any of them here, and press Finish. To improve "
                "the model, tick Find by example again."
            ).format(self.session.path.stem)
        text = tr("Click an object to accept, reject, move or resize it. Hold Shift to select several.")
        return f"{text} {self.session.tool.shape.how_to_draw}"

    def _show(self) -> None:
        reviewer = self.session.reviewer
        selection = reviewer.selection
        for command, button in self.buttons.items():
            button.setEnabled(reviewer.can_undo if command == "undo" else bool(selection))
        if len(selection) == 1:
            (item,) = selection
            words = {"accepted": tr("accepted"), "added": tr("added"), "rejected": tr("rejected")}
            details = [
                item.class_name,
                "" if item.score is None else f"{item.score:.2f}",
                words.get(item.decision),
            ]
            widgets.say(self.selected, tr("Selected: {0}").format(", ".join(filter(None, details))))
        else:
            several = tr("Selected: {0:,} objects").format(len(selection))
            widgets.say(self.selected, several if selection else tr("Nothing is selected."))


class ReviewPanel(QWidget):
    """Review begins with Start. A search begins with its first example, so no empty file is ever made."""

    result_changed = pyqtSignal(object)
    """The `path` of the result that has been opened, or None once it is closed."""
    cell_done = pyqtSignal()
    cell_skipped = pyqtSignal()
    undone = pyqtSignal()

    def __init__(
        self, canvas: QgsMapCanvas, bar: QgsMessageBar, sam: SamDialog, vertex_tool: VertexTool
    ) -> None:
        super().__init__()
        self._canvas, self._bar, self.sam, self._vertex_tool = canvas, bar, sam, vertex_tool
        self.editor: Editor | None = None
        self._first_tool: ReviewTool | None = None
        self._first_examples: list[tuple[QgsGeometry, bool]] = []
        """Each with whether it was drawn as a polygon."""
        self.hint = widgets.note()
        self.hint.setStyleSheet(
            "QLabel { background: palette(base); border-left: 4px solid #2a82da; padding: 6px }"
        )
        self.resume_button = widgets.button(
            tr("Back to marking objects"), self.take_map, "/mActionSelect.svg"
        )
        self.form, self.job_bar = ReviewForm(), JobBar(bar)
        self.start_button = widgets.button(tr("Start"), self.start, "/mActionStart.svg")
        self.new_button = widgets.button(tr("New search"), self.new_search, "/mActionFileNew.svg")
        self.finish_button = widgets.button(tr("Finish"), self.finish)
        self._preparing = LatestRequest(self)
        self._working = QWidget()
        self._parts = QVBoxLayout(self._working)
        self._parts.setContentsMargins(0, 0, 0, 0)
        self.count_box = CountBox(self, bar)
        self._parts.addWidget(self.count_box)
        self._parts.addWidget(widgets.row(self.new_button, self.finish_button, help_button("keys")))
        layout = QVBoxLayout(self)
        for widget in (
            self.hint,
            self.resume_button,
            self.form,
            self.start_button,
            self.job_bar,
            self._working,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        for signal in (self.form.image.changed, self.form.shape.currentIndexChanged):
            signal.connect(self._await_example)
        self.job_bar.busy_changed.connect(self._show)
        canvas.mapToolSet.connect(self._show)
        QgsProject.instance().layersRemoved.connect(self._on_layers_removed)
        QgsProject.instance().cleared.connect(self.finish)
        self._show()

    @property
    def path(self) -> Path | None:
        """The result file that is open."""
        return self.editor.session.path if self.editor else None

    def show_cell(self, polygon: QgsGeometry | None) -> None:
        """Make a polygon in the result's CRS the cell, and leave the choice of the next to the caller.

        None gives the choice back to the panel.
        """
        if self.editor is not None:
            self.editor.cells.give(polygon)
            self.take_map()

    def review(self, layer: QgsMapLayer | None) -> None:
        """Offer to review a layer of results or, if a result is open, go on with it cell by cell."""
        if self.editor is not None and results.package_of(layer, DETECTIONS, REVIEW) in (None, self.path):
            self.editor.cells.setChecked(True)
            self.take_map()
            return
        self.finish()
        self._attempt(lambda: self.form.suggest(layer))

    def find(self, layer: QgsMapLayer | None) -> None:
        """Go on with the open result, or with the last search in the imagery, or else await a first example.

        `layer` is the active one. It chooses the imagery, or a result to go on with if that has a review.
        """
        if self.editor is not None:
            self.editor.finder.setChecked(True)
            self.take_map()
            return
        self._preparing.start(lambda feedback: ask("live.prepare", feedback), lambda _: None)
        self.form.set_finding(True)
        self._attempt(lambda: self._resume(layer))
        self._await_example()

    def _resume(self, layer: QgsMapLayer | None) -> None:
        if isinstance(layer, QgsRasterLayer):
            self.form.image.suggest(layer)
        self.form.suggest(layer)
        path = results.package_of(layer, DETECTIONS, REVIEW)
        if self.form.image.imagery() is not None:
            path = path if path and results.describe(path)["is_reviewed"] else self.form.last_search()
            if path is not None:
                self._open(path)

    def new_search(self) -> None:
        """Close the result, and await the first example of other objects."""
        self.finish()
        self.form.name.clear()
        self.form.set_finding(True)
        self._await_example()

    def _await_example(self) -> None:
        self._drop_first_tool()
        imagery = self.form.image.imagery()
        if self.form.is_finding and self.editor is None and imagery is not None:
            self._attempt(lambda: self._offer_first_tool(imagery.shown_layers()[0]))
        self._show()

    def _offer_first_tool(self, image: QgsRasterLayer) -> None:
        self._first_tool = tool = ReviewTool(
            self._canvas, image.crs(), geometries()[self.form.shape.currentData()]
        )
        tool.drawn.connect(self._on_first_example)
        tool.polygon_drawn.connect(lambda shape: self._on_first_example(shape, is_outline=True))
        if not tool.shape.has_size:
            tool.clicked.connect(lambda point, *_: self._on_first_example(QgsGeometry.fromPointXY(point)))
        self._canvas.setMapTool(tool)

    def _drop_first_tool(self) -> None:
        tool, self._first_tool, self._first_examples = self._first_tool, None, []
        if tool is not None:
            tool.dispose()

    def _on_first_example(self, shape: QgsGeometry, is_outline: bool = False) -> None:
        """More may be drawn while the file is being made."""
        self._first_examples.append((QgsGeometry(shape), is_outline))
        self.start()

    def start(self) -> None:
        """Open the result that the form names."""
        self._attempt(lambda: self._open(self.form.path()))

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except PluginError as error:
            messages.warn(self._bar, str(error))

    def _open(self, path: Path) -> None:
        if self.job_bar.job is None:
            subject, shape = Subject(self.form.imagery()), self.form.shape.currentData()
            job = self.job_bar.new_job(
                lambda summary: self._attempt(lambda: self._begin(subject, path, summary))
            )
            job.run_function(tr("Review"), lambda feedback: subject.open(path, shape, feedback))

    def _begin(self, subject: Subject, path: Path, summary: Summary) -> None:
        form, examples = self.form, self._first_examples
        session = Session(self._canvas, self._bar, subject, path, summary)
        session.tool.draws_polygons = self._first_tool is not None and self._first_tool.draws_polygons
        self._drop_first_tool()
        form.image.remember()
        if not form.is_finding:
            form.output.remember(subject.imagery, path)
        outlines = OutlineBox(session, self._bar, self.sam, self._vertex_tool)
        self.editor = editor = Editor(session, self._bar, form.cell_size.value(), outlines)
        self._parts.insertWidget(0, editor)
        editor.cells.done.connect(self.cell_done)
        editor.cells.skipped.connect(self.cell_skipped)
        editor.undone.connect(self.undone)
        for control in editor.findChildren((QAbstractButton, QGroupBox)):
            if control is not outlines.vertex_button:
                control.clicked.connect(self.take_map)
        editor.classes.list.clicked.connect(self.take_map)
        editor.finder.job_bar.busy_changed.connect(self._show)
        session.changed.connect(self._show)
        session.choose_class(next(iter(session.classes), form.class_name()))
        for shape, is_outline in examples:
            session.add(shape, is_outline)
        (editor.finder if form.is_finding else editor.cells).setChecked(True)
        self.take_map()
        self.result_changed.emit(path)

    @pyqtSlot()
    def finish(self) -> None:
        """Close the result. Every edit is saved already."""
        editor, self.editor = self.editor, None
        self.job_bar.cancel()
        self._drop_first_tool()
        self.form.set_finding(False)
        if editor is not None:
            editor.outlines.stop()
            editor.finder.stop()
            editor.cells.stop()
            editor.session.close()
            for layer in results.project_layers(editor.session.path, DETECTIONS):
                self.form.objects.setLayer(layer)
            editor.hide()
            editor.deleteLater()
            self.result_changed.emit(None)
        self._show()

    @pyqtSlot()
    def _on_layers_removed(self) -> None:
        if self.editor is not None and not self.editor.session.subject.layers():
            self.finish()

    def _tool(self) -> ReviewTool | None:
        return self.editor.session.tool if self.editor else self._first_tool

    @pyqtSlot()
    def take_map(self) -> None:
        """Make the mouse and the keys work on the review again."""
        if self._tool() is not None:
            if self._canvas.mapTool() is not self._tool():
                self._canvas.setMapTool(self._tool())
            self._canvas.setFocus(Qt.FocusReason.OtherFocusReason)

    @pyqtSlot()
    def _show(self) -> None:
        editor, tool, has_image = self.editor, self._tool(), self.form.image.imagery() is not None
        self.setWindowTitle(tr("Find by example") if self.form.is_finding else tr("Review"))
        self.form.setVisible(editor is None)
        self.form.setEnabled(self.job_bar.job is None)
        self._working.setVisible(editor is not None)
        self.start_button.setVisible(editor is None and not self.form.is_finding)
        self.start_button.setEnabled(has_image and self.job_bar.job is None)
        self.new_button.setVisible(self.form.is_finding)
        self.resume_button.setVisible(tool is not None and self._canvas.mapTool() is not tool)
        if editor is not None:
            widgets.say(self.hint, editor.hint())
            saved = tr("Every edit is saved at once in {0}.").format(editor.session.path)
            self.finish_button.setToolTip(f"<p>{html.escape(saved)}</p>")
        elif has_image:
            widgets.say(
                self.hint,
                first_example_hint(tool.shape)
                if tool
                else tr("Choose the detections to correct, and press Start."),
            )
        else:
            widgets.say(self.hint, tr("Add an image to the project to begin."))
