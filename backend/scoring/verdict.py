"""Whether one model is better than another on the same labels, or the difference could be chance.

The test is paired randomisation. Each label forms a unit with the false detections that lie nearest to it.
If the models were equally good, it would not matter which of them gave which result in a unit, so swapping
the results at random shows how large a difference in F1 chance alone produces.
"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.spatial import KDTree

from backend.geometry.types import Floats
from backend.scoring.scores import Scores
from backend.scoring.summary import object_count

_SWAPS = 2000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Verdict:
    """How a new model compares with an old one."""

    outcome: Literal["better", "worse", "unclear"]
    difference: float
    """The new model's F1 less the old model's."""
    margin: float
    """Between two equally good models, the difference stays within this 19 times in 20."""
    objects: int
    """The number of labels on which both were scored."""
    text: str

    def as_json(self) -> dict[str, Any]:
        """Return the fields by name."""
        return asdict(self)


def compare_models(old: Scores, new: Scores, held_out: bool = True) -> Verdict:
    """Compare the F1 of two models, each at the threshold of its scores.

    Args:
        old: The earlier model's scores.
        new: The new model's scores, on the same scenes.
        held_out: False if the new model was trained on these labels. It is then never called better.
    """
    difference, objects = new.f1 - old.f1, new.counts.labels
    margin = _chance_margin(_units(old), _units(new), objects)
    figures = f"F1 {new.f1:.3f} against {old.f1:.3f}, on {object_count(new)}"
    outcome: Literal["better", "worse", "unclear"] = "unclear"
    if difference < -margin - 1e-9:
        outcome = "worse"
        text = (
            f"The new model is worse than the one it started from: {figures}. Keep the old one, or train "
            "for longer or with more labels."
        )
    elif not held_out:
        text = (
            f"The models cannot be compared fairly, because the new one was trained on these labels: "
            f"{figures}. Label another area to find out which is better."
        )
    elif difference > margin + 1e-9:
        outcome, text = "better", f"The new model is better than the one it started from: {figures}."
    else:
        chance = f" Chance alone can give a difference of {margin:.3f}." if margin > 0 else ""
        text = f"There are too few objects to tell whether the new model is better: {figures}.{chance}"
    return Verdict(outcome, difference, margin, objects, text)


def _units(scores: Scores) -> Floats:
    """(units, 2): the number of labels found, and of false detections. A scene with no labels is one unit."""
    units: list[Any] = []
    for scene, outcome, errors in zip(scores.comparisons, scores.outcomes, scores.errors, strict=True):
        if not len(scene.labels):
            units.append([[0, errors.false.sum()]])
            continue
        _, nearest = KDTree(scene.labels.centres).query(scene.detections.centres[errors.false])
        false = np.bincount(nearest, minlength=len(scene.labels))
        units.append(np.column_stack([outcome.wanted & ~errors.missed, false]))
    return np.concatenate(units, dtype=np.float64)


def _chance_margin(old: Floats, new: Floats, labels: int) -> float:
    # Units with the same change are interchangeable, so only the number of them that are swapped matters.
    changes, counts = np.unique(new - old, axis=0, return_counts=True)
    swapped = np.random.default_rng(0).binomial(counts, 0.5, (_SWAPS, len(counts))) @ changes

    def f1(totals: Floats) -> Floats:
        return 2 * totals[:, 0] / np.maximum(labels + totals.sum(axis=1), 1)

    differences = f1(new.sum(axis=0) - swapped) - f1(old.sum(axis=0) + swapped)
    return float(np.quantile(np.abs(differences), _CONFIDENCE, method="higher"))
