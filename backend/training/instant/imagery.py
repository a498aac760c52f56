"""The imagery as the instant learner sees it: tiles of features, in a cache of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from backend.geo.coverage import has_imagery
from backend.geo.grid import TileGrid
from backend.geo.view import View
from backend.geometry.types import Bools, Floats, Ints
from backend.threads import map_ahead, usable_cores
from backend.training.instant.features import (
    CELL_PX,
    DESCRIPTOR_SIZE,
    Descriptors,
    Maps,
    cell_centres,
    describe,
    extract,
)
from backend.training.instant.scale import Scale

Item = TypeVar("Item")
Result = TypeVar("Result")

_CACHED_TILES = 120
"""Enough for a live fit and a view. A tile takes about 2 MB."""
_MAX_THREADS = 4
"""Each needs about 40 MB while it works."""


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on the processor's cores."""
    return map_ahead(work, items, min(usable_cores(), _MAX_THREADS))


class TileKey(NamedTuple):
    """A tile's scene, and its number in that scene's grid."""

    scene: int
    number: int


@dataclass(eq=False)
class Tile:
    """One tile's features. Its cells are numbered level by level, and then row by row."""

    key: TileKey
    origin: Floats
    core: Floats
    """The box (x1, y1, x2, y2) of the view that belongs to this tile and not to its neighbours."""
    pyramid: Sequence[Maps]
    centres: Floats
    """Of each cell, in view pixels."""
    levels: Ints
    valid: Bools
    """Which cells lie on imagery."""
    _drawn: Descriptors = field(default_factory=lambda: np.zeros((0, DESCRIPTOR_SIZE), np.float32))

    def holds(self, view_px: Floats) -> Bools:
        """Which of some points lie in the tile's core, or so near that its neighbour may place them in it."""
        return np.asarray(
            ((view_px >= self.core[:2] - CELL_PX) & (view_px < self.core[2:] + CELL_PX)).all(axis=1)
        )

    def describe(self, cells: Ints) -> Descriptors:
        """The descriptors of some cells."""
        descriptors = np.zeros((len(cells), DESCRIPTOR_SIZE), np.float32)
        for level in np.unique(self.levels[cells]):
            rows = self.levels[cells] == level
            descriptors[rows] = describe(
                self.pyramid[level], cells[rows] - np.searchsorted(self.levels, level)
            )
        return descriptors

    def random_cells(self, count: int) -> tuple[Ints, Descriptors]:
        """Up to `count` random cells of the imagery, the same each time, with their descriptors."""
        cells = np.random.default_rng(self.key).permutation(np.flatnonzero(self.valid))[:count]
        if len(cells) > len(self._drawn):
            self._drawn = self.describe(cells)
        return cells, self._drawn[: len(cells)]


class Imagery:
    """The views of some scenes at one scale, cut into the tiles that detection would use."""

    def __init__(self, views: Sequence[View], scale: Scale) -> None:
        self.views, self.scale = views, scale
        side = (scale.tile_px, scale.tile_px)
        self.grids = [TileGrid.cover((view.width, view.height), side, scale.overlap_px) for view in views]
        self._edges = [grid.cell_edges() for grid in self.grids]
        centres = [cell_centres(*side, level) for level in range(scale.levels)]
        self._centres = np.concatenate(centres)
        self._levels = np.repeat(np.arange(scale.levels), [len(part) for part in centres])
        self._has_imagery: dict[TileKey, bool] = {}
        self._cache: LRUCache[TileKey, Tile] = LRUCache(_CACHED_TILES)

    def numbers_at(self, scene: int, view_px: Floats) -> Ints:
        """The number of the tile whose core holds each of some points."""
        columns, rows = (np.searchsorted(self._edges[scene][n][1:-1], view_px[:, n], "right") for n in (0, 1))
        return rows * len(self.grids[scene].xs) + columns

    def key_at(self, scene: int, view_px: Floats) -> TileKey:
        """The tile whose core holds one point."""
        return TileKey(scene, int(self.numbers_at(scene, view_px[None])[0]))

    def core(self, key: TileKey) -> Floats:
        """The box (x1, y1, x2, y2) of the view that belongs to a tile."""
        xs, ys = self._edges[key.scene]
        row, column = divmod(key.number, len(xs) - 1)
        return np.array([xs[column], ys[row], xs[column + 1], ys[row + 1]])

    def around(self, key: TileKey) -> list[TileKey]:
        """A tile and its neighbours."""
        grid = self.grids[key.scene]
        touching = grid.touching(self.core(key)[None] + [-1, -1, 1, 1])
        return [TileKey(key.scene, number) for number in np.flatnonzero(touching).tolist()]

    def has_imagery(self, key: TileKey) -> bool:
        """Whether the middle of a tile is not nodata."""
        if key not in self._has_imagery:
            view, middle = self.views[key.scene], self.core(key).reshape(2, 2).mean(axis=0)
            self._has_imagery[key] = bool(has_imagery(view.surface, middle[None] / view.scale)[0])
        return self._has_imagery[key]

    def cached(self, key: TileKey) -> Tile | None:
        """A tile, if it is in the cache."""
        return self._cache.get(key)

    def keep(self, keys: Iterable[TileKey]) -> None:
        """Make these the last of the cached tiles to be dropped."""
        for key in keys:
            self._cache.get(key)

    def tiles(self, keys: Sequence[TileKey]) -> Iterator[Tile]:
        """The tiles, in order. Those that are not in the cache are computed on several threads."""
        known = {key: self._cache[key] for key in keys if key in self._cache}
        computed = in_parallel(self._compute, [key for key in keys if key not in known])
        for key in keys:
            tile = self._cache[key] = known.get(key) or next(computed)
            yield tile

    def _compute(self, key: TileKey) -> Tile:
        x, y = self.grids[key.scene].origin(key.number)
        patch = self.views[key.scene].read(x, y, self.scale.tile_px, self.scale.tile_px)
        columns, rows = self._centres.astype(int).T
        origin = np.array([x, y], np.float64)
        pyramid = extract(patch.pixels, self.scale.levels)
        return Tile(
            key,
            origin,
            self.core(key),
            pyramid,
            self._centres + origin,
            self._levels,
            patch.valid[rows, columns],
        )
