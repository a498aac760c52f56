"""The figures for a set of scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from backend.geometry.kinds import Geometry
from backend.geometry.matching import UNMATCHED
from backend.geometry.types import GeometryName, Ints
from backend.scoring.areas import TotalAreas
from backend.scoring.comparison import ANY_SIZE, Comparison, Errors, Outcome
from backend.scoring.curves import Counts, Curve

COCO_IOUS = np.linspace(0.5, 0.95, 10)
SIZES = {"small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, np.inf)}


@dataclass(frozen=True, eq=False)
class Scores:
    """Detections compared with labels. Each figure is worked out when it is first asked for."""

    comparisons: Sequence[Comparison]
    classes: tuple[str, ...]
    kind: Geometry
    threshold: float
    iou: float = 0.5
    """The overlap that counts as found. The mAPs use their own."""
    match_distance: str | None = None
    """For points, as a person reads it: "6 m"."""

    @property
    def geometry(self) -> GeometryName:
        """The name of the geometry that was compared."""
        return self.kind.name

    def at(self, threshold: float) -> "Scores":
        """The same detections at another score threshold."""
        return replace(self, threshold=threshold)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """For each comparison, what became of each detection."""
        return [scene.outcomes([self.iou])[0] for scene in self.comparisons]

    def _curves(self, outcomes: Sequence[Outcome]) -> list[Curve]:
        """One per class."""
        scores, classes, hits, labels = (
            [np.empty(0)],
            [np.empty(0, int)],
            [np.empty(0, bool)],
            [np.empty(0, int)],
        )
        for scene, outcome in zip(self.comparisons, outcomes, strict=True):
            counted = outcome.hit | outcome.false
            scores.append(scene.detections.scores[counted])
            classes.append(scene.detections.classes[counted])
            hits.append(outcome.hit[counted])
            labels.append(scene.labels.classes[outcome.wanted])
        all_scores, all_classes, all_hits = map(np.concatenate, (scores, classes, hits))
        totals = np.bincount(np.concatenate(labels), minlength=len(self.classes)).tolist()
        return [
            Curve.of(all_scores[all_classes == index], all_hits[all_classes == index], total)
            for index, total in enumerate(totals)
        ]

    @cached_property
    def class_curves(self) -> list[Curve]:
        """The precision-recall curve of each class."""
        return self._curves(self.outcomes)

    @cached_property
    def curve(self) -> Curve:
        """Of all classes together."""
        return Curve.joined(self.class_curves)

    @cached_property
    def counts(self) -> Counts:
        """The counts at the threshold, over all classes."""
        return self.curve.at(self.threshold)

    @property
    def found(self) -> int:
        """The number of labels that a detection matches."""
        return self.counts.found

    @property
    def missed(self) -> int:
        """The number of labels that no detection matches."""
        return self.counts.missed

    @property
    def false(self) -> int:
        """The number of detections that match no label."""
        return self.counts.false

    @property
    def precision(self) -> float:
        """The share of detections that are right."""
        return self.counts.precision

    @property
    def recall(self) -> float:
        """The share of labels that were found."""
        return self.counts.recall

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return self.counts.f1

    @cached_property
    def best_threshold(self) -> float:
        """The threshold with the highest F1; the present one if nothing is found at any."""
        best = self.curve.best_threshold()
        return self.threshold if best is None else best

    @property
    def best_f1(self) -> float:
        """F1 at `best_threshold`."""
        return self.curve.at(self.best_threshold).f1

    @property
    def average_precision(self) -> float:
        """The mean over classes at `iou`, or at the match distance: one figure for every geometry."""
        return _mean([curve.average_precision() for curve in self.class_curves]) or 0.0

    def _coco_curves(self, sizes: tuple[float, float]) -> list[list[Curve]]:
        """By COCO IoU, then by class."""
        outcomes = [scene.outcomes(COCO_IOUS, sizes) for scene in self.comparisons]
        return [self._curves([scene[n] for scene in outcomes]) for n in range(len(COCO_IOUS))]

    @cached_property
    def _by_iou(self) -> list[list[Curve]]:
        return self._coco_curves(ANY_SIZE)

    def _f1s(self, classes: slice = slice(None)) -> dict[str, float]:
        """F1 at the threshold, at a loose and at a tight overlap."""
        if not self.kind.has_size:
            return {}
        rows = {"f1_50": self._by_iou[0], "f1_75": self._by_iou[5]}
        return {key: Curve.joined(row[classes]).at(self.threshold).f1 for key, row in rows.items()}

    def _maps(self, classes: slice = slice(None)) -> dict[str, float | None]:
        if not self.kind.has_size:
            return {}
        table = [[curve.average_precision() for curve in row[classes]] for row in self._by_iou]
        everything = [value for row in table for value in row]
        return {"map50": _mean(table[0]), "map75": _mean(table[5]), "map50_95": _mean(everything)}

    @property
    def map50(self) -> float | None:
        """The mean average precision at IoU 0.5. None for points."""
        return self._maps().get("map50")

    @property
    def map50_95(self) -> float | None:
        """The mean average precision over IoUs from 0.5 to 0.95. None for points."""
        return self._maps().get("map50_95")

    @cached_property
    def size_maps(self) -> dict[str, float | None]:
        """mAP50-95 by the labels' size in pixels, which is unknown without the image."""
        if not self.kind.has_size:
            return {}
        has_pixels = all(scene.scene is not None for scene in self.comparisons)
        return {
            f"map_{name}": _mean(
                [curve.average_precision() for row in self._coco_curves(sizes) for curve in row]
            )
            if has_pixels
            else None
            for name, sizes in SIZES.items()
        }

    @cached_property
    def areas(self) -> TotalAreas | None:
        """The areas that the labels and the detections cover. None unless outlines are compared."""
        if not self.kind.has_outline:
            return None
        return TotalAreas.of(self.comparisons, self.outcomes, self.threshold, len(self.classes))

    def _area_figures(self, classes: slice = slice(None)) -> dict[str, Any]:
        return {} if self.areas is None else self.areas.as_json(classes)

    @cached_property
    def errors(self) -> list[Errors]:
        """One per comparison."""
        pairs = zip(self.comparisons, self.outcomes, strict=True)
        return [scene.errors(outcome, self.threshold, self.iou) for scene, outcome in pairs]

    def confusion(self) -> Ints:
        """Rows are labels and columns detections, by class. The last of each stands for nothing."""
        nothing = len(self.classes)
        matrix = np.diag([*(curve.at(self.threshold).found for curve in self.class_curves), 0])
        for scene, errors in zip(self.comparisons, self.errors, strict=True):
            truth = np.append(scene.labels.classes, nothing)[errors.mistaken_for[errors.false]]
            np.add.at(matrix, (truth, scene.detections.classes[errors.false]), 1)
            unseen = errors.missed.copy()
            unseen[errors.mistaken_for[errors.mistaken_for != UNMATCHED]] = False
            matrix[:, nothing] += np.bincount(scene.labels.classes[unseen], minlength=nothing + 1)
        return matrix

    def per_class(self) -> list[dict[str, Any]]:
        """Return the name, the counts, the average precisions and any areas of each class."""
        return [
            {
                "name": name,
                **curve.at(self.threshold).as_json(),
                "average_precision": curve.average_precision(),
                **self._maps(slice(index, index + 1)),
                **self._f1s(slice(index, index + 1)),
                **self._area_figures(slice(index, index + 1)),
            }
            for index, (name, curve) in enumerate(zip(self.classes, self.class_curves, strict=True))
        ]

    def as_json(self) -> dict[str, Any]:
        """docs/scoring.md describes each key."""
        rule = {"iou": self.iou} if self.kind.has_size else {"match_distance": self.match_distance}
        return {
            **self.counts.as_json(),
            "threshold": self.threshold,
            "best_threshold": self.best_threshold,
            "best_f1": self.best_f1,
            "average_precision": self.average_precision,
            **self._maps(),
            **self.size_maps,
            **self._f1s(),
            **self._area_figures(),
            "geometry": self.geometry,
            **rule,
            "scenes": len(self.comparisons),
            "per_class": self.per_class(),
        }


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
