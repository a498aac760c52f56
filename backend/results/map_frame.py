"""Comparing and measuring shapes that are stored in map coordinates."""

import math

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from backend.geo.georef import Georef, reproject
from backend.geometry.kinds import BOX, ORIENTED, Geometry
from backend.geometry.matching import Pairs
from backend.geometry.mixed import mixed_overlaps
from backend.geometry.objects import Objects
from backend.geometry.polygons import are_rectangles
from backend.geometry.types import Bools, Floats, Shapes

SAME_IOU = 0.5
"""Shapes that overlap this much are one object."""
_ROUGH_IOU = 0.2
_METRES_A_DEGREE = 111_320
_DEFAULT_SPACING_M = 5.0


def default_spacing(crs: CRS | None, y: float) -> float:
    """A spacing for points where no model gave one: a few metres, in the CRS's units along x, near `y`."""
    if crs is None:
        return _DEFAULT_SPACING_M
    if crs.is_geographic:
        return _DEFAULT_SPACING_M / _METRES_A_DEGREE / math.cos(math.radians(y))
    return _DEFAULT_SPACING_M / crs.axis_info[0].unit_conversion_factor


def is_same_crs(one: CRS | None, other: CRS | None, near: shapely.Geometry) -> bool:
    """One CRS can be spelled in several ways, so this compares where the two put a point."""
    spot = shapely.get_coordinates(near)[:1]
    return np.allclose(reproject(spot, one, other), spot, rtol=1e-8, atol=1e-7)


class MapFrame:
    """Coordinates that are square on the ground near some shapes: the CRS's own or, for degrees, metres."""

    def __init__(self, kind: Geometry, crs: CRS | None, spacing: float, near: Shapes) -> None:
        self._kind, self._crs = kind, crs
        self._origin = np.median(shapely.bounds(near)[:, :2], axis=0) if len(near) else np.zeros(2)
        self._scale = np.ones(2)
        if crs is not None and crs.is_geographic:
            self._scale = np.array([math.cos(math.radians(self._origin[1])), 1]) * _METRES_A_DEGREE
        self._distance = max(spacing * self._scale[0], 1e-6)

    def _local(self, shapes: Shapes) -> Shapes:
        return shapely.transform(shapes, lambda xy: (xy - self._origin) * self._scale)

    def pairs(self, a: Shapes, b: Shapes, rough: Bools | None = None) -> Pairs:
        """The pairs that can be one object. `detections` indexes `a`, and `labels` indexes `b`.

        A shape of `b` that `rough` marks also pairs with a shape that overlaps it less, if each surrounds the
        other's centre. A model's box and a user's often differ that much.
        """
        if not len(a) or not len(b):
            return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        if not self._kind.has_size:
            one, other = (self._kind.from_shapes(self._local(shapes)) for shapes in (a, b))
            return self._kind.pairs(one, other, self._distance)
        pairs = mixed_overlaps(self._local(a), self._local(b), _ROUGH_IOU)
        is_same = pairs.closeness >= SAME_IOU - 1e-9
        if rough is not None:
            doubtful = ~is_same & rough[pairs.labels]
            is_same[doubtful] = _are_centred(a[pairs.detections[doubtful]], b[pairs.labels[doubtful]])
        return pairs[is_same]

    def reach(self, shapes: Shapes) -> Floats:
        """(N, 4): bounds that all the partners of each shape touch."""
        return shapely.bounds(shapes) + np.tile(self._distance / self._scale, 2) * [-1, -1, 1, 1]

    def sizes(self, shapes: Shapes) -> dict[str, Floats]:
        """The size fields of shapes, or none without a CRS. An outline among boxes has its true area."""
        if self._crs is None or not len(shapes):
            return {}
        # A box along a rotated raster's axes is turned on the map.
        fitted = ORIENTED if self._kind is BOX else self._kind
        sizes = self._kind.sizes(fitted.from_shapes(self._local(shapes)), self._measure)
        if self._kind.has_size and not self._kind.has_outline:
            sizes["area_m2"] = np.where(are_rectangles(shapes), sizes["area_m2"], self.areas(shapes).round(6))
        return sizes

    def areas(self, shapes: Shapes) -> Floats:
        """Each shape's area in square metres, from the scale at its own place. NaN without a CRS."""
        if self._crs is None or not len(shapes):
            return np.full(len(shapes), np.nan)
        corners = (shapely.bounds(shapes).reshape(-1, 2, 2) - self._origin) * self._scale
        squares = Objects.of(np.column_stack([corners.mean(axis=1), np.tile([10, 10, 0], (len(shapes), 1))]))
        scale = BOX.sizes(squares, self._measure)["area_m2"] / squares.areas
        return shapely.area(shapes) * self._scale.prod() * scale

    def _measure(self, starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
        (x, y), (across, up) = self._origin, 1 / self._scale
        return Georef(Affine(across, 0, x, 0, up, y), self._crs, (0, 0)).measure(starts, ends)


def _are_centred(a: Shapes, b: Shapes) -> Bools:
    """Row by row, whether each surrounds the other's centre. That of a concave shape may lie outside it."""
    return shapely.contains(shapely.convex_hull(a), shapely.centroid(b)) & shapely.contains(
        shapely.convex_hull(b), shapely.centroid(a)
    )
