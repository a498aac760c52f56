"""Reading a grid's tiles in an order that decodes each block or strip of the file about once."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from backend.files import write_failure
from backend.geo.datasets import BLOCK_CACHE_BYTES
from backend.geo.grid import TileGrid
from backend.geo.view import Patch, View
from backend.geometry.types import Bools
from backend.threads import map_ahead

_CHUNK_WIDTH = 4096
_BAND_ROWS = 4
"""A tiled file is read column by column in bands of this many rows of tiles. A whole row would outgrow GDAL's
cache, and the blocks that it shares with the next row would be decoded again."""


def read_tiles(view: View, grid: TileGrid, wanted: Bools, threads: int = 0) -> Iterator[tuple[int, Patch]]:
    """The number and pixels of each tile that `wanted` (rows, columns) marks.

    `threads` read ahead, except in a striped file, where each would decode the same strips.
    """
    width, height = grid.tile_px
    bytes_a_row = max(raster.strip_bytes for raster in view.surface.rasters) / view.scale[1]
    with ExitStack() as stack:
        reader: View | _RowSpool = view
        if wanted.any() and bytes_a_row * height > BLOCK_CACHE_BYTES / 2:
            starts = grid.xs[wanted.any(axis=0)]
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            chunk_rows = max(1, int(BLOCK_CACHE_BYTES / 4 / bytes_a_row))
            reader = _RowSpool(view, file, (int(starts[0]), int(starts[-1]) + width), height, chunk_rows)
        if threads:
            view.stretch  # noqa: B018 (fitted once, before the threads ask for it)
        numbers = np.flatnonzero(wanted)
        if not bytes_a_row:
            rows, columns = np.divmod(numbers, wanted.shape[1])
            numbers = numbers[np.lexsort((rows, columns, rows // _BAND_ROWS))]
        yield from map_ahead(
            lambda number: (number, reader.read(*grid.origin(number), width, height)),
            map(int, numbers),
            0 if bytes_a_row else threads,
        )


class _RowSpool:
    """The latest rows of a striped view, in a scratch file that is used as a ring.

    A strip spans the whole width. Once the strips under a row of tiles outgrow GDAL's cache, every tile would
    decode them all again. Chunks lie on a fixed lattice, so that resampling rounds alike whichever tiles are
    wanted, as resuming and the cluster need.
    """

    def __init__(
        self, view: View, file: IO[bytes], span: tuple[int, int], tile_rows: int, chunk_rows: int
    ) -> None:
        self._view, self._file, self._chunk_rows = view, file, chunk_rows
        self._chunk_xs = range(span[0] - span[0] % _CHUNK_WIDTH, span[1], _CHUNK_WIDTH)
        self._ring_rows = tile_rows + chunk_rows
        self._depth = len(view.bands) + 1
        self._end = 0

    def read(self, x: int, y: int, width: int, height: int) -> Patch:
        """Like `View.read`, for windows that never move upwards."""
        lines = []
        try:
            self._advance(y, y + height)
            for row in range(y, y + height):
                self._seek(x, row)
                lines.append(self._file.read(width * self._depth))
        except OSError as error:
            raise write_failure(Path(tempfile.gettempdir()), error) from error
        block = np.frombuffer(b"".join(lines), np.uint8).reshape(height, width, self._depth)
        return Patch(block[..., :-1].copy(), block[..., -1] > 0)

    def _seek(self, x: int, row: int) -> None:
        before = row % self._ring_rows * len(self._chunk_xs) * _CHUNK_WIDTH
        self._file.seek((before + x - self._chunk_xs.start) * self._depth)

    def _advance(self, top: int, bottom: int) -> None:
        for y in range(max(top - top % self._chunk_rows, self._end), bottom, self._chunk_rows):
            for x in self._chunk_xs:
                chunk = np.dstack(self._view.read(x, y, _CHUNK_WIDTH, self._chunk_rows))
                for row, line in enumerate(chunk, y):
                    self._seek(x, row)
                    if self._file.write(line.tobytes()) != line.size:
                        raise OSError("the disk is full")
            self._end = y + self._chunk_rows
