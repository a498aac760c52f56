"""Fits instant models to the examples of one set of images. Its caches make a refit quick."""

import math
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from backend.errors import RSDetectorError
from backend.geometry.types import Bools
from backend.inference.pipeline import view_for
from backend.labels.scene import LabelSet
from backend.modelfile.card import build_card
from backend.reporting import SILENT, Reporter
from backend.training.instant.backbone import CREDIT
from backend.training.instant.features import CELL_PX, Descriptors
from backend.training.instant.fitting import Fit, fit_model
from backend.training.instant.imagery import Imagery, in_parallel
from backend.training.instant.knowledge import REJECTED, Known, Mark, choose_marks, choose_tiles
from backend.training.instant.rows import Rows
from backend.training.instant.samples import Samples, sample_example
from backend.training.instant.scale import Scale
from backend.training.instant.threshold import THRESHOLD
from backend.training.options import INSTANT_RECIPE

_NMS_IOU = 0.25
_MAX_CLASSES = 30
_MAX_MARKS = 300
_FEW_EXAMPLES = 24
"""Up to this many examples get a second sheet of copies."""
_STAGE = "Learning from the examples"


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
            "threshold": THRESHOLD,
            "suppression_iou": _NMS_IOU,
            "point_spacing_px": None if labelset.kind.has_size else 0.6 * scale.object_px,
            "credit": CREDIT,
        }
        self._card = build_card(fields, "The instant model")
        self.imagery = Imagery([view_for(s.surface, self._card, bands) for s in labelset.scenes], scale)
        for view in self.imagery.views:
            _ = view.stretch  # Fitted once, before the view is copied and shared among threads.
        self._samples: LRUCache[tuple[int, tuple[float, ...], int], Samples] = LRUCache(
            _MAX_MARKS + _FEW_EXAMPLES
        )
        self._probes: LRUCache[tuple[int, tuple[float, ...]], Descriptors] = LRUCache(2 * _MAX_MARKS)

    def fit(
        self,
        labelset: LabelSet,
        tile_budget: int,
        seed: int = 0,
        reporter: Reporter = SILENT,
        accepted: Sequence[Bools] = (),
    ) -> Fit:
        """Fit a model.

        Args:
            labelset: The examples, on the images that the learner was made for. A scene's area is the part of
                it that is completely labelled.
            tile_budget: How many random tiles to look at, and how many of those that hold examples.
            seed: Chooses the random tiles.
            reporter: Receives the progress.
            accepted: For each scene, which examples were accepted and not drawn. By default none was.

        Raises:
            RSDetectorError: If there are too many classes.
        """
        if len(labelset.classes) > _MAX_CLASSES:
            raise RSDetectorError(
                f"There are {len(labelset.classes):,} classes, and the instant learner takes at most "
                f"{_MAX_CLASSES}. Check --class-field, or train a network on complete labels."
            )
        views, object_px = self.imagery.views, self.scale.object_px
        accepted = accepted or [np.zeros(len(scene.shapes), bool) for scene in labelset.scenes]
        known = [
            Known.of(scene, labelset, view, object_px, flags)
            for scene, view, flags in zip(labelset.scenes, views, accepted, strict=True)
        ]
        marks = choose_marks(known, _MAX_MARKS)
        weights = choose_tiles(self.imagery, known, tile_budget, seed)
        tiles = []
        for tile in self.imagery.tiles(list(weights)):
            tiles.append(tile)
            reporter.progress(_STAGE, len(tiles), len(weights) + 2)
        samples = self._sample(marks)
        reporter.progress(_STAGE, len(weights) + 1, len(weights) + 2)
        training = {"recipe": INSTANT_RECIPE, "seed": seed, "labels": sum(len(one.examples) for one in known)}
        card = self._card.model_copy(update={"classes": labelset.classes, "training": training})
        probes = [self._probe(mark) for mark in marks]
        fit = fit_model(
            card, self.scale, known, Rows(marks, samples, probes, tiles, len(card.bands)), weights
        )
        reporter.progress(_STAGE, len(weights) + 2, len(weights) + 2)
        return fit

    def _sample(self, marks: Sequence[Mark]) -> list[Samples]:
        few = sum(mark.label != REJECTED for mark in marks) <= _FEW_EXAMPLES
        keys = [
            [(mark.scene, mark.xywha, sheet) for sheet in range(2 if few and mark.label != REJECTED else 1)]
            for mark in marks
        ]
        have = {key: self._samples[key] for group in keys for key in group if key in self._samples}
        missing = [key for key in dict.fromkeys(key for group in keys for key in group) if key not in have]

        def sample(key: tuple[int, tuple[float, ...], int]) -> Samples:
            view = self.imagery.views[key[0]]
            return sample_example(view, np.array(key[1]), self._card.kind, self.scale.object_px, key[2])

        have |= zip(missing, in_parallel(sample, missing), strict=True)
        self._samples.update(have)
        return [Samples.join([have[key] for key in group]) for group in keys]

    def _probe(self, mark: Mark) -> Descriptors | None:
        """The cells at which a mark could be detected, nearest first. None if its tile was never read."""
        key, tile = (
            (mark.scene, mark.xywha),
            self.imagery.cached(self.imagery.key_at(mark.scene, mark.centre)),
        )
        if key not in self._probes and tile is not None:
            ideal = np.clip(math.log2(mark.size / self.scale.object_px), 0, self.scale.levels - 1)
            distances = np.hypot(*(tile.centres - mark.centre).T) / (CELL_PX << tile.levels)
            cells = np.flatnonzero((distances < 1.3) & (np.abs(tile.levels - ideal) < 0.8))
            if len(cells):
                order = np.argsort(distances[cells] + 2 * np.abs(tile.levels[cells] - ideal))
                self._probes[key] = tile.describe(cells[order])
        return self._probes.get(key)
