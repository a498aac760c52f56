"""What the user has said about each scene, in view pixels, and which tiles the learner looks at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.types import Bools, Floats, Ints
from backend.labels.scene import LabelSet, Scene, scaled
from backend.training.instant.imagery import Imagery, TileKey

_MAX_WEIGHT = 8.0
"""A few random tiles of a huge raster must not outweigh the tiles that the user looked at."""


@dataclass(frozen=True)
class Known:
    """One scene's examples, counter-examples and completely labelled area. Points have an assumed size."""

    examples: Objects
    counter_examples: Objects
    area: shapely.Geometry

    @classmethod
    def of(cls, scene: Scene, labelset: LabelSet, view: View, object_px: float) -> Self:
        """Convert a scene of `labelset`."""
        examples = scene.objects(labelset.geometry, labelset.classes, view.scale)
        rejected = Objects.of(labelset.kind.fit(scaled(scene.counter_examples, view.scale)))
        examples, rejected = _sized(examples, object_px), _sized(rejected, object_px)
        area = shapely.transform(
            scene.frame if scene.area is None else scene.area, lambda xy: xy * view.scale
        )
        shapely.prepare(area)
        # A rejected duplicate, or a box that was drawn again, lies on a true object.
        return cls(examples, rejected[nearest(rejected.centres, examples, 0.35) < 0], area)

    def covers(self, view_px: Floats) -> Bools:
        """Which points lie in the completely labelled area."""
        return shapely.intersects_xy(self.area, view_px)


def nearest(view_px: Floats, objects: Objects, reach: float) -> Ints:
    """For each point the nearest object, or -1 if that is further than `reach` times its own size."""
    if not len(objects):
        return np.full(len(view_px), -1)
    distances, rows = KDTree(objects.centres).query(view_px)
    return np.where(distances <= reach * np.sqrt(objects.areas)[rows], rows, -1)


def choose_tiles(imagery: Imagery, known: Sequence[Known], budget: int, seed: int) -> dict[TileKey, float]:
    """Some tiles that the user has marked and `budget` random ones, each with the number that it stands for.

    A larger budget, or a new example, keeps nearly all of the earlier choice, so that the cache serves it.
    """
    marked: dict[TileKey, None] = {}
    drawn: list[tuple[float, TileKey]] = []
    total = 0
    for scene, (one, grid, view) in enumerate(zip(known, imagery.grids, imagery.views, strict=True)):
        points = np.vstack([one.examples.centres, one.counter_examples.centres])
        numbers = [*imagery.numbers_at(scene, points).tolist()]
        if not one.area.is_empty:
            numbers += np.flatnonzero(grid.meeting(one.area, grid.overlap_px / 2)).tolist()
        marked |= dict.fromkeys(TileKey(scene, number) for number in numbers)
        filled = np.flatnonzero(grid.touching(view.surface.extents * np.tile(view.scale, 2)))
        lots = np.random.default_rng([seed, scene]).random(len(filled))
        drawn += [(lots[n], TileKey(scene, int(filled[n]))) for n in np.argsort(lots)[:budget]]
        total += len(filled)
    keys = list(marked)
    if len(keys) > budget:
        keys.sort(key=lambda key: np.random.default_rng([seed, *key]).random())
    chosen = dict.fromkeys(keys[:budget], 1.0)
    others = [key for _, key in sorted(drawn)[:budget] if key not in chosen]
    weight = min((total - len(chosen)) / max(len(others), 1), _MAX_WEIGHT)
    return chosen | dict.fromkeys(others, max(weight, 1.0))


def _sized(objects: Objects, object_px: float) -> Objects:
    xywha = objects.xywha.copy()
    xywha[objects.areas <= 0, 2:4] = object_px
    return replace(objects, xywha=xywha)
