"""Comparing and measuring shapes that are stored in map coordinates."""

import math

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from backend.geo.georef import Georef, reproject
from backend.geometry.kinds import ORIENTED, Geometry
from backend.geometry.matching import Pairs
from backend.geometry.objects import Objects
from backend.geometry.types import Bools, Floats, Shapes

SAME_IOU = 0.5
"""Boxes that overlap this much are one object."""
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
        # A box along a rotated raster's axes is turned on the map.
        self._fitted = ORIENTED if kind.has_size else kind
        self._origin = np.median(shapely.bounds(near)[:, :2], axis=0) if len(near) else np.zeros(2)
        self._scale = np.ones(2)
        if crs is not None and crs.is_geographic:
            self._scale = np.array([math.cos(math.radians(self._origin[1])), 1]) * _METRES_A_DEGREE
        self._distance = max(spacing * self._scale[0], 1e-6)

    def _objects(self, shapes: Shapes) -> Objects:
        return Objects.of(
            self._fitted.fit(shapely.transform(shapes, lambda xy: (xy - self._origin) * self._scale))
        )

    def pairs(self, a: Shapes, b: Shapes, rough: Bools | None = None) -> Pairs:
        """The pairs that can be one object. `detections` indexes `a`, and `labels` indexes `b`.

        A shape of `b` that `rough` marks also pairs with a box that overlaps it less, if each holds the
        other's centre. A model's box and a user's often differ that much.
        """
        if not len(a) or not len(b):
            return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        pairs = self._fitted.pairs(self._objects(a), self._objects(b), self._distance)
        if rough is None or not self._kind.has_size:
            return self._fitted.close_enough(pairs, SAME_IOU)
        one, other = a[pairs.detections], b[pairs.labels]
        are_centred = shapely.contains(one, shapely.centroid(other)) & shapely.contains(
            other, shapely.centroid(one)
        )
        least = np.where(rough[pairs.labels] & are_centred, _ROUGH_IOU, SAME_IOU)
        return pairs[pairs.closeness >= least - 1e-9]

    def reach(self, shapes: Shapes) -> Floats:
        """(N, 4): bounds that all the partners of each shape touch."""
        return shapely.bounds(shapes) + np.tile(self._distance / self._scale, 2) * [-1, -1, 1, 1]

    def sizes(self, shapes: Shapes) -> dict[str, Floats]:
        """The size fields of shapes. There are none without a CRS."""
        if self._crs is None or not len(shapes):
            return {}
        (x, y), (across, up) = self._origin, 1 / self._scale
        georef = Georef(Affine(across, 0, x, 0, up, y), self._crs, (0, 0))
        return self._kind.sizes(self._objects(shapes), georef.measure)
