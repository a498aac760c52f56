"""Scores networks on the validation area, through the pipeline that users run."""

import math
import time
from collections.abc import Sequence

import numpy as np
import shapely
import torch

from backend.errors import RSDetectorError
from backend.geometry.types import GeometryName
from backend.inference.detector import Detector, open_detector
from backend.inference.engines.pytorch import TorchEngine
from backend.labels.earth_grid import digest
from backend.labels.scene import Scene, centres_of
from backend.networks.network import Network
from backend.reporting import Reporter
from backend.scoring.curves import Curve
from backend.scoring.model import count_tiles, score_model
from backend.scoring.scores import Scores
from backend.training.plan import Plan
from backend.training.result import ENOUGH_STEPS

_PIXELS_PER_BUDGET_SECOND = 80_000
"""On a CPU this makes one validation of the default network take about a fortieth of the time budget."""
_MIN_TILES = 16
_MIN_TILES_OF_SHORT_RUN = 4
_STEP_COST = 4
"""A pixel costs about this many times as much in training as in validation."""
_MAX_TILES_OF_TRAINING_AREA = 32
_THRESHOLDS = np.arange(5, 91) / 100
_USUAL_THRESHOLD = 0.4
_COUNT_WEIGHT = 0.4
"""The share of F1 that a count error of 100% costs. On few labels the count is the steadier guide."""


def choose_threshold(curve: Curve) -> float:
    """Return the threshold with the best F1 and count in its neighbourhood. Near ties go to a usual value.

    With few labels the very best F1 lies just under the score of one of them, and serves other areas badly.
    """
    counts, logs = [curve.at(threshold) for threshold in _THRESHOLDS], np.log(_THRESHOLDS)
    worth = np.array([c.f1 * (1 - _COUNT_WEIGHT * min(abs(c.count_error or 0), 1)) for c in counts])
    nearness = np.exp(-0.5 * ((logs[:, None] - logs) / 0.08) ** 2)
    merit = nearness @ worth / nearness.sum(1) - 0.01 * worth.max() * np.abs(logs - np.log(_USUAL_THRESHOLD))
    return float(_THRESHOLDS[merit.argmax()])


class Validator:
    """Scores networks for the loop, on as much of the validation area as the time allows."""

    def __init__(self, plan: Plan, device: torch.device, reporter: Reporter, area_factor: float = 1) -> None:
        """`area_factor` multiplies the area that a time budget allows."""
        self._plan, self._device, self._reporter = plan, device, reporter
        self.held_out = any(scene.inside().any() for scene in plan.split.validation)
        available = plan.split.validation if self.held_out else plan.split.train
        limit = math.inf if self.held_out else _MAX_TILES_OF_TRAINING_AREA
        if (budget_s := plan.options.time_budget_s) is not None:
            pixels = area_factor * budget_s * _PIXELS_PER_BUDGET_SECOND * (1 if device.type == "cpu" else 10)
            limit = min(limit, max(pixels / plan.scale.tile_px**2, _MIN_TILES))
        elif (steps := plan.options.steps) is not None and steps < ENOUGH_STEPS:
            # So short a run only tries the set-up, so scoring it should take no longer than its steps.
            tiles = steps * self._pixels_per_step / plan.scale.tile_px**2
            limit = min(limit, area_factor * max(tiles, _MIN_TILES_OF_SHORT_RUN))
        self.scenes, self._tiles = self._within_limit(available, limit)
        self.is_partial = self.held_out and _labels_in(self.scenes) < _labels_in(available)
        self._geometry = self._choose_geometry()
        self.standard_error = 0.5 / math.sqrt(_labels_in(self.scenes))
        """About how far chance alone moves the fitness, on this many labels."""
        self._scores: dict[int, Scores] = {}

    def __call__(self, network: Network, step: int) -> float:
        """The fitness of a network: its mean of AP and F1 and, unless it finds points, of mAP50-95."""
        self._scores[step] = scores = self.score(network)
        parts = [scores.average_precision, scores.f1, scores.map50_95]
        fitness = float(np.mean([part for part in parts if part is not None]))
        self._reporter.data("validation", step=step, f1=scores.f1, map50=scores.map50)
        self._reporter.info(f"Step {step:,}: F1 {scores.f1:.3f}, mAP {scores.average_precision:.3f}")
        return fitness

    def scores_at(self, step: int) -> Scores | None:
        """Return the scores of a step, if this process validated it."""
        return self._scores.get(step)

    def detector(self, network: Network) -> Detector:
        """Wrap a network. On the CPU it runs in the calling thread, for which torch has workers."""
        device = _device_of(network)
        return Detector(self._plan.card, TorchEngine(network, device), lanes=0 if device.type == "cpu" else 2)

    def score(self, network: Network) -> Scores:
        """Score a network, at the threshold that suits it best."""
        scores = score_model(
            self.detector(network),
            self.scenes,
            classes=self._plan.classes,
            geometry=self._geometry,
            bands=self._plan.options.bands,
        )
        return scores.at(choose_threshold(scores.curve))

    def score_old_model(self) -> Scores | None:
        """Score the model that `--from` names, if it knows any of these classes.

        Its threshold is chosen just as the new model's is. Otherwise the new model would get the credit
        for a better threshold, which needs no training.
        """
        plan, model = self._plan, self._plan.initial_weights.requested
        if model is None or not plan.initial_weights.shared_classes(plan.card.classes):
            return None
        if plan.card.kind.has_size and not model.card.kind.has_size:
            return None
        bands = plan.options.bands if model.card.bands == plan.card.bands else None
        detector = open_detector(model, self._device.type if model.card.architecture else "cpu")
        try:
            scores = score_model(
                detector, self.scenes, classes=plan.classes, geometry=self._geometry, bands=bands
            )
        except RSDetectorError as error:
            self._reporter.warn(f"The base model cannot be scored on this imagery, for comparison. {error}")
            return None
        return scores.at(choose_threshold(scores.curve))

    def seconds_per_tile(self, network: Network) -> float:
        """Time the network on its second call, since the first sets the engine up."""
        engine, side = TorchEngine(network, _device_of(network)), self._plan.scale.tile_px
        tiles = np.zeros((engine.batch_size, side, side, len(self._plan.card.bands)), np.uint8)
        engine(tiles)
        began = time.monotonic()
        engine(tiles)
        return (time.monotonic() - began) / len(tiles)

    def estimate_seconds(self, seconds_per_tile: float) -> float:
        """Estimate one validation's time. Reading, merging and matching add to the network's own."""
        return self._tiles * (1.5 * seconds_per_tile + 0.02)

    def estimate_steps(self) -> float:
        """Estimate one validation's cost in steps."""
        return self._tiles * self._plan.scale.tile_px**2 / self._pixels_per_step

    @property
    def _pixels_per_step(self) -> int:
        """As many as can be scored in the time of one step."""
        return _STEP_COST * self._plan.recipe.batch * self._plan.scale.crop_px**2

    def _choose_geometry(self) -> GeometryName:
        """The model's, except that outlines are compared as boxes where most labels are only boxes."""
        card = self._plan.card
        if card.kind.has_outline:
            boxes = sum(int((scene.is_plain_box() & scene.inside()).sum()) for scene in self.scenes)
            if 2 * boxes > _labels_in(self.scenes):
                return "box"
        return card.geometry

    def _count_tiles(self, scene: Scene) -> int:
        return count_tiles(self._plan.card, [scene], self._plan.options.bands)

    def _within_limit(self, scenes: Sequence[Scene], limit: float) -> tuple[list[Scene], int]:
        """A stable choice of scenes, starting with one that has labels, and the number of their tiles."""
        shuffled = sorted(scenes, key=lambda scene: digest(scene.name))
        first = next(scene for scene in shuffled if scene.inside().any())
        shuffled.remove(first)
        # One scene can be too much by itself: close in on one of its labels.
        label = first.shapes[first.inside()][[first.inside().sum() // 2]]
        ((x, y),), least = centres_of(label), max(2 * shapely.minimum_bounding_radius(label)[0], 2)
        reach = float(max(first.surface.width, first.surface.height))
        while (tiles := self._count_tiles(first)) > limit and reach > least:
            reach *= 0.75
            first = first.within(shapely.box(x - reach, y - reach, x + reach, y + reach))
        chosen = [first]
        for scene in shuffled:
            if tiles + (count := self._count_tiles(scene)) <= limit:
                chosen.append(scene)
                tiles += count
        return chosen, tiles


def _device_of(network: Network) -> torch.device:
    """Where the network is now. A run moves to the CPU if its GPU fails."""
    return next(network.parameters()).device


def _labels_in(scenes: Sequence[Scene]) -> int:
    return sum(int(scene.inside().sum()) for scene in scenes)
