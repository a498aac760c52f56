"""Where crops are taken: near objects of every class, anywhere in the labelled area, or on a fixed grid."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from backend.geo.grid import TileGrid
from backend.geometry.types import Floats
from backend.training.data.sources import Source

_NEAR_OBJECTS = 0.8
_RAREST_SHARE = 0.005
_OVERHANG = 0.12
"""The share of a crop that may lie beyond the raster, so that the network meets padding as it will in use."""


class RandomPositions:
    """Rare classes and isolated objects are favoured, by the square root of their rarity."""

    def __init__(self, sources: Sequence[Source], crop_px: int) -> None:
        self._sources = sources
        self._owners = np.concatenate([np.full(len(s.objects), i) for i, s in enumerate(sources)])
        self._centres = np.concatenate([s.objects.centres for s in sources])
        classes = np.concatenate([s.objects.classes for s in sources])
        # A crop near one object of a crowd shows the others too, so a crowd counts as fewer objects.
        cells = np.column_stack([self._owners, classes, self._centres // crop_px])
        _, cell_of, crowds = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        weights = crowds[cell_of.ravel()] ** -0.5
        odds = weights / np.sqrt(np.bincount(classes, weights)[classes])
        self._object_odds = np.cumsum(odds)
        self._sightings = np.bincount(classes, odds * crowds[cell_of.ravel()])

        triangles = [
            shapely.get_parts(shapely.constrained_delaunay_triangles(_polygons(s.area))) for s in sources
        ]
        self._triangle_owners = np.concatenate([np.full(len(t), i) for i, t in enumerate(triangles)])
        self._triangles = shapely.get_coordinates(np.concatenate(triangles)).reshape(-1, 4, 2)[:, :3]
        self._triangle_odds = np.cumsum(shapely.area(np.concatenate(triangles)))
        self.crops_per_epoch = sum(math.ceil(s.area.area / crop_px**2) for s in sources)

    def class_weights(self, power: float) -> Floats:
        """For each class up to the last that has objects: its rarity in the crops, to this power."""
        shares = self._sightings / max(self._sightings.sum(), 1e-9)
        weights = shares.clip(min=_RAREST_SHARE) ** -power
        return np.asarray(weights / max(weights @ shares, 1e-9))

    def draw(self, extent: Floats, rng: np.random.Generator) -> tuple[Source, Floats]:
        """Draw a source, and the centre of a crop whose width and height in view pixels are `extent`."""
        if len(self._centres) and rng.random() < _NEAR_OBJECTS:
            index = _pick(self._object_odds, rng)
            source = self._sources[self._owners[index]]
            centre = self._centres[index] + rng.uniform(-0.45, 0.45, 2) * extent
        else:
            index = _pick(self._triangle_odds, rng)
            source = self._sources[self._triangle_owners[index]]
            centre = rng.dirichlet(np.ones(3)) @ self._triangles[index]
        inset = extent * (0.5 - rng.uniform(0, _OVERHANG, 2))
        low, high = np.sort([inset, np.array([source.view.width, source.view.height]) - inset], axis=0)
        return source, np.clip(centre, low, high)


def _polygons(area: shapely.Geometry) -> shapely.MultiPolygon:
    parts = shapely.get_parts(shapely.get_parts(area))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _pick(cumulative: Floats, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))


def grid_tiles(sources: Sequence[Source], side: int, overlap: int) -> list[tuple[Source, int, int]]:
    """Return the source and the corner of each tile of a grid that meets the labelled area."""
    tiles = []
    for source in sources:
        size = (source.view.width, source.view.height)
        grid = TileGrid.cover(size, (side, side), overlap)
        tiles += [(source, x, y) for x, y in grid.origins(grid.meeting(source.area, inset_px=1))]
    return tiles
