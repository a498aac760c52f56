"""A job's link with the panel that started it."""

from __future__ import annotations

from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import pyqtSignal


class JobFeedback(QgsProcessingFeedback):
    """Processing's feedback, which also passes on the backend's events and keeps a log."""

    received = pyqtSignal(dict)

    def __init__(self) -> None:
        super().__init__(False)
        self.log: list[str] = []
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.stop_requested = False
        """Unlike cancelling, stopping waits for the job to save and report what it has."""

    def setProgressText(self, text: str) -> None:
        self.received.emit({"event": "stage", "text": text})

    def pushInfo(self, text: str) -> None:
        self.log.append(text)

    def pushCommandInfo(self, text: str) -> None:
        self.log.append(text)

    def pushConsoleInfo(self, text: str) -> None:
        self.log.append(text)

    def pushWarning(self, text: str) -> None:
        self.log.append(text)
        self.warnings.append(text)

    def reportError(self, text: str, fatalError: bool = False) -> None:
        self.log.append(text)
        self.errors.append(text)
