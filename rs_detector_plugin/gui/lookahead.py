"""A background run of an algorithm that follows a form as it changes: a time estimate, or a label check."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from rs_detector_plugin.gui.job import LatestRequest

_SETTLE_MS = 500


class Lookahead(QObject):
    """`parameters` gives None while there is nothing to ask. An answer to an earlier form is never shown."""

    answered = pyqtSignal(dict, list)
    """The backend's last event of each kind, and its warnings."""
    failed = pyqtSignal(str)

    def __init__(
        self, parent: QObject, algorithm: str, parameters: Callable[[], dict[str, Any] | None]
    ) -> None:
        super().__init__(parent)
        self._algorithm, self._parameters = algorithm, parameters
        self._request = LatestRequest(self)
        self._request.failed.connect(self.failed)
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._ask)

    def ask_soon(self) -> None:
        self.stop()
        self._timer.start()

    def stop(self) -> None:
        self._timer.stop()
        self._request.stop()

    def _ask(self) -> None:
        parameters = self._parameters()
        if parameters is None:
            return
        events: dict[str, Any] = {}
        job = self._request.new_job(lambda _: self.answered.emit(events, warnings))
        warnings = job.feedback.warnings
        job.feedback.received.connect(lambda event: events.update({event["event"]: event}))
        job.run_algorithm(self._algorithm, parameters)
