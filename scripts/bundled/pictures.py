"""Labelled imagery in memory, at the resolution of `tree-crowns`, and its way to and from scenes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy.ndimage import binary_opening

from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.geometry.types import Bools, Floats, Pixels
from backend.labels.scene import Scene, scaled
from scripts.bundled.open_data import WORK

PIXEL_M = 0.15
_FOLIAGE_CELL_PX = 4


@dataclass(frozen=True)
class Picture:
    """`boxes` (N, 4) are the bounds of all the crowns in the area `known`."""

    pixels: Pixels
    boxes: Floats
    known: shapely.Geometry

    @classmethod
    def of(cls, scene: Scene, zoom: float | None = None) -> Self:
        """A scene at `PIXEL_M` or, with `zoom`, at a scale that is not its true one."""
        view = View(scene.surface, (1, 2, 3), None if zoom else PIXEL_M, zoom or 1)
        boxes = shapely.bounds(scaled(scene.shapes, view.scale)).reshape(-1, 4)
        known = shapely.transform(scene.labelled_area, lambda xy: xy * view.scale)
        return cls(view.read(0, 0, view.width, view.height).pixels, boxes, known)

    @classmethod
    def treeless(cls, pixels: Pixels) -> Self:
        return cls(pixels, np.empty((0, 4)), shapely.box(0, 0, *pixels.shape[1::-1]))

    @property
    def frame(self) -> shapely.Polygon:
        return shapely.box(0, 0, *self.pixels.shape[1::-1])

    def window(self, side: int, rng: np.random.Generator) -> Self:
        """A random square, or as much of one as there is. A crown that it cuts keeps its whole box."""
        size = np.minimum(side, self.pixels.shape[1::-1])
        x, y = rng.integers(np.subtract(self.pixels.shape[1::-1], size) + 1)
        boxes, frame = self.boxes - (x, y, x, y), shapely.box(0, 0, *size)
        return replace(
            self,
            pixels=self.pixels[y : y + size[1], x : x + size[0]],
            boxes=boxes[shapely.intersects(frame, shapely.box(*boxes.T))],
            known=shapely.transform(self.known, lambda xy: xy - (x, y)).buffer(0) & frame,
        )

    def with_crowns(self, boxes: Floats) -> Self:
        """With more crowns, whose boxes count as known."""
        known = shapely.union_all([self.known, *shapely.box(*boxes.T)]) & self.frame
        return replace(self, boxes=np.vstack([self.boxes, boxes]), known=known)

    def without_foliage(self, least_green: float) -> shapely.Geometry:
        """Where green exceeds the mean of red and blue by less than `least_green`, of 255."""
        cell = _FOLIAGE_CELL_PX
        height, width = np.floor_divide(self.pixels.shape[:2], cell)
        cells = self.pixels[: height * cell, : width * cell].reshape(height, cell, width, cell, 3)
        bare: Bools = binary_opening(cells.mean((1, 3)) @ (-0.5, 1, -0.5) < least_green, np.ones((3, 3)))
        outlines = shapes(bare.astype(np.uint8), bare, transform=Affine.scale(cell))
        return shapely.union_all([shapely.geometry.shape(outline) for outline, _ in outlines]).simplify(cell)

    def scene(self, name: str) -> Scene:
        """Write it as a raster. Its place is made up, and far out at sea."""
        path = WORK / "pictures" / f"{name}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        planes = self.pixels.transpose(2, 0, 1)
        grid = {"crs": "EPSG:32630", "transform": Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 10_000)}
        with rasterio.open(path, "w", "GTiff", *planes.shape[::-1], dtype="uint8", **grid) as raster:
            raster.write(planes)
        count = len(self.boxes)
        whole = Scene(
            name, open_surface(path), shapely.box(*self.boxes.T), ("tree",) * count, np.zeros(count, bool)
        )
        return whole if self.known.covers(self.frame) else whole.within(self.known)
