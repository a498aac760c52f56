"""What a fine-tune shows as it goes and when it ends."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import Qt, QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QGridLayout, QGroupBox, QLabel, QVBoxLayout, QWidget

from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.curves import Curve
from rs_detector_plugin.runtime.events import for_qgis
from rs_detector_plugin.translation import tr

_FORMATS = {"found": ",", "missed": ",", "false": ",", "f1": ".2f", "area_error": "+.0%"}
"""The columns of the table, by the backend's name for each score."""
_CLASSES_SHOWN = 12


def label_check(event: dict[str, Any]) -> list[str]:
    """The backend's `labels` event, a line for each class and for each reason to drop a label."""
    lines = []
    for entry in event["classes"][:_CLASSES_SHOWN]:
        size = tr(", about {0:.0f} px across").format(entry["median_px"]) if entry["median_px"] else ""
        lines.append(f"{entry['name']}: {entry['count']:,}{size}")
    if more := event["classes"][_CLASSES_SHOWN:]:
        lines.append(tr("Other classes: {0:,}").format(len(more)))
    if event["counter_examples"]:
        lines.append(tr("Rejected objects, used as background: {0:,}").format(event["counter_examples"]))
    lines += [
        tr("Left out: {0:,}, {1}").format(entry["count"], entry["reason"]) for entry in event["dropped"]
    ]
    if event["inferred_area"]:
        lines.append(tr("With no checked areas, only the area around the labels is used for training."))
    return lines


def _verdict(result: dict[str, Any]) -> list[str]:
    """What the figures of a `result` event rest on, and what they mean."""
    lines = [tr("Stopped early. The best model so far is kept.")] if result["stopped_early"] else []
    if result["verdict"]:
        lines.append(("⚠ " if result["worse"] else "") + for_qgis(result["verdict"]["text"]))
    lines += [f"⚠ {for_qgis(text)}" for text in result["warnings"]]
    if result["new"] is None:
        lines.append(
            tr(
                "The model is saved as {0}. It has no scores, because too little is completely labelled. To "
                "judge it, open the report, or detect with it and review some cells."
            ).format(Path(result["model"]).stem)
        )
    else:
        lines.append(tr("The model is saved as {0}.").format(Path(result["model"]).stem))
    return lines


class TrainingView(QGroupBox):
    """The curves of a training in progress, and then its scores and verdict."""

    detect_requested = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__(tr("Training"), visible=False)
        self.result: dict[str, Any] | None = None
        self.loss, self.accuracy = (
            Curve(tr("Loss"), "#d9730d"),
            Curve(tr("Best F1 so far"), "#2a9d4b", is_score=True),
        )
        self.verdict = widgets.note()
        self.basis = widgets.note()
        self._curves = widgets.row(self.loss, self.accuracy)
        self._scores = QWidget()
        grid = QGridLayout(self._scores)
        grid.setContentsMargins(0, 0, 0, 0)
        right = Qt.AlignmentFlag.AlignRight
        for column, title in enumerate((tr("Found"), tr("Missed"), tr("False"), "F1"), 1):
            grid.addWidget(QLabel(title, alignment=right), 0, column)
        self._area_title = QLabel(tr("Area error"), alignment=right)
        self._area_title.setToolTip(tr("How far the total area of the outlines is from that of the labels"))
        grid.addWidget(self._area_title, 0, len(_FORMATS))
        self.cells: dict[tuple[str, str], QLabel] = {}
        for line, (model, title) in enumerate((("old", tr("Old model")), ("new", tr("New model"))), 1):
            self.cells[model, "title"] = QLabel(title)
            grid.addWidget(self.cells[model, "title"], line, 0)
            for column, name in enumerate(_FORMATS, 1):
                self.cells[model, name] = QLabel(alignment=right)
                grid.addWidget(self.cells[model, name], line, column)
        self.report_button = widgets.button(tr("Open report"), self._open_report, "/mActionAddHtml.svg")
        self.detect_button = widgets.button(tr("Detect with this model"), self._detect, "/mActionStart.svg")
        self._buttons = widgets.row(self.report_button, self.detect_button)
        layout = QVBoxLayout(self)
        for widget in (self._curves, self.basis, self._scores, self.verdict, self._buttons):
            layout.addWidget(widget)

    def clear(self) -> None:
        """Forget the last training."""
        self.result = None
        self.loss.clear()
        self.accuracy.clear()
        widgets.say(self.verdict)
        widgets.say(self.basis)
        self._curves.hide()
        self._scores.hide()
        self._buttons.hide()
        self.hide()

    def begin(self) -> None:
        """Get ready for a training's events."""
        self.clear()
        self.show()

    def take(self, event: dict[str, Any]) -> None:
        """Show one of the backend's events."""
        if event["event"] == "step":
            self._curves.show()
            self.loss.add(event["step"], event["loss"])
            if event["seconds_left"] is not None:
                widgets.say(
                    self.verdict, tr("Time left: about {0}").format(widgets.duration(event["seconds_left"]))
                )
        elif event["event"] == "validation":
            self.accuracy.add(event["step"], event["f1"])
        elif event["event"] == "result":
            self._finish(event)

    def _finish(self, result: dict[str, Any]) -> None:
        self.result = result
        has_area = (result["new"] or {}).get("area_error") is not None
        self._area_title.setVisible(has_area)
        for (model, name), cell in self.cells.items():
            cell.setVisible(result[model] is not None and (has_area or name != "area_error"))
            if name != "title":
                value = (result[model] or {}).get(name)
                cell.setText("-" if value is None else format(value, _FORMATS[name]))
        basis = (
            tr("Objects in the validation area, which was not used for training: {0:,}")
            if result["held_out"]
            else tr("Objects in the training area, since there is no validation area: {0:,}")
        )
        widgets.say(self.basis, basis.format(result["objects"]) if result["new"] else "")
        widgets.say(self.verdict, *_verdict(result))
        self.report_button.setEnabled(bool(result["report"]))
        self._scores.setVisible(result["new"] is not None)
        self._buttons.show()

    def _open_report(self) -> None:
        if self.result is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(self.result["report"]))

    def _detect(self) -> None:
        if self.result is not None:
            self.detect_requested.emit(self.result["model"])
