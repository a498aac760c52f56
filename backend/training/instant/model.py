"""A fitted instant model: it finds objects in tiles of features, and writes itself as a model file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import ModelProto, helper
from scipy.special import expit, logit

from backend.files import replacing
from backend.geometry.objects import Objects
from backend.geometry.types import Floats
from backend.inference.pipeline import FLOOR_SCORE
from backend.modelfile.card import CARD_KEY, Card, parse_card
from backend.training.instant.features import add_map_inputs, add_pyramid, cell_centres, feed
from backend.training.instant.graph import Graph
from backend.training.instant.head import Head, add_head
from backend.training.instant.imagery import Tile, in_parallel
from backend.training.instant.knowledge import sized
from backend.training.instant.scale import Scale
from backend.training.instant.threshold import Calibration

_LEAST_SCORE = 1e-3
"""A model file need not report lower scores."""


@dataclass(frozen=True)
class Finder:
    """Runs a head on stored features. The scores of its objects are logits."""

    card: Card
    head: Head
    scale: Scale

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        graph = Graph()
        outputs = self.add_to(graph, add_map_inputs(graph, self.scale.levels), graph.input("floor", ()))
        for name, value in zip(("boxes", "logits", "angles"), outputs, strict=True):
            graph.output(name, value)
        return graph.session()

    def add_to(
        self, graph: Graph, pyramid: Sequence[Sequence[str]], floor: str | float
    ) -> tuple[str, str, str]:
        """Add the head to a graph, as `add_head` does."""
        return add_head(graph, pyramid, self.head, self.card.tile_px[0], self.card.kind.has_angle, floor)

    def peaks(self, tiles: Iterable[Tile], floor: float) -> Objects:
        """The peaks above a logit in the cores of one scene's tiles, in view pixels, best first, after NMS.

        The extra columns `tile` and `cell` hold the tile's number and the cell that each comes from.
        """
        session, card = self._session, self.card

        def search(tile: Tile) -> Objects:
            (boxes,), (logits,), (angles,) = session.run(
                None, feed(tile.pyramid) | {"floor": np.array(floor, np.float32)}
            )
            best = logits.max(axis=0)
            cells = np.flatnonzero((best > floor) & tile.valid)
            found = Objects.of(
                np.vstack([boxes, angles]).T[cells], logits[:, cells].argmax(axis=0), best[cells]
            )
            found = replace(found, extras={"tile": np.full(len(cells), tile.key.number), "cell": cells})
            found = found.shifted(*tile.origin)
            return found[tile.holds(found.centres)]

        found = Objects.concatenate(in_parallel(search, tiles))
        return sized(card.kind.suppress(found, card.suppression_iou, card.spacing_px), self.scale.object_px)


@dataclass(frozen=True)
class InstantModel:
    """A head with a calibration for each class."""

    finder: Finder
    calibrations: Sequence[Calibration]

    @property
    def card(self) -> Card:
        """The card that its model file gets."""
        return self.finder.card

    def detect(self, tiles: Iterable[Tile], min_score: float = FLOOR_SCORE) -> Objects:
        """The objects in some tiles of one scene, in view pixels, scored from 0 to 1, best first."""
        found = self.scored(self.finder.peaks(tiles, self._floor(min_score)))
        return found[found.scores >= min_score]

    def scored(self, peaks: Objects) -> Objects:
        """Peaks with their logits turned into scores, best first."""
        thresholds, slopes = self._columns()[:, peaks.classes]
        scores = expit(slopes * (peaks.scores - thresholds))
        return replace(peaks, scores=scores)[np.argsort(-scores, kind="stable")]

    def write(self, path: Path, card: Card | None = None) -> None:
        """Write an ordinary model file, with `card` in place of its own if that is given."""
        card, graph, levels = card or self.card, Graph(), self.finder.scale.levels
        bands, side = len(card.bands), card.tile_px[0]
        pyramid = add_pyramid(graph, graph.input("images", (1, bands, side, side)), bands, levels)
        boxes, logits, angles = self.finder.add_to(graph, pyramid, self._floor(_LEAST_SCORE))
        thresholds, slopes = self._columns()[:, :, None]
        scores = graph.add("Sigmoid", graph.add("Mul", graph.add("Sub", logits, thresholds), slopes))
        rows = graph.add("Concat", boxes, scores, *[angles] * card.kind.has_angle, axis=1)
        count = sum(len(cell_centres(side, side, level)) for level in range(levels))
        graph.output("detections", rows, (1, 4 + len(card.classes) + card.kind.has_angle, count))
        write_with_card(path, graph.model(), card)

    def _floor(self, score: float) -> float:
        """The logit under which no class reaches a score."""
        return float(min(one.threshold + logit(score) / one.slope for one in self.calibrations))

    def _columns(self) -> Floats:
        return np.array([(one.threshold, one.slope) for one in self.calibrations]).T


def write_with_card(path: Path, model: ModelProto, card: Card) -> None:
    """Give a model its card, and write it."""
    text = card.model_dump_json()
    parse_card(text, str(path))  # Never write a card that loading would refuse.
    helper.set_model_props(model, {CARD_KEY: text})
    with replacing(path) as staged:
        staged.write_bytes(model.SerializeToString())
