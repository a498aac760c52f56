"""The counts of a result, and the slider that sets which objects it holds."""

from __future__ import annotations

import math
from pathlib import Path

from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import Qt, QTimer, pyqtSlot
from qgis.PyQt.QtWidgets import QGroupBox, QLabel, QSlider, QVBoxLayout

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.results import Summary
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.translation import tr

_SETTLE_MS = 120
_CLASSES_SHOWN = 12
_MANY_OBJECTS = 100_000
"""A larger result takes too long to rewrite for the map to follow a drag, so it waits for the release."""


def _describe(path: Path, threshold: float | None, feedback: JobFeedback) -> Summary:
    """A result's summary, with the `estimate` of its count if random cells have been drawn."""
    summary = ask("result.describe", feedback, path=path, threshold=threshold)
    return {
        **summary,
        "estimate": ask("counting.state", feedback, path=path) if summary["rows"]["sample"] else {},
    }


def _basis(summary: Summary) -> str:
    """How far the count can be trusted."""
    estimate = summary["estimate"]
    if estimate.get("total") is not None:
        text = tr(
            "From your random cells, the true count is about {0:,.0f} (95% interval {1:,.0f} to {2:,.0f})."
        )
        return text.format(estimate["total"], estimate["low"], estimate["high"])
    if summary["model"] is None:
        return ""
    raw = (
        tr("This is the model's raw count, with your corrections.")
        if summary["is_reviewed"]
        else tr("This is the model's raw count.")
    )
    return raw + " " + tr("For a count with an error range, check random cells in Review.")


class ConfidenceBox(QGroupBox):
    """Each move rewrites the file in the background, one at a time; the last position wins."""

    def __init__(self, bar: QgsMessageBar) -> None:
        super().__init__(tr("Result"))
        self.path: Path | None = None
        self.summary: Summary | None = None
        self._bar = bar
        self._job: Job | None = None
        self._wanted: float | None = None
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=100, pageStep=5)
        self._value = QLabel()
        self.counts, self.basis = widgets.note(), widgets.note()
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._sync)
        self.slider.valueChanged.connect(self._on_slide)
        results.signals.changed.connect(self._on_change)
        layout = QVBoxLayout(self)
        layout.addWidget(widgets.row(QLabel(tr("Confidence")), self.slider, self._value))
        layout.addWidget(self.counts)
        layout.addWidget(self.basis)
        self.hide()

    @property
    def is_busy(self) -> bool:
        """Whether the file has yet to catch up with the slider."""
        return self._job is not None or self._timer.isActive()

    def follow(self, path: Path | None) -> None:
        """Show this result, or none."""
        self.path, self.summary, self._wanted = path, None, None
        self.hide()
        self._timer.start()

    @pyqtSlot(object)
    def _on_change(self, path: Path) -> None:
        if path == self.path and not self._timer.isActive():
            self._timer.start()

    def _on_slide(self, percent: int) -> None:
        self._wanted = percent / 100
        self._value.setText(f"{self._wanted:.2f}")
        self.counts.setEnabled(not self._is_large())  # They are greyed while they are out of date.
        if not self._timer.isActive():
            self._timer.start()

    def _is_large(self) -> bool:
        return self.summary is not None and sum(self.summary["counts"].values()) > _MANY_OBJECTS

    def _sync(self) -> None:
        path, wanted = self.path, self._wanted
        must_wait = self._job is not None or (self.slider.isSliderDown() and self._is_large())
        if must_wait:
            self._timer.start()
        if must_wait or path is None:
            return
        self._wanted = None
        try:
            if wanted is not None:
                results.refuse_if_edited(path)
        except PluginError as error:
            messages.warn(self._bar, str(error))
            wanted = None
        self._job = job = Job(quiet=True)
        job.ended.connect(lambda: setattr(self, "_job", None))
        job.succeeded.connect(lambda summary: self._take(path, summary))
        job.failed.connect(self._on_failure)
        job.run_function(tr("Confidence"), lambda feedback: _describe(path, wanted, feedback))

    def _on_failure(self, text: str) -> None:
        messages.warn(self._bar, text)
        if self.summary is not None:
            self._show(self.summary)

    def _take(self, path: Path, summary: Summary) -> None:
        results.take_changes(path, summary)
        if path == self.path:
            self.summary = summary
            self._show(summary)

    def _show(self, summary: Summary) -> None:
        threshold, floor, counts = summary["threshold"], summary["floor"], summary["counts"]
        if self._wanted is None:
            self.slider.blockSignals(True)
            self.slider.setMinimum(math.ceil(round(100 * (threshold if floor is None else floor), 6)))
            self.slider.setValue(round(100 * threshold))
            self.slider.blockSignals(False)
            self._value.setText(f"{threshold:.2f}")
            self.counts.setEnabled(True)
        self.slider.setEnabled(summary["model"] is not None)
        areas = summary["areas"]
        lines = [f"{name}: {widgets.tally(count, areas.get(name))}" for name, count in counts.items()]
        whole = widgets.tally(sum(counts.values()), sum(areas.values()))
        total = tr("All classes: {0}").format(whole) if len(lines) > 1 else ""
        widgets.say(self.counts, *(lines[:_CLASSES_SHOWN] or [tr("No objects at this confidence.")]), total)
        widgets.say(self.basis, _basis(summary))
        self.show()
