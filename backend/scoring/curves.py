"""Precision against recall as the score threshold falls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from backend.geometry.types import Bools, Floats

_RECALL_STEPS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Counts:
    """Labels that were found and missed, and detections that were false, at one threshold."""

    found: int
    missed: int
    false: int

    @property
    def labels(self) -> int:
        """The number of labels."""
        return self.found + self.missed

    @property
    def detections(self) -> int:
        """The number of detections."""
        return self.found + self.false

    @property
    def precision(self) -> float:
        """The share of detections that are right."""
        return self.found / max(self.detections, 1)

    @property
    def recall(self) -> float:
        """The share of labels that were found."""
        return self.found / max(self.labels, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.found / max(self.labels + self.detections, 1)

    @property
    def count_error(self) -> float | None:
        """By what share the number of detections is over the number of labels; negative if under."""
        return (self.detections - self.labels) / self.labels if self.labels else None

    def as_json(self) -> dict[str, float | None]:
        """Return the counts and the shares by name."""
        names = "precision recall f1 found missed false labels detections count_error"
        return {name: getattr(self, name) for name in names.split()}


@dataclass(frozen=True, eq=False)
class Curve:
    """Detections by falling score, each a hit or false, against a number of labels."""

    scores: Floats
    hits: Bools
    labels: int

    @classmethod
    def of(cls, scores: Floats, hits: Bools, labels: int) -> Self:
        """Build a curve from detections in any order."""
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], hits[order], labels)

    @classmethod
    def joined(cls, parts: Sequence["Curve"]) -> Self:
        """The curve of several classes together."""
        return cls.of(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.hits for part in parts]),
            sum(part.labels for part in parts),
        )

    def at(self, threshold: float) -> Counts:
        """Count the detections whose score is at least `threshold`."""
        kept = self.hits[self.scores >= threshold]
        found = int(kept.sum())
        return Counts(found, self.labels - found, len(kept) - found)

    def points(self) -> tuple[Floats, Floats]:
        """The recall and the precision after each detection."""
        found = np.cumsum(self.hits)
        return found / max(self.labels, 1), found / np.arange(1, len(found) + 1)

    def average_precision(self) -> float | None:
        """COCO's: the mean, at 101 recalls, of the best precision at that recall or more."""
        if not self.labels:
            return None
        recall, precision = self.points()
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        return float(envelope[np.searchsorted(recall, _RECALL_STEPS)].mean())

    def best_threshold(self) -> float | None:
        """The threshold with the highest F1, halfway down to the next score; None if nothing is found."""
        if not self.hits.any():
            return None
        f1 = np.cumsum(self.hits) / (self.labels + np.arange(1, len(self.hits) + 1))
        following = np.append(self.scores[1:], -np.inf)
        best = int(np.argmax(np.where(self.scores > following, f1, -1)))  # No threshold parts equal scores.
        return float(self.scores[best : best + 2].mean())
