"""Short reads and transactions on a GeoPackage, which QGIS may be holding open as layers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import QgsProject, QgsVectorLayer

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.vectors import file_and_layer
from rs_detector_plugin.translation import tr

_FACTS_KEY = "RS_DETECTOR"


class GeoPackage:
    """An open connection. Get one from `reading` or `writing`."""

    def __init__(self, path: Path, flags: int) -> None:
        self.path = path
        self.dataset = self.call(
            gdal.OpenEx, str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR | flags, ["GPKG"]
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call GDAL and raise if it fails. Whether GDAL itself raises is not ours to set inside QGIS."""
        gdal.ErrorReset()
        try:
            result = function(*arguments)
            if gdal.GetLastErrorType() < gdal.CE_Failure:
                return result
            reason = gdal.GetLastErrorMsg()
        except RuntimeError as error:
            reason = str(error)
        text = tr(
            "Cannot use {0}: {1}. Check that it exists, is writable, and is not locked by another program."
        )
        raise PluginError(text.format(self.path, reason.rstrip(".")))

    def layer(self, name: str) -> Any:
        """OGR's layer, or None."""
        layers = (self.dataset.GetLayer(index) for index in range(self.dataset.GetLayerCount()))
        return next((layer for layer in layers if layer.GetName() == name), None)

    def query(self, sql: str) -> list[list[Any]]:
        result = self.call(self.dataset.ExecuteSQL, sql)
        if result is None:
            return []
        try:
            return [[row.GetField(index) for index in range(row.GetFieldCount())] for row in result]
        finally:
            self.dataset.ReleaseResultSet(result)

    def facts(self) -> dict[str, Any]:
        """What the plugin has noted in the file: image, model, classes, geometry, threshold and so on."""
        with suppress(TypeError, ValueError):
            return dict(json.loads(self.dataset.GetMetadataItem(_FACTS_KEY)))
        return {}

    def note(self, **facts: Any) -> None:
        self.call(self.dataset.SetMetadataItem, _FACTS_KEY, json.dumps({**self.facts(), **facts}))


@contextmanager
def reading(path: Path) -> Iterator[GeoPackage]:
    package = GeoPackage(path, gdal.OF_READONLY)
    try:
        yield package
    finally:
        package.dataset = None


@contextmanager
def writing(path: Path) -> Iterator[GeoPackage]:
    """One transaction: on the disk when the block ends, or not at all."""
    package = GeoPackage(path, gdal.OF_UPDATE)
    try:
        package.call(package.dataset.StartTransaction)
        try:
            yield package
        except BaseException:
            with suppress(RuntimeError):
                package.dataset.RollbackTransaction()
            raise
        package.call(package.dataset.CommitTransaction)
    finally:
        package.dataset = None


def project_layers(path: Path, *names: str) -> list[QgsVectorLayer]:
    """The open project's layers that show one of these tables of the file."""
    found = []
    for layer in QgsProject.instance().mapLayers().values():
        source = file_and_layer(layer) if isinstance(layer, QgsVectorLayer) else None
        if source and source[1] in names and path.exists() and source[0].samefile(path):
            found.append(layer)
    return found


def refresh(path: Path, *names: str) -> None:
    """Show in QGIS what has been written behind its back. Main thread only."""
    for layer in project_layers(path, *names):
        layer.reload()
        layer.updateExtents()
        layer.triggerRepaint()


def refuse_if_edited(path: Path, *names: str) -> None:
    for layer in project_layers(path, *names):
        if layer.isEditable():
            text = tr("The layer {0} is being edited. Save or discard the edits, and turn editing off.")
            raise PluginError(text.format(layer.name()))
