"""Outlines."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import ArrayLike

from backend.geometry import matching
from backend.geometry.framed import Framed
from backend.geometry.kinds.base import Measure, Region
from backend.geometry.kinds.oriented import OrientedBox
from backend.geometry.matching import Pairs
from backend.geometry.nms import suppress_boxes, suppress_outlines
from backend.geometry.objects import Objects
from backend.geometry.overlap import bounds_area, intersect_bounds, iou_from, polygons_of
from backend.geometry.polygons import clipped, only_polygons, valid_polygons
from backend.geometry.seam_links import LEAST_AGREEMENT
from backend.geometry.types import Bools, Floats, Ints, Shapes

_STEP_PX, _STEP_SHARE = 0.5, 0.01


class Outline(Region):
    """An object's true shape: a valid Polygon or MultiPolygon, which may have holes."""

    name = "outline"
    plural = "outlines"
    vector_type = "MultiPolygon"
    has_angle = False
    has_outline = True
    keeps_size_when_turned = True

    def fit(self, shapes: Shapes) -> Floats:
        """The horizontal bounding boxes alone. `from_shapes` also keeps the outlines."""
        return Objects.from_bounds(np.nan_to_num(shapely.bounds(shapes))).xywha

    def from_shapes(self, shapes: Shapes, classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Objects:
        """An invalid polygon is repaired, and a shape with no area becomes an empty outline."""
        return self.with_outlines(
            Objects.of(np.zeros((len(shapes), 5)), classes, scores), valid_polygons(shapes)
        )

    def with_outlines(self, objects: Objects, outlines: Shapes) -> Objects:
        """The same objects with other outlines, which must be valid."""
        return replace(objects, xywha=self.fit(outlines), outlines=outlines)

    def convert(self, objects: Objects) -> Objects:
        """Objects that have no outlines get their boxes as outlines."""
        if objects.outlines is not None:
            return self.with_outlines(objects, objects.outlines)
        return self.with_outlines(objects, valid_polygons(polygons_of(objects)))

    def shapes(self, objects: Objects) -> Shapes:
        return polygons_of(objects)

    def areas(self, objects: Objects) -> Floats:
        return shapely.area(self.shapes(objects))

    def suppress(self, objects: Objects, iou: float, spacing: float) -> Objects:
        """Candidates whose outlines are not traced yet are compared by their boxes."""
        return suppress_boxes(objects, iou) if objects.outlines is None else suppress_outlines(objects, iou)

    def pairs(self, a: Objects, b: Objects, distance: float, regions: Bools | None = None) -> Pairs:
        return matching.outline_overlaps(a, b, np.zeros(len(b), bool) if regions is None else regions)

    def matching_rule(self, iou: float, distance: str | None) -> str:
        return f"Outlines are matched at a polygon IoU of {iou:g} or more"

    def sizes(self, objects: Objects, measure: Measure) -> dict[str, Floats]:
        """The length and width are those of the smallest box, at any angle, around the outline."""
        outlines, oriented = self.shapes(objects), OrientedBox()
        boxes = oriented.from_shapes(outlines)
        sizes = oriented.sizes(boxes, measure)
        return {
            "length_m": sizes["length_m"],
            "width_m": sizes["width_m"],
            "area_m2": (sizes["area_m2"] * shapely.area(outlines) / boxes.areas.clip(min=1e-300)).round(6),
            "perim_m": _perimeters(outlines, measure).round(4),
        }

    def seam_agreement(self, a: Objects, b: Objects, common: Floats, spacing: float) -> Floats:
        """An overlay is slow, so pairs whose bounds and areas rule out a link are given 0 without one."""
        area_a, area_b = (Framed.of(self.shapes(side), common).areas for side in (a, b))
        most = np.min([bounds_area(intersect_bounds(a.bounds(), b.bounds())), area_a, area_b], axis=0)
        hopeful = iou_from(most, area_a, area_b) > LEAST_AGREEMENT
        shared = np.zeros(len(a))
        shared[hopeful] = shapely.area(shapely.intersection(self.shapes(a)[hopeful], self.shapes(b)[hopeful]))
        return iou_from(np.minimum(shared, most), area_a, area_b)

    def join(self, pieces: Objects, windows: Floats, starts: Ints) -> Objects:
        """The union, without the small steps that two tiles leave where they differ a little."""
        outlines, runs = self.shapes(pieces), pairwise([*starts, len(pieces)])
        unions = np.array([shapely.union_all(outlines[slice(*run)]) for run in runs], object)
        thickness = 2 * shapely.area(unions) / shapely.length(unions)
        return self.from_shapes(shapely.simplify(unions, np.minimum(_STEP_PX, _STEP_SHARE * thickness)))

    def fit_parts(self, objects: Objects, parts: Shapes, is_cut: Bools) -> Floats:
        return self.fit(parts)

    def clip_to_frame(self, objects: Objects, size: Ints) -> Objects:
        outlines = clipped(self.shapes(objects), np.array([0, 0, *size], np.float64))
        return self.with_outlines(objects, outlines)[shapely.area(outlines) > 0]

    def fit_in_frame(self, shapes: Shapes, frame: shapely.Polygon) -> Shapes:
        shapely.prepare(frame)
        shapes = valid_polygons(shapes)
        overhangs = ~shapely.covers(frame, shapes)
        shapes[overhangs] = only_polygons(shapely.intersection(shapes[overhangs], frame))
        return shapes


def _perimeters(outlines: Shapes, measure: Measure) -> Floats:
    """The length of all the rings of each outline."""
    rings, owners = shapely.get_parts(shapely.boundary(outlines), return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring[1:] == ring[:-1]
    lengths, _ = measure(xy[:-1][is_edge], xy[1:][is_edge])
    return np.bincount(owners[ring[1:][is_edge]], lengths, len(outlines)).astype(np.float64)
