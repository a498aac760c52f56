"""Which objects are new, lost or unchanged between two dates. Coordinates are square on the ground."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from backend.geometry.matching import UNMATCHED, Pairs, match_best
from backend.geometry.types import Bools, Floats, Ints

NEW, LOST, UNCHANGED, UNCERTAIN = CHANGES = "new", "lost", "unchanged", "uncertain"

_SHIFT_IN_RADII = 6
_SHIFT_AGREEMENT = 0.3
_MAX_VOTERS = 3000
_MIN_VOTES, _MIN_VOTE_SHARE = 4, 0.2
_CONFIRMING = 0.5
"""A candidate with this share of the threshold confirms that an object is there on both dates."""
_MATCH_REACH, _DOUBT_REACH = 0.7, 1.15
"""In radii."""


@dataclass(frozen=True)
class Sightings:
    """One date's objects, and the model's candidates under its threshold."""

    xy: Floats
    radii: Floats
    """Half of each object's size or, for points, the least distance between two."""
    classes: Ints
    strengths: Floats
    """The score divided by the threshold, so under 1 for a candidate. Infinite for a reviewed object."""

    @property
    def is_object(self) -> Bools:
        return self.strengths >= 1

    def __getitem__(self, rows: Bools | Ints) -> "Sightings":
        return Sightings(self.xy[rows], self.radii[rows], self.classes[rows], self.strengths[rows])


@dataclass(frozen=True)
class Changes:
    """For each object, its row on either date, or `UNMATCHED`, and one of `CHANGES`."""

    before: Ints
    after: Ints
    change: NDArray[Any]
    is_doubtful: Bools
    """The object is new or lost, but the other date has something close by, which may be the same."""


def find_shift(before: Sightings, after: Sightings) -> Floats:
    """How far the later image lies from the earlier one: the offset on which most pairs of objects agree."""
    before, after = before[before.is_object], after[after.is_object]
    if not len(before.xy) or not len(after.xy):
        return np.zeros(2)
    radius, voters = np.median(before.radii), before.xy[:: -(-len(before.xy) // _MAX_VOTERS)]
    reach = _SHIFT_IN_RADII * radius
    pairs = KDTree(voters).sparse_distance_matrix(KDTree(after.xy), reach, output_type="ndarray")
    offsets, tolerance = after.xy[pairs["j"]] - voters[pairs["i"]], _SHIFT_AGREEMENT * radius
    if not len(offsets):
        return np.zeros(2)
    votes = KDTree(offsets).query_ball_point(offsets, tolerance, return_length=True)
    # In an orchard or a car park, a shift by a whole row fits nearly as well, so smaller shifts come first.
    best = np.argmax(votes * (1 - 0.5 * pairs["v"] / reach))
    if votes[best] < max(_MIN_VOTES, _MIN_VOTE_SHARE * min(len(voters), len(after.xy))):
        return np.zeros(2)
    return np.median(offsets[np.hypot(*(offsets - offsets[best]).T) <= tolerance], axis=0)


def _near_pairs(a: Sightings, b: Sightings, reach: float) -> Pairs:
    """Those within `reach` times the larger radius. The closeness is 1 on the spot and 0 at one radius."""
    found = []
    for one, other in ((a, b), (b, a)):
        tree = KDTree(other.xy, balanced_tree=False)
        lists = tree.query_ball_point(one.xy, reach * one.radii, return_sorted=False) if len(one.xy) else []
        rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        found.append((rows, np.fromiter(chain.from_iterable(lists), np.int64)))
    rows, columns = np.hstack([found[0], found[1][::-1]])
    # One number for each pair sorts many times faster than rows of two.
    _, distinct = np.unique(rows * len(b.xy) + columns, return_index=True)
    rows, columns = rows[distinct], columns[distinct]
    distances = np.hypot(*(a.xy[rows] - b.xy[columns]).T)
    return Pairs(rows, columns, 1 - distances / np.maximum(a.radii[rows], b.radii[columns]))


def find_changes(before: Sightings, after: Sightings) -> Changes:
    """Match the dates one to one, objects before candidates. The shift must have been taken out."""
    near = _near_pairs(before, after, _DOUBT_REACH)
    near = near[before.is_object[near.detections] | after.is_object[near.labels]]
    weaker = np.minimum(before.strengths[near.detections], after.strengths[near.labels]).clip(max=1)
    # The fainter a candidate, the more exactly it must lie on an object to say anything about it.
    fits = 1 - near.closeness <= _MATCH_REACH * np.sqrt(weaker)
    same_class = before.classes[near.detections] == after.classes[near.labels]
    gains = (weaker + 2 * (weaker == 1)) * (1 + same_class) + 2 * near.closeness
    matched = match_best(near[fits], gains[fits])

    old, new = matched.detections, matched.labels
    weaker = np.minimum(before.strengths[old], after.strengths[new])
    is_same = (before.classes[old] == after.classes[new]) & (weaker >= _CONFIRMING)
    parts: list[tuple[Any, ...]] = [
        (old, new, np.where(is_same, UNCHANGED, UNCERTAIN), np.zeros(len(old), bool))
    ]
    for own, taken, rows, word in ((before, old, near.detections, LOST), (after, new, near.labels, NEW)):
        alone = np.setdiff1d(np.flatnonzero(own.is_object), taken, assume_unique=True)
        ends = (alone, np.full(len(alone), UNMATCHED))
        parts.append(
            (*(ends if word == LOST else ends[::-1]), np.full(len(alone), word), np.isin(alone, rows))
        )
    return Changes(*(np.concatenate(column) for column in zip(*parts, strict=True)))
