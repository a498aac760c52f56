"""Chooses a class's threshold with no held-out labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, ndtr

from backend.geometry.types import Floats

P = dict(
    bayes=1,
    t0=0.75,
    tn=0.15,
    tsd=0.15,
    a0=25.0,
    asd=0.5,
    miss=0.02,
    nmin=3,
    keep=5,
    off=0.0,
    n0=2,
    drop=0.35,
    sd=0.25,
    power=2.0,
    widen=1.0,
    slope=2.5,
    prior=0.5,
)


@dataclass(frozen=True)
class Evidence:
    """The logits that one class's threshold is chosen from."""

    candidates: Floats
    """Of the peaks in the searched tiles."""
    weights: Floats
    """How many peaks of the whole imagery each of those stands for."""
    examples: Floats
    """Of the examples, each from a fit that left it out."""
    rejected: Floats
    """Of peaks that are known to be false."""
    background: float
    """The median logit of random cells."""
    fitted: float
    """The mean logit of the examples in the fit itself."""


@dataclass(frozen=True)
class Calibration:
    """A peak's score is `sigmoid(slope * (logit - threshold))`, so 0.5 is the threshold of every class."""

    threshold: float
    slope: float

    def score(self, logit: float) -> float:
        """The score of one logit."""
        return float(expit(self.slope * (logit - self.threshold)))


def calibrate(evidence: Evidence) -> Calibration:
    """The threshold that should give the best F1.

    The examples' left-out logits estimate the recall at each threshold. Precision is proportional to recall
    over the number of peaks above the threshold, so their product can be maximised without knowing how many
    objects there are (Lee and Liu 2003). Rejected peaks then move the threshold as in Platt scaling.
    """
    if P["bayes"]:
        return bayes(evidence)
    examples = evidence.examples if len(evidence.examples) > 1 else np.zeros(0)
    order = np.argsort(-evidence.candidates)
    peaks = evidence.candidates[order]
    span = max(evidence.fitted - evidence.background, 1e-3)
    count = len(examples) + P["n0"]
    mean = (
        examples.sum() + P["n0"] * (evidence.fitted - P["drop"] * span / max(len(examples), 1) ** 0.5)
    ) / count
    spread = float(np.sqrt((np.square(examples - mean).sum() + P["n0"] * (P["sd"] * span) ** 2) / count))
    slope = P["slope"] / spread
    options = mean + spread * np.linspace(-3, 1, 161)
    found = np.r_[0, np.cumsum(evidence.weights[order])][np.searchsorted(-peaks, -options)]
    recall = ndtr((mean - options) / spread / P["widen"])
    first = options[np.argmax(recall ** P["power"] / (found + 1))]
    if not len(evidence.rejected):
        return Calibration(float(first), slope)
    options = first + spread * np.linspace(-2, 3, 201)
    belief = -np.square((options - first) / (P["prior"] * spread)) / 2
    belief += log_expit(slope * (examples - options[:, None])).sum(axis=1)
    belief += log_expit(slope * (options[:, None] - evidence.rejected)).sum(axis=1)
    return Calibration(float(options[belief.argmax()]), slope)


def bayes(evidence: Evidence) -> Calibration:
    span = max(evidence.fitted - evidence.background, 1e-3)
    examples = evidence.examples if len(evidence.examples) > 1 else np.zeros(0)
    examples, rejected, peaks = (
        (x - evidence.background) / span for x in (examples, evidence.rejected, evidence.candidates)
    )
    examples = examples + P["off"] / max(len(examples), 1)
    levels = np.linspace(0, 1.6, 161)
    counts = np.bincount(np.searchsorted(levels[1:], peaks), evidence.weights, len(levels))
    wrong = np.bincount(np.searchsorted(levels[1:], rejected), minlength=len(levels))
    right = np.bincount(np.searchsorted(levels[1:], examples), minlength=len(levels))
    middles, steps = (grid.reshape(-1, 1) for grid in np.meshgrid(levels[20:140], np.linspace(-2, 2, 7)))
    slopes = P["a0"] * np.exp(P["asd"] * steps)
    chances = expit(slopes * (levels - middles))
    totals = chances @ counts + P["nmin"]
    near = np.sum(rejected > np.percentile(examples, 10)) if len(examples) else 0
    drawn = max(len(examples) - near, min(len(examples), P["keep"]))
    usual = P["t0"] - P["tn"] / max(len(examples), 1) ** 0.5
    belief = -(((middles[:, 0] - usual) / P["tsd"]) ** 2) / 2 - steps[:, 0] ** 2 / 2
    share = drawn / max(len(examples), 1)
    picked = np.log(
        (1 - P["miss"]) * chances / totals[:, None] + P["miss"] / max(counts.sum(), 10 * totals.min())
    )
    judged = np.log(chances * (1 - 2 * P["miss"]) + P["miss"])
    belief += (share * picked + (1 - share) * judged) @ right + np.log1p(-np.exp(judged)) @ wrong
    belief = np.exp(belief - belief.max())
    hits = np.cumsum((chances * counts)[:, ::-1], axis=1)[:, ::-1]
    f1 = belief @ (2 * hits / (np.cumsum(counts[::-1])[::-1] + totals[:, None]))
    best = levels[f1 >= 0.995 * f1.max()]
    return Calibration(
        float(evidence.background + span * np.median(best)),
        float(belief @ slopes[:, 0] / belief.sum() / span),
    )
