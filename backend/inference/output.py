"""From a run's merged objects to parts of its layers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backend.geometry.objects import Objects
from backend.inference.pipeline import TiledView
from backend.results.features import Features, Schema
from backend.results.parts import LayerWriter, Part
from backend.results.record import CANDIDATES, DETECTIONS

_PART_FEATURES = 10_000
_PART_BATCHES = 1000


class Merged(NamedTuple):
    """Objects of the image with the index `image`, which is now merged down to the `share` of its height."""

    image: int
    share: float
    objects: Objects
    parts: Sequence[Part] | None = None
    """Where these are made already, they stand for the objects, of which only a preview's are given."""


@dataclass(frozen=True)
class Output:
    """What a run writes. Objects from `lowest_score` up to `min_score` are candidates."""

    images: Sequence[TiledView]
    schema: Schema
    writer: LayerWriter
    min_score: float
    lowest_score: float
    has_preview: bool

    def detections(self, objects: Objects) -> Objects:
        return objects[objects.scores >= self.min_score]

    def parts(self, batches: Iterable[Merged]) -> Iterator[Part]:
        """The features of all the batches, in their order within each layer."""
        held: dict[str, list[Features]] = {}
        for batch in batches:
            if batch.parts is not None:
                yield from self._released(held, list(held))
                yield from batch.parts
                continue
            for layer, features in self._features(batch):
                held.setdefault(layer, []).append(features)
                if sum(map(len, held[layer])) >= _PART_FEATURES or len(held[layer]) >= _PART_BATCHES:
                    yield from self._released(held, [layer])
        yield from self._released(held, list(held))

    def _features(self, batch: Merged) -> Iterator[tuple[str, Features]]:
        candidates = batch.objects[batch.objects.scores < self.min_score]
        for layer, objects in ((DETECTIONS, self.detections(batch.objects)), (CANDIDATES, candidates)):
            for start in range(0, len(objects), _PART_FEATURES):
                some = objects[start : start + _PART_FEATURES]
                yield layer, self.schema.features(some, self.images[batch.image].view)

    def _released(self, held: dict[str, list[Features]], layers: list[str]) -> Iterator[Part]:
        return (self.writer.part(layer, Features.concatenate(held.pop(layer))) for layer in layers)
