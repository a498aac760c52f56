"""Keeping arrays of polygons valid and clean."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from backend.geometry.types import Bools, Floats, Ints, Shapes

EMPTY = shapely.Polygon()
LEAST_PART_SHARE = 0.08
"""A part is a speck if it has less than this share of the area of its outline's largest part."""
_POLYGON, _MULTIPOLYGON = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON


def valid_polygons(shapes: Shapes) -> Shapes:
    """Each shape as a valid Polygon or MultiPolygon. One that has no area becomes an empty Polygon."""
    shapes = np.array(shapes, object)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return only_polygons(shapes)


def only_polygons(shapes: Shapes) -> Shapes:
    """Valid shapes without the lines and points that an overlay leaves where two polygons touch."""
    shapes = shapes.copy()
    types = shapely.get_type_id(shapes)
    for row in np.flatnonzero((types != _POLYGON) & (types != _MULTIPOLYGON)):
        parts = shapely.get_parts(shapely.get_parts(shapes[row]))
        parts = parts[shapely.area(parts) > 0]
        shapes[row] = shapely.union_all(parts) if len(parts) else EMPTY
    return shapes


def clipped(shapes: Shapes, frames: Floats) -> Shapes:
    """The part of each valid polygon within bounds, (4,) or (N, 4), whose sides may be at infinity."""
    bounds, frames = shapely.bounds(shapes), np.broadcast_to(frames, (len(shapes), 4))
    cut = ((bounds[:, :2] < frames[:, :2]) | (bounds[:, 2:] > frames[:, 2:])).any(axis=1)
    near = frames[cut].clip(np.tile(bounds[cut, :2], 2) - 1, np.tile(bounds[cut, 2:], 2) + 1)
    shapes = shapes.copy()
    shapes[cut] = only_polygons(shapely.intersection(shapes[cut], shapely.box(*near.T)))
    return shapes


def without_specks(shapes: Shapes, least_area: ArrayLike) -> Shapes:
    """Valid polygons without their parts that are under `least_area`, or tiny beside the largest part."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    areas, least = shapely.area(parts), np.full(len(shapes), least_area, np.float64)
    np.maximum.at(least, owners, LEAST_PART_SHARE * areas)
    kept = areas >= least[owners]
    return from_parts(parts[kept], owners[kept], len(shapes))


def from_parts(parts: Shapes, owners: Ints, count: int) -> Shapes:
    """`count` shapes from their polygons. A shape with none is an empty Polygon."""
    shapes = np.full(count, EMPTY, object)
    alone = np.bincount(owners, minlength=count)[owners] == 1
    shapes[owners[alone]] = parts[alone]
    if not alone.all():
        rows = np.flatnonzero(~alone)[np.argsort(owners[~alone], kind="stable")]
        shapely.multipolygons(parts[rows], indices=owners[rows], out=shapes)
    return shapes


def as_multipolygons(shapes: Shapes) -> Shapes:
    """Each Polygon as a MultiPolygon of one part, as a layer of outlines stores it."""
    shapes = shapes.copy()
    single = np.flatnonzero(shapely.get_type_id(shapes) == _POLYGON)
    if len(single):
        shapely.multipolygons(shapes[single], indices=single, out=shapes)
    return shapes


def without_lone_multipolygons(shapes: Shapes) -> Shapes:
    """Each MultiPolygon of one part as that Polygon."""
    shapes = shapes.copy()
    lone = (shapely.get_type_id(shapes) == _MULTIPOLYGON) & (shapely.get_num_geometries(shapes) == 1)
    shapes[lone] = shapely.get_geometry(shapes[lone], 0)
    return shapes


def are_rectangles(shapes: Shapes) -> Bools:
    """Which shapes are boxes, at any angle. Any parallelogram counts, since a box is one in degrees."""
    found = (shapely.get_num_coordinates(shapes) == 5) & (shapely.get_dimensions(shapes) == 2)
    a, b, c, d, _ = shapely.get_coordinates(shapes[found]).reshape(-1, 5, 2).transpose(1, 0, 2)
    found[found] = np.hypot(*(a - b + c - d).T) <= 0.01 * np.hypot(*(c - a).T)
    return found
