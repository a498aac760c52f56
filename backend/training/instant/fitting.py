"""One fit of the instant learner.

Each class gets a logistic regression of its examples against random cells of the imagery. Some of those cells
are objects that nobody marked, so the fit is repeated without the cells that the first fit takes for objects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from backend.geometry.objects import Objects
from backend.modelfile.card import Card
from backend.training.instant.head import Head
from backend.training.instant.imagery import TileKey
from backend.training.instant.knowledge import REJECTED, Known, Mark, nearest
from backend.training.instant.linear import Logistic, Matrix
from backend.training.instant.model import Finder, InstantModel
from backend.training.instant.rows import P, Rows
from backend.training.instant.scale import Scale
from backend.training.instant.threshold import Evidence, calibrate

_FLOOR = 0.3
"""Peaks are kept from this share of the way from the background's logit to the examples'."""
_MAX_FALSE_PEAKS = 300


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
    evidence: Sequence[Evidence]


def fit_model(
    card: Card, scale: Scale, known: Sequence[Known], rows: Rows, weights: Mapping[TileKey, float]
) -> Fit:
    """Fit a model with this card. `weights` says how many tiles each of those in `rows` stands for."""
    labels, boxes, bands = range(len(card.classes)), rows.fit_boxes(), len(card.bands)
    background = rows.cells[rows.cells_off([one.examples for one in known])]
    fits = [rows.fit_class(label, background, rows.cells[:0], None, bands) for label in labels]
    for _ in range(P["rounds"] - 1):
        first = _search(Finder(card, _head(card, rows, fits, boxes), scale), known, rows, fits, weights)
        objects, false, sure, hard = [], [], [], []
        for one, found in zip(known, first.found, strict=True):
            likely = found[(found.scores >= card.threshold) & one.leaves_open(found)]
            objects.append(Objects.concatenate([one.examples, replace(likely, extras={})]))
            false.append(_false_peaks(found[found.scores > 0.2], one)[: _MAX_FALSE_PEAKS // len(known) + 1])
            sure.append(likely[likely.scores > P["stp"]][:300])
            n = int((found.scores >= 0.5).sum() * P["hardp"] * 2)
            hard.append(found[n : 3 * n + 50][:: 1 + n // 200])
        background, wrong = rows.cells[rows.cells_off(objects)], rows.at_peaks(false)
        more = [
            (rows.at_peaks(p), w * P["pw"], y) for p, w, y in ((sure, P["st"], 1), (hard, P["hard"], 0)) if w
        ]
        fits = [rows.fit_class(label, background, wrong, fits[label], bands, more) for label in labels]
    return _search(Finder(card, _head(card, rows, fits, boxes), scale), known, rows, fits, weights)


def _head(card: Card, rows: Rows, fits: Sequence[Logistic], boxes: Matrix) -> Head:
    weights, biases = rows.for_descriptors(np.column_stack([*(fit.coefficients for fit in fits), boxes]))
    sizes = np.log([mark.size for mark in rows.marks])
    own = [sizes[rows.labels == label] for label in range(len(fits))]
    # A few examples understate how much sizes vary.
    spreads = np.sqrt([some.var() + P["size_sd"] ** 2 + 0.25 / len(some) for some in own])
    return Head(weights, biases, np.array([some.mean() for some in own]), spreads)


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
    every = Objects.concatenate(peaks)
    stand_for = np.array(
        [weights[TileKey(n, tile)] for n, p in enumerate(peaks) for tile in p.extras.get("tile", ())]
    )
    false = Objects.concatenate(map(_false_peaks, peaks, known))
    calibrations, left_out, evidences = [], dict[Mark, float](), []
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
            np.array([logit for mark, logit in logits.items() if mark.label == label]),
            np.r_[rejected, false.scores[false.classes == label]],
            *typical[label],
        )
        calibrations.append(calibrate(evidence))
        evidences.append(evidence)
        for mark, logit in logits.items():
            left_out[mark] = max(left_out.get(mark, 0.0), calibrations[label].score(logit))
    model = InstantModel(finder, calibrations)
    return Fit(model, known, list(rows.tiles), [model.scored(some) for some in peaks], left_out, evidences)
