"""What the user has said about each scene, in view pixels, and which tiles the learner looks at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou
from backend.geometry.types import Bools, Floats, Ints
from backend.labels.scene import LabelSet, Scene, scaled
from backend.training.instant.imagery import Imagery, TileKey
from backend.training.instant.scale import ACCEPTED_BOX_WEIGHT

REJECTED = -1
SAME_OBJECT = 0.35
"""A point within this share of an object's size from its centre stands for that object."""
_SAME_IOU = 0.4
_TRIES = 6
"""How many random tiles are tried for each that is wanted, since some are nodata."""
_MAX_WEIGHT = 8.0
"""A few random tiles of a huge raster must not outweigh the tiles that the user looked at."""


class Mark(NamedTuple):
    """An example, or with the label `REJECTED` a counter-example, in view pixels."""

    scene: int
    xywha: tuple[float, ...]
    label: int
    is_accepted: bool = False
    """Whether it is a model's object that the user accepted, and not one that they drew."""

    @property
    def box_weight(self) -> float:
        """How much its box counts where sizes are learned."""
        return 0.0 if self.label == REJECTED else ACCEPTED_BOX_WEIGHT if self.is_accepted else 1.0

    @property
    def centre(self) -> Floats:
        """(x, y)."""
        return np.array(self.xywha[:2])

    @property
    def size(self) -> float:
        """The square root of its area."""
        return math.sqrt(self.xywha[2] * self.xywha[3])


@dataclass(frozen=True)
class Known:
    """One scene's examples, counter-examples and completely labelled area. Points have an assumed size."""

    examples: Objects
    counter_examples: Objects
    area: shapely.Geometry
    accepted: Bools
    """`Mark.is_accepted` for each example."""

    @classmethod
    def of(cls, scene: Scene, labelset: LabelSet, view: View, object_px: float, accepted: Bools) -> Self:
        """Convert a scene of `labelset`."""
        examples = scene.objects(labelset.geometry, labelset.classes, view.scale)
        rejected = Objects.of(labelset.kind.fit(scaled(scene.counter_examples, view.scale)))
        examples, rejected = sized(examples, object_px), sized(rejected, object_px)
        area = shapely.transform(
            scene.frame if scene.area is None else scene.area, lambda xy: xy * view.scale
        )
        shapely.prepare(area)
        # A rejected duplicate, or a box that was drawn again, lies on a true object.
        return cls(examples, rejected[nearest(rejected.centres, examples, SAME_OBJECT) < 0], area, accepted)

    def covers(self, view_px: Floats) -> Bools:
        """Which points lie in the completely labelled area."""
        return shapely.intersects_xy(self.area, *view_px.T)

    def leaves_open(self, found: Objects) -> Bools:
        """Which of some objects the user has said nothing about."""
        is_open = ~self.covers(found.centres)
        for decided, reach in ((self.examples, 0.5), (self.counter_examples, SAME_OBJECT)):
            is_open &= nearest(found.centres, decided, reach) < 0
            i, j = overlapping_pairs(found, decided)
            is_open[i[paired_iou(found[i], decided[j]) > _SAME_IOU]] = False
        return is_open


def nearest(view_px: Floats, objects: Objects, reach: float) -> Ints:
    """For each point the nearest object, or -1 if that is further than `reach` times its own size."""
    if not len(objects):
        return np.full(len(view_px), -1)
    distances, rows = KDTree(objects.centres).query(view_px)
    return np.where(distances <= reach * np.sqrt(objects.areas)[rows], rows, -1)


def choose_marks(known: Sequence[Known], limit: int) -> list[Mark]:
    """All the examples and counter-examples or, if they are over `limit`, an equal share for each class."""
    marks = []
    for scene, one in enumerate(known):
        rows = np.vstack([one.examples.xywha, one.counter_examples.xywha]).tolist()
        labels = one.examples.classes.tolist() + [REJECTED] * len(one.counter_examples)
        accepted = one.accepted.tolist() + [False] * len(one.counter_examples)
        marks += [Mark(scene, *values) for values in zip(map(tuple, rows), labels, accepted, strict=True)]
    if len(marks) <= limit:
        return marks
    marks.sort(key=lambda mark: hash(mark.xywha))  # A random order that a new mark does not change.
    labels = sorted({mark.label for mark in marks})
    share = max(limit // len(labels), 1)
    return [mark for label in labels for mark in [m for m in marks if m.label == label][:share]]


def choose_tiles(imagery: Imagery, known: Sequence[Known], budget: int, seed: int) -> dict[TileKey, float]:
    """Up to `budget` tiles that the user has marked, and `budget` random ones that hold imagery.

    Each comes with the number of tiles that it stands for. A larger budget, or a new example, keeps nearly
    all of the earlier choice, so that the cache serves it.
    """
    marked: set[TileKey] = set()
    lots: list[tuple[float, TileKey]] = []
    total = 0
    for scene, (one, grid, view) in enumerate(zip(known, imagery.grids, imagery.views, strict=True)):
        numbers = imagery.numbers_at(scene, np.vstack([one.examples.centres, one.counter_examples.centres]))
        if not one.area.is_empty:
            numbers = np.r_[numbers, np.flatnonzero(grid.meeting(one.area, grid.overlap_px / 2))]
        marked |= {TileKey(scene, number) for number in numbers.tolist()}
        covered = np.flatnonzero(grid.touching(view.surface.extents * np.tile(view.scale, 2)))
        draws = np.random.default_rng([seed, scene]).random(len(covered))
        lots += [(draws[n], TileKey(scene, int(covered[n]))) for n in np.argsort(draws)[: _TRIES * budget]]
        total += len(covered)
    chosen = dict.fromkeys(sorted(marked, key=lambda key: hash((seed, key)))[:budget], 1.0)
    tried = [key for _, key in sorted(lots)[: _TRIES * budget]]
    drawn = list(islice(filter(imagery.has_imagery, tried), budget))
    if len(drawn) == budget:
        weight = float(np.clip(total / (tried.index(drawn[-1]) + 1), 1, _MAX_WEIGHT))
        return dict.fromkeys(drawn, weight) | chosen
    # Where nearly all is nodata, the imagery is around the examples.
    around = (near for key in chosen for near in imagery.around(key) if near not in chosen)
    return (
        dict.fromkeys([*drawn, *islice(filter(imagery.has_imagery, around), budget - len(drawn))], 1.0)
        | chosen
    )


def sized(objects: Objects, object_px: float) -> Objects:
    """The objects, with points as squares of this size."""
    xywha = objects.xywha.copy()
    xywha[objects.areas <= 0, 2:4] = object_px
    return replace(objects, xywha=xywha)
