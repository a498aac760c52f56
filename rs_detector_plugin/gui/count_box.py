"""The part of the Review panel that steps through random cells, and shows the estimated count."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QGroupBox, QVBoxLayout

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job, LatestRequest
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.vectors import from_wkb
from rs_detector_plugin.translation import tr

if TYPE_CHECKING:
    from rs_detector_plugin.gui.review_panel import ReviewPanel

State = dict[str, Any]
"""The reply of the request `counting.state`."""
_SETTLE_MS = 400


class CountBox(QGroupBox):
    """It follows the result that `panel` has open, and chooses the panel's cells while it `is_checking`."""

    def __init__(self, panel: ReviewPanel, bar: QgsMessageBar) -> None:
        super().__init__(tr("Count"))
        self._panel, self._bar = panel, bar
        self.is_checking = False
        self.state: State | None = None
        self.job: Job | None = None
        self._latest = LatestRequest(self)
        self._latest.failed.connect(self._on_failure)
        self._cell: int | None = None
        self._passed: set[int] = set()
        self._wants_cell = False
        self.figure, self.advice = widgets.note(), widgets.note()
        self.figure.setStyleSheet("font-weight: bold")
        self.check_button = widgets.button("", self.toggle, "/mActionSum.svg")
        self.check_button.setToolTip(
            tr("Check randomly drawn cells, to estimate the true count with a 95% interval.")
        )
        self.skipped_button = widgets.button(tr("Return to skipped cells"), self._return_to_skipped)
        layout = QVBoxLayout(self)
        for widget in (self.figure, self.advice, self.check_button, self.skipped_button):
            layout.addWidget(widget)
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._ask)
        panel.result_changed.connect(self._on_result)
        panel.cell_done.connect(self._advance)
        panel.undone.connect(self._advance)
        panel.cell_skipped.connect(self._on_skip)
        results.signals.changed.connect(self._on_change)
        self._on_result()

    def toggle(self) -> None:
        """Start or stop checking. What has been checked stays in the file."""
        self.is_checking, self._cell = not self.is_checking, None
        self._passed.clear()
        if self.is_checking:
            self._advance()
        else:
            self._panel.show_cell(None)
        self._show()

    def _on_result(self) -> None:
        self.is_checking, self.state, self._cell = False, None, None
        self._ask()
        self._show()

    def _on_change(self, path: Path) -> None:
        if path == self._panel.path:
            self._timer.start()

    def _on_skip(self) -> None:
        if self._cell is not None:
            self._passed.add(self._cell)
        self._advance()

    def _return_to_skipped(self) -> None:
        self._passed.clear()
        self._advance()

    def _advance(self) -> None:
        self._wants_cell = True
        self._ask()

    def _ask(self) -> None:
        self._timer.stop()
        self._latest.stop()
        path, self.job = self._panel.path, None
        if path is not None:
            passed = sorted(self._passed) if self.is_checking and self._wants_cell else None
            self.job = self._latest.new_job(self._on_reply)
            self.job.run_function(
                tr("Count"), lambda feedback: ask("counting.state", feedback, path=path, passed=passed)
            )

    def _on_reply(self, state: State) -> None:
        self.job, self.state = None, state
        if self.is_checking and self._wants_cell:
            self._wants_cell, cell = False, state["cell"]
            if cell is None:
                self.toggle()
            elif cell["id"] != self._cell:
                self._cell = cell["id"]
                self._panel.show_cell(from_wkb(cell["wkb"]))
        self._show()

    def _on_failure(self, text: str) -> None:
        self.job = None
        messages.warn(self._bar, text)
        if self.is_checking:
            self.toggle()

    def _show(self) -> None:
        state = self.state
        self.setVisible(bool(state and state["has_model"]))
        self.check_button.setText(tr("Stop checking") if self.is_checking else tr("Check the count"))
        self.skipped_button.setVisible(self.is_checking and bool(self._passed))
        if state is not None:
            is_exact = state["total"] is not None and state["low"] == state["high"]
            self.check_button.setEnabled(self.is_checking or not is_exact)
            widgets.say(self.figure, _figure(state, is_exact))
            widgets.say(self.advice, *(() if is_exact else self._advice(state)))

    def _advice(self, state: State) -> list[str]:
        lines = []
        if state["total"] is None:
            lines.append(tr("Random cells to check for an estimate: {0}.").format(state["to_go"]))
        else:
            lines.append(tr("95% interval, from {0} random cells.").format(state["checked"]))
            if state["margin"] and not state["skipped"]:
                lines.append(tr("About {0:,} more for ±{1:.0%}.").format(state["to_go"], state["margin"]))
        if state["skipped"]:
            lines.append(
                tr("Skipped cells widen the interval until they are checked: {0}.").format(state["skipped"])
            )
        if self.is_checking:
            lines.append(
                tr("Correct every object in the cell, add those that are missing, and press Cell done.")
            )
        return lines


def _figure(state: State, is_exact: bool) -> str:
    if state["total"] is None:
        return tr("{0:,} objects: the model's raw count").format(state["objects"])
    if is_exact:
        return tr("{0:,} objects: fully checked").format(state["total"])
    return tr("{0:,} objects ({1:,} to {2:,})").format(state["total"], state["low"], state["high"])
