"""The grid of cells to review."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from qgis.core import QgsPointXY, QgsRectangle

Cell = tuple[int, int]


class Grid:
    """Equal cells of about `size` map units that fill an extent exactly, so that none is a sliver."""

    def __init__(self, extent: QgsRectangle, size: tuple[float, float]) -> None:
        self.west, self.north = extent.xMinimum(), extent.yMaximum()
        self.columns = max(1, round(extent.width() / size[0]))
        self.rows = max(1, round(extent.height() / size[1]))
        self.width, self.height = extent.width() / self.columns, extent.height() / self.rows

    def rectangle(self, cell: Cell) -> QgsRectangle:
        left, right = (self.west + (cell[0] + side) * self.width for side in (0, 1))
        top, bottom = (self.north - (cell[1] + side) * self.height for side in (0, 1))
        return QgsRectangle(left, bottom, right, top)

    def holds(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.columns and 0 <= cell[1] < self.rows

    def outwards_from(self, point: QgsPointXY) -> Iterator[Cell]:
        """Every cell, in rings around a point. Lazily, for a web layer's grid covers the world."""
        column = min(max(int((point.x() - self.west) // self.width), 0), self.columns - 1)
        row = min(max(int((self.north - point.y()) // self.height), 0), self.rows - 1)
        for ring in range(max(self.columns, self.rows)):
            span = range(-ring, ring + 1)
            offsets = {*itertools.product(span, (-ring, ring)), *itertools.product((-ring, ring), span)}
            yield from filter(self.holds, ((column + x, row + y) for x, y in sorted(offsets)))
