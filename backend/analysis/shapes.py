"""Areas on the map: cutting, converting and measuring them, and finding the points that lie in them."""

import math
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from backend.geo.georef import reproject
from backend.geometry.types import Bools, Floats, Ints, Shapes

_M2_PER_HA = 10_000
_PIECES_OF_AN_OUTLINE = 256
"""A straight edge in one CRS is a curve in another, so outlines are divided before they are converted."""


def polygonal(shapes: Any) -> Shapes:
    """Each shape as a multipolygon, without the lines and points that cutting may have left."""
    shapes = np.array(shapes, object, ndmin=1)
    parts, owners = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    kept = shapely.area(parts) > 0
    empty = np.full(len(shapes), shapely.MultiPolygon())
    return shapely.multipolygons(parts[kept], indices=owners[inner][kept], out=empty) if kept.any() else empty


def repaired(shapes: Any) -> Shapes:
    """As `polygonal`, for shapes that may be invalid or missing."""
    return polygonal(shapely.make_valid(shapes, method="structure"))


def cut(shapes: Shapes, area: shapely.Geometry) -> Shapes:
    """The part of each polygon that lies in `area`. Only those on its edge cost an overlay."""
    shapely.prepare(area)
    is_inside = shapely.covers(area, shapes)
    on_edge = ~is_inside & shapely.intersects(area, shapes)
    parts = np.where(is_inside, shapes, shapely.MultiPolygon())
    parts[on_edge] = polygonal(shapely.intersection(shapes[on_edge], area))
    return parts


def _divided(shapes: Shapes) -> Shapes:
    return shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / _PIECES_OF_AN_OUTLINE, 1e-12))


def convert_points(xy: Floats, source: CRS | None, target: CRS | None, near_x: float = 0.0) -> Floats:
    """Points in another CRS. Longitudes are written within 180 degrees of `near_x`."""
    xy = reproject(xy, source, target)
    if source is not None and target is not None and target.is_geographic:
        with np.errstate(invalid="ignore"):
            xy = xy - np.round((xy - near_x) / 360) * (360, 0)
    return np.where(np.isfinite(xy), xy, np.inf)  # A ring cannot close on NaN.


def _near_parts(areas: Shapes, source: CRS, target: CRS, near: shapely.Geometry) -> Shapes:
    """Leave out what is far from `near`, since the other side of the globe may be drawn across it."""
    low, high = shapely.bounds(near).reshape(2, 2)
    reach = (high - low).max()
    outline = reproject(
        shapely.get_coordinates(_divided(shapely.box(*(low - reach), *(high + reach)))), target, source
    )
    if not (reach and np.isfinite(outline).all()):
        return areas
    turns = np.zeros((1, 2))
    if source.is_geographic:
        outline[:, 0], turns = np.unwrap(outline[:, 0], period=360), np.outer([-360, 0, 360], [1, 0])
        if np.ptp(outline[:, 0]) > 180:  # It may go round a pole.
            return areas
    return cut(
        areas, shapely.multipolygons(shapely.box(*(outline.min(0) + turns).T, *(outline.max(0) + turns).T))
    )


def convert_areas(areas: Shapes, source: CRS | None, target: CRS | None, near: shapely.Geometry) -> Shapes:
    """Multipolygons in another CRS, as far as they lie around `near`, a shape in that CRS."""
    if source is None or target is None or near.is_empty or (source == target and not target.is_geographic):
        return areas
    if source != target:
        areas = _divided(_near_parts(areas, source, target, near))
    parts, owners = shapely.get_parts(areas, return_index=True)
    xy, part_of = shapely.get_coordinates(parts, return_index=True)
    xy = reproject(xy, source, target)
    has_place = np.bincount(part_of, ~np.isfinite(xy).all(axis=1), len(parts)) == 0
    xy = np.where(has_place[part_of, None], xy, 0)
    if target.is_geographic:
        # Each part stays in one piece across the antimeridian, and then moves as a whole.
        if not source.is_geographic:
            xy[:, 0] -= 360 * np.round((xy[:, 0] - xy[np.searchsorted(part_of, part_of), 0]) / 360)
        middles = np.bincount(part_of, xy[:, 0]) / np.bincount(part_of)
        xy[:, 0] -= 360 * np.round((middles[part_of] - near.centroid.x) / 360)
    converted = np.full(len(areas), shapely.MultiPolygon())
    if len(parts):
        shapely.multipolygons(shapely.set_coordinates(parts, xy), indices=owners, out=converted)
    return repaired(converted)


def hectares(areas: Shapes, crs: CRS | None) -> Floats:
    """Each polygon's area on the ellipsoid. Without a CRS there are no hectares, and this is NaN."""
    if crs is None:
        return np.full(len(areas), np.nan)
    geodetic, ellipsoid = crs.geodetic_crs, crs.get_geod()
    if geodetic is None or ellipsoid is None:  # a local site grid
        return shapely.area(areas) * crs.axis_info[0].unit_conversion_factor ** 2 / _M2_PER_HA
    parts, owners = shapely.get_parts(shapely.orient_polygons(_divided(areas)), return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    degrees = reproject(shapely.get_coordinates(rings), crs, geodetic)
    degrees = degrees * np.degrees(geodetic.axis_info[0].unit_conversion_factor)
    outlines = np.split(degrees, np.cumsum(shapely.get_num_coordinates(rings)))[:-1]
    signed = [ellipsoid.polygon_area_perimeter(*outline.T)[0] for outline in outlines]
    return np.abs(np.bincount(owners[part_of], signed, len(areas))) / _M2_PER_HA


def aspect(crs: CRS | None, y: float) -> float:
    """The length of a unit along x, in units along y. It is 1 unless the coordinates are degrees."""
    return max(math.cos(math.radians(y)), 1e-3) if crs is not None and crs.is_geographic else 1.0


def metres_per_unit(crs: CRS | None, near: shapely.Geometry) -> float:
    """The length on the ground of a unit along y, at the middle of a shape. It is 1 without a CRS."""
    if crs is None:
        return 1.0
    x, y = near.centroid.coords[0]
    step = near.envelope.length / 1000
    return (
        math.sqrt(hectares(shapely.box([x], y, x + step / aspect(crs, y), y + step), crs)[0] * _M2_PER_HA)
        / step
    )


class Points:
    """Objects' centres, indexed for finding those in an area. A million take no shapely geometry."""

    def __init__(self, xy: Floats) -> None:
        # A point on the line between two areas moves into exactly one of them.
        largest = np.abs(xy).max(initial=1, where=np.isfinite(xy))
        nudged = xy + 64 * np.spacing(largest) * np.array([1, 0.6180339887])
        self._order = np.argsort(nudged[:, 0])
        self._x, self._y = np.ascontiguousarray(nudged[self._order].T)

    def within(self, areas: Shapes) -> tuple[Ints, Ints]:
        """Every pair of an area's number and the row of a point in it."""
        parts, owners = shapely.get_parts(areas, return_index=True)
        rows = [np.empty(0, np.int64)]
        for part, (west, south, east, north) in zip(parts, shapely.bounds(parts), strict=True):
            start, end = np.searchsorted(self._x, (west, east))
            near = start + np.flatnonzero((self._y[start:end] >= south) & (self._y[start:end] <= north))
            shapely.prepare(part)
            rows.append(self._order[near[shapely.contains_xy(part, self._x[near], self._y[near])]])
        return np.repeat(owners, [len(found) for found in rows[1:]]), np.concatenate(rows)

    def inside(self, area: shapely.Geometry) -> Bools:
        """Whether each point lies in one area."""
        mask = np.zeros(len(self._order), bool)
        mask[self.within(np.array([area]))[1]] = True
        return mask
