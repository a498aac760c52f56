"""The overlapping tiles that cover a view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geometry.types import Bools, Floats, Ints

MIN_OVERLAP_PX = 16
"""What seam merging needs."""
MAX_TILES = 20_000_000


def check_tile_count(count: int, what: str) -> None:
    """Refuse more than `MAX_TILES` tiles. `what` starts the message."""
    if count > MAX_TILES:
        raise RSDetectorError(
            f"{what} would take {count:,} tiles, and the limit for one run is {MAX_TILES:,}. "
            "Split the imagery into several runs, or give a larger --resolution."
        )


@dataclass(frozen=True)
class TileGrid:
    """Tiles of `tile_px` (width, height) that start at each of `xs` and `ys`, numbered row by row.

    The last tile of a row or column is moved inwards, so a tile is padded only where the view is smaller.
    """

    size: tuple[int, int]
    tile_px: tuple[int, int]
    overlap_px: int
    xs: Ints
    ys: Ints

    @classmethod
    def cover(
        cls,
        size: tuple[int, int],
        tile_px: tuple[int, int],
        overlap_px: int,
        shift_px: int = 0,
        within: Sequence[float] | None = None,
    ) -> Self:
        """The grid over a view of `size`, or over the box `within` (x1, y1, x2, y2) of it.

        `shift_px` moves every seam towards the origin, which shows whether a result depends on them.

        Raises:
            RSDetectorError: The grid would have more than `MAX_TILES` tiles.
        """
        box = np.clip(np.reshape((0, 0, *size) if within is None else within, (2, 2)), 0, size)
        lasts = np.maximum(np.ceil(box[1]) - tile_px, 0).astype(np.int64)
        firsts = np.minimum(box[0].astype(np.int64), lasts)
        inner = [
            range(first + stride - shift_px % stride, last, stride)
            for first, last, stride in zip(firsts, lasts, np.subtract(tile_px, overlap_px), strict=True)
        ]
        check_tile_count(
            (len(inner[0]) + 2) * (len(inner[1]) + 2), f"An image of {size[0]:,} x {size[1]:,} px"
        )
        xs, ys = (np.unique([firsts[axis], *inner[axis], lasts[axis]]) for axis in (0, 1))
        return cls(size, tile_px, overlap_px, xs, ys)

    def __len__(self) -> int:
        return len(self.xs) * len(self.ys)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.ys), len(self.xs)

    def origin(self, index: int) -> tuple[int, int]:
        """The top left corner (x, y) of a tile."""
        row, column = divmod(index, len(self.xs))
        return int(self.xs[column]), int(self.ys[row])

    def spans(self) -> tuple[Floats, Floats]:
        """Where each column (C, 2) and each row (R, 2) starts and ends, within the view."""
        columns, rows = (
            np.column_stack([starts, np.minimum(starts + tile, side)]).astype(np.float64)
            for starts, tile, side in zip((self.xs, self.ys), self.tile_px, self.size, strict=True)
        )
        return columns, rows

    def cell_edges(self) -> tuple[Floats, Floats]:
        """The lines x (C + 1) and y (R + 1) that give each pixel to one tile, halfway across each overlap."""
        xs, ys = (np.r_[0, (span[1:, 0] + span[:-1, 1]) // 2, span[-1, 1]] for span in self.spans())
        return xs, ys

    def touching(self, bounds_px: Floats) -> Bools:
        """(R, C): the tiles that meet any of the boxes (N, 4)."""
        columns, rows = self.spans()
        c1, c2 = (
            np.searchsorted(columns[:, 1], bounds_px[:, 0]),
            np.searchsorted(self.xs, bounds_px[:, 2], "right"),
        )
        r1, r2 = (
            np.searchsorted(rows[:, 1], bounds_px[:, 1]),
            np.searchsorted(self.ys, bounds_px[:, 3], "right"),
        )
        met = np.zeros(self.shape, bool)
        for top, bottom, left, right in np.unique(np.column_stack([r1, r2, c1, c2]), axis=0):
            met[top:bottom, left:right] = True
        return met

    def meeting(self, area: shapely.Geometry, inset_px: float = 0.0) -> Bools:
        """(R, C): the tiles that meet polygons in `view_px`, apart from each tile's rim of `inset_px`."""
        shapely.prepare(area)
        met = self.touching(shapely.bounds(shapely.get_parts(area)))
        columns, rows = (span + np.array([inset_px, -inset_px]) for span in self.spans())
        for row in np.flatnonzero(met.any(axis=1)):
            left, right = columns[met[row]].T
            met[row, met[row]] = shapely.intersects(
                area, shapely.box(left, rows[row, 0], right, rows[row, 1])
            )
        return met

    def origins(self, chosen: Bools) -> list[tuple[int, int]]:
        """The top left corners (x, y) of the tiles that `chosen` (R, C) marks, row by row."""
        rows, columns = np.nonzero(chosen)
        return list(zip(self.xs[columns].tolist(), self.ys[rows].tolist(), strict=True))
