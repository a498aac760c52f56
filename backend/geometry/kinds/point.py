"""Points."""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry import matching
from backend.geometry.kinds.base import Geometry, Measure
from backend.geometry.matching import UNMATCHED, Pairs
from backend.geometry.nms import suppress_points
from backend.geometry.objects import Objects
from backend.geometry.seam_links import LEAST_AGREEMENT
from backend.geometry.types import Bools, Floats, Ints, Shapes


class Point(Geometry):
    """An object's centre, with no size."""

    name = "point"
    plural = "points"
    vector_type = "Point"
    has_size = False
    has_angle = False
    keeps_size_when_turned = True

    def fit(self, shapes: Shapes) -> Floats:
        return np.pad(shapely.get_coordinates(shapely.centroid(shapes)), ((0, 0), (0, 3)))

    def convert(self, objects: Objects) -> Objects:
        return replace(objects, xywha=np.pad(objects.centres, ((0, 0), (0, 3))), outlines=None)

    def shapes(self, objects: Objects) -> Shapes:
        return shapely.points(objects.centres)

    def suppress(self, objects: Objects, iou: float, spacing: float) -> Objects:
        return suppress_points(self.convert(objects), spacing)

    def pairs(self, a: Objects, b: Objects, distance: float, regions: Bools | None = None) -> Pairs:
        return matching.neighbours(a, b, distance)

    def close_enough(self, pairs: Pairs, iou: float) -> Pairs:
        return pairs

    def match(self, pairs: Pairs, count: int, wanted: Bools, regions: Bools) -> Ints:
        label_of = matching.match_most(pairs[wanted[pairs.labels]], count)
        spare = pairs[~wanted[pairs.labels] & (label_of[pairs.detections] == UNMATCHED)]
        return np.maximum(label_of, matching.match_greedily(spare, count, regions))

    def matching_rule(self, iou: float, distance: str | None) -> str:
        return f"Points are matched one to one within {distance}"

    def sizes(self, objects: Objects, measure: Measure) -> dict[str, Floats]:
        return {}

    def seam_tolerance(self, overlap_px: int) -> float:
        return overlap_px / 4

    def seam_agreement(self, a: Objects, b: Objects, common: Floats, spacing: float) -> Floats:
        """Points that are `spacing` apart agree just too little to be linked."""
        return 1 - (1 - LEAST_AGREEMENT) * np.hypot(*(a.centres - b.centres).T) / spacing

    def join(self, pieces: Objects, windows: Floats, starts: Ints) -> Objects:
        return pieces[starts]

    def fit_parts(self, objects: Objects, parts: Shapes, is_cut: Bools) -> Floats:
        return objects.xywha.copy()
