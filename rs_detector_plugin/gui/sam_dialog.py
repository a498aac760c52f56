"""Getting the model that turns boxes into outlines: a download that the user agrees to, or a folder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.gui import QgsFileWidget, QgsMessageBar
from qgis.PyQt.QtWidgets import QDialog, QGroupBox, QLabel, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.client import outlining
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.translation import tr


class SamDialog(QDialog):
    """Nothing is downloaded but by its Download button."""

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent, windowTitle=tr("Get the outlining model"))
        self._waiting: dict[object, Callable[[bool], None]] = {}
        self._status = LatestRequest(self)
        self._status.failed.connect(self._present)
        self.bar = QgsMessageBar()
        self.text, self.outcome = widgets.note(), widgets.note()
        self.job_bar = JobBar(self.bar)
        self.download_button = widgets.button(tr("Download"), self.download, "/mActionStart.svg")
        self.refuse_button = widgets.button(tr("Not now"), self.reject)
        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.setFilePath(settings.SAM_FOLDER.get())
        self.folder_button = widgets.button(tr("Use this folder"), self.use_folder)
        self._how_to_copy = widgets.note()
        self._lay_out()
        self.job_bar.busy_changed.connect(self._enable)
        self.folder.fileChanged.connect(self._enable)
        self.finished.connect(self._on_finished)
        self._enable()

    def _lay_out(self) -> None:
        offline = QGroupBox(tr("With no connection"))
        inner, layout = QVBoxLayout(offline), QVBoxLayout(self)
        inner.addWidget(self._how_to_copy)
        inner.addWidget(widgets.row(QLabel(tr("Model folder")), self.folder, self.folder_button))
        for widget in (self.bar, self.text, offline, self.outcome, self.job_bar):
            layout.addWidget(widget)
        layout.addStretch()
        layout.addWidget(widgets.row(self.refuse_button, self.download_button))
        self.setMinimumWidth(30 * self.fontMetrics().height())

    def require(self, caller: object, then: Callable[[bool], None]) -> None:
        """Tell `then` whether the model is there, after offering it to the user if it is not yet.

        A caller gets only the answer to its last question.
        """
        self._waiting[caller] = then
        if not self.isVisible():
            self._status.new_job(self._on_status).run_in_thread(outlining.status)

    def forget(self, caller: object) -> None:
        """Give a caller no answer. A download in progress goes on."""
        self._waiting.pop(caller, None)

    def _on_status(self, status: dict[str, Any]) -> None:
        if status["ready"]:
            self._answer(True)
        elif self._waiting:
            text = tr(
                "Turning boxes into outlines needs the model {name}, which does not come with the plugin.\n\n"
                "Download: {megabytes:,} MB, once, from {host}.\nLicence: {licence}.\n\n"
                "It runs on this computer, and your imagery is never uploaded. "
                "Everything else works without it."
            )
            how = tr(
                "On another computer, get the file model.safetensors of facebook/sam2.1-hiera-tiny from "
                "{host}. Copy it here, and choose its folder."
            )
            self.text.setText(text.format(**status))
            self._how_to_copy.setText(how.format(**status))
            self._present(status["problem"])

    def _present(self, error: str) -> None:
        widgets.say(self.outcome, error and f"⚠ {error}")
        self.show()
        self.resize(self.width(), max(self.height(), self.layout().totalHeightForWidth(self.width())))
        self.raise_()

    def download(self) -> None:
        """Fetch the model."""
        self._choose("outlining.download", "")

    def use_folder(self) -> None:
        """Check that the chosen folder holds the model, and use it from now on."""
        self._choose("outlining.status", self.folder.filePath())

    def _choose(self, request: str, folder: str) -> None:
        def succeed(_: object) -> None:
            settings.SAM_FOLDER.set(folder)
            self.accept()

        parameters = {"folder": folder} if folder else {}
        widgets.say(self.outcome)
        job = self.job_bar.new_job(succeed, handles=lambda _: True)
        job.failed.connect(self._present)
        job.run_in_thread(lambda feedback: ask(request, feedback, **parameters))

    def _enable(self) -> None:
        is_idle = self.job_bar.job is None
        self.download_button.setEnabled(is_idle)
        self.folder_button.setEnabled(is_idle and bool(self.folder.filePath()))

    def _on_finished(self, is_accepted: int) -> None:
        self.job_bar.cancel()
        self._answer(bool(is_accepted))

    def _answer(self, is_ready: bool) -> None:
        waiting, self._waiting = self._waiting, {}
        for then in waiting.values():
            then(is_ready)
