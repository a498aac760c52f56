"""The project's layers that show a result file. The backend alone reads and writes the file's rows."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsDataProvider,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.image import digest_of
from rs_detector_plugin.layers.vectors import file_and_layer
from rs_detector_plugin.translation import tr

DETECTIONS, CANDIDATES, REVIEW, CHECKED = "detections", "candidates", "review", "checked"
EDITED = (DETECTIONS, CANDIDATES, REVIEW, CHECKED)
"""The layers that an edit, a move of the slider or a rerun may write."""

Summary = dict[str, Any]
"""The reply of the request `result.describe`: the file's record, its `counts` and its imagery's `sources`."""


class _Signals(QObject):
    changed = pyqtSignal(object)
    """The path of a result whose rows have changed."""


signals = _Signals()


def package_of(layer: QgsMapLayer | None, *names: str) -> Path | None:
    """The GeoPackage behind a layer, if the layer is one of these tables or, with none named, any table."""
    source = file_and_layer(layer) if isinstance(layer, QgsVectorLayer) else None
    is_wanted = source and (not names or source[1] in names) and source[0].suffix.lower() == ".gpkg"
    return source[0] if source and is_wanted else None


def uri(path: Path, name: str) -> str:
    """A table as QGIS and the backend name it."""
    return f"{path}|layername={name}"


def project_results() -> list[Path]:
    """The result files that the project shows, those with a review on show first."""
    layers = QgsProject.instance().mapLayers().values()
    paths = (package_of(layer, name) for name in (REVIEW, DETECTIONS) for layer in layers)
    return list(dict.fromkeys(filter(None, paths)))


def project_layers(path: Path, *names: str) -> list[QgsVectorLayer]:
    """The open project's layers that show these tables of the file or, with none named, any."""
    layers = QgsProject.instance().mapLayers().values() if path.exists() else ()
    return [layer for layer in layers if (source := package_of(layer, *names)) and source.samefile(path)]


def refresh(path: Path, fields_changed: bool = False) -> None:
    """Show in QGIS what the backend has written. Main thread only."""
    for layer in project_layers(path):
        if fields_changed and not layer.isEditable():  # A reload keeps the fields, geometry type and CRS.
            had_crs = layer.crs().isValid()
            layer.setDataSource(layer.source(), layer.name(), "ogr", QgsDataProvider.ProviderOptions())
            if not had_crs and not layer.crs().authid():  # GeoPackage's stand-in for no CRS fits no map.
                layer.setCrs(QgsCoordinateReferenceSystem())
        layer.reload()
        layer.updateExtents()
        layer.triggerRepaint()
    signals.changed.emit(path)


def take_changes(path: Path, reply: dict[str, Any]) -> None:
    """`refresh`, if a reply says that its request changed the file."""
    if reply["rows_changed"] or reply["fields_changed"]:
        refresh(path, reply["fields_changed"])


def describe(path: Path) -> Summary:
    """Bring a result up to date, and say what it holds. Main thread only."""
    summary = ask("result.describe", path=path)
    take_changes(path, summary)
    return summary


def refuse_if_edited(path: Path) -> None:
    """QGIS's unsaved edits would be lost, or saved over the wrong rows."""
    for layer in project_layers(path, *EDITED):
        if layer.isEditable():
            text = tr("The layer {0} is being edited. Save or discard the edits, and turn editing off.")
            raise PluginError(text.format(layer.name()))


def project_images() -> list[QgsRasterLayer]:
    """The project's raster layers."""
    return [x for x in QgsProject.instance().mapLayers().values() if isinstance(x, QgsRasterLayer)]


def file_of(layer: QgsRasterLayer) -> Path | None:
    """The file behind a raster layer, with links followed."""
    is_file = layer.providerType() == "gdal" and os.path.isfile(layer.source())  # noqa: PTH113 (long URLs)
    return Path(layer.source()).resolve() if is_file else None


def images_of(summary: Summary) -> list[QgsRasterLayer]:
    """The project's layers for the imagery that a result was made on, one for each image."""
    sources = {Path(source).resolve() for source in summary["sources"]}
    layers: dict[str, QgsRasterLayer] = {}
    for layer in project_images():
        if (
            layer.id() == summary["layer_id"]
            or file_of(layer) in sources
            or (summary["digests"] and digest_of(layer.source()) in summary["digests"])
        ):
            layers.setdefault(layer.source(), layer)
    return list(layers.values())
