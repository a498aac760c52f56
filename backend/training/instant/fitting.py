"""One fit of the instant learner.

Each class gets a logistic regression of its examples against random cells of the imagery. Some of those cells
are objects that nobody marked, so the fit is repeated without the cells that the first fit takes for objects.
The second fit also takes the first one's surest peaks as objects, and its weak ones as hard negatives.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from backend.geometry.objects import Objects
from backend.modelfile.card import Card
from backend.training.instant.head import Head
from backend.training.instant.imagery import TileKey
from backend.training.instant.knowledge import REJECTED, SAME_OBJECT, Known, Mark, nearest
from backend.training.instant.linear import Logistic, Matrix
from backend.training.instant.model import Finder, InstantModel
from backend.training.instant.rows import FALSE, UNLIKELY, Rows
from backend.training.instant.scale import Scale
from backend.training.instant.threshold import THRESHOLD, Evidence, calibrate

_FLOOR = 0.3
"""Peaks are kept from this share of the way from the background's logit to the examples'."""
_MAX_PEAKS = 200
_NEARLY, _DOUBTFUL, _SURELY = 0.2, 0.35, 0.9
_SIZE_SPREAD = 0.8
_OVERLAP_PENALTY = 0.5
"""As a share of the way from the background's logit to the examples'."""


@dataclass(frozen=True)
class Fit:
    """A fitted model, and what it found while it was fitted. All coordinates are view pixels."""

    model: InstantModel
    known: Sequence[Known]
    tiles: Sequence[TileKey]
    """The tiles that were searched."""
    found: Sequence[Objects]
    """Each scene's candidates in those tiles, best first."""
    left_out: Mapping[Mark, float]
    """The score that each mark in those tiles gets from a fit without it."""


def fit_model(
    card: Card, scale: Scale, known: Sequence[Known], rows: Rows, weights: Mapping[TileKey, float]
) -> Fit:
    """Fit a model with this card. `weights` says how many tiles each of those in `rows` stands for."""
    boxes, guesses = rows.fit_boxes(), rows.guesses([one.examples for one in known])
    fits = [rows.fit_class(label, guesses) for label in range(len(card.classes))]
    first = _search(Finder(card, _head(rows, fits, boxes), scale), known, rows, fits, weights)
    limit = _MAX_PEAKS // len({key.scene for key in weights}) + 1
    objects, peaks = zip(
        *(_guess(*pair, limit) for pair in zip(first.found, known, strict=True)), strict=True
    )
    guesses = rows.guesses(objects, peaks)
    fits = [rows.fit_class(label, guesses, fit) for label, fit in enumerate(fits)]
    return _search(Finder(card, _head(rows, fits, boxes), scale), known, rows, fits, weights)


def _guess(found: Objects, known: Known, limit: int) -> tuple[Objects, Objects]:
    """One scene's likely objects, and up to `limit` peaks of each kind that `Guesses.labels` names."""
    undecided = found[known.leaves_open(found)]
    likely = undecided[undecided.scores >= THRESHOLD]
    count = len(likely) + len(known.examples)
    # Objects that the first fit narrowly missed must not be trained away.
    unlikely = undecided[round(1.2 * count) + 10 : 4 * count + 50]
    unlikely = unlikely[unlikely.scores < _DOUBTFUL]
    false = _false_peaks(found[found.scores > _NEARLY], known)[:limit]
    peaks = [
        likely[likely.scores > _SURELY][:limit],
        *(
            replace(some, classes=np.full(len(some), label))
            for some, label in ((unlikely[:: len(unlikely) // limit + 1], UNLIKELY), (false, FALSE))
        ),
    ]
    return Objects.concatenate([known.examples, replace(likely, extras={})]), Objects.concatenate(peaks)


def _head(rows: Rows, fits: Sequence[Logistic], boxes: Matrix) -> Head:
    weights, biases = rows.for_descriptors(np.column_stack([*(fit.coefficients for fit in fits), boxes]))
    log_sizes, spreads = np.array([_size_prior(rows.marks, label) for label in range(len(fits))]).T
    span = np.mean([np.ptp(rows.typical_logits(label, fit)) for label, fit in enumerate(fits)])
    return Head(weights, biases, log_sizes, spreads, float(_OVERLAP_PENALTY * span))


def _size_prior(marks: Sequence[Mark], label: int) -> tuple[float, float]:
    """The mean and the deviation of the logarithm of a class's sizes."""
    sizes, weights = np.array([(math.log(m.size), m.box_weight) for m in marks if m.label == label]).T
    mean = np.average(sizes, weights=weights)
    # A few examples understate how much sizes vary.
    doubt = _SIZE_SPREAD**2 + 0.25 / max(weights.sum(), 1)
    return float(mean), math.sqrt(np.average((sizes - mean) ** 2, weights=weights) + doubt)


def _false_peaks(peaks: Objects, known: Known) -> Objects:
    return peaks[known.covers(peaks.centres) & (nearest(peaks.centres, known.examples, 0.5) < 0)]


def _search(
    finder: Finder,
    known: Sequence[Known],
    rows: Rows,
    fits: Sequence[Logistic],
    weights: Mapping[TileKey, float],
) -> Fit:
    """Search the tiles, and choose each class's threshold."""
    typical = [rows.typical_logits(label, fit) for label, fit in enumerate(fits)]
    floor = min(low + _FLOOR * (high - low) for low, high in typical)
    peaks = [
        finder.peaks([tile for key, tile in rows.tiles.items() if key.scene == scene], floor)
        for scene in range(len(known))
    ]
    # The examples' own peaks are flattered by the fit, so their left-out logits stand in for them.
    others = [
        p[nearest(p.centres, one.examples, SAME_OBJECT) < 0] for p, one in zip(peaks, known, strict=True)
    ]
    every = Objects.concatenate(others)
    stand_for = np.array(
        [weights[TileKey(n, tile)] for n, p in enumerate(others) for tile in p.extras.get("tile", ())]
    )
    false = Objects.concatenate(map(_false_peaks, peaks, known))
    calibrations, left_out = [], dict[Mark, float]()
    for label, fit in enumerate(fits):
        logits = {
            rows.marks[n]: logit - finder.head.size_penalty(rows.marks[n].size, label)
            for n, logit in rows.left_out_logits(label, fit).items()
        }
        # In a checked area, a counter-example is among the false peaks already.
        rejected = [
            v for m, v in logits.items() if m.label == REJECTED and not known[m.scene].covers(m.centre)
        ]
        evidence = Evidence(
            every.scores[every.classes == label],
            stand_for[every.classes == label],
            np.array(
                [logit for mark, logit in logits.items() if mark.label == label and not mark.is_accepted]
            ),
            np.r_[rejected, false.scores[false.classes == label]],
            *typical[label],
            np.array([logit for mark, logit in logits.items() if mark.label == label and mark.is_accepted]),
        )
        calibrations.append(calibrate(evidence))
        for mark, logit in logits.items():
            left_out[mark] = max(left_out.get(mark, 0.0), calibrations[label].score(logit))
    model = InstantModel(finder, calibrations)
    return Fit(model, known, list(rows.tiles), [model.scored(some) for some in peaks], left_out)
