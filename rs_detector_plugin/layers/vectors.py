"""Handing vector layers to the backend, whatever their state in QGIS."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeedback,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProviderRegistry,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.translation import tr

_PLAIN_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")


def bounds_of(box: QgsRectangle) -> list[float]:
    """A rectangle as the backend takes it."""
    return [box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()]


def to_wkb(geometry: QgsGeometry) -> str:
    """A shape as the backend takes it: WKB in hexadecimal."""
    return bytes(geometry.asWkb()).hex()


def from_wkb(text: str) -> QgsGeometry:
    """A shape that the backend sent."""
    geometry = QgsGeometry()
    geometry.fromWkb(bytes.fromhex(text))
    return geometry


def file_and_layer(layer: QgsVectorLayer) -> tuple[Path, str] | None:
    """The file behind a layer and the layer's name in it, which is "" if the source gives none."""
    if layer.providerType() != "ogr":
        return None
    parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    path = Path(parts.get("path") or "")
    return (path.absolute(), parts.get("layerName") or "") if path.is_file() else None


def plain_file(layer: QgsVectorLayer) -> str | None:
    """The backend's argument for a layer whose file holds just what QGIS shows, or else None."""
    found = file_and_layer(layer)
    if found is None or found[0].suffix.lower() not in _PLAIN_SUFFIXES:
        return None
    path, name = found
    provider = layer.dataProvider()
    has_options = layer.source().count("|") > bool(name)
    has_more_fields = layer.fields().names() != provider.fields().names()
    if (
        has_options
        or has_more_fields
        or layer.subsetString()
        or layer.isModified()
        or layer.crs() != provider.crs()
    ):
        return None
    if not name and path.suffix.lower() == ".gpkg":
        parts = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(str(path))
        if len(parts) != 1:
            return None  # QGIS shows the first layer, and the backend would have to guess.
        name = parts[0].name()
    return f"{path}|layername={name}" if name else str(path)


def write_features(
    path: Path,
    features: Iterable[QgsFeature],
    crs: QgsCoordinateReferenceSystem,
    fields: Sequence[QgsField],
    feedback: QgsFeedback,
) -> str:
    """Write a new GeoPackage with only these fields, and return the backend's argument for it."""
    kept = QgsFields()
    for field in fields:
        kept.append(field)
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = "GPKG", "UTF-8"
    # A field of the user's may be named fid. The backend reads all of the file, so it needs no index.
    options.layerOptions = ["FID=rs_detector_id", "SPATIAL_INDEX=NO"]
    writer = QgsVectorFileWriter.create(
        str(path), kept, QgsWkbTypes.Type.Unknown, crs, QgsCoordinateTransformContext(), options
    )
    names = kept.names()
    try:
        for feature in features:
            if feedback.isCanceled():
                raise Cancelled
            geometry = feature.geometry()
            geometry.convertToStraightSegment()
            copy = QgsFeature(kept)
            copy.setGeometry(geometry)
            copy.setAttributes([feature[name] for name in names])
            if writer.hasError() or not writer.addFeature(copy):
                raise PluginError(tr("Cannot write {0}: {1}.").format(path, writer.errorMessage()))
    finally:
        del writer
    return str(path)
