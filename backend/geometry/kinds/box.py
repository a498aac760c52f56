"""Horizontal boxes."""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.kinds.base import Rectangle
from backend.geometry.objects import Objects
from backend.geometry.overlap import bounds_area, intersect_bounds, iou_from
from backend.geometry.types import Bools, Floats, Ints, Shapes


class Box(Rectangle):
    """A box along the image's own axes."""

    name = "box"
    plural = "boxes"
    has_angle = False
    keeps_size_when_turned = False

    def fit(self, shapes: Shapes) -> Floats:
        return Objects.from_bounds(shapely.bounds(shapes)).xywha

    def convert(self, objects: Objects) -> Objects:
        return replace(super().convert(objects), xywha=Objects.from_bounds(objects.bounds()).xywha)

    def matching_rule(self, iou: float, distance: str | None) -> str:
        return f"Boxes are matched at an IoU of {iou:g} or more"

    def seam_agreement(self, a: Objects, b: Objects, common: Floats, spacing: float) -> Floats:
        clip_a, clip_b = (intersect_bounds(side.bounds(), common) for side in (a, b))
        shared = bounds_area(intersect_bounds(clip_a, clip_b))
        return iou_from(shared, bounds_area(clip_a), bounds_area(clip_b))

    def join(self, pieces: Objects, windows: Floats, starts: Ints) -> Objects:
        bounds = pieces.bounds()
        low, high = np.minimum.reduceat(bounds[:, :2], starts), np.maximum.reduceat(bounds[:, 2:], starts)
        return Objects.from_bounds(np.hstack([low, high]))

    def fit_parts(self, objects: Objects, parts: Shapes, is_cut: Bools) -> Floats:
        return self.fit(parts)

    def clip_to_frame(self, objects: Objects, size: Ints) -> Objects:
        clipped = Objects.from_bounds(objects.bounds().clip(0, np.tile(size, 2)))
        return replace(objects, xywha=clipped.xywha)[clipped.areas > 0]

    def fit_in_frame(self, shapes: Shapes, frame: shapely.Polygon) -> Shapes:
        shapely.prepare(frame)
        overhangs = ~shapely.covers(frame, shapes)
        shapes = shapes.copy()
        shapes[overhangs] = shapely.intersection(shapes[overhangs], frame)
        return shapes
