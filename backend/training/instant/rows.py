"""The training set of one fit, and the linear models that are fitted to it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.geometry.types import Floats, Ints
from backend.training.instant.features import Descriptors
from backend.training.instant.imagery import Tile, TileKey, in_parallel
from backend.training.instant.knowledge import REJECTED, SAME_OBJECT, Mark, nearest
from backend.training.instant.linear import Logistic, Matrix, fit_ridge
from backend.training.instant.samples import Samples, blank_descriptors

UNLIKELY, FALSE = -1, -2
"""A peak that is far under the threshold, and one that is known to be no object."""
_RANDOM_CELLS = 3000
_PENALTY = 0.3
"""Of the classifier, up to ten marks. It falls slowly with their number, since answers are the hard cases."""
_BOX_PENALTY = 4.0
_EXAMPLES, _EDGES, _BLANK, _SURE, _UNLIKELY = 0.15, 0.3, 0.05, 0.075, 0.25
"""The total weight of each group of rows, where that of the random cells is 1."""
_UNCOPIED = (0.4, 0.8)
"""The share of an example's weight, and of a counter-example's, that goes to its own cell in the imagery."""
_ACCEPTED = 0.4
"""The weight of an accepted suggestion beside a drawn example. It may be off centre, or only a part."""
_MAX_ROWS = 1000
"""Of the copies' centres, and of their edges."""


class Guesses(NamedTuple):
    """The rows that are not the user's marks, and what they are taken for."""

    background: Matrix
    """Random cells, few of which are objects."""
    peaks: Matrix
    """Peaks of an earlier fit."""
    labels: Ints
    """For each peak the class that it surely has, or else `UNLIKELY` or `FALSE`."""


class Rows:
    """Descriptors that are standardised by those of random cells, with a constant 1 as their last column."""

    def __init__(
        self,
        marks: Sequence[Mark],
        samples: Sequence[Samples],
        probes: Sequence[Descriptors | None],
        tiles: Sequence[Tile],
        bands: int,
    ) -> None:
        """`samples` come from each mark's copies, and `probes` from its place in the imagery itself."""
        self.marks, self.tiles = marks, {tile.key: tile for tile in tiles}
        self.labels = np.array([mark.label for mark in marks])
        cells = self._draw_cells([tile for tile in tiles if tile.valid.any()])
        spread = np.concatenate([cells, *(sample.centres[:2] for sample in samples)])
        self._mean, self._deviation = spread.mean(axis=0), spread.std(axis=0) + 1e-3
        self.cells = self.standardised(cells)
        self._blank = self.standardised(blank_descriptors(bands))
        self.probes = [None if probe is None else self.standardised(probe) for probe in probes]

        examples = [s for s, label in zip(samples, self.labels, strict=True) if label != REJECTED]
        self._near = np.concatenate([self.standardised(s.near) for s in examples])
        self._boxes = np.concatenate([s.boxes for s in examples])
        box_weights = np.repeat([mark.box_weight for mark in marks], [len(s.near) for s in samples])
        self._box_weights = box_weights[box_weights > 0]
        edges = [row for s in examples for row in s.edges]
        self._edges = self.standardised(np.array(edges[:: math.ceil(len(edges) / _MAX_ROWS)]))
        each = max(4, _MAX_ROWS // len(marks))
        own = [self.standardised(s.centres[:: math.ceil(len(s.centres) / each)]) for s in samples]
        shares = [np.full(len(rows), 1 / len(rows)) for rows in own]
        for n, probe in enumerate(self.probes):
            if probe is not None:
                real = _UNCOPIED[marks[n].label == REJECTED]
                own[n], shares[n] = np.vstack([own[n], probe[:1]]), np.r_[shares[n] * (1 - real), real]
        shares = [s * (_ACCEPTED if m.is_accepted else 1) for s, m in zip(shares, marks, strict=True)]
        self._owners = np.repeat(np.arange(len(marks)), [len(rows) for rows in own])
        self._own, self._shares = np.concatenate(own), np.concatenate(shares)

    def _draw_cells(self, tiles: Sequence[Tile]) -> Descriptors:
        if not tiles:
            raise RSDetectorError("The imagery around the examples is all nodata. Draw them on the imagery.")
        count = math.ceil(_RANDOM_CELLS / len(tiles))
        drawn = list(in_parallel(lambda tile: tile.random_cells(count), tiles))
        self._cell_scenes = np.repeat([tile.key.scene for tile in tiles], [len(cells) for cells, _ in drawn])
        self._cell_px = np.concatenate([t.centres[cells] for t, (cells, _) in zip(tiles, drawn, strict=True)])
        return np.concatenate([descriptors for _, descriptors in drawn])

    def standardised(self, descriptors: Descriptors) -> Matrix:
        """Descriptors as rows."""
        rows = np.ones((len(descriptors), len(self._mean) + 1), np.float32)
        np.divide(descriptors - self._mean, self._deviation, out=rows[:, :-1])
        return rows

    def for_descriptors(self, coefficients: Matrix) -> tuple[Floats, Floats]:
        """The weights and biases that do to descriptors what `coefficients` do to rows."""
        weights = coefficients[:-1].astype(np.float64) / self._deviation[:, None]
        return weights, coefficients[-1] - self._mean @ weights

    def guesses(self, objects: Sequence[Objects], peaks: Sequence[Objects] = ()) -> Guesses:
        """The random cells away from the centres of each scene's `objects`, and the rows of its `peaks`."""
        is_off = np.ones(len(self.cells), bool)
        for scene in np.unique(self._cell_scenes):
            rows = self._cell_scenes == scene
            is_off[rows] = nearest(self._cell_px[rows], objects[scene], SAME_OBJECT) < 0
        groups = [
            (self.tiles[TileKey(scene, number)], some[some.extras["tile"] == number])
            for scene, some in enumerate(peaks)
            for number in np.unique(some.extras.get("tile", []))
        ]
        parts = in_parallel(
            lambda group: self.standardised(group[0].describe(group[1].extras["cell"])), groups
        )
        labels = Objects.concatenate(some for _, some in groups).classes
        return Guesses(self.cells[is_off], np.concatenate([self.cells[:0], *parts]), labels)

    def fit_boxes(self) -> Matrix:
        """The coefficients of the box terms, which all classes share."""
        return fit_ridge(self._near, self._boxes, self._box_weights, _BOX_PENALTY)

    def fit_class(self, label: int, guesses: Guesses, start: Logistic | None = None) -> Logistic:
        """Fit one class against everything else, from the coefficients of an earlier fit if one is given."""
        is_own, count = self.labels[self._owners] == label, np.sum(self.labels == label)
        sure, unlikely, false = (guesses.peaks[guesses.labels == n] for n in (label, UNLIKELY, FALSE))
        each_other = _EXAMPLES / max(count, len(self.labels) - count + len(false))
        groups = (
            (sure, _SURE * min(len(sure) / count, 1)),
            (unlikely, _UNLIKELY),
            (false, each_other * len(false)),
            (self._edges, _EDGES),
            (self._blank, _BLANK),
            (guesses.background, 1.0),
        )
        parts = [(self._own, self._shares * np.where(is_own, _EXAMPLES / count, each_other))]
        parts += [(rows, np.full(len(rows), total / max(len(rows), 1))) for rows, total in groups]
        rows, weights = (np.concatenate(column, dtype=np.float32) for column in zip(*parts, strict=True))
        labels = np.zeros(len(rows), np.float32)
        labels[: len(is_own) + len(sure)] = np.r_[is_own, np.ones(len(sure))]
        penalty = _PENALTY * (10 / max(len(self.marks), 10)) ** 0.2
        return Logistic.fit(rows, labels, weights, penalty, None if start is None else start.coefficients)

    def typical_logits(self, label: int, fit: Logistic) -> tuple[float, float]:
        """The median logit of the random cells, and the mean logit of the class's own rows."""
        own = self._own[self.labels[self._owners] == label]
        return float(np.median(self.cells @ fit.coefficients)), float((own @ fit.coefficients).mean())

    def left_out_logits(self, label: int, fit: Logistic) -> dict[int, float]:
        """By index, the logit of each of the class's examples and each counter-example, without itself."""
        return {
            n: float((probe @ fit.without(np.flatnonzero(self._owners == n))).max())
            for n, probe in enumerate(self.probes)
            if probe is not None and self.labels[n] in (label, REJECTED)
        }
