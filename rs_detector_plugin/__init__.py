"""RS Detector's QGIS plugin. It imports only qgis, osgeo and the standard library."""

from typing import Any


def classFactory(iface: Any) -> Any:
    """QGIS's entry point. `iface` is None under qgis_process."""
    from rs_detector_plugin.plugin import Plugin

    return Plugin(iface)
