"""Live learning on one result file: a learner that follows the review, and its suggestions for a view."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.bands import roles_of
from backend.geo.datasets import is_local_file
from backend.geo.vectors import VectorLayer, area_px
from backend.geometry.objects import Objects
from backend.geometry.types import Floats
from backend.inference.pipeline import FLOOR_SCORE
from backend.interactive.live_network import Network
from backend.interactive.live_review import Review, ReviewReader
from backend.interactive.protocol import Bounds
from backend.interactive.result import Image
from backend.labels.scene import shape_array
from backend.modelfile.card import RGB
from backend.reporting import Reporter
from backend.results.features import Schema
from backend.training.instant.fitting import Fit
from backend.training.instant.imagery import TileKey
from backend.training.instant.knowledge import nearest
from backend.training.instant.learner import Learner
from backend.training.instant.scale import choose_scale, size_warnings
from backend.training.instant.threshold import THRESHOLD
from backend.training.options import INSTANT_RECIPE

_TILE_BUDGETS = (8, 3, 29)
"""The random tiles of the first fit, how many each later fit adds, and the most. So no fit is slow."""
_MAX_VIEW_TILES = 60
_SIZED_POINTS = 12
"""Estimating the size of the objects at points is slow, so the scale stays once there are this many."""
_QUESTIONS = 5
_DECISIVE_LEAD = 2
"""A learner takes over when it is right this many more times than the other."""


class Session:
    """Holds only what can be computed again from the result file, apart from a trained network."""

    def __init__(self, path: Path, images: Sequence[Image], bands: Sequence[int] | None) -> None:
        self._network: Network | None = None
        """The network that has taken over, if one has."""
        self._contender: Network | None = None
        """The latest network, whether or not it has taken over."""
        self._open(path, images, bands)

    def _open(self, path: Path, images: Sequence[Image], bands: Sequence[int] | None) -> None:
        self.reader = ReviewReader(path, images)
        self._bands, self._identity = bands, _identity(images, bands)
        self._review = self.reader.read()
        self._fitted: Review | None = None
        self._learner: Learner | None = None
        self._fit: Fit | None = None
        self._budget = _TILE_BUDGETS[0]

    @property
    def learner_name(self) -> str | None:
        """Which learner makes the suggestions. None while there is no example."""
        return None if self._fit is None else "network" if self._network else INSTANT_RECIPE

    def use(self, images: Sequence[Image], bands: Sequence[int] | None) -> None:
        """Start again if the imagery's files have changed. A network stays, unless the bands are others."""
        if bands != self._bands:
            self._network = self._contender = None
        if self._identity != _identity(images, bands):
            self._open(self.reader.path, images, bands)

    def offer(self, network: Network) -> None:
        """Let a new network compete. If an earlier one has taken over, the new one succeeds it."""
        self._contender, self._network = network, self._network and network

    def require_examples(self) -> int:
        """The number of examples. Raises `RSDetectorError` if there is none."""
        self._current()
        return self._review.examples

    def update(self, reporter: Reporter) -> None:
        """Read the review, and refit if it has changed.

        Raises:
            RSDetectorError: If there are examples, and none can be used or their sizes differ too much.
        """
        review = self._review = self.reader.read(self._review)
        if review is self._fitted:
            return
        if not review.examples:
            if warnings := review.warnings():
                raise RSDetectorError(f"{' '.join(warnings)} Draw an example on the imagery.")
            self._fit, self._network = None, None
        else:
            learner = self._learner_for(review)
            fit = self._fit = learner.fit(
                review.labelset, self._budget, reporter=reporter, accepted=review.accepted
            )
            self._budget = min(self._budget + _TILE_BUDGETS[1], _TILE_BUDGETS[2])
            classes = review.labelset.classes
            if self._network and set(self._network.card.classes) != set(classes):
                self._network = None
            if self._contender:
                lead = self._contender.lead(learner.imagery, fit.left_out, classes)
                if abs(lead) >= _DECISIVE_LEAD:
                    self._network = self._contender if lead > 0 else None
        self._fitted = review

    def save(self, path: Path, name: str) -> float:
        """Write the learner that makes the suggestions as a model file, and return its threshold."""
        model = self._current()[1].model
        if self._network:
            self._network.write(path, name)
        else:
            model.write(path, model.card.model_copy(update={"name": name}))
        return (self._network or model).card.threshold

    def suggest(self, bounds: Bounds, reporter: Reporter) -> dict[str, Any]:
        """The reply to `live.suggest`."""
        review, suggestions, questions, is_partial = self._review, [], [], False
        if self._fit is not None:
            learner, fit = self._current()
            keys = self._tiles_in(bounds)
            keys, is_partial = keys[:_MAX_VIEW_TILES], len(keys) > _MAX_VIEW_TILES
            learner.imagery.keep(fit.tiles)  # Or an edit after some panning would compute them again.
            tiles = []
            for tile in learner.imagery.tiles(keys):
                tiles.append(tile)
                reporter.progress("Searching the view", len(tiles), len(keys))
            frame = shapely.box(*bounds)
            for scene, elsewhere in enumerate(fit.found):
                shown = [tile for tile in tiles if tile.key.scene == scene]
                numbers = learner.imagery.numbers_at(scene, elsewhere.centres)
                elsewhere = elsewhere[~np.isin(numbers, [tile.key.number for tile in shown])]
                here = self._rated(scene, fit.model.detect(shown), [tile.key for tile in shown])
                suggestions += [pair for pair in self._items(scene, here) if frame.intersects(pair[1])]
                searched = [key for key in fit.tiles if key.scene == scene and key not in keys]
                rated = Objects.concatenate([here, self._rated(scene, elsewhere, searched)])
                if len(rated):
                    best = rated[np.argsort(-rated.extras["informativeness"], kind="stable")[:_QUESTIONS]]
                    questions += [item for item, _ in self._items(scene, best)]
        is_shown = self.reader.are_detected(shape_array(shape for _, shape in suggestions), bounds)
        fresh = (item for item, _ in compress(suggestions, ~is_shown))
        return {
            "suggestions": sorted(fresh, key=lambda item: -item["score"]),
            "questions": sorted(questions, key=lambda item: -item["informativeness"])[:_QUESTIONS],
            "threshold": THRESHOLD,
            "learner": self.learner_name,
            "examples": review.examples,
            "rejected": review.rejected,
            "is_partial": is_partial,
            "warnings": review.warnings() + (size_warnings(review.labelset) if review.examples else []),
        }

    def _current(self) -> tuple[Learner, Fit]:
        if self._learner is None or self._fit is None:
            raise RSDetectorError("There is no example yet. Draw one first.")
        return self._learner, self._fit

    def _learner_for(self, review: Review) -> Learner:
        labelset, learner = review.labelset, self._learner
        if learner and not labelset.kind.has_size and review.examples > _SIZED_POINTS:
            return learner
        roles = RGB if self._bands is None else roles_of(labelset.scenes[0].surface, self._bands)
        scale = choose_scale(labelset, roles, self._bands, accepted=review.accepted)
        if learner is None or not learner.scale.serves_for(scale):
            learner = self._learner = Learner(labelset, scale, roles, self._bands)
            self._fit, self._budget = None, _TILE_BUDGETS[0]
        return learner

    def _tiles_in(self, bounds: Bounds) -> list[TileKey]:
        """The tiles of a view, the nearest to its middle first. One more than can be searched is enough."""
        imagery, ranked = self._current()[0].imagery, []
        frame = VectorLayer(np.array([shapely.box(*bounds)]), {}, self._review.crs)
        for scene, (view, grid) in enumerate(zip(imagery.views, imagery.grids, strict=True)):
            if not (part := area_px(frame, view.surface)).is_empty:
                box = np.multiply(part.bounds, np.tile(view.scale, 2))
                (top, bottom), (left, right) = divmod(
                    imagery.numbers_at(scene, box.reshape(2, 2)), len(grid.xs)
                )
                rows, columns = np.mgrid[top : bottom + 1, left : right + 1].reshape(2, -1)
                distances = np.hypot(rows - (top + bottom) / 2, columns - (left + right) / 2)
                ranked += [
                    (distances[n], TileKey(scene, int(rows[n] * len(grid.xs) + columns[n])))
                    for n in np.argsort(distances)[: _MAX_VIEW_TILES + 1]
                ]
        return [key for _, key in sorted(ranked)]

    def _rated(self, scene: int, instant: Objects, keys: Sequence[TileKey]) -> Objects:
        """The undecided objects of the learner in charge, with the extra column `informativeness`.

        That is the closeness to the threshold. While a network competes, the objects on which the learners
        disagree come first, so that the answers tell them apart, and the closeness is that of their mean
        score, which favours neither. An object that the image's edge cuts is hard to judge, and counts for
        less.
        """
        learner, fit = self._current()
        view, found, rival = learner.imagery.views[scene], replace(instant, extras={}), None
        if self._contender:
            rival = self._contender.detect(learner.imagery, keys, fit.model.card.classes)
            found, rival = (rival, found) if self._network else (found, rival)
        found = found[(found.scores >= FLOOR_SCORE) & fit.known[scene].leaves_open(found)]
        size = np.array([view.width, view.height])
        found = fit.model.card.kind.clip_to_frame(found, size)
        bounds = found.bounds()
        is_cut = ((bounds[:, :2] <= 0) | (bounds[:, 2:] >= size)).any(axis=1)
        doubt = _doubt(found.scores)
        if rival is not None:
            rival = rival[rival.scores >= FLOOR_SCORE]
            others = np.r_[rival.scores, 0.0][nearest(found.centres, rival, 0.5)]
            disagree = (found.scores >= THRESHOLD) != (others >= THRESHOLD)
            doubt = (_doubt((found.scores + others) / 2) + disagree) / 2
        return replace(found, extras={"informativeness": np.where(is_cut, doubt / 4, doubt)})

    def _items(self, scene: int, objects: Objects) -> list[tuple[dict[str, Any], shapely.Geometry]]:
        """Each object as JSON, with its shape in the result file's CRS."""
        learner, fit = self._current()
        view = learner.imagery.views[scene]
        if not len(objects):
            return []
        features = Schema(fit.model.card, [view.surface], self._review.crs).features(objects, view)
        columns = (features.fields[name].tolist() for name in ("class", "score", "informativeness"))
        return [
            ({"wkb": shape.wkb_hex, "name": name, "score": score, "informativeness": doubt}, shape)
            for shape, name, score, doubt in zip(features.shapes, *columns, strict=True)
        ]


def _doubt(scores: Floats) -> Floats:
    return 4 * scores * (1 - scores)


def _identity(images: Sequence[Image], bands: Sequence[int] | None) -> list[object]:
    files = [Path(image.source) for image in images if image.source and is_local_file(image.source)]
    return [
        bands,
        *((image.source, image.crs) for image in images),
        *(file.stat().st_mtime_ns for file in files),
    ]
