"""The total area of outlines, as a map's user would sum it, beside that of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from backend.geometry.types import Floats
from backend.scoring.comparison import Comparison, Outcome


@dataclass(frozen=True, eq=False)
class TotalAreas:
    """For each class, the summed areas of the labels and of the detections that the counts take in."""

    labelled: Floats
    detected: Floats
    unit: str
    """Either "m²", or "px²" if the pixel size of some scene is unknown."""

    @classmethod
    def of(
        cls, scenes: Sequence[Comparison], outcomes: Sequence[Outcome], threshold: float, classes: int
    ) -> Self:
        """Sum over the scenes, for the detections whose score is at least `threshold`."""
        in_metres = all(scene.unit_m for scene in scenes)
        labelled, detected = np.zeros(classes), np.zeros(classes)
        for scene, outcome in zip(scenes, outcomes, strict=True):
            factor = scene.unit_m**2 if in_metres and scene.unit_m else 1.0
            wanted = outcome.wanted
            counted = (outcome.hit | outcome.false) & (scene.detections.scores >= threshold)
            np.add.at(labelled, scene.labels.classes[wanted], scene.label_areas[wanted] * factor)
            np.add.at(detected, scene.detections.classes[counted], scene.detection_areas[counted] * factor)
        return cls(labelled, detected, "m²" if in_metres else "px²")

    def as_json(self, classes: slice = slice(None)) -> dict[str, Any]:
        """Return the totals of some classes, and the share by which the detections' is over the labels'."""
        labelled, detected = float(self.labelled[classes].sum()), float(self.detected[classes].sum())
        return {
            "area_error": (detected - labelled) / labelled if labelled else None,
            "labelled_area": labelled,
            "detected_area": detected,
            "area_unit": self.unit.replace("²", "2"),
        }
