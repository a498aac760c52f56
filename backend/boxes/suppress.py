"""Greedy non-maximum suppression within each class, with no cap on the number of objects."""

from collections.abc import Callable

import numpy as np

from backend.boxes.objects import Bools, Ints, Objects
from backend.boxes.overlap import overlapping_pairs, paired_iou

_CHUNK = 256
"""Candidates are settled this many at a time, so a pile of them never makes a square number of pairs."""

Clash = Callable[[Objects, Objects], Bools]


def suppress_boxes(objects: Objects, iou: float) -> Objects:
    """Drop each box that overlaps a better one by more than `iou`. The rest come best first."""
    if len(objects) and not objects.xywha[:, 4].any():
        return _suppress_horizontal(objects, iou)
    return _suppress(objects, lambda a, b: paired_iou(a, b) > iou, 0.0)


def suppress_points(objects: Objects, spacing: float) -> Objects:
    """Drop each point that is nearer than `spacing` to a better one. The rest come best first."""
    return _suppress(objects, lambda a, b: np.hypot(*(a.centres - b.centres).T) < spacing, spacing)


def _suppress_horizontal(objects: Objects, iou: float) -> Objects:
    """In order of class and left edge, a box's rivals are one slice, which is far quicker than pairs."""
    bounds = objects.bounds()
    widest = objects.xywha[:, 2].max()
    keys = bounds[:, 0] + objects.classes * (np.ptp(bounds[:, 0]) + 2 * widest + 1)
    order = np.argsort(keys, kind="stable")
    keys, widths, areas = keys[order], objects.xywha[order, 2], objects.areas[order]
    x1, y1, x2, y2 = bounds[order].T.copy()
    # A rival is less than 1 / iou times as wide.
    starts = np.searchsorted(keys, keys - np.minimum(widths / max(iou, 1e-9), widest)).tolist()
    stops = np.searchsorted(keys, keys + widths, "right").tolist()

    dropped, kept = np.zeros(len(objects), bool), []
    for i in np.argsort(order)[np.argsort(-objects.scores, kind="stable")].tolist():
        if not dropped[i]:
            kept.append(i)
            near = slice(starts[i], stops[i])
            across = np.minimum(x2[near], x2[i]) - np.maximum(x1[near], x1[i])
            down = np.minimum(y2[near], y2[i]) - np.maximum(y1[near], y1[i])
            shared = across * np.maximum(down, 0)
            dropped[near] |= shared > iou * (areas[near] + areas[i] - shared)
    return objects[order[kept]]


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
        alive = [True] * len(chunk)
        i, j = clashes(chunk, chunk)
        order = np.argsort(i, kind="stable")
        for better, worse in zip(i[order].tolist(), j[order].tolist(), strict=True):
            if alive[better]:
                alive[worse] = False
        kept = Objects.concatenate([kept, chunk[np.array(alive, bool)]])
    return kept
