"""Oriented boxes."""

from itertools import pairwise

import numpy as np
import shapely

from backend.geometry.kinds.base import Rectangle
from backend.geometry.objects import Objects
from backend.geometry.overlap import bounds_area, intersect_bounds, iou_from, paired_overlap, polygons
from backend.geometry.rings import complex_xy
from backend.geometry.seam_links import LEAST_AGREEMENT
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
        """An overlay is slow, so pairs whose areas rule out a link are given 0 without one."""
        clip_a, clip_b = (intersect_bounds(side.bounds(), common) for side in (a, b))
        meet = bounds_area(intersect_bounds(clip_a, clip_b)) > 0
        area_a, area_b = (
            paired_overlap(side[meet], Objects.from_bounds(clip[meet]))
            for side, clip in ((a, clip_a), (b, clip_b))
        )
        most = np.min([paired_overlap(a[meet], b[meet]), area_a, area_b], axis=0)
        meet[meet] = iou_from(most, area_a, area_b) > LEAST_AGREEMENT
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
        xy, owners = shapely.get_coordinates(parts[is_cut], return_index=True)
        cut, turns = np.flatnonzero(is_cut)[owners], np.exp(1j * rows[:, 4])
        along = complex_xy(xy) * turns[cut].conj()
        along = np.column_stack([along.real, along.imag])
        cut, starts = np.unique(cut, return_index=True)
        low, high = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
        centres = complex_xy((low + high) / 2) * turns[cut]
        rows[cut, :4] = np.column_stack([centres.real, centres.imag, high - low])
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
