"""The grid of cells to review, and the order in which to show them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from qgis.core import QgsPointXY, QgsRectangle

from rs_detector_plugin.layers import geopackage
from rs_detector_plugin.layers.results import CANDIDATES, DETECTIONS, tally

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


def least_certain_first(path: Path, grid: Grid) -> list[Cell]:
    """The cells that hold objects, by summed doubt: 1 for a score at the threshold, 0 for one of 0 or 1."""
    threshold = min(max(tally(path).threshold, 0.01), 0.99)
    column = f"((ST_MinX(geom) + ST_MaxX(geom)) / 2 - ({grid.west!r})) / {grid.width!r}"
    row = f"({grid.north!r} - (ST_MinY(geom) + ST_MaxY(geom)) / 2) / {grid.height!r}"
    doubt = f"MIN(score / {threshold!r}, (1 - score) / {1 - threshold!r})"
    # Squared, or the many faint candidates would outweigh the few objects that are really in doubt.
    columns = (
        f"CAST({column} AS INTEGER) AS x, CAST({row} AS INTEGER) AS y, TOTAL({doubt} * {doubt}) AS doubt"
    )
    totals: dict[Cell, float] = defaultdict(float)
    with geopackage.reading(path) as package:
        for table in filter(lambda name: package.layer(name) is not None, (DETECTIONS, CANDIDATES)):
            # Constants and numbers only.
            sql = f"SELECT {columns} FROM {table} WHERE geom NOT NULL GROUP BY 1, 2"  # nosec B608
            for x, y, total in package.query(sql):
                totals[x, y] += total
    return sorted(filter(grid.holds, totals), key=lambda cell: (-totals[cell], cell))
