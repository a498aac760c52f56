"""The user's decisions (`review`) and fully checked ground (`checked`), beside `detections` in one file.

A decision holds its own copy of the object, so it means the same after the detections are replaced.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr, osr
from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsRectangle, QgsWkbTypes

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import geopackage
from rs_detector_plugin.layers.results import CHECKED, REVIEW
from rs_detector_plugin.translation import tr

ACCEPTED, REJECTED, ADDED = "accepted", "rejected", "added"
_SAME_IOU = 0.5


@dataclass(frozen=True)
class Item:
    """A row of any of the layers. A detection that nobody has judged has no `decision`."""

    geometry: QgsGeometry
    class_name: str = ""
    score: float | None = None
    decision: str = ""
    fid: int | None = None

    def is_same_object(self, other: QgsGeometry, spacing: float) -> bool:
        """`spacing` is how near, in map units, two points are when they are one object."""
        if self.geometry.type() == QgsWkbTypes.GeometryType.PointGeometry:
            return self.geometry.distance(other.centroid()) <= spacing
        if not self.geometry.boundingBoxIntersects(other):
            return False
        shared = self.geometry.intersection(other).area()
        return shared >= _SAME_IOU * (self.geometry.area() + other.area() - shared)


Rows = Sequence[tuple[str, Item]]
"""Pairs of a table's name and a row."""


def create(path: Path, crs: QgsCoordinateReferenceSystem, geometry: str) -> bool:
    """Add the two layers, and the file itself, where they are missing. Returns whether any was."""
    is_new = not path.exists()
    try:
        dataset = (
            gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) if is_new else None
        )
    except RuntimeError as error:
        raise PluginError(tr("Cannot write {0}: {1}.").format(path, error)) from error
    if dataset is not None:
        _add_layers(dataset, [REVIEW, CHECKED], crs, geometry)  # GDAL cannot reopen a file with no layer.
        del dataset
    with geopackage.writing(path) as package:
        missing = [table for table in (REVIEW, CHECKED) if package.layer(table) is None]
        package.call(_add_layers, package.dataset, missing, crs, geometry)
    return is_new or bool(missing)


def _add_layers(
    dataset: Any, tables: Sequence[str], crs: QgsCoordinateReferenceSystem, geometry: str
) -> None:
    reference = osr.SpatialReference()
    wkt = crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT2_2019)
    reference.ImportFromWkt(wkt or 'LOCAL_CS["Undefined Cartesian SRS"]')
    for table in tables:
        kind = ogr.wkbPoint if table == REVIEW and geometry == "point" else ogr.wkbPolygon
        layer = dataset.CreateLayer(table, reference, kind)
        if table == REVIEW:
            for name, field_type in (
                ("class", ogr.OFTString),
                ("decision", ogr.OFTString),
                ("score", ogr.OFTReal),
            ):
                layer.CreateField(ogr.FieldDefn(name, field_type))
        layer.SyncToDisk()


def read(path: Path, table: str, box: QgsRectangle | None = None) -> list[Item]:
    """The rows of a table that touch a rectangle. A table that is not there has none."""
    with geopackage.reading(path) as package:
        layer = package.layer(table)
        if layer is not None and box is not None:
            layer.SetSpatialFilterRect(box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
        return [] if layer is None else package.call(list, _items(layer))


def _items(layer: Any) -> Iterator[Item]:
    for feature in layer:
        if feature.GetGeometryRef() is not None:
            geometry = QgsGeometry()
            geometry.fromWkb(bytes(feature.GetGeometryRef().ExportToIsoWkb()))
            values = feature.items()
            # A row that was drawn with QGIS's own tools has no decision.
            decision = values.get("decision") or (ADDED if layer.GetName() == REVIEW else "")
            yield Item(geometry, values.get("class") or "", values.get("score"), decision, feature.GetFID())


def change(path: Path, add: Rows, remove: Rows) -> list[tuple[str, Item]]:
    """Write one edit in one transaction. Returns the added rows with their ids, which undoing needs."""
    added = []
    with geopackage.writing(path) as package:
        for table, item in remove:
            package.query(f"DELETE FROM {table} WHERE fid = {int(item.fid or 0)}")  # nosec B608
        for table, item in add:
            layer = package.layer(table)
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(ogr.CreateGeometryFromWkb(bytes(item.geometry.asWkb())))
            if item.fid is not None:
                feature.SetFID(item.fid)
            if table == REVIEW:
                for name, value in (
                    ("class", item.class_name),
                    ("decision", item.decision),
                    ("score", item.score),
                ):
                    feature.SetField(name, value)
            package.call(layer.CreateFeature, feature)
            added.append((table, replace(item, fid=feature.GetFID())))
    return added
