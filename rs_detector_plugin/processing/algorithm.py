"""What every algorithm has in common."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qgis.core import QgsProcessingAlgorithm, QgsProcessingException
from qgis.PyQt.QtGui import QIcon

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.settings import PLUGIN_FOLDER
from rs_detector_plugin.translation import tr


class Algorithm(QgsProcessingAlgorithm):
    """Its id is its class's name in lower case."""

    def name(self) -> str:
        return type(self).__name__.lower()

    def createInstance(self) -> Algorithm:
        return type(self)()

    def icon(self) -> QIcon:
        return QIcon(str(PLUGIN_FOLDER / "icon.svg"))


@contextmanager
def processing_errors() -> Iterator[None]:
    """Show a user's mistake with no traceback. Cancelling raises too, or qgis_process would exit with 0."""
    try:
        yield
    except PluginError as error:
        raise QgsProcessingException(str(error)) from None
    except Cancelled:
        raise QgsProcessingException(tr("Cancelled.")) from None
