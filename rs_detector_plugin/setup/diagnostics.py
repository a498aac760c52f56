"""A plain-text account of this computer's set-up, to paste into a bug report."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal
from qgis.core import Qgis
from qgis.PyQt.QtCore import QT_VERSION_STR

from rs_detector_plugin import settings
from rs_detector_plugin.runtime.environment import child_environment
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.setup import pythons
from rs_detector_plugin.setup.installation import Installation

_LOG_LINES = 150


def diagnostics(log: Sequence[str]) -> str:
    """It holds no credentials, and the home folder is written as ~."""
    installation = Installation.of_profile()
    proxies = {value for name, value in child_environment().items() if name.lower() == "https_proxy"}
    chosen = (settings.PYTHON, settings.WHEELS, settings.INDEX, settings.TORCH_INDEX)
    lines = [
        f"RS Detector {settings.version()}",
        f"QGIS {Qgis.QGIS_VERSION}, Qt {QT_VERSION_STR}, GDAL {gdal.__version__}",
        f"Python {platform.python_version()} on {platform.platform()}",
        f"Pythons found: {', '.join(str(path) for path in pythons.candidates())}",
        f"Backend: {installation.status().name}; training: {installation.status(True).name}",
        f"Folder: {installation.folder}",
        f"Record: {installation.record()}",
        f"Proxy: {' '.join(proxies)}",
        *(f"{setting.key}: {setting.get()}" for setting in chosen),
        "",
        *log[-_LOG_LINES:],
    ]
    return redact("\n".join(lines)).replace(str(Path.home()), "~")
