"""Where a raster's pixels lie on the map.

`raster_px` is (column, row), continuous, from the outer corner of the first pixel. `map_xy` is (easting,
northing) or (longitude, latitude) in the raster's CRS. Both are arrays of shape (..., 2).
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError, ProjError
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer

from backend.errors import RSDetectorError
from backend.geometry.types import Floats, Shapes

UNREFERENCED = Affine(1, 0, 0, 0, -1, 0)
"""Where QGIS draws an image that has no georeferencing."""


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS:
    """The horizontal part of a CRS given as an authority code, WKT or a PROJ string."""
    try:
        crs = CRS.from_user_input(text)
    except CRSError:
        raise RSDetectorError(
            f"{text[:80]} is not a known CRS. Give a code such as EPSG:32633, or WKT."
        ) from None
    return crs.to_2d() if crs.is_compound else crs


@lru_cache(maxsize=64)
def transformer(source: CRS, target: CRS) -> Transformer:
    """A transformation between two CRSs, in x, y order."""
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise RSDetectorError(
            f"Coordinates in {source.name} cannot be converted to {target.name}. Put all inputs in one CRS."
        ) from None


@lru_cache(maxsize=64)
def _datum(crs: CRS) -> tuple[CRS | None, Geod | None]:
    return crs.geodetic_crs, crs.get_geod()


def reproject(map_xy: Floats, source: CRS | None, target: CRS | None) -> Floats:
    """Convert coordinates. As in QGIS, they stay as they are where either side has no CRS."""
    if source is None or target is None or source == target:
        return map_xy
    return np.stack(transformer(source, target).transform(map_xy[..., 0], map_xy[..., 1]), axis=-1)


def apply_affine(transform: Affine, points: Floats) -> Floats:
    a, b, c, d, e, f = tuple(transform)[:6]
    x, y = points[..., 0], points[..., 1]
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)


def _near_longitude(longitudes: Floats, centre: float) -> Floats:
    """The same meridians, written within 180 degrees of `centre`."""
    with np.errstate(invalid="ignore"):
        return longitudes - 360 * np.round((longitudes - centre) / 360)


class Georef:
    """An affine grid of `size` (width, height) pixels.

    `stated_pixel_m` is the size of a pixel as the user gave it. It counts only where there is no CRS.
    """

    def __init__(
        self, transform: Affine, crs: CRS | None, size: tuple[int, int], stated_pixel_m: float | None = None
    ) -> None:
        self.stated_pixel_m = stated_pixel_m
        self.transform = transform
        self.crs = crs
        self.size = size

    def to_map(self, raster_px: ArrayLike) -> Floats:
        return apply_affine(self.transform, np.asarray(raster_px, np.float64))

    def to_px(self, map_xy: ArrayLike) -> Floats:
        points = np.array(map_xy, np.float64)
        if self.crs is not None and self.crs.is_geographic:
            points[..., 0] = _near_longitude(points[..., 0], self.to_map(np.divide(self.size, 2))[0])
        with np.errstate(invalid="ignore"):
            return self._invert(points)

    def _invert(self, map_xy: Floats) -> Floats:
        return apply_affine(~self.transform, map_xy)

    def shapes_to_px(self, shapes: Shapes, crs: CRS | None) -> Shapes:
        """Move geometries from `crs` onto the grid. One that cannot be placed gets non-finite coordinates."""

        def place(xy: Floats) -> Floats:
            raster_px = self.to_px(reproject(xy, crs, self.crs))
            return np.where(np.isnan(raster_px), np.inf, raster_px)  # a ring cannot close on NaN

        return shapely.transform(shapes, place)

    def measure(self, start_px: Floats, end_px: Floats) -> tuple[Floats, Floats]:
        """Length in metres, and azimuth in degrees from true north, of N segments.

        Needs a CRS or a stated pixel size. With the latter, north is the top of the image.
        """
        if self.crs is None:
            if self.stated_pixel_m is None:
                raise ValueError("a raster with no CRS and no pixel size has no lengths in metres")
            right, down = (end_px - start_px).T * self.stated_pixel_m
            return np.hypot(right, down), np.degrees(np.arctan2(right, -down))
        start, end = self.to_map(start_px), self.to_map(end_px)
        geodetic, ellipsoid = _datum(self.crs)
        if geodetic is None or ellipsoid is None:  # a local site grid
            east, north = (end - start).T * self.crs.axis_info[0].unit_conversion_factor
            return np.hypot(east, north), np.degrees(np.arctan2(east, north))
        degrees_per_unit = np.degrees(geodetic.axis_info[0].unit_conversion_factor)
        start, end = (reproject(xy, self.crs, geodetic) * degrees_per_unit for xy in (start, end))
        azimuth, _, length = ellipsoid.inv(*start.T, *end.T)
        return np.asarray(length), np.asarray(azimuth)

    @cached_property
    def pixel_size_m(self) -> tuple[float, float] | None:
        """The length of the central pixel along a row and along a column, or None if that is unknown."""
        if self.crs is None and self.stated_pixel_m is None:
            return None
        across, down = self.pixel_sizes_m(np.divide([self.size], 2))[0].tolist()
        return across, down

    def pixel_sizes_m(self, raster_px: Floats) -> Floats:
        """(N, 2): the length of a pixel along a row and along a column, at each of N points."""
        centres, half = np.repeat(raster_px, 2, axis=0), np.tile(np.eye(2) / 2, (len(raster_px), 1))
        return self.measure(centres - half, centres + half)[0].reshape(-1, 2)

    def window(self, origin_px: ArrayLike, size: tuple[int, int]) -> "Georef":
        """The same affine grid, from another pixel and of another size."""
        a, b, _, d, e, _ = tuple(self.transform)[:6]
        x, y = self.to_map(origin_px).tolist()
        return Georef(Affine(a, b, x, d, e, y), self.crs, size, self.stated_pixel_m)


class ControlPointGeoref(Georef):
    """A grid placed by ground control points, through the polynomial that GDAL and QGIS draw it with."""

    def __init__(
        self,
        points: Sequence[GroundControlPoint],
        crs: CRS | None,
        size: tuple[int, int],
        stated_pixel_m: float | None = None,
    ) -> None:
        raster_px = np.array([(point.col, point.row, 1) for point in points])
        map_xy = np.array([(point.x, point.y) for point in points], np.float64)
        if crs is not None and crs.is_geographic:
            map_xy[:, 0] = _near_longitude(map_xy[:, 0], map_xy[0, 0])
        super().__init__(Affine(*np.linalg.lstsq(raster_px, map_xy)[0].T.ravel()), crs, size, stated_pixel_m)
        self._points = [
            GroundControlPoint(p.row, p.col, x, y) for p, (x, y) in zip(points, map_xy, strict=True)
        ]
        self._polynomial = GCPTransformer(self._points)

    def __reduce__(self) -> tuple[Any, ...]:
        """GDAL's transformer cannot be sent to a cluster, so it is fitted again there."""
        return type(self), (self._points, self.crs, self.size, self.stated_pixel_m)

    def to_map(self, raster_px: ArrayLike) -> Floats:
        points = np.asarray(raster_px, np.float64)
        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        return np.column_stack(self._polynomial.xy(rows, columns, offset="ul")).reshape(points.shape)

    def _invert(self, map_xy: Floats) -> Floats:
        # GDAL fits its inverse separately, so that one misses by pixels. Iterate on the forward polynomial.
        raster_px = goal = super()._invert(map_xy)
        for _ in range(12):
            raster_px = raster_px + goal - super()._invert(self.to_map(raster_px))
        return raster_px
