"""Removing the overlaps between outlines of one class.

The better score keeps the area that two outlines share. An outline thus depends only on better ones, and a
result at a higher threshold is an exact subset of one at a lower threshold.
"""

from itertools import groupby

import numpy as np
import shapely

from backend.geometry.kinds import OUTLINE
from backend.geometry.objects import Objects
from backend.geometry.overlap import shared_areas
from backend.geometry.polygons import EMPTY, only_polygons, without_specks
from backend.geometry.seams import Held
from backend.geometry.types import Bools, Ints, Shapes

_LEAST_LEFT = 0.5
"""An outline that keeps less of its area is a second sighting of its neighbours."""
_GAP_PX = 0.02
"""Too little to see, but enough that rounding on the way to the map cannot make neighbours overlap."""
_SLIVER_PX, _SLIVER_SIGN = 1.5, 1.04
_OVERLAP_SHARE, _OVERLAPPING_SHARE = 0.1, 0.1
_ENOUGH_LABELS = 5000


def do_overlap(objects: Objects) -> bool:
    """Whether labels of one class overlap more often and more widely than careless drawing explains."""
    outlines = OUTLINE.shapes(objects)
    sample = np.arange(0, len(objects), 1 + len(objects) // _ENOUGH_LABELS)
    own, other = _neighbours(objects, sample)
    covered = np.bincount(own, shared_areas(outlines[own], outlines[other]), len(objects))
    overlap = (covered > _OVERLAP_SHARE * shapely.area(outlines))[sample]
    return bool(overlap.sum() > _OVERLAPPING_SHARE * len(sample))


def without_overlaps(objects: Objects, pixel: float = 1.0) -> Objects:
    """The outlines, in their order, less what better ones cover. `pixel` is a pixel's side in their units."""
    outlines, _, _ = _settle(objects, np.zeros(len(objects), bool), np.ones(len(objects), bool), pixel)
    return OUTLINE.with_outlines(objects, outlines)[~shapely.is_empty(outlines)]


class OverlapRemover:
    """As `without_overlaps` for many batches together, holding only the outlines that are still needed."""

    def __init__(self) -> None:
        self._held, self._is_settled = Objects.empty(), np.empty(0, bool)

    def held(self) -> Held:
        return self._held, self._is_settled

    def add(self, batch: Objects, frontier: float) -> Objects:
        """Take a batch in pixels, and a y that all later outlines lie beyond. Returns the settled ones."""
        held = Objects.concatenate([self._held, batch])
        was_settled = np.append(self._is_settled, np.zeros(len(batch), bool))
        outlines, is_settled, is_needed = _settle(held, was_settled, held.bounds()[:, 3] < frontier, 1.0)
        held, is_left = OUTLINE.with_outlines(held, outlines), ~shapely.is_empty(outlines)
        stays = is_left & (is_needed | ~is_settled)
        self._held, self._is_settled = held[stays], is_settled[stays]
        return held[is_left & is_settled & ~was_settled]


def _neighbours(objects: Objects, rows: Ints) -> tuple[Ints, Ints]:
    """Pairs of one of `rows` and another outline of its class whose bounds meet it."""
    outlines = OUTLINE.shapes(objects)
    own, other = shapely.STRtree(outlines).query(outlines[rows])
    own = rows[own]
    are_rivals = (own != other) & (objects.classes[own] == objects.classes[other])
    return own[are_rivals], other[are_rivals]


def _settle(
    objects: Objects, was_settled: Bools, is_ready: Bools, pixel: float
) -> tuple[Shapes, Bools, Bools]:
    """Cut those outlines that are ready, in that all their neighbours are here, and need wait for none.

    Returns all the outlines, empty where dropped; which are settled; and which an unsettled one needs.
    """
    whole = OUTLINE.shapes(objects)
    rank = np.argsort(np.argsort(-objects.scores, kind="stable"))
    worse, better = _neighbours(objects, np.flatnonzero(~was_settled))
    order = np.lexsort((rank[better], rank[worse]))
    order = order[(rank[better] < rank[worse])[order]]
    worse, better = worse[order], better[order]

    outlines, is_settled, least = whole.copy(), was_settled | is_ready, _LEAST_LEFT * shapely.area(whole)
    grown: dict[int, shapely.Geometry] = {}
    for row, pairs in groupby(zip(worse.tolist(), better.tolist(), strict=True), lambda pair: pair[0]):
        rivals = [rival for _, rival in pairs]
        is_settled[row] &= is_settled[rivals].all()
        if not is_settled[row]:
            continue
        left = whole[row]
        for rival in np.compress(shapely.intersects(left, outlines[rivals]), rivals).tolist():
            if rival not in grown:
                grown[rival] = outlines[rival].buffer(_GAP_PX * pixel, join_style="mitre", mitre_limit=2)
            left = left.difference(grown[rival])
            if left.area < least[row]:
                break
        if left is not whole[row]:
            left = _tidied(left, whole[row], pixel) if left.area >= least[row] else EMPTY
            outlines[row] = left if left.area >= least[row] else EMPTY
    is_needed = np.zeros(len(objects), bool)
    is_needed[better[~is_settled[worse]]] = True
    return outlines, is_settled, is_needed


def _tidied(left: shapely.Geometry, whole: shapely.Geometry, pixel: float) -> shapely.Geometry:
    """Without the slivers and specks that cutting left. A sliver shows as a long edge for little area."""
    if left.length**2 * whole.area > _SLIVER_SIGN * whole.length**2 * left.area:
        radius = min(_SLIVER_PX * pixel, whole.area / whole.length / 2) / 2
        opened = left.buffer(-radius, join_style="mitre").buffer(
            radius * 1.001, join_style="mitre", mitre_limit=2
        )
        left = left.intersection(opened).simplify(_GAP_PX * pixel / 4)
    if isinstance(left, shapely.Polygon):
        return left
    return without_specks(only_polygons(np.array([left])), pixel**2)[0]
