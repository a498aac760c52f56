"""The plugin's life in QGIS. Under qgis_process there is only the Processing provider."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QCoreApplication

from rs_detector_plugin.processing.provider import Provider
from rs_detector_plugin.runtime.process import end_all
from rs_detector_plugin.translation import install_translator


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._translator = install_translator()
        self._provider: Provider | None = None
        self.desktop: Any = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        from rs_detector_plugin.gui.desktop import Desktop

        self.initProcessing()
        self.desktop = Desktop(self._iface)

    def unload(self) -> None:
        """QGIS also calls this as it closes."""
        if self.desktop is not None:
            self.desktop.remove()
            self.desktop = None
        end_all()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
        if self._translator is not None:
            QCoreApplication.removeTranslator(self._translator)
