"""Applies a review again as soon as the user saves edits that were made with QGIS's own tools."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import QgsMapLayer, QgsProject
from qgis.PyQt.QtCore import QObject, pyqtSlot

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.layers import results
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr


class HandEdits(QObject):
    """Watches every result layer of the project, for as long as it lives."""

    def __init__(self) -> None:
        super().__init__()
        QgsProject.instance().layersAdded.connect(self._watch)
        self._watch(QgsProject.instance().mapLayers().values())

    def _watch(self, layers: Iterable[QgsMapLayer]) -> None:
        for layer in layers:
            if results.package_of(layer, *results.EDITED):
                layer.editingStopped.connect(self._apply)

    @pyqtSlot()
    def _apply(self) -> None:
        path = results.package_of(self.sender())
        if path is None or interpreter.status() is not Status.READY:
            return
        if not any(layer.isEditable() for layer in results.project_layers(path, *results.EDITED)):
            job = Job(quiet=True)
            job.succeeded.connect(lambda summary: results.refresh(path, summary["fields_changed"]))
            job.run_function(
                tr("Review"), lambda feedback: ask("result.describe", feedback, path=path, was_edited=True)
            )
