"""The Set up dialog."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from qgis.gui import QgsFileWidget, QgsMessageBar
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QApplication, QDialog, QLineEdit, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.setup import installer, interpreter, torch_build
from rs_detector_plugin.setup.diagnostics import diagnostics
from rs_detector_plugin.setup.installation import Installation, Status
from rs_detector_plugin.setup.trial import try_backend
from rs_detector_plugin.translation import tr


class SetupDialog(QDialog):
    became_ready = pyqtSignal()

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent, windowTitle=tr("Set up RS Detector"))
        self._training = False
        self._then: Callable[[], None] | None = None
        self._log: list[str] = []
        self._build: torch_build.TorchBuild | None = None
        self.bar = QgsMessageBar()
        self.text, self.outcome = widgets.note(), widgets.note()
        self.install_button = widgets.button("", self.install, "/mActionStart.svg")
        self.torch_button = widgets.button(tr("Add PyTorch…"), lambda: self.present(True))
        self.diagnostics_button = widgets.button(tr("Copy diagnostics"), self._copy_diagnostics)
        self.job_bar = JobBar(self.bar)
        self.job_bar.busy_changed.connect(self._update)
        self.python, self.wheels, self.index = QgsFileWidget(), QgsFileWidget(), QLineEdit()
        self._lay_out()
        self.resize(520, 260)

    def _lay_out(self) -> None:
        self.wheels.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        for widget, setting in ((self.python, settings.PYTHON), (self.wheels, settings.WHEELS)):
            widget.setFilePath(setting.stored())
            widget.fileChanged.connect(setting.set)
            widget.fileChanged.connect(self._update)
        self.index.setText(settings.INDEX.stored())
        self.index.setPlaceholderText("PyPI")
        self.index.textChanged.connect(settings.INDEX.set)
        self.advanced, more = widgets.folded(tr("Advanced"))
        more.addRow(tr("Use this Python"), self.python)
        more.addRow(tr("Folder of wheels"), self.wheels)
        more.addRow(tr("Package index"), self.index)
        layout = QVBoxLayout(self)
        for widget in (self.bar, self.text, self.outcome, self.job_bar, self.advanced):
            layout.addWidget(widget)
        layout.addStretch()
        close = widgets.button(tr("Close"), self.reject)
        layout.addWidget(widgets.row(self.diagnostics_button, self.torch_button, close, self.install_button))

    def require(self, training: bool, then: Callable[[], None]) -> None:
        """Call `then` now if the backend is ready, and else once the user has set it up."""
        status = interpreter.status(training)
        if status is Status.READY:
            then()
            return
        self.present(training)
        self._then = then
        if status is Status.OUTDATED and self.job_bar.job is None:
            self.install()

    def present(self, training: bool = False) -> None:
        if self.job_bar.job is None:
            self._training, self._then = training, None
        if training and self._build is None:
            job = Job(quiet=True)
            job.succeeded.connect(self._on_gpu)
            job.run_function(tr("Looking for a GPU"), torch_build.find_gpu)
        self._update()
        self.show()
        self.raise_()

    def _on_gpu(self, gpu: torch_build.Gpu | None) -> None:
        self._build = torch_build.choose_build(sys.platform, gpu)
        self._update()

    def _update(self) -> None:
        is_idle = self.job_bar.job is None
        status = interpreter.status(self._training)
        text, action = self._offer(status)
        self.text.setText(text)
        self.install_button.setText(action)
        self.install_button.setEnabled(is_idle)
        self.advanced.setEnabled(is_idle)
        lacks_torch = status is Status.READY and interpreter.status(True) is not Status.READY
        self.torch_button.setVisible(is_idle and lacks_torch)

    def _offer(self, status: Status) -> tuple[str, str]:
        """What to say, and the text of the main button."""
        if settings.PYTHON.get():
            return tr("RS Detector uses your own Python, {0}.").format(settings.PYTHON.get()), tr("Test")
        if status is Status.READY:
            return tr("The backend is installed in your QGIS profile."), tr("Reinstall")
        if status is Status.OUTDATED:
            return tr("The plugin has been upgraded, and its backend needs the same."), tr("Upgrade")
        if status is Status.BROKEN:
            return tr("The last set-up did not finish, or the Python that it used has gone."), tr("Repair")
        text = tr(
            "RS Detector runs its models in a backend of its own. It goes into your QGIS profile, and "
            "changes nothing else on this computer. Your imagery is never uploaded."
        )
        has_backend = interpreter.status() is Status.READY
        download, disk = (0, 0) if has_backend else (installer.DOWNLOAD_MB, installer.DISK_MB)
        if self._training:
            text = tr(
                "Fine-tuning and the GPU need PyTorch. It goes into your QGIS profile, beside the backend."
            )
            build = self._build or torch_build.pypi_build(sys.platform)
            download, disk = download + build.download_mb, disk + build.disk_mb
        sizes = tr("Download: about {0:,} MB. On disk: about {1:,} MB.").format(download, disk)
        return f"{text}\n\n{sizes}", tr("Install")

    def install(self) -> None:
        installation, own_python = Installation.of_profile(), settings.PYTHON.get()
        afresh = interpreter.status(self._training) is Status.READY
        training = self._training or (afresh and bool(installation.record().get("train")))

        def work(feedback: JobFeedback) -> str:
            if own_python:
                return try_backend(interpreter.checked_python(own_python), self._training, feedback)
            return installer.install(installation, training, feedback, afresh)

        self.bar.clearWidgets()
        widgets.say(self.outcome)
        job = self.job_bar.new_job(self._on_ready)
        job.failed.connect(lambda text: widgets.say(self.outcome, text))
        self._log = job.feedback.log
        job.run_function(tr("Set up RS Detector"), work)

    def _on_ready(self, outcome: Any) -> None:
        widgets.say(self.outcome, outcome)
        then, self._then = self._then, None
        self.became_ready.emit()
        if then is not None:
            self.accept()
            then()

    def _copy_diagnostics(self) -> None:
        QApplication.clipboard().setText(diagnostics(self._log))
        messages.succeed(self.bar, tr("The diagnostics are on the clipboard."))
