"""One scene's labels beside its detections, and what becomes of each detection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from backend.geometry import matching
from backend.geometry.kinds import Geometry
from backend.geometry.matching import UNMATCHED, Pairs
from backend.geometry.objects import Objects
from backend.geometry.types import Bools, Floats, Ints
from backend.labels.scene import Scene

ANY_SIZE = (0.0, np.inf)


@dataclass(frozen=True)
class Outcome:
    """A detection is a hit, is false, or is neither because it found something that is not asked for."""

    label_of: Ints
    hit: Bools
    false: Bools
    wanted: Bools
    """Per label: whether failing to find it is a miss."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Labels and detections in the same square units, with the same class indexes."""

    name: str
    kind: Geometry
    labels: Objects
    difficult: Bools
    detections: Objects
    """Sorted here, best score first."""
    area: shapely.Geometry | None = None
    match_distance: float = 0.0
    scene: Scene | None = None
    """Where there is one, the units are its pixels at its `square_scale`."""
    unit_m: float | None = None
    """The length of one unit on the ground, if it is known."""

    def __post_init__(self) -> None:
        order = np.argsort(-self.detections.scores, kind="stable")
        object.__setattr__(self, "detections", self.detections[order])

    def _in_area(self, objects: Objects) -> Bools:
        if self.area is None:
            return np.ones(len(objects), bool)
        shapely.prepare(self.area)
        return shapely.intersects_xy(self.area, objects.centres)

    @cached_property
    def _labels_in_area(self) -> Bools:
        return self._in_area(self.labels)

    @cached_property
    def _detections_in_area(self) -> Bools:
        return self._in_area(self.detections)

    @cached_property
    def label_areas(self) -> Floats:
        """The area that each label covers."""
        return self.kind.areas(self.labels)

    @cached_property
    def detection_areas(self) -> Floats:
        """The area that each detection covers."""
        return self.kind.areas(self.detections)

    @cached_property
    def candidates(self) -> Pairs:
        """The pairs of a detection and a label, of any two classes, that could match."""
        return self.kind.pairs(self.detections, self.labels, self.match_distance, self.difficult)

    def outcomes(self, ious: Floats | list[float], sizes: tuple[float, float] = ANY_SIZE) -> list[Outcome]:
        """The outcome at each IoU, asking only for labels whose area is within `sizes`."""
        wanted = self._labels_in_area & ~self.difficult & _within(self.label_areas, sizes)
        accountable = self._detections_in_area & _within(self.detection_areas, sizes)
        pairs = self.candidates
        pairs = pairs[self.detections.classes[pairs.detections] == self.labels.classes[pairs.labels]]
        # Sorting takes the longest, so the pairs that no IoU would accept go first.
        pairs = matching.by_preference(self.kind.close_enough(pairs, min(ious)), ~wanted)
        outcomes = []
        for iou in ious:
            label_of = self.kind.match(
                self.kind.close_enough(pairs, iou), len(self.detections), wanted, self.difficult
            )
            hit = np.append(wanted, False)[label_of]
            outcomes.append(Outcome(label_of, hit, (label_of == UNMATCHED) & accountable, wanted))
        return outcomes

    def errors(self, outcome: Outcome, threshold: float, iou: float) -> "Errors":
        """Return the misses and the false detections of an outcome, at one score threshold."""
        kept = self.detections.scores >= threshold
        missed = outcome.wanted.copy()
        missed[outcome.label_of[outcome.hit & kept]] = False
        false = outcome.false & kept
        pairs = self.candidates
        pairs = pairs[false[pairs.detections] & missed[pairs.labels]]
        pairs = matching.by_preference(self.kind.close_enough(pairs, iou), self.difficult)
        return Errors(missed, false, matching.match_greedily(pairs, len(kept), self.difficult))


@dataclass(frozen=True)
class Errors:
    """A scene's errors at one threshold."""

    missed: Bools
    false: Bools
    mistaken_for: Ints
    """Per detection: the missed label of another class on which it lies, or UNMATCHED."""


def _within(areas: Floats, sizes: tuple[float, float]) -> Bools:
    return (areas >= sizes[0]) & (areas <= sizes[1])
