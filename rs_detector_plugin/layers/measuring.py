"""Map units and metres."""

from __future__ import annotations

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsDistanceArea,
    QgsPointXY,
    QgsRasterLayer,
)


def measurer(crs: QgsCoordinateReferenceSystem) -> QgsDistanceArea:
    """Measures on the ellipsoid, so that degrees, feet and Web Mercator all give true metres."""
    measure = QgsDistanceArea()
    measure.setSourceCrs(crs, QgsCoordinateTransformContext())
    measure.setEllipsoid(crs.ellipsoidAcronym() or "WGS84")
    return measure


def metres_per_unit(crs: QgsCoordinateReferenceSystem, at: QgsPointXY) -> tuple[float, float]:
    """The length in metres of one unit along x and along y. It is 1 where that cannot be known."""
    if not crs.isValid():
        return 1.0, 1.0
    step = 1e-5 if crs.isGeographic() else 1.0
    measure = measurer(crs)
    try:
        along_x = measure.measureLine(at, QgsPointXY(at.x() + step, at.y())) / step
        along_y = measure.measureLine(at, QgsPointXY(at.x(), at.y() + step)) / step
    except QgsCsException:
        return 1.0, 1.0
    return (along_x, along_y) if along_x > 0 and along_y > 0 else (1.0, 1.0)


def pixel_metres(layer: QgsRasterLayer) -> float | None:
    """The longer side of a pixel, or of a web layer's finest. None where there is no CRS to tell."""
    if not layer.crs().isValid() or not layer.isValid():
        return None
    finest = min(layer.dataProvider().nativeResolutions(), default=0)
    sides = zip(pixel_size(layer) or (finest, finest), metres_per_unit(layer.crs(), layer.extent().center()))
    return max(side * metres for side, metres in sides) or None


def pixel_size(layer: QgsRasterLayer) -> tuple[float, float] | None:
    """In map units. A web service has no pixels of its own."""
    if layer.providerType() == "wms" or layer.width() <= 0 or layer.height() <= 0:
        return None
    return layer.extent().width() / layer.width(), layer.extent().height() / layer.height()
