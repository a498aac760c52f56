"""The grid from which cells are drawn. Coordinates are those of the result file."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from backend.analysis.shapes import polygonal
from backend.geometry.types import Floats, Ints, Shapes

_OBJECTS_IN_A_CELL = 10
_MIN_CELLS, _MAX_CELLS = 150, 1_000_000
_MIN_SIDE_IN_OBJECTS, _MAX_SIDE_IN_OBJECTS = 2, 40
_SLIVER = 1e-4
# Uneven, so that no grid line falls on a round coordinate, where labels' centres often lie.
_MARGINS = np.array([-0.000731, -0.000613, 0.000277, 0.000419])


def cell_side(area: float, objects: int, object_size: float) -> float:
    """A side that gives about ten objects to a cell, and a cell that can be checked on one screen.

    A small area gets smaller cells, so that there are enough to draw from. All lengths are in one unit, and
    an `object_size` of 0 is unknown.
    """
    side = math.sqrt(area / max(objects / _OBJECTS_IN_A_CELL, _MIN_CELLS))
    if object_size:
        side = min(max(side, _MIN_SIDE_IN_OBJECTS * object_size), _MAX_SIDE_IN_OBJECTS * object_size)
    return max(side, math.sqrt(area / _MAX_CELLS))


@dataclass(frozen=True)
class Grid:
    """Equal rectangles, counted from a south-west corner."""

    west: float
    south: float
    width: float
    height: float

    @classmethod
    def over(cls, area: shapely.Geometry, width: float, height: float) -> Self:
        """Cells of about this size that fill the area's bounds, so that a plain image has no slivers."""
        bounds = shapely.bounds(area) + _MARGINS * (width, height, width, height)
        extent = bounds[2:] - bounds[:2]
        return cls(
            *bounds[:2].tolist(), *(extent / np.maximum(np.round(extent / (width, height)), 1)).tolist()
        )

    def locate(self, xy: Floats) -> Ints:
        """The column and row of each point."""
        return np.floor((xy - (self.west, self.south)) / (self.width, self.height)).astype(np.int64)

    def boxes(self, corners: Ints, span: int = 1) -> Shapes:
        """The squares of `span` cells a side that begin at these columns and rows."""
        low, high = (
            (corners + step) * (self.width, self.height) + (self.west, self.south) for step in (0, span)
        )
        return shapely.box(*low.T, *high.T)


class Cells:
    """The grid's cells cut to an area. Each separate piece of a cell on the area's edge is a cell itself."""

    def __init__(self, grid: Grid, area: shapely.Geometry) -> None:
        self._grid = grid
        whole, self._pieces = [np.empty((0, 2), np.int64)], np.empty(0, object)
        if not area.is_empty:
            # Quartering, so that neither empty space nor a long outline is gone through for every cell.
            first, last = grid.locate(shapely.bounds(area).reshape(2, 2))
            span = 1 << int((last - first).max()).bit_length()
            corners, parts = first[None], np.array([area])
            while span > 1:
                span //= 2
                corners = (corners[:, None] + _offsets(2) * span).reshape(-1, 2)
                boxes = grid.boxes(corners, span)
                parts = polygonal(shapely.intersection(np.repeat(parts, 4), boxes))
                areas = shapely.area(parts)
                is_full = areas >= shapely.area(boxes) * (1 - 1e-7 / span**2)
                if is_full.any():
                    whole.append((corners[is_full, None] + _offsets(span)).reshape(-1, 2))
                corners, parts = (values[~is_full & (areas > 0)] for values in (corners, parts))
            pieces = shapely.get_parts(parts)
            self._pieces = pieces[shapely.area(pieces) > _SLIVER * grid.width * grid.height]
        self._whole = np.concatenate(whole)

    def __len__(self) -> int:
        return len(self._whole) + len(self._pieces)

    def __getitem__(self, numbers: Ints) -> Shapes:
        shapes, is_whole = np.empty(len(numbers), object), numbers < len(self._whole)
        shapes[is_whole] = self._grid.boxes(self._whole[numbers[is_whole]])
        shapes[~is_whole] = self._pieces[numbers[~is_whole] - len(self._whole)]
        return shapes

    def draw(self, count: int, taken: Shapes, random: np.random.Generator) -> Shapes:
        """Up to `count` cells, with equal chances, that are not among those already `taken`."""
        drawn = self[random.permutation(len(self))[: count + len(taken)]]
        again, _ = shapely.STRtree(taken).query(shapely.point_on_surface(drawn), "within")
        return np.delete(drawn, again)[:count]


def _offsets(span: int) -> Ints:
    return np.indices((span, span)).reshape(2, -1).T
