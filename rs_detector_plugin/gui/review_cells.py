"""Checking a result cell by cell: the next cell, the progress, and a suggested confidence."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsGeometry
from qgis.PyQt.QtCore import QTimer, pyqtSignal, pyqtSlot
from qgis.PyQt.QtWidgets import QProgressBar

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.job import Job, LatestRequest
from rs_detector_plugin.gui.review_session import REFIT_FACTOR, Session
from rs_detector_plugin.gui.review_switch import Switch
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.review.reviewer import REJECTED, Reviewer
from rs_detector_plugin.translation import tr

_BAR_STEPS = 1000
_SETTLE_MS = 300


class CellBox(Switch):
    """Its signals are for a caller that chooses the cells with `give`."""

    done = pyqtSignal()
    skipped = pyqtSignal()
    reopened = pyqtSignal()

    def __init__(self, session: Session, cell_m: float) -> None:
        """A `cell_m` of 0 fits the cells to the objects."""
        status, advice, progress = widgets.note(), widgets.note(), QProgressBar(maximum=_BAR_STEPS)
        buttons = {
            "done": widgets.button(tr("Cell done (D)"), self.finish_cell),
            "skip": widgets.button(tr("Skip (N)"), self.skip),
            "reopen": widgets.button(tr("Reopen (O)"), self.reopen),
            "confidence": widgets.button("", self._use_confidence),
        }
        row = widgets.row(buttons["reopen"], buttons["skip"], buttons["done"])
        super().__init__(tr("Check cell by cell"), status, row, progress, advice, buttons["confidence"])
        self.status, self.advice, self.progress, self.buttons = status, advice, progress, buttons
        buttons["reopen"].setToolTip(
            tr("Reopens the finished cell that you clicked in, or else the last one.")
        )
        self.is_planning = False
        self._session, self._cell_m = session, cell_m
        self._plan = {"imagery_area": 0.0, "object_size": 0.0}
        self._error = ""
        self._request = LatestRequest(self)
        self._request.failed.connect(self._on_failure)
        self.toggled.connect(self._on_toggle)
        self._progress: dict[str, Any] = {"checked_area": 0.0, "confidence": None}
        """The last reply of the request `review.progress`, for which no key should wait."""
        self._measuring = LatestRequest(self)
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._measure)
        results.signals.changed.connect(self._measure_soon)
        session.changed.connect(self._show)

    def hint(self) -> str:
        """What to do next."""
        if self._session.reviewer.cell is None:
            return "" if self.is_planning else tr("No cells are left. Press Finish.")
        text = tr("Correct every object that touches the dashed cell. Then press D, which accepts the rest.")
        return f"{text} {self._session.tool.shape.how_to_draw}"

    def stop(self) -> None:
        """Drop the work in progress."""
        self._request.stop()
        self._measuring.stop()
        self._timer.stop()
        self.is_planning = False

    def give(self, cell: QgsGeometry | None) -> None:
        """Show this cell, and leave the choice of the next to the caller. None takes the choice back."""
        reviewer = self._session.reviewer
        was_given, reviewer.is_cell_given = reviewer.is_cell_given, cell is not None
        if cell is not None:
            self.setChecked(True)
            self._session.act(lambda reviewer: reviewer.show_cell(cell))
        elif was_given:
            self._on_toggle(self.isChecked())

    def finish_cell(self) -> None:
        """Accept the rest of the cell, record it as checked, and go on."""
        if self._session.reviewer.cell is not None and self._session.act(Reviewer.finish_cell):
            self._go_on(self.done)

    def skip(self) -> None:
        """Leave the cell as it is, and go on."""
        if self._session.reviewer.cell is not None:
            self._go_on(self.skipped)

    def reopen(self) -> None:
        """Go back to a finished cell."""
        if self.isChecked() and self._session.act(lambda reviewer: reviewer.reopen(self._session.last_click)):
            self.reopened.emit()

    def _go_on(self, signal: Any) -> None:
        reviewer = self._session.reviewer
        if reviewer.is_cell_given:
            signal.emit()
            return
        small, large = sorted((self._plan["object_size"], reviewer.state["object_size"]))
        if large > REFIT_FACTOR * small and not self._cell_m:
            reviewer.queue_cells([])
        self._next_cell()
        if reviewer.cell is None:
            self._ask_for_cells()

    def _next_cell(self) -> None:
        subject, crs = self._session.subject, self._session.tool.crs
        self._session.act(lambda reviewer: reviewer.next_cell(lambda cell: subject.shows(cell, crs)))

    def _on_toggle(self, is_on: bool) -> None:
        self.stop()
        self._session.act(lambda reviewer: reviewer.show_cell(None))
        if is_on:
            self._ask_for_cells()
            self._measure_soon()

    @pyqtSlot()
    def _measure_soon(self) -> None:
        if self.isChecked():
            self._timer.start()

    def _measure(self) -> None:
        path = self._session.path
        self._measuring.start(
            lambda feedback: ask("review.progress", feedback, path=path), self._take_progress
        )

    def _take_progress(self, progress: dict[str, Any]) -> None:
        self._progress = progress
        self._show()

    def _ask_for_cells(self) -> None:
        session = self._session
        near = session.tool.view().boundingBox().center()
        question = {
            "path": session.path,
            "footprints": session.subject.footprints(session.tool.crs),
            "near": (near.x(), near.y()),
            "side": self._cell_m / metres_per_unit(session.tool.crs, near)[1],
        }
        self.is_planning, self._error = True, ""
        self._request.start(lambda feedback: ask("review.cells", feedback, **question), self._take_cells)
        session.show()

    def _take_cells(self, plan: dict[str, Any]) -> None:
        self._plan, self.is_planning = plan, False
        reviewer = self._session.reviewer
        reviewer.queue_cells(plan["bounds"])
        if reviewer.cell is None and not reviewer.is_cell_given:
            self._next_cell()
        self._session.show()

    def _on_failure(self, text: str) -> None:
        self.is_planning, self._error = False, text
        self._session.show()

    def _use_confidence(self) -> None:
        path, threshold = self._session.path, self._progress["confidence"]["threshold"]
        if self._session.act(lambda _: results.refuse_if_edited(path)):
            self._take_progress({**self._progress, "confidence": None})
            job = Job(quiet=True)
            job.succeeded.connect(lambda summary: results.take_changes(path, summary))
            job.failed.connect(self._on_failure)
            job.run_in_thread(
                lambda feedback: ask("result.describe", feedback, path=path, threshold=threshold)
            )

    def _show(self) -> None:
        reviewer = self._session.reviewer
        state, items, area = reviewer.state, reviewer.items, self._plan["imagery_area"]
        for name in ("done", "skip"):
            self.buttons[name].setEnabled(reviewer.cell is not None)
        self.buttons["reopen"].setEnabled(state["finished_cells"] > 0)
        kept, undecided = sum(i.decision != REJECTED for i in items), sum(not i.decision for i in items)
        text = (
            tr("Objects in this cell: {0}. Undecided: {1}.").format(kept, undecided) if reviewer.cell else ""
        )
        widgets.say(self.status, text, tr("Choosing the cells…") if self.is_planning else self._error)
        share = min(self._progress["checked_area"] / area, 1) if area else 0
        self.progress.setValue(round(_BAR_STEPS * share))
        self.progress.setFormat(
            tr("Cells done: {0:,} ({1:.0%} of the area)").format(state["finished_cells"], share)
        )
        self.progress.setVisible(not reviewer.is_cell_given)  # The caller shows its own progress.
        advice = None if reviewer.is_cell_given else self._progress["confidence"]
        text = tr(
            "You counted {counted:,} objects in the finished cells. The model finds {found_now:,} there, and "
            "would find {found:,} at a confidence of {threshold:.2f}."
        )
        widgets.say(self.advice, text.format(**advice) if advice else "")
        self.buttons["confidence"].setVisible(bool(advice))
        if advice:
            self.buttons["confidence"].setText(tr("Use a confidence of {0:.2f}").format(advice["threshold"]))
