"""The overlapping tiles that cover a view."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backend.errors import RSDetectorError
from backend.geometry.types import Bools, Floats, Ints

MIN_OVERLAP_PX = 16
MAX_TILES = 20_000_000


def check_tile_count(count: int, what: str) -> None:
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
        cls, size: tuple[int, int], tile_px: tuple[int, int], overlap_px: int, shift_px: int = 0
    ) -> Self:
        """`shift_px` moves every seam towards the origin, which shows whether a result depends on them."""
        if not MIN_OVERLAP_PX <= overlap_px <= min(tile_px) // 2:
            raise RSDetectorError(
                f"An overlap of {overlap_px} px does not suit tiles of {min(tile_px)} px. "
                f"Give --overlap a value from {MIN_OVERLAP_PX} to {min(tile_px) // 2}."
            )
        strides = [tile - overlap_px for tile in tile_px]
        inner = [
            range(stride - shift_px % stride, side - tile, stride)
            for side, tile, stride in zip(size, tile_px, strides, strict=True)
        ]
        check_tile_count(
            (len(inner[0]) + 2) * (len(inner[1]) + 2), f"An image of {size[0]:,} x {size[1]:,} px"
        )
        xs, ys = (
            np.unique([0, *starts, max(side - tile, 0)])
            for starts, side, tile in zip(inner, size, tile_px, strict=True)
        )
        return cls(size, tile_px, overlap_px, xs, ys)

    def __len__(self) -> int:
        return len(self.xs) * len(self.ys)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.ys), len(self.xs)

    def origin(self, index: int) -> tuple[int, int]:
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
