"""Starting a review of an image, with or without detections."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path

from osgeo import ogr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsPointXY,
    QgsRectangle,
)

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import geopackage
from rs_detector_plugin.layers.ground import metres_per_unit
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW
from rs_detector_plugin.review import store
from rs_detector_plugin.review.cells import Grid, least_certain_first
from rs_detector_plugin.review.reviewer import Reviewer
from rs_detector_plugin.translation import tr

_CELL_PX = 256
_WEB_CELL_M = 50
_OBJECTS_ACROSS = 4
_MIN_CELL_PX = 16
_CLASSES = 'SELECT DISTINCT "class" FROM {0}'
_MEAN_WIDTH = "SELECT TOTAL(ST_MaxX(geom) - ST_MinX(geom)) / MAX(1, COUNT(*)) FROM detections"


@dataclass(frozen=True)
class Opened:
    reviewer: Reviewer
    shape: str
    classes: list[str]
    is_new: bool
    """Whether the review's layers were just made, and so have no style yet."""


def open_review(path: Path, image: Image, shape: str, cell_m: float, near: QgsPointXY) -> Opened:
    """`shape` serves a file that does not say its own. A `cell_m` of 0 leaves the size to the image."""
    facts, classes, has_detections, object_size = {}, [], False, 0.0
    if path.exists():
        with geopackage.reading(path) as package:
            facts = package.facts()
            tables = [table for table in (DETECTIONS, REVIEW) if package.layer(table) is not None]
            shape = _check_layers(package, tables, image, facts.get("geometry", shape))
            for table in tables:
                classes += [str(name) for [name] in package.query(_CLASSES.format(table)) if name]
            has_detections = DETECTIONS in tables
            if has_detections:
                [[object_size]] = package.query(_MEAN_WIDTH)
    is_new = store.create(path, image.crs, shape)
    with geopackage.writing(path) as package:
        package.note(image=image.id, geometry=shape)
    grid = Grid(image.extent, _cell_size(image, cell_m, object_size, near))
    order = itertools.chain(
        least_certain_first(path, grid) if has_detections else [], grid.outwards_from(near)
    )
    reviewer = Reviewer(path, grid, order, facts.get("spacing", 0.0))
    return Opened(reviewer, shape, list(dict.fromkeys([*facts.get("classes", []), *classes])), is_new)


def _check_layers(package: geopackage.GeoPackage, tables: list[str], image: Image, shape: str) -> str:
    """Returns the shape that the file's layers hold."""
    are_points = {ogr.GT_Flatten(package.layer(table).GetGeomType()) == ogr.wkbPoint for table in tables}
    if len(are_points) > 1:
        text = tr("{0} holds both points and boxes. Detect into another file, and review that.")
        raise PluginError(text.format(package.path.name))
    for table in tables:
        reference = package.layer(table).GetSpatialRef()
        has_crs = reference is not None and not reference.IsLocal() and "Undefined" not in reference.GetName()
        crs = QgsCoordinateReferenceSystem.fromWkt(
            reference.ExportToWkt(["FORMAT=WKT2_2018"]) if has_crs else ""
        )
        if crs.isValid() and image.crs.isValid() and not _agree(crs, image.crs, image.extent):
            text = tr("{0} is in another CRS than {1}. Choose the image that it was made from.")
            raise PluginError(text.format(package.path.name, image.name))
    if are_points == {True}:
        return "point"
    return "box" if are_points and shape == "point" else shape


def _agree(
    one: QgsCoordinateReferenceSystem, other: QgsCoordinateReferenceSystem, extent: QgsRectangle
) -> bool:
    """One CRS can be spelled in several ways, so compare where they put a point."""
    try:
        moved = QgsCoordinateTransform(one, other, QgsCoordinateTransformContext()).transform(extent.center())
    except QgsCsException:
        return False
    return moved.distance(extent.center()) <= 1e-6 * extent.width()


def _cell_size(image: Image, cell_m: float, object_size: float, near: QgsPointXY) -> tuple[float, float]:
    centre = near if image.extent.contains(near) else image.extent.center()
    along_x, along_y = metres_per_unit(image.crs, centre)
    pixel_m = image.pixel_size[0] * along_x if image.pixel_size else _WEB_CELL_M / _CELL_PX
    metres = cell_m or max(_CELL_PX * pixel_m, _OBJECTS_ACROSS * object_size * along_x)
    metres = max(metres, _MIN_CELL_PX * pixel_m)
    return metres / along_x, metres / along_y
