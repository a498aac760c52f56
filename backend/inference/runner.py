"""Running a detector on tiles in this process: tiles are read while the detector's lanes work."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from backend.geo.coverage import mask_outline
from backend.geo.grid import TileGrid
from backend.geo.view import Patch, View
from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import Bools
from backend.inference.detector import Detector
from backend.inference.reading import read_tiles
from backend.threads import map_ahead

_PROBES = np.array([(x, y) for x in (1, 3, 5) for y in (1, 3, 5)]) / 6
_NOTHING = shapely.Polygon()


class TileResult(NamedTuple):
    """What one tile gave. `image` is the index of its view in the run."""

    image: int
    number: int
    checksum: int
    objects: bytes
    """Unmerged, in `view_px`, from `Objects.to_bytes`. A cluster's client passes them on unread."""
    cap_score: float | None = None
    """If the model ran out of rows in this tile, the lowest score that it could still report."""
    imagery: shapely.Geometry | None = None
    """The part of the tile that holds imagery, in `tile_px`. None if all of it does."""


class _Tile(NamedTuple):
    image: int
    number: int
    patch: Patch
    is_blank: bool


def checksum(patch: Patch) -> int:
    """A cheap mark of a tile's pixels, to notice that a raster has changed."""
    return zlib.crc32(patch.pixels[::4].tobytes())


def run_tiles(
    detector: Detector, views: Sequence[tuple[View, TileGrid]], wanted: Mapping[int, Bools], floor: float
) -> Iterator[TileResult]:
    """A result for each tile that `wanted` marks, by the index of its view. Few are in memory at a time.

    The tiles of all views form one stream, so that many small images fill the lanes as a large one does.
    """

    def work(batch: list[_Tile]) -> list[TileResult]:
        shown = [tile.patch.pixels for tile in batch if not tile.is_blank]
        found = iter(detector.with_caps(shown, floor) if shown else ())
        results = []
        for image, number, patch, is_blank in batch:
            objects, cap_score = (Objects.empty(), None) if is_blank else next(found)
            if len(objects):
                objects = _place(objects, patch, views[image][1], number, detector.card.kind)
            imagery = _NOTHING if is_blank else _imagery(patch, views[image][1])
            results.append(TileResult(image, number, checksum(patch), objects.to_bytes(), cap_score, imagery))
        return results

    tiles = (
        _Tile(image, number, patch, _is_blank(patch))
        for image, mask in wanted.items()
        for number, patch in read_tiles(*views[image], mask, detector.readers)
    )
    for results in map_ahead(work, _batches(tiles, detector), detector.lanes):
        yield from results


def _batches(tiles: Iterable[_Tile], detector: Detector) -> Iterator[list[_Tile]]:
    """A blank tile goes alone: it needs no place in the engine's batch."""
    batch: list[_Tile] = []
    for tile in tiles:
        if tile.is_blank:
            yield [tile]
            continue
        batch.append(tile)
        if len(batch) >= detector.engine.batch_size:
            yield batch
            batch = []
    if batch:
        yield batch


def _is_blank(patch: Patch) -> bool:
    """Whether a tile is all nodata, or all black or white, as an undeclared border is."""
    first = patch.pixels.flat[0]
    return not patch.valid.any() or bool(first in (0, 255) and (patch.pixels == first).all())


def _imagery(patch: Patch, grid: TileGrid) -> shapely.Geometry | None:
    """Black or white that takes half of an edge of the tile is a collar, or a hole in a VRT."""
    inside = np.s_[: grid.size[1], : grid.size[0]]
    pixels, valid = patch.pixels[inside], patch.valid[inside]
    for value in (0, 255):
        edges = (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])
        if any((edge == value).all(axis=1).mean() > 0.5 for edge in edges):
            valid = valid & (pixels != value).any(axis=2)
    return None if valid.all() else mask_outline(valid)


def _place(objects: Objects, patch: Patch, grid: TileGrid, number: int, geometry: Geometry) -> Objects:
    """Keep what lies on imagery, and move it from `tile_px` to `view_px`."""
    origin = grid.origin(number)
    size = np.minimum(grid.tile_px, np.subtract(grid.size, origin))
    objects = geometry.clip_to_frame(objects, size)
    if not patch.valid[: size[1], : size[0]].all():
        # Judge by nine points of each object, so that a stray nodata pixel in a shadow does not lose it.
        corners = objects.corners()
        probes = corners[:, :1] + _PROBES @ (corners[:, [1, 3]] - corners[:, :1])
        columns, rows = probes.astype(np.int64).clip(0, size - 1).transpose(2, 0, 1)
        objects = objects[patch.valid[rows, columns].mean(axis=1) > 0.5]
    return objects.shifted(*origin)
