"""Keeps the map in step with a result whose edits follow each other quickly."""

from __future__ import annotations

from pathlib import Path

from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QObject, pyqtSlot

from rs_detector_plugin.layers import results


class Repainter(QObject):
    """Draws a result once more if it changed while the map was being drawn.

    QGIS cancels that drawing, but still caches the layers that it had finished, which show the old rows.
    """

    def __init__(self, parent: QObject, canvas: QgsMapCanvas) -> None:
        super().__init__(parent)
        self._is_drawing = False  # The canvas's own `isDrawing` is false as soon as it has cancelled.
        self._stale: set[Path] = set()
        canvas.renderStarting.connect(self._on_start)
        canvas.mapCanvasRefreshed.connect(self._on_drawn)
        results.signals.changed.connect(self._on_change)

    @pyqtSlot()
    def _on_start(self) -> None:
        self._is_drawing = True

    @pyqtSlot(object)
    def _on_change(self, path: Path) -> None:
        if self._is_drawing:
            self._stale.add(path)

    @pyqtSlot()
    def _on_drawn(self) -> None:
        self._is_drawing = False
        while self._stale:
            for layer in results.project_layers(self._stale.pop()):
                layer.triggerRepaint()
