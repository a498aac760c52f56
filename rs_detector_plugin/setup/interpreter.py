"""Which Python runs the backend."""

from __future__ import annotations

import re
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin import settings
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime import server
from rs_detector_plugin.setup.installation import Installation, Status
from rs_detector_plugin.setup.installer import install
from rs_detector_plugin.translation import tr

_PYTHON_NAME = re.compile(r"python[\d.]*(\.exe)?", re.IGNORECASE)


def status(training: bool = False) -> Status:
    """A Python that the user names is the user's to keep up to date."""
    installation = Installation.of_profile()
    # Checking looks at every file of the backend, which is too slow for each key of a review. The process
    # started after a check, and is stopped before an install or an upgrade of the plugin.
    if settings.PYTHON.get() or (not training and server.runs_on(installation.python)):
        return Status.READY
    return installation.status(training)


def backend_python(feedback: QgsProcessingFeedback, training: bool = False) -> Path:
    """The user's own Python, or else the profile's, which is first upgraded if the plugin has been."""
    if settings.PYTHON.get():
        return checked_python(settings.PYTHON.get())
    installation = Installation.of_profile()
    if status(training) is Status.OUTDATED:
        install(installation, training, feedback)
    if status(training) is not Status.READY:
        part = tr("PyTorch is not installed yet.") if training else tr("The backend is not installed yet.")
        raise PluginError(
            part + " " + tr("Open Raster > RS Detector > Set up, or name a Python in RS_DETECTOR_PYTHON.")
        )
    return installation.python


def checked_python(text: str) -> Path:
    """Refuse what is plainly no Python, such as the QGIS program, without starting it."""
    python = Path(text).expanduser()
    if not python.is_file() or not _PYTHON_NAME.fullmatch(python.name):
        raise PluginError(
            tr(
                "{0} is not a Python program. In Raster > RS Detector > Set up, choose the python or "
                "python.exe of an environment that has rs-detector installed, or clear the setting."
            ).format(python)
        )
    return python
