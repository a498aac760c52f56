"""Oriented boxes."""

import math
from itertools import pairwise

import numpy as np
import shapely

from backend.geometry.kinds.base import Rectangle
from backend.geometry.objects import Objects
from backend.geometry.overlap import bounds_area, intersect_bounds, iou_from, polygons
from backend.geometry.types import Bools, Floats, Ints, Shapes


class OrientedBox(Rectangle):
    """A box at any angle."""

    name = "oriented"
    plural = "oriented boxes"
    has_angle = True
    keeps_size_when_turned = True

    def fit(self, shapes: Shapes) -> Floats:
        """The smallest box around each shape: w is its long side, and -pi/2 <= angle < pi/2."""
        xy, owners = shapely.get_coordinates(shapely.oriented_envelope(shapes), return_index=True)
        present, first, counts = np.unique(owners, return_index=True, return_counts=True)
        # The envelope of a line or a point has fewer corners, so its last one stands for the rest.
        a, b, c = (xy[first + np.minimum(n, counts - 1)] for n in range(3))
        lengths = np.column_stack([np.hypot(*(b - a).T), np.hypot(*(c - b).T)])
        along = np.where(lengths[:, :1] >= lengths[:, 1:], b - a, c - b)
        angles = (np.arctan2(along[:, 1], along[:, 0]) + np.pi / 2) % np.pi - np.pi / 2
        rows = np.zeros((len(shapes), 5))
        rows[present] = np.column_stack([(a + c) / 2, lengths.max(axis=1), lengths.min(axis=1), angles])
        return rows

    def matching_rule(self, iou: float, distance: str | None) -> str:
        return f"Boxes are matched at a rotated IoU of {iou:g} or more"

    def seam_agreement(self, a: Objects, b: Objects, common: Floats, spacing: float) -> Floats:
        clip_a, clip_b = (intersect_bounds(side.bounds(), common) for side in (a, b))
        meet = bounds_area(intersect_bounds(clip_a, clip_b)) > 0
        part_a, part_b = (
            shapely.intersection(polygons(side[meet]), shapely.box(*clip[meet].T))
            for side, clip in ((a, clip_a), (b, clip_b))
        )
        # Two tiles' outlines can coincide to the last bit, where only a snapped overlay is reliable.
        both = shapely.intersection(part_a, part_b, grid_size=1e-6)
        iou = np.zeros(len(a))
        iou[meet] = iou_from(shapely.area(both), shapely.area(part_a), shapely.area(part_b))
        return iou

    def join(self, pieces: Objects, windows: Floats, starts: Ints) -> Objects:
        runs = [slice(*run) for run in pairwise([*starts, len(pieces)])]
        return self.from_shapes(np.array([_agreed_union(pieces[run], windows[run]) for run in runs], object))

    def fit_parts(self, objects: Objects, parts: Shapes, is_cut: Bools) -> Floats:
        """A cut piece keeps its object's angle, as seam merging expects."""
        rows = objects.xywha.copy()
        for n in np.flatnonzero(is_cut):
            cos, sin = math.cos(rows[n, 4]), math.sin(rows[n, 4])
            axes = np.array([[cos, sin], [-sin, cos]])
            along = shapely.get_coordinates(parts[n]) @ axes.T
            low, high = along.min(0), along.max(0)
            rows[n, :4] = [*((low + high) / 2 @ axes), *(high - low)]
        return rows


def _agreed_union(pieces: Objects, windows: Floats) -> shapely.Geometry:
    """The area that some tile saw as the object, and that no tile saw as background.

    A rectangle around a piece that was cut aslant takes in background; the neighbouring tile trims it.
    """
    bounds = pieces.bounds()
    everything = np.tile(np.append(bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)), (len(pieces), 1))
    frames = shapely.box(*intersect_bounds(windows, everything).T)
    boxes = polygons(pieces)
    seen = shapely.union_all(shapely.intersection(boxes, frames), grid_size=1e-6)
    background = shapely.union_all(shapely.difference(frames, boxes), grid_size=1e-6)
    # Opening by a hair removes the slivers that rounding leaves along shared edges.
    agreed = (
        shapely.difference(seen, background)
        .buffer(-1e-3, join_style="mitre")
        .buffer(1e-3, join_style="mitre")
    )
    return agreed if agreed.area > seen.area / 2 else seen
