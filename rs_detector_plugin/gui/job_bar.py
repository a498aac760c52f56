"""The stage, progress and Cancel button of a panel's one running job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QApplication, QProgressBar, QVBoxLayout, QWidget

from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.translation import tr


class JobBar(QWidget):
    """Hidden while idle. It puts the job's warnings and errors in the message bar."""

    busy_changed = pyqtSignal(bool)

    def __init__(self, bar: QgsMessageBar) -> None:
        super().__init__()
        self.job: Job | None = None
        self._bar, self._warns = bar, True
        self._stage = widgets.note()
        self._progress = QProgressBar()
        self.cancel_button = widgets.button(tr("Cancel"), self.cancel, "/mTaskCancel.svg")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._stage)
        layout.addWidget(widgets.row(self._progress, self.cancel_button))
        self.hide()

    def new_job(
        self,
        on_success: Callable[[Any], None],
        handles: Callable[[str], bool] = lambda _: False,
        warns: bool = True,
    ) -> Job:
        """A job to run at once. An error is shown unless `handles` has dealt with it.

        Without `warns`, its warnings go only to the log.
        """
        self.job = job = Job()
        self._warns = warns
        feedback = job.feedback
        feedback.received.connect(self._on_event)
        feedback.progressChanged.connect(self._on_progress)
        job.ended.connect(self._on_end)
        job.succeeded.connect(on_success)
        job.failed.connect(
            lambda text: None if handles(text) else messages.fail(self._bar, text, feedback.log)
        )
        self._on_event({"event": "stage", "text": tr("Starting")})
        self.show()
        self.busy_changed.emit(True)
        return job

    def copy_command(self, algorithm: str, parameters: dict[str, Any], folder: str) -> None:
        """Put the algorithm's shell line on the clipboard. Layers with no file are exported into `folder`."""

        def copy(outputs: dict[str, Any]) -> None:
            QApplication.clipboard().setText(outputs["COMMAND"])
            messages.succeed(self._bar, tr("The command is on the clipboard."))

        self.new_job(copy).run_algorithm(algorithm, {**parameters, "COMMAND_FOLDER": folder})

    def cancel(self) -> None:
        """Cancel the job, if there is one."""
        if self.job is not None:
            self.job.cancel()

    def _on_event(self, event: dict[str, Any]) -> None:
        if event["event"] == "stage":
            self._stage.setText(event["text"])
            self._progress.setRange(0, 0)

    def _on_progress(self, percent: float) -> None:
        self._progress.setRange(0, 100)
        self._progress.setValue(round(percent))

    def _on_end(self) -> None:
        for text in self.job.feedback.warnings if self.job and self._warns else ():
            messages.warn(self._bar, text)
        self.job = None
        self.hide()
        self.busy_changed.emit(False)
