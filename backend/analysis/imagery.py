"""Pictures of the imagery that a result was made on, for any rectangle of the map."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike
from PIL import Image
from pyproj import CRS

from backend.analysis.shapes import aspect
from backend.errors import RSDetectorError
from backend.geo.surface import Surface, open_surfaces
from backend.geo.view import View
from backend.geometry.types import Floats
from backend.labels.pictures import display_view
from backend.results.imagery import describe_imagery, find_imagery, is_same_imagery
from backend.results.record import Record

_MAX_READ_PX = 300_000_000
"""A raster with no overviews has to be read whole, so a larger one is not drawn behind the map."""


class Imagery:
    """The rasters that a result was made on. It is false if they are gone, or have changed since."""

    def __init__(self, result: Path, record: Record | None, crs: CRS | None) -> None:
        """Places will be given in `crs`."""
        self._crs = crs
        self._surfaces = _open(result, record) if record else []
        self._views = cache(_stretched_view)

    def __bool__(self) -> bool:
        return bool(self._surfaces)

    @property
    def is_quick_to_draw(self) -> bool:
        return 0 < sum(surface.width * surface.height for surface in self._surfaces) <= _MAX_READ_PX

    @property
    def is_striped(self) -> bool:
        return any(raster.is_striped for surface in self._surfaces for raster in surface.rasters)

    def square(self, centre: ArrayLike, side: float) -> Floats:
        """The bounds of a square on the ground, whose `side` is in the CRS's units along y."""
        x, y = np.asarray(centre)
        half = np.array([side / aspect(self._crs, y), side]) / 2
        return np.array([x, y, x, y]) + np.append(-half, half)

    def draw(self, bounds: Floats, size: tuple[int, int]) -> Image.Image:
        """A rectangle of the map, with north up."""
        picture = Image.new("RGB", size, "white")
        corners = shapely.points(bounds[[0, 3, 2, 3, 0, 1, 2, 1]].reshape(4, 2))
        for surface in self._surfaces:
            raster_px = shapely.get_coordinates(surface.georef.shapes_to_px(corners, self._crs))
            low, high = (
                raster_px.min(0).clip(0),
                np.minimum(raster_px.max(0), (surface.width, surface.height)),
            )
            if not (np.isfinite(raster_px).all() and (low < high).all()):
                continue
            view = self._views(surface).resized(min(size[0] / math.dist(*raster_px[:2]), 1))
            start, end = np.floor(low * view.scale).astype(int), np.ceil(high * view.scale).astype(int)
            patch = view.read(*start.tolist(), *(end - start).tolist())
            origin, right, down = raster_px[:3] * view.scale - start
            to_patch = np.column_stack([(right - origin) / size[0], (down - origin) / size[1], origin])
            pixels = Image.fromarray(np.dstack([patch.pixels, patch.valid * np.uint8(255)]))
            warped = pixels.transform(
                size, Image.Transform.AFFINE, to_patch.ravel().tolist(), Image.Resampling.BICUBIC
            )
            picture.paste(warped, mask=warped)
        return picture


def _open(result: Path, record: Record) -> list[Surface]:
    paths = find_imagery(record.imagery, result)
    if not paths:
        return []
    try:
        crs = record.options.get("crs")
        surfaces = open_surfaces(paths, crs if isinstance(crs, str) else None)
        now = describe_imagery([raster for surface in surfaces for raster in surface.rasters], result)
    except RSDetectorError:
        return []
    return surfaces if is_same_imagery(record.imagery, now) else []


def _stretched_view(surface: Surface) -> View:
    view = display_view(surface)
    _ = view.stretch  # Fitted now, it is shared by the view's resized copies.
    return view
