"""Reading a grid's tiles in order, so that each block of the file is decoded about once."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from backend.boxes.objects import PAD_VALUE, Bools
from backend.files import write_failure
from backend.geo.datasets import BLOCK_CACHE_BYTES
from backend.geo.grid import TileGrid
from backend.geo.view import Patch, View

_SPOOL_CHUNK_PIXELS = 2**20


def read_tiles(view: View, grid: TileGrid, wanted: Bools) -> Iterator[tuple[int, Patch]]:
    """The number and pixels of each tile that `wanted` (rows, columns) marks."""
    with ExitStack() as stack:
        reader: View | _RowSpool = view
        if wanted.any() and _outgrows_cache(view, grid):
            starts = grid.xs[wanted.any(axis=0)]
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            reader = _RowSpool(view, file, int(starts[0]), int(starts[-1]) + grid.tile_px[0], grid.tile_px[1])
        for row in np.flatnonzero(wanted.any(axis=1)):
            for index in (row * len(grid.xs) + np.flatnonzero(wanted[row])).tolist():
                yield index, reader.read(*grid.origin(index), *grid.tile_px)


def _outgrows_cache(view: View, grid: TileGrid) -> bool:
    """Whether the strips under one row of tiles are more than GDAL's cache holds."""
    rows = grid.tile_px[1] / view.scale[1]
    return any(raster.strip_bytes * rows > BLOCK_CACHE_BYTES / 2 for raster in view.surface.rasters)


class _RowSpool:
    """The latest rows of a wide, striped view, in a scratch file that is used as a ring.

    A strip spans the whole width, so without this every tile would decode the entire row of tiles again.
    """

    def __init__(self, view: View, file: IO[bytes], left: int, right: int, rows: int) -> None:
        self._view, self._file = view, file
        self._left, self._width, self._rows = left, right - left, rows
        self._depth = len(view.bands) + 1
        self._end = 0
        self._has_imagery = np.zeros((rows, -(-self._width // 64)), bool)

    def read(self, x: int, y: int, width: int, height: int) -> Patch:
        """Like `View.read`, for windows that never move upwards."""
        try:
            self._advance(y, y + height)
            offset = x - self._left
            if not self._has_imagery[:, offset // 64 : (offset + width) // 64 + 1].any():
                blank = np.full((height, width, self._depth - 1), PAD_VALUE, np.uint8)
                return Patch(blank, np.zeros((height, width), bool))
            lines = []
            for row in range(y, y + height):
                self._seek(row, offset)
                lines.append(self._file.read(width * self._depth))
        except OSError as error:
            raise write_failure(Path(tempfile.gettempdir()), error) from error
        block = np.frombuffer(b"".join(lines), np.uint8).reshape(height, width, self._depth)
        return Patch(block[..., :-1].copy(), block[..., -1] > 0)

    def _seek(self, row: int, column: int) -> None:
        self._file.seek(((row % self._rows) * self._width + column) * self._depth)

    def _advance(self, top: int, bottom: int) -> None:
        step = max(1, _SPOOL_CHUNK_PIXELS // self._width)
        for start in range(max(top, self._end), bottom, step):
            patch = self._view.read(self._left, start, self._width, min(step, bottom - start))
            for row, (line, valid) in enumerate(zip(np.dstack(patch), patch.valid, strict=True), start):
                self._seek(row, 0)
                if self._file.write(line.tobytes()) != line.size:
                    raise OSError("the disk is full")
                self._has_imagery[row % self._rows] = np.logical_or.reduceat(
                    valid, np.arange(0, self._width, 64)
                )
        self._end = max(self._end, bottom)
