"""Pairs detections with labels, one to one, best score first.

Only pairs that a spatial index finds are ever compared, so a dense scene takes near-linear time. In both
kinds of matching, a detection's outcome does not depend on those with lower scores, so one pass serves every
threshold.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
import shapely

from backend.geometry.objects import Objects
from backend.geometry.overlap import iou_from, overlapping_pairs, paired_iou, polygons_of, shared_areas
from backend.geometry.types import Bools, Floats, Ints

UNMATCHED = -1
_SOLVED_AT_ONCE = 1000


@dataclass(frozen=True)
class Pairs:
    """Pairs that could match: a detection's row, a label's row, and how well they agree."""

    detections: Ints
    labels: Ints
    closeness: Floats

    def __getitem__(self, rows: Bools | Ints) -> "Pairs":
        return Pairs(self.detections[rows], self.labels[rows], self.closeness[rows])


def overlaps(detections: Objects, labels: Objects, regions: Bools) -> Pairs:
    """Overlapping boxes with their IoU. For a label in `regions`, the share of the detection inside it."""
    if not len(detections) or not len(labels):
        return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    rows, columns = overlapping_pairs(detections, labels)
    iou = paired_iou(detections[rows], labels[columns])
    own, other = detections.areas[rows], labels.areas[columns]
    inside = iou * (own + other) / (1 + iou) / np.maximum(own, 1e-12)
    return Pairs(rows, columns, np.where(regions[columns], inside, iou))


def outline_overlaps(detections: Objects, labels: Objects, regions: Bools) -> Pairs:
    """As `overlaps`, by the true shapes."""
    rows, columns = overlapping_pairs(detections, labels)
    a, b = polygons_of(detections)[rows], polygons_of(labels)[columns]
    shared, own = shared_areas(a, b), shapely.area(a)
    inside, iou = shared / np.maximum(own, 1e-12), iou_from(shared, own, shapely.area(b))
    return Pairs(rows, columns, np.where(regions[columns], inside, iou))[shared > 0]


def neighbours(detections: Objects, labels: Objects, distance: float) -> Pairs:
    """Centres within `distance`, with a closeness from 1, on the spot, down to 0."""
    from scipy.spatial import KDTree  # Detection, which pairs nothing, should not wait for SciPy to load.

    pairs = KDTree(detections.centres).sparse_distance_matrix(
        KDTree(labels.centres), distance, output_type="ndarray"
    )
    return Pairs(pairs["i"], pairs["j"], np.maximum(1 - pairs["v"] / distance, 0))


def by_preference(pairs: Pairs, ignored: Bools) -> Pairs:
    """Detections in order; for each, labels that count before ignored ones, and then the closest first."""
    return pairs[np.lexsort((-pairs.labels, -pairs.closeness, ignored[pairs.labels], pairs.detections))]


def match_greedily(pairs: Pairs, count: int, regions: Bools) -> Ints:
    """The label of each of `count` detections, by COCO's rule. `pairs` are in order of preference.

    A label in `regions` may take any number of detections.
    """
    label_of, is_taken = np.full(count, UNMATCHED), np.zeros(len(regions), bool)
    # Most pairs have no rival, and need not wait their turn.
    has_rival = _has_rival(pairs.detections, pairs.labels)
    label_of[pairs.detections[~has_rival]] = pairs.labels[~has_rival]
    rivals = pairs[has_rival]
    for detection, label in zip(rivals.detections.tolist(), rivals.labels.tolist(), strict=True):
        if label_of[detection] == UNMATCHED and not is_taken[label]:
            label_of[detection] = label
            is_taken[label] = not regions[label]
    return label_of


def _has_rival(rows: Ints, columns: Ints) -> Bools:
    """Which pairs share their row or their column with another."""
    return np.asarray((np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1))


def match_most(pairs: Pairs, count: int) -> Ints:
    """The label that each detection adds to the largest possible matching of it and those before it.

    Taking the nearest label could take a neighbour's only one, so earlier detections move over where they
    can. `pairs` are in order of preference.
    """
    starts = np.searchsorted(pairs.detections, np.arange(count + 1)).tolist()
    options = pairs.labels.tolist()
    holder: dict[int, int] = {}
    held: dict[int, int] = {}
    # Labels from which no free one can be reached. That never changes, so none is searched twice in vain.
    exhausted: set[int] = set()
    added = np.full(count, UNMATCHED)
    for newcomer in np.unique(pairs.detections).tolist():
        wanted_by: dict[int, int] = {}
        queue, free = deque([newcomer]), UNMATCHED
        while queue and free == UNMATCHED:
            detection = queue.popleft()
            for label in options[starts[detection] : starts[detection + 1]]:
                if label not in wanted_by and label not in exhausted:
                    wanted_by[label] = detection
                    if label not in holder:
                        free = label
                        break
                    queue.append(holder[label])
        if free == UNMATCHED:
            exhausted.update(wanted_by)
        added[newcomer] = free
        while free != UNMATCHED:
            mover = holder[free] = wanted_by[free]
            held[mover], free = free, held.get(mover, UNMATCHED)
    return added


def match_best(pairs: Pairs, gains: Floats) -> Pairs:
    """The one-to-one choice of `pairs` with the largest sum of their positive `gains`."""
    is_chosen = np.ones(len(gains), bool)
    for batch in _contested(pairs):
        is_chosen[batch] = _solve(pairs[batch], gains[batch])
    return pairs[is_chosen]


def _contested(pairs: Pairs) -> list[Ints]:
    """The pairs that share an object with another, in batches that share none.

    The solver's time grows with the square of its input, even where that falls into unrelated groups.
    """
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (pairs.detections, pairs.labels))
    contested = np.flatnonzero(_has_rival(rows, columns))
    if len(contested) <= _SOLVED_AT_ONCE:
        return [contested] if len(contested) else []
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    links = (rows[contested], len(rows) + columns[contested])
    graph = csr_array((np.ones(len(contested), bool), links), shape=(2 * len(rows),) * 2)
    groups = connected_components(graph, directed=False)[1][links[0]]
    order = np.argsort(groups, kind="stable")
    starts = np.unique(np.searchsorted(groups[order], groups[order[::_SOLVED_AT_ONCE]]))
    return np.split(contested[order], starts[1:])


def _solve(pairs: Pairs, gains: Floats) -> Bools:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    _, rows = np.unique(pairs.detections, return_inverse=True)
    _, columns = np.unique(pairs.labels, return_inverse=True)
    # Each row also has a column of its own, which stands for no partner.
    alone, width = np.arange(rows.max() + 1), columns.max() + 1
    places = (np.append(rows, alone).astype(np.int32), np.append(columns, width + alone).astype(np.int32))
    graph = csr_array((np.append(gains + 1, np.ones(len(alone))), places))
    _, chosen = min_weight_full_bipartite_matching(graph, maximize=True)
    return np.asarray(chosen[rows] == columns)
