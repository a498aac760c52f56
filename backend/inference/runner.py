"""Running a detector on tiles in this process: one thread reads while the detector's lanes work."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from backend.boxes.objects import Objects
from backend.geo.grid import TileGrid
from backend.geo.view import Patch
from backend.inference.detector import Detector

_PROBES = np.array([(x, y) for x in (1, 3, 5) for y in (1, 3, 5)]) / 6


class TileResult(NamedTuple):
    number: int
    checksum: int
    objects: Objects
    """Unmerged, in `view_px`."""
    cap_score: float | None = None
    """If the model ran out of rows in this tile, the lowest score that it could still report."""


def checksum(patch: Patch) -> int:
    """A cheap mark of a tile's pixels, to notice that a raster has changed."""
    return zlib.crc32(patch.pixels[::4].tobytes())


def run_tiles(
    detector: Detector, grid: TileGrid, tiles: Iterable[tuple[int, Patch]], floor: float
) -> Iterator[TileResult]:
    """A result for each of the numbered `tiles`, not in their order. Only a few are in memory at a time."""

    def work(batch: list[tuple[int, Patch]]) -> list[TileResult]:
        found = detector.with_caps([patch.pixels for _, patch in batch], floor)
        return [
            TileResult(number, checksum(patch), _place(objects, patch, grid, number, is_box), cap_score)
            for (number, patch), (objects, cap_score) in zip(batch, found, strict=True)
        ]

    is_box = detector.card.geometry == "box"
    batch: list[tuple[int, Patch]] = []
    running: deque[Future[list[TileResult]]] = deque()
    pool = ThreadPoolExecutor(detector.lanes)
    try:
        for number, patch in tiles:
            if _is_blank(patch):
                yield TileResult(number, checksum(patch), Objects.empty())
                continue
            batch.append((number, patch))
            if len(batch) >= detector.engine.batch_size:
                running.append(pool.submit(work, batch))
                batch = []
            if len(running) > 2 * detector.lanes:
                yield from running.popleft().result()
        if batch:
            running.append(pool.submit(work, batch))
        for future in running:
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _is_blank(patch: Patch) -> bool:
    """Whether a tile is all nodata, or all black or white, as an undeclared border is."""
    first = patch.pixels.flat[0]
    return not patch.valid.any() or bool(first in (0, 255) and (patch.pixels == first).all())


def _place(objects: Objects, patch: Patch, grid: TileGrid, number: int, is_box: bool) -> Objects:
    """Keep what lies on imagery, and move it from `tile_px` to `view_px`."""
    origin = grid.origin(number)
    size = np.minimum(grid.tile_px, np.subtract(grid.size, origin))
    bounds = objects.bounds()
    if is_box:
        objects = Objects.from_bounds(bounds.clip(0, np.tile(size, 2)), objects.classes, objects.scores)
        objects = objects[objects.areas > 0]
    else:
        objects = objects[((bounds[:, 2:] >= 0) & (bounds[:, :2] <= size)).all(axis=1)]
    if not patch.valid[: size[1], : size[0]].all():
        # Judge by nine points of each object, so that a stray nodata pixel in a shadow does not lose it.
        corners = objects.corners()
        probes = corners[:, :1] + _PROBES @ (corners[:, [1, 3]] - corners[:, :1])
        columns, rows = probes.astype(np.int64).clip(0, size - 1).transpose(2, 0, 1)
        objects = objects[patch.valid[rows, columns].mean(axis=1) > 0.5]
    return objects.shifted(*origin)
