"""Chooses a class's threshold with no held-out labels.

The chance that a peak is an object is taken to be a logistic function of its logit. If the examples were
picked at random from the objects, a function that admits many peaks makes each example an unlikely pick, and
one that admits few cannot explain the weak examples. That gives a posterior over such functions, whether the
objects are rare or cover the image, and the threshold is the one with the best expected F1.

Logits are measured here on a scale from the background's, at 0, to that of the fitted examples, at 1.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from backend.geometry.types import Floats

THRESHOLD = 0.5
"""The score that every class's threshold is moved to."""
_LEVELS = np.linspace(0, 1.6, 161)
_MIDDLE = (0.8, 0.27, 0.1)
"""The prior of the level at which the chance is a half: its mean with many examples, how much lower that is
with one, and its deviation."""
_CLUTTER_LEVELS = (0.35, 0.65)
"""Clutter is the logarithm of how many times more peaks lie above the first level than above the second."""
_USUAL_CLUTTER = 0.8
_SHIFT_BY_CLUTTER = (0.3, -0.1, 0.2)
"""How far the prior's mean moves with the logarithm of the clutter, and its least and greatest move."""
_ALIKE = 0.15
"""Examples whose levels deviate no more than this show where the objects are, whatever the clutter."""
_SLOPE = (10.0, 0.35)
"""The prior of the function's slope: its median, and the deviation of its logarithm."""
_MISTAKES = 0.02
"""The share of the user's marks that no function needs to explain."""
_LEFT_OUT_LOSS = 0.05
"""How much lower a left-out example scores than an object that was never marked, as measured."""
_LEAST_OBJECTS = 5
"""The user expects more objects than the examples, and at least this many of those were picked at random."""


@dataclass(frozen=True)
class Evidence:
    """The logits that one class's threshold is chosen from."""

    candidates: Floats
    """Of the peaks in the searched tiles, apart from the examples."""
    weights: Floats
    """How many peaks of the whole imagery each of those stands for."""
    examples: Floats
    """Of the examples that are not in `accepted`, each from a fit that left it out."""
    rejected: Floats
    """Of peaks that are known to be false."""
    background: float
    """The median logit of random cells."""
    fitted: float
    """The mean logit of the examples in the fit itself."""
    accepted: Floats = field(default_factory=lambda: np.zeros(0))
    """Of further examples, left out likewise, that are known to be accepted suggestions."""


@dataclass(frozen=True)
class Calibration:
    """A peak's score is `sigmoid(slope * (logit - threshold))`."""

    threshold: float
    slope: float

    def score(self, logit: float) -> float:
        """The score of one logit."""
        return float(expit(self.slope * (logit - self.threshold)))


def calibrate(evidence: Evidence) -> Calibration:
    """The threshold with the best expected F1, and the slope that turns logits into scores."""
    span = max(evidence.fitted - evidence.background, 1e-3)

    def histogram(logits: Floats, weights: Floats | None = None) -> Floats:
        bins = np.searchsorted(_LEVELS[1:], (logits - evidence.background) / span)
        return np.bincount(bins, weights, len(_LEVELS)).astype(np.float64)

    count = len(evidence.examples) + len(evidence.accepted)
    # A fit that leaves out the only example knows nothing.
    examples = evidence.examples if count > 1 else np.zeros(0)
    picked, accepted = _share_picked(examples, evidence), histogram(evidence.accepted)
    right, wrong = histogram(examples + picked * _LEFT_OUT_LOSS * span), histogram(evidence.rejected)
    peaks = histogram(evidence.candidates, evidence.weights) + right + accepted

    middles, steps = (grid.ravel() for grid in np.meshgrid(_LEVELS[20:140], np.linspace(-2, 2, 7)))
    slopes = _SLOPE[0] * np.exp(_SLOPE[1] * steps)
    chances = expit(slopes[:, None] * (_LEVELS - middles[:, None]))
    objects = (chances @ peaks + _LEAST_OBJECTS)[:, None]
    usual = _MIDDLE[0] - _MIDDLE[1] / math.sqrt(max(count, 1)) + _shift_for_clutter(peaks, examples / span)
    as_pick = (1 - _MISTAKES) * chances / objects + _MISTAKES / max(peaks.sum(), 10 * objects.min())
    as_answer = (1 - 2 * _MISTAKES) * chances + _MISTAKES
    belief = -(((middles - usual) / _MIDDLE[2]) ** 2 + steps**2) / 2
    belief += (picked * np.log(as_pick) + (1 - picked) * np.log(as_answer)) @ right + np.log1p(
        -as_answer
    ) @ wrong
    belief += np.log(as_answer) @ accepted
    belief = np.exp(belief - belief.max())

    f1 = belief @ (2 * _from_the_top(chances * peaks) / (_from_the_top(peaks) + objects))
    best = np.median(_LEVELS[f1 >= 0.995 * f1.max()])
    return Calibration(
        float(evidence.background + span * best), float(np.average(slopes, weights=belief) / span)
    )


def _shift_for_clutter(peaks: Floats, examples: Floats) -> float:
    """How far to move the prior's mean, from the histogram of all peaks and the examples' levels.

    False peaks multiply as the level falls, and true ones run out. So a flat histogram means that even weak
    peaks are objects. A steep one means that a weak example lies among many false peaks.
    """
    low, high = (peaks[level <= _LEVELS].sum() for level in _CLUTTER_LEVELS)
    # A few peaks say little, so ten with the usual clutter are added.
    clutter = math.log((low + 10 * math.exp(_USUAL_CLUTTER)) / (high + 10))
    gain, least, greatest = _SHIFT_BY_CLUTTER
    greatest = min(greatest, max(examples.std() - _ALIKE, 0)) if len(examples) else 0
    return float(np.clip(gain * math.log(clutter / _USUAL_CLUTTER), least, greatest))


def _share_picked(examples: Floats, evidence: Evidence) -> float:
    """The share of the examples that were picked, as against accepted when they were suggested.

    An accepted suggestion says nothing about how many objects there are. About one comes with each rejection,
    and those that are not known as such must be among the examples.
    """
    if not len(examples):
        return 1.0
    answers = max(int(np.sum(evidence.rejected > np.percentile(examples, 10))) - len(evidence.accepted), 0)
    return min(max(len(examples) - answers, _LEAST_OBJECTS) / len(examples), 1.0)


def _from_the_top(counts: Floats) -> Floats:
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
