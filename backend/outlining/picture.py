"""A surface as SAM sees it: red, green and blue, with square pixels, through windows at any zoom.

`picture_px` are the pixels at a zoom of 1, which are about the surface's own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from backend.geo.bands import choose_bands
from backend.geo.surface import Surface
from backend.geo.view import Patch, View
from backend.geometry.kinds import OUTLINE
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Floats, Shapes
from backend.modelfile.card import RGB
from backend.outlining.windows import SIDE_PX, Window
from backend.results.features import shapes_on_map


class Placement(NamedTuple):
    """`window_px` is `picture_px` times `scale`, less `corner`."""

    scale: Floats
    corner: Floats

    def to_window(self, picture_px: Floats) -> Floats:
        return picture_px * self.scale - self.corner

    def to_picture(self, window_px: Floats) -> Floats:
        return (window_px + self.corner) / self.scale


class Picture:
    """Raises `RSDetectorError` if the surface lacks the bands."""

    def __init__(self, surface: Surface, bands: Sequence[int] | None = None) -> None:
        sides_m = surface.georef.pixel_size_m
        self.surface = surface
        self.pixel_m = min(sides_m) if sides_m else None
        self._view = View(surface, choose_bands(surface, RGB, bands), self.pixel_m)
        self.size = (self._view.width, self._view.height)
        self.frame = shapely.box(0, 0, *self.size)

    def to_px(self, shapes: Shapes, crs: CRS | None) -> Shapes:
        """Shapes in `picture_px`. One that has no place in the surface's CRS becomes None."""
        placed = self.surface.georef.shapes_to_px(shapes, crs)
        xy, owners = shapely.get_coordinates(placed, return_index=True)
        placed[owners[~np.isfinite(xy).all(axis=1)]] = None
        return shapely.transform(placed, lambda xy: xy * self._view.scale)

    def to_map(self, outlines: Shapes, crs: CRS | None) -> Shapes:
        """Valid outlines in `crs`."""
        on_map = shapes_on_map(outlines, self.surface.georef, self._view.scale, crs)
        return shapely.orient_polygons(valid_polygons(on_map))

    def sizes(self, outlines: Shapes) -> dict[str, Floats]:
        """The size fields of outlines, in metres. There are none if the pixel size is unknown."""
        if self.pixel_m is None:
            return {}
        scale, measure = self._view.scale, self.surface.georef.measure
        return OUTLINE.sizes(OUTLINE.from_shapes(outlines), lambda a, b: measure(a / scale, b / scale))

    def read(self, window: Window) -> tuple[Patch, Placement]:
        """A window's pixels, and where they lie."""
        view = self._view.resized(window.zoom)
        placement = Placement(np.divide(view.scale, self._view.scale), np.array([window.x, window.y], float))
        return view.read(window.x, window.y, SIDE_PX, SIDE_PX), placement
