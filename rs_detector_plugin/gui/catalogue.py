"""The list of models, which the Detect panel and the Fine-tune dialog share."""

from __future__ import annotations

from pathlib import Path

from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QObject, pyqtSignal

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.client.models import Card
from rs_detector_plugin.gui import messages
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.translation import tr


class Catalogue(QObject):
    """`cards` is empty until the backend has answered."""

    changed = pyqtSignal()
    renamed = pyqtSignal(str, str)
    """A model's old and new file. The new one is "" if the model was deleted."""

    def __init__(self, bar: QgsMessageBar) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self.bar = bar
        self._request = LatestRequest(self)
        self._request.failed.connect(
            lambda text: messages.warn(bar, tr("Cannot list the models.") + " " + text)
        )

    def refresh(self) -> None:
        """List the models again, in the background."""
        self._request.start(_list, self._take)

    def wait(self) -> None:
        """List the models now, if they have never been listed."""
        if not self.cards:
            self._request.stop()
            self._take(_list(JobFeedback()))

    def note_rename(self, old: str, new: str) -> None:
        """Let every choice of a model follow it to its new file."""
        if settings.LAST_MODEL.get() == Path(old).stem:
            settings.LAST_MODEL.set(Path(new).stem)
        self.renamed.emit(old, new)

    def _take(self, answer: tuple[list[Card], list[str]]) -> None:
        self.cards, warnings = answer
        for text in warnings:
            messages.warn(self.bar, text)
        self.changed.emit()


def _list(feedback: JobFeedback) -> tuple[list[Card], list[str]]:
    return models.catalogue(feedback), feedback.warnings
