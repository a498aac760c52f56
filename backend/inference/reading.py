"""Reading a grid's tiles in an order that decodes each block or strip of the file about once."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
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
    surface = view.surface
    bytes_a_row = max(raster.strip_bytes for raster in surface.rasters) / view.scale[1]
    numbers = np.flatnonzero(wanted)
    rows, columns = np.divmod(numbers, wanted.shape[1])
    with ExitStack() as stack:
        reader: View | _RowSpool = view
        if not bytes_a_row:
            numbers = numbers[np.lexsort((rows, columns, rows // _BAND_ROWS))]
        elif len(surface.footprints) > 1 and any(raster.sequential for raster in surface.rasters):
            # Sheet by sheet, so that only a few at a time need their decoded rows kept.
            for raster in surface.rasters:
                if raster.sequential:
                    raster.sequential.expects_rereading = True
            sheet = np.median(surface.footprints[:, 2:] - surface.footprints[:, :2], axis=0) * view.scale
            numbers = numbers[np.lexsort((numbers, grid.xs[columns] // sheet[0], grid.ys[rows] // sheet[1]))]
        elif len(numbers) and bytes_a_row * height > BLOCK_CACHE_BYTES / 2:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            reader = _RowSpool(view, file, grid, wanted, max(1, int(BLOCK_CACHE_BYTES / 4 / bytes_a_row)))
        order: Iterator[int] = map(int, numbers)
        if threads:
            view.stretch  # noqa: B018 (fitted once, before the threads ask for it)
        elif not bytes_a_row and any(raster.is_remote for raster in surface.rasters):
            stacks = np.split(numbers, np.flatnonzero(np.diff(numbers) != wanted.shape[1]) + 1)
            order = (number for each in stacks for number in _prefetched(view, grid, each.tolist()))
        yield from map_ahead(
            lambda number: (number, reader.read(*grid.origin(number), width, height)),
            order,
            0 if bytes_a_row else threads,
        )


def _prefetched(view: View, grid: TileGrid, stack: list[int]) -> Iterator[int]:
    """Tiles that lie one below the other. As many as GDAL's cache holds share one wait for the server."""
    if len(stack) > 1:
        (x, top), (_, bottom) = grid.origin(stack[0]), grid.origin(stack[-1])
        if not view.prefetch(x, top, grid.tile_px[0], bottom - top + grid.tile_px[1]):
            yield from _prefetched(view, grid, stack[: len(stack) // 2])
            yield from _prefetched(view, grid, stack[len(stack) // 2 :])
            return
    yield from stack


class _RowSpool:
    """The latest rows of a striped view, in a scratch file.

    A strip spans the whole width. Once the strips under a row of tiles outgrow GDAL's cache, every tile would
    decode them all again. Chunks lie on a fixed lattice, so that resampling rounds alike whichever tiles are
    wanted, as resuming and the cluster need. Each column of chunks that the current row of tiles needs has a
    slot in the file, which is used as a ring.
    """

    def __init__(self, view: View, file: IO[bytes], grid: TileGrid, wanted: Bools, chunk_rows: int) -> None:
        self._view, self._file, self._chunk_rows = view, file, chunk_rows
        self._grid, self._wanted = grid, wanted
        self._ring_rows = grid.tile_px[1] + chunk_rows
        self._depth = len(view.bands) + 1
        self._top = -1
        self._slots: dict[int, int] = {}
        self._ends: dict[int, int] = {}

    def read(self, x: int, y: int, width: int, height: int) -> Patch:
        """Like `View.read`, for the wanted tiles from the top row down."""
        lines = []
        edges = [x, *range(x - x % _CHUNK_WIDTH + _CHUNK_WIDTH, x + width, _CHUNK_WIDTH), x + width]
        try:
            if y != self._top:
                self._advance(y, y + height)
            for row in range(y, y + height):
                for left, right in pairwise(edges):
                    self._seek(left, row)
                    lines.append(self._file.read((right - left) * self._depth))
        except OSError as error:
            raise write_failure(Path(tempfile.gettempdir(), "scratch file"), error) from error
        block = np.frombuffer(b"".join(lines), np.uint8).reshape(height, width, self._depth)
        return Patch(block[..., :-1].copy(), block[..., -1] > 0)

    def _seek(self, x: int, row: int) -> None:
        column, offset = divmod(x, _CHUNK_WIDTH)
        line = self._slots[column] * self._ring_rows + row % self._ring_rows
        self._file.seek((line * _CHUNK_WIDTH + offset) * self._depth)

    def _advance(self, top: int, bottom: int) -> None:
        grid, self._top = self._grid, top
        starts = grid.xs[self._wanted[np.searchsorted(grid.ys, top)]].tolist()
        ranges = (range(x // _CHUNK_WIDTH, (x + grid.tile_px[0] - 1) // _CHUNK_WIDTH + 1) for x in starts)
        columns = sorted(set().union(*ranges))
        self._slots = {column: self._slots[column] for column in columns if column in self._slots}
        self._ends = {column: self._ends[column] if column in self._slots else 0 for column in columns}
        free = iter(sorted(set(range(len(columns))) - set(self._slots.values())))
        self._slots |= {column: next(free) for column in columns if column not in self._slots}
        for y in range(top - top % self._chunk_rows, bottom, self._chunk_rows):
            for column in (column for column in columns if self._ends[column] <= y):
                x = column * _CHUNK_WIDTH
                for row, line in enumerate(
                    np.dstack(self._view.read(x, y, _CHUNK_WIDTH, self._chunk_rows)), y
                ):
                    self._seek(x, row)
                    if self._file.write(line.tobytes()) != line.size:
                        raise OSError("the disk is full")
                self._ends[column] = y + self._chunk_rows
