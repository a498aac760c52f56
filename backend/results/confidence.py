"""The confidence threshold that a review suggests."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from backend.results.layers import JUDGED, ResultLayers
from backend.results.record import ACCEPTED, CANDIDATES, CHECKED, DETECTIONS, REJECTED, REPLACED
from backend.results.review import read_decisions
from backend.results.tables import Rows

_FEWEST_OBJECTS = 10
_LEAST_F1 = 0.3
"""A model that finds the wrong things can give the right count only by chance."""


@dataclass(frozen=True)
class Confidence:
    """A threshold, and the counts in the checked areas that speak for it."""

    threshold: float
    counted: int
    """The objects that the user kept."""
    found: int
    """The model's objects at this threshold."""
    found_now: int
    """The model's objects at the file's threshold."""


def suggest_confidence(file: ResultLayers) -> Confidence | None:
    """The threshold at which the model finds as many objects in the checked areas as the user did.

    There, its false and its missed objects cancel out. Returns None while few objects are checked, if the
    model mostly finds other things, or if the present threshold is as good to within chance.
    """
    checked = file.area(CHECKED)
    if file.record.model is None or checked.is_empty:
        return None

    def inside(rows: Rows) -> Rows:
        return rows[shapely.intersects(checked, shapely.centroid(rows.shapes))]

    counted = int(np.sum(inside(read_decisions(file)).fields["decision"] != REJECTED))
    where = f"model NOT NULL AND {JUDGED}"  # Every object in a checked area is judged.
    objects = inside(
        Rows.concatenate([file.read(layer, ["score", "status"], where) for layer in (DETECTIONS, CANDIDATES)])
    )
    now, scores = file.record.threshold, objects.numbers("score")
    lowest = now if file.record.floor is None else file.record.floor
    thresholds = np.arange(math.ceil(round(100 * lowest, 6)), 100) / 100
    if counted < _FEWEST_OBJECTS or not len(thresholds):
        return None
    kept = scores >= thresholds[:, None]
    found, found_now = kept.sum(axis=1), int(np.sum(scores >= now))
    best = np.lexsort((np.abs(thresholds - now), np.abs(found - counted)))[0]
    right = np.sum(kept[best] & np.isin(objects.fields["status"], (ACCEPTED, REPLACED)))
    gain = abs(found_now - counted) - abs(found[best] - counted)
    if gain < math.sqrt(counted) or 2 * right < _LEAST_F1 * (found[best] + counted):
        return None
    return Confidence(float(thresholds[best]), counted, int(found[best]), found_now)
