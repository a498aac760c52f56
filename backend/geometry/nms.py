"""Greedy non-maximum suppression within each class, with no cap on the number of objects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou, polygons_of, shape_iou
from backend.geometry.types import Bools, Ints

_CHUNK = 256
"""Candidates are settled this many at a time, so a pile of them never makes a square number of pairs."""
_HORIZONTAL_CHUNK = 96
_MAX_WITHOUT_INDEX = 10_000
_LEAST_VOTING_IOU = 0.55

Clash = Callable[[Objects, Objects], Bools]


def suppress_boxes(objects: Objects, iou: float) -> Objects:
    """Drop each box that overlaps a better one by more than `iou`. The rest come best first."""
    if 0 < len(objects) <= _MAX_WITHOUT_INDEX and not objects.xywha[:, 4].any():
        return _suppress_horizontal(objects, iou)
    return _suppress(objects, lambda a, b: paired_iou(a, b) > iou, 0.0)


def suppress_outlines(objects: Objects, iou: float) -> Objects:
    """Drop each outline that overlaps a better one by more than `iou`. The rest come best first."""
    return _suppress(objects, lambda a, b: shape_iou(polygons_of(a), polygons_of(b)) > iou, 0.0)


def suppress_points(objects: Objects, spacing: float) -> Objects:
    """Drop each point that is nearer than `spacing` to a better one. The rest come best first."""
    return _suppress(objects, lambda a, b: np.hypot(*(a.centres - b.centres).T) < spacing, spacing)


def vote_on_boxes(kept: Objects, candidates: Objects, iou: float) -> Objects:
    """Box voting (Gidaris and Komodakis 2015): each kept box becomes the mean of itself and its near twins.

    A candidate votes for the kept box of its class that is most like it, by the square of its score, if they
    overlap by more than `iou` and by over half. All the boxes are horizontal.
    """
    if not len(kept):
        return kept
    chosen = _most_alike(kept, candidates)
    rivals = kept[chosen]
    weights = candidates.scores**2 * (paired_iou(rivals, candidates) > max(iou, _LEAST_VOTING_IOU))
    offsets = (candidates.xywha - rivals.xywha).T * weights
    moves = np.array([np.bincount(chosen, offset, len(kept)) for offset in offsets])
    return replace(
        kept, xywha=kept.xywha + (moves / np.bincount(chosen, weights, len(kept)).clip(min=1e-30)).T
    )


def _most_alike(kept: Objects, candidates: Objects) -> Ints:
    """For each candidate, the kept box of its class with the nearest bounds. NMS leaves each class one."""
    chosen, own, theirs = np.zeros(len(candidates), np.int64), candidates.bounds(), kept.bounds()
    for kind in np.unique(kept.classes):
        rows, choices = np.flatnonzero(candidates.classes == kind), np.flatnonzero(kept.classes == kind)
        halves = (theirs[choices] ** 2).sum(1) / 2
        for some in np.array_split(rows, len(rows) // _CHUNK + 1):
            chosen[some] = choices[(halves - own[some] @ theirs[choices].T).argmin(1)]
    return chosen


def _suppress_horizontal(objects: Objects, iou: float) -> Objects:
    """The best few are settled among themselves, and then drop their rivals from all the rest at once."""
    bounds, areas = objects.bounds(), objects.areas
    bounds[:, ::2] += objects.classes[:, None] * (np.ptp(bounds[:, ::2]) + 1)
    edges = bounds.T.copy()
    # Rounding keeps their order, so float32 misses no pair that meets, and halves the work of finding them.
    rough = edges.astype(np.float32)

    def clashes(better: Ints, worse: Ints) -> tuple[Ints, Ints]:
        a, b = rough.take(better, 1)[..., None], rough.take(worse, 1)
        meet = (a[0] <= b[2]) & (b[0] <= a[2]) & (a[1] <= b[3]) & (b[1] <= a[3])
        i, j = np.divmod(np.flatnonzero(meet), len(worse))
        first, second = edges.take(better[i], 1), edges.take(worse[j], 1)
        shared = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(min=0).prod(0)
        hit = shared > iou * (areas[better[i]] + areas[worse[j]] - shared)
        return i[hit], j[hit]

    waiting, kept = np.argsort(-objects.scores, kind="stable"), []
    while len(waiting):
        best, waiting = waiting[:_HORIZONTAL_CHUNK], waiting[_HORIZONTAL_CHUNK:]
        kept.append(best[_survivors(len(best), *clashes(best, best))])
        waiting = np.delete(waiting, clashes(kept[-1], waiting)[1])
    return objects[np.concatenate(kept)]


def _survivors(count: int, i: Ints, j: Ints) -> Bools:
    """Which of `count` ranked candidates stand, given the pairs that clash."""
    alive, order = [True] * count, np.flatnonzero(i < j)
    order = order[np.argsort(i[order], kind="stable")]
    for better, worse in zip(i[order].tolist(), j[order].tolist(), strict=True):
        if alive[better]:
            alive[worse] = False
    return np.array(alive, bool)


def _suppress(objects: Objects, clash: Clash, reach: float) -> Objects:
    def clashes(better: Objects, worse: Objects) -> tuple[Ints, Ints]:
        i, j = overlapping_pairs(better, worse, reach)
        rivals = better.classes[i] == worse.classes[j]
        if better is worse:
            rivals &= i < j
        i, j = i[rivals], j[rivals]
        hit = clash(better[i], worse[j])
        return i[hit], j[hit]

    ranked = objects[np.argsort(-objects.scores, kind="stable")]
    kept = Objects.empty()
    start = 0
    while start < len(ranked):
        # Chunks grow with the result, so that indexing it again for each stays near-linear.
        chunk = ranked[start : start + max(_CHUNK, len(kept) // 8)]
        start += len(chunk)
        if len(kept):
            chunk = chunk[np.isin(np.arange(len(chunk)), clashes(kept, chunk)[1], invert=True)]
        kept = Objects.concatenate([kept, chunk[_survivors(len(chunk), *clashes(chunk, chunk))]])
    return kept
