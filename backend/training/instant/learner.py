"""Fits an instant model to examples. What does not change between fits is kept, so a refit is quick.

Each class gets a logistic regression of its examples against random cells of the imagery. Some of those cells
are objects that nobody marked, so the fit is repeated without the cells that the first fit takes for objects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.inference.pipeline import view_for
from backend.labels.scene import LabelSet
from backend.modelfile.card import build_card
from backend.reporting import SILENT, Reporter
from backend.training.instant.backbone import CREDIT
from backend.training.instant.features import CELL_PX, Descriptors
from backend.training.instant.head import Head
from backend.training.instant.imagery import Imagery, Tile, TileKey, in_parallel
from backend.training.instant.knowledge import Known, choose_tiles, nearest
from backend.training.instant.linear import Logistic, Matrix, fit_ridge
from backend.training.instant.model import Finder, InstantModel
from backend.training.instant.samples import Samples, blank_descriptors, sample_example
from backend.training.instant.scale import Scale
from backend.training.instant.threshold import Evidence, calibrate
from backend.training.options import INSTANT_RECIPE

P = dict(
    lam=0.3,
    rlam=1.0,
    pw=0.3,
    ring=0.3,
    neg=1.0,
    rounds=2,
    cells=3000,
    size_sd=0.3,
    sheets=2,
    nms=0.25,
    ex=1.0,
    real=0.15,
)
_MAX_MARKS = 300
_STAGE = "Learning from the examples"
REJECTED = -1


class Mark(NamedTuple):
    """An example, or with the class `REJECTED` a counter-example, in view pixels."""

    scene: int
    xywha: tuple[float, ...]
    label: int

    @property
    def size(self) -> float:
        return math.sqrt(self.xywha[2] * self.xywha[3])


@dataclass(frozen=True)
class Fit:
    """A fitted model, and what it found while it was fitted."""

    model: InstantModel
    tiles: Sequence[TileKey]
    """The tiles that were searched."""
    found: Sequence[Objects]
    """Each scene's candidates in those tiles, in view pixels."""
    evidence: Sequence[Evidence]


class Learner:
    """The instant learner for one set of images at one scale."""

    def __init__(
        self, labelset: LabelSet, scale: Scale, roles: Sequence[str], bands: Sequence[int] | None = None
    ) -> None:
        """`roles` are the model's bands, and `bands` is the value of `--bands`."""
        self.scale = scale
        fields = {
            "name": INSTANT_RECIPE,
            "classes": labelset.classes,
            "geometry": labelset.geometry,
            "resolution_m": scale.resolution_m,
            "zoom": scale.zoom,
            "tile_px": (scale.tile_px, scale.tile_px),
            "overlap_px": scale.overlap_px,
            "bands": roles,
            "threshold": 0.5,
            "suppression_iou": P["nms"],
            "point_spacing_px": None if labelset.kind.has_size else 0.6 * scale.object_px,
            "credit": CREDIT,
        }
        self._card = build_card(fields, "The instant model")
        self.imagery = Imagery([view_for(s.surface, self._card, bands) for s in labelset.scenes], scale)
        for view in self.imagery.views:
            _ = view.stretch  # Fitted once, before the view is copied and shared among threads.
        self._samples: LRUCache[tuple[int, tuple[float, ...], int], Samples] = LRUCache(2 * _MAX_MARKS)
        self._probes: LRUCache[tuple[int, tuple[float, ...]], Descriptors] = LRUCache(2 * _MAX_MARKS)

    def fit(self, labelset: LabelSet, tile_budget: int, seed: int = 0, reporter: Reporter = SILENT) -> Fit:
        """Fit a model.

        Args:
            labelset: The examples, on the images that the learner was made for. A scene's area is the part of
                it that is completely labelled.
            tile_budget: How many random tiles to look at, and how many of those that hold examples.
            seed: Chooses the random tiles.
            reporter: Receives the progress.
        """
        views, object_px = self.imagery.views, self.scale.object_px
        known = [
            Known.of(s, labelset, view, object_px) for s, view in zip(labelset.scenes, views, strict=True)
        ]
        marks = _choose_marks(known, len(labelset.classes))
        weights = choose_tiles(self.imagery, known, tile_budget, seed)
        tiles = {}
        for tile in self.imagery.tiles(list(weights)):
            tiles[tile.key] = tile
            reporter.progress(_STAGE, len(tiles), len(weights) + 2)
        samples = self._sample(marks)
        reporter.progress(_STAGE, len(weights) + 1, len(weights) + 2)
        training = {"recipe": INSTANT_RECIPE, "seed": seed, "labels": sum(len(one.examples) for one in known)}
        card = self._card.model_copy(update={"classes": labelset.classes, "training": training})
        probes = [self._probe(mark, tiles) for mark in marks]
        fit = _Fitting(card, self.scale, known, marks, samples, probes, tiles, weights).run()
        reporter.progress(_STAGE, len(weights) + 2, len(weights) + 2)
        return fit

    def _sample(self, marks: Sequence[Mark]) -> list[Samples]:
        few = sum(mark.label != REJECTED for mark in marks) <= 24
        keys = [
            [
                (mark.scene, mark.xywha, sheet)
                for sheet in range(P["sheets"] if few and mark.label != REJECTED else 1)
            ]
            for mark in marks
        ]
        have = {key: self._samples.get(key) for group in keys for key in group}
        missing = [key for key, value in have.items() if value is None]

        def sample(key: tuple[int, tuple[float, ...], int]) -> Samples:
            view = self.imagery.views[key[0]]
            return sample_example(view, np.array(key[1]), self._card.kind, self.scale.object_px, key[2])

        self._samples.update(zip(missing, in_parallel(sample, missing), strict=True))
        return [Samples.join([self._samples[key] for key in group]) for group in keys]

    def _probe(self, mark: Mark, tiles: dict[TileKey, Tile]) -> Descriptors | None:
        """The cells of the imagery itself at which a mark could be detected, nearest first, if its tile is there."""
        key, centre = (mark.scene, mark.xywha), np.array([mark.xywha[:2]])
        tile = tiles.get(TileKey(mark.scene, int(self.imagery.numbers_at(mark.scene, centre)[0])))
        if key not in self._probes and tile is not None:
            ideal = np.clip(math.log2(mark.size / self.scale.object_px), 0, self.scale.levels - 1)
            distances = np.hypot(*(tile.centres - centre).T) / (CELL_PX << tile.levels)
            cells = np.flatnonzero((distances < 1.3) & (np.abs(tile.levels - ideal) < 0.8))
            if len(cells):
                order = np.argsort(distances[cells] + 2 * np.abs(tile.levels[cells] - ideal))
                self._probes[key] = tile.describe(cells[order])
        return self._probes.get(key)


def _choose_marks(known: Sequence[Known], classes: int) -> list[Mark]:
    """All the marks or, of very many, an even share of each class."""
    marks = []
    for scene, one in enumerate(known):
        for objects in (
            one.examples,
            replace(one.counter_examples, classes=np.full(len(one.counter_examples), REJECTED)),
        ):
            marks += [
                Mark(scene, tuple(row), label)
                for row, label in zip(objects.xywha.tolist(), objects.classes.tolist(), strict=True)
            ]
    if len(marks) <= _MAX_MARKS:
        return marks
    marks.sort(key=lambda mark: hash(mark.xywha))
    share = max(_MAX_MARKS // (classes + 1), 1)
    return [m for label in range(REJECTED, classes) for m in [m for m in marks if m.label == label][:share]]


class _Fitting:
    """One fit. Its rows are descriptors, standardised by the random cells, with a constant at the end."""

    def __init__(self, card, scale, known, marks, samples, probes, tiles, weights) -> None:
        self.card, self.scale, self.known, self.marks, self.tiles, self.weights = (
            card,
            scale,
            known,
            marks,
            tiles,
            weights,
        )
        filled = [tile for tile in tiles.values() if tile.valid.any()]
        if not filled:
            raise RSDetectorError("The imagery around the examples is all nodata. Draw them on the imagery.")
        count = 2 ** math.ceil(math.log2(P["cells"] / len(filled)))
        drawn = list(in_parallel(lambda tile: tile.random_cells(count), filled))
        take = math.ceil(P["cells"] / len(filled))
        drawn = [(c[:take], d[:take]) for c, d in drawn]
        self.cell_scenes = np.concatenate([np.full(len(c), t.key.scene) for t, (c, _) in zip(filled, drawn)])
        self.cell_xy = np.concatenate([t.centres[c] for t, (c, _) in zip(filled, drawn)])
        cells = np.concatenate([d for _, d in drawn])
        joined = np.concatenate([cells, *(s.centres[:2] for s in samples)])
        self.mean, self.deviation = joined.mean(axis=0), joined.std(axis=0) + 1e-3
        self.cells = self.rows(cells)
        self.probes = [None if p is None else self.rows(p) for p in probes]
        self.labels = np.array([mark.label for mark in marks])
        positive = Samples.join([s for s, m in zip(samples, marks) if m.label != REJECTED])
        self.boxes = fit_ridge(self.rows(positive.near), positive.boxes, P["rlam"])
        self.edges = self.rows(positive.edges[:: 1 + len(positive.edges) // 1000])
        keep = max(4, 1000 // len(marks))
        own = [self.rows(s.centres[:: math.ceil(len(s.centres) / keep)]) for s in samples]
        shares = [np.full(len(o), 1 / len(o)) for o in own]
        for n, p in enumerate(self.probes):
            if p is not None:
                real = P["real"] if marks[n].label != REJECTED else P.get("realneg", 0.5)
                own[n], shares[n] = np.vstack([own[n], p[:1]]), np.r_[shares[n] * (1 - real), real]
        self.owners = np.repeat(np.arange(len(marks)), [len(o) for o in own])
        self.own, self.shares = np.concatenate(own), np.concatenate(shares)
        self.blank = self.rows(blank_descriptors(len(card.bands)))

    def rows(self, descriptors: Descriptors) -> Matrix:
        rows = np.ones((len(descriptors), len(self.mean) + 1), np.float32)
        np.divide(descriptors - self.mean, self.deviation, out=rows[:, :-1])
        return rows

    def run(self) -> Fit:
        classes = range(len(self.card.classes))
        fits = [None for _ in classes]
        objects = [one.examples for one in self.known]
        wrong = self.cells[:0]
        for n in range(P["rounds"]):
            free = np.ones(len(self.cells), bool)
            for scene, some in enumerate(objects):
                rows = self.cell_scenes == scene
                free[rows] = nearest(self.cell_xy[rows], some, 0.35) < 0
            fits = [self.classify(index, self.cells[free], wrong, fits[index]) for index in classes]
            finder = Finder(self.card, self.head(fits), self.scale.levels)
            floor = min(np.median(self.cells @ fit.coefficients) for fit in fits)
            top = min(
                (self.own[self.labels[self.owners] == i] @ fit.coefficients).mean()
                for i, fit in enumerate(fits)
            )
            floor += 0.3 * (top - floor)
            peaks = [
                finder.peaks([t for key, t in self.tiles.items() if key.scene == scene], floor)
                for scene in range(len(self.known))
            ]
            false = [
                p[one.covers(p.centres) & (nearest(p.centres, one.examples, 0.5) < 0)]
                for p, one in zip(peaks, self.known)
            ]
            evidence = [self.evidence(index, fits[index], finder.head, peaks, false) for index in classes]
            model = InstantModel(finder, [calibrate(e) for e in evidence])
            found = [model.scored(p) for p in peaks]
            objects = []
            for one, f in zip(self.known, found):
                f = f[(f.scores >= 0.5) & ~one.covers(f.centres)]
                objects.append(
                    Objects.concatenate(
                        [
                            one.examples,
                            replace(f[nearest(f.centres, one.counter_examples, 0.35) < 0], extras={}),
                        ]
                    )
                )
            if n + 1 < P["rounds"]:
                wrong = self.describe([(f := model.scored(p))[f.scores > 0.2][:200] for p in false])
        return Fit(model, list(self.tiles), found, evidence)

    def describe(self, peaks: Sequence[Objects]) -> Matrix:
        parts = [self.cells[:0]]
        for scene, some in enumerate(peaks):
            for number in np.unique(some.extras.get("tile", [])):
                cells = some.extras["cell"][some.extras["tile"] == number]
                parts.append(self.rows(self.tiles[TileKey(scene, number)].describe(cells)))
        return np.concatenate(parts)

    def classify(self, index: int, cells: Matrix, wrong: Matrix, last: Logistic | None) -> Logistic:
        is_own = self.labels[self.owners] == index
        count = np.sum(self.labels == index)
        others = len(self.labels) - count + len(wrong)
        each = P["neg"] * P["pw"] / max(count, others)
        parts = [
            (self.own, self.shares * np.where(is_own, P["pw"] / count, each)),
            (wrong, np.full(len(wrong), each)),
            *(
                (rows, np.full(len(rows), total / max(len(rows), 1)))
                for rows, total in ((self.edges, P["ring"]), (cells, 1.0), (self.blank, 0.05))
            ),
        ]
        rows = np.concatenate([rows for rows, _ in parts])
        labels = np.zeros(len(rows), np.float32)
        labels[: len(is_own)] = is_own
        weights = np.concatenate([weights for _, weights in parts]).astype(np.float32)
        penalty = P["lam"] * (10 / max(len(self.marks), 10)) ** P.get("lampow", 1)
        return Logistic.fit(rows, labels, weights, penalty, last and last.coefficients)

    def head(self, fits: Sequence[Logistic]) -> Head:
        coefficients = np.column_stack([*(fit.coefficients for fit in fits), self.boxes]).astype(np.float64)
        weights = coefficients[:-1] / self.deviation[:, None]
        sizes = np.log([mark.size for mark in self.marks])
        own = [sizes[self.labels == index] for index in range(len(fits))]
        spreads = [
            np.sqrt(s.var() + P["size_sd"] ** 2 + 0.25 / len(s)) if self.card.kind.has_size else 1e3
            for s in own
        ]
        return Head(
            weights,
            coefficients[-1] - self.mean @ weights,
            np.array([s.mean() for s in own]),
            np.array(spreads),
        )

    def evidence(self, index: int, fit: Logistic, head: Head, peaks, false) -> Evidence:
        logits = np.concatenate([p.scores[p.classes == index] for p in peaks])
        weights = np.array(
            [
                self.weights[scene, number]
                for scene, p in enumerate(peaks)
                if len(p)
                for number in p.extras["tile"][p.classes == index].tolist()
            ]
        )
        order = np.argsort(-logits)
        fitted, left_out, rejected = [], [], [f.scores[f.classes == index] for f in false]
        for n, (mark, probe) in enumerate(zip(self.marks, self.probes)):
            if probe is None or mark.label not in (index, REJECTED):
                continue
            penalty = head.size_penalty(np.array(mark.size), index)
            value = (probe @ fit.without(np.flatnonzero(self.owners == n))).max() - penalty
            if mark.label == index:
                fitted.append((probe @ fit.coefficients).max() - penalty)
                left_out.append(value)
            elif not self.known[mark.scene].covers(np.array([mark.xywha[:2]]))[0]:
                rejected.append([value])
        if not fitted:
            fitted = self.own[self.labels[self.owners] == index] @ fit.coefficients
        background = float(np.median(self.cells @ fit.coefficients))
        return Evidence(
            logits[order],
            weights[order],
            np.array(left_out if len(left_out) > 1 else []),
            float(np.mean(fitted)),
            background,
            np.concatenate(rejected),
        )
