"""How much objects overlap."""

import numpy as np
import shapely

from backend.geometry.objects import Objects
from backend.geometry.types import Floats, Ints, Shapes

_TINY = 1e-12
_PAIRS_WORTH_AN_INDEX = 500_000
"""Fewer pairs are compared sooner than their shapes are built."""


def polygons(objects: Objects) -> Shapes:
    """One shapely polygon for each box."""
    return shapely.polygons(objects.corners())


def polygons_of(objects: Objects) -> Shapes:
    """Each object's outline or, where there are none, its box."""
    return polygons(objects) if objects.outlines is None else objects.outlines


def shared_areas(a: Shapes, b: Shapes) -> Floats:
    """Row by row, the area that two valid polygons share."""
    return shapely.area(shapely.intersection(a, b))


def shape_iou(a: Shapes, b: Shapes) -> Floats:
    """Row by row, the intersection over union of two valid polygons."""
    return iou_from(shared_areas(a, b), shapely.area(a), shapely.area(b))


def intersect_bounds(a: Floats, b: Floats) -> Floats:
    """Row by row, the part that two horizontal boxes (N, 4) share. Where there is none, it is inside out."""
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def bounds_area(bounds: Floats) -> Floats:
    return np.maximum(bounds[:, 2] - bounds[:, 0], 0) * np.maximum(bounds[:, 3] - bounds[:, 1], 0)


def iou_from(shared: Floats, area_a: Floats, area_b: Floats) -> Floats:
    return shared / np.maximum(area_a + area_b - shared, _TINY)


def paired_iou(a: Objects, b: Objects) -> Floats:
    """Row by row, the intersection over union of two boxes."""
    return iou_from(paired_overlap(a, b), a.areas, b.areas)


def paired_overlap(a: Objects, b: Objects) -> Floats:
    """Row by row, the area that two boxes share, which are rotated where an angle is not 0."""
    shared = bounds_area(intersect_bounds(a.bounds(), b.bounds()))
    turned = (shared > 0) & ((a.xywha[:, 4] != 0) | (b.xywha[:, 4] != 0))
    if turned.any():
        shared[turned] = _convex_overlap(a[turned], b[turned])
    return shared


def _convex_overlap(a: Objects, b: Objects) -> Floats:
    """The area that pairs of rotated boxes share, many times faster than a general polygon overlay.

    In b's own frame b is a horizontal box. Clamping a's outline into that box leaves a closed path whose
    area is the shared one. The clamped path bends only where an edge crosses one of the box's four lines.
    """
    cos, sin = np.cos(b.xywha[:, 4:]), np.sin(b.xywha[:, 4:])
    x, y = (a.corners() - b.centres[:, None]).transpose(2, 0, 1)
    start = np.stack([x * cos + y * sin, y * cos - x * sin], axis=-1)
    edge = np.roll(start, -1, axis=1) - start
    half = b.xywha[:, None, 2:4] / 2
    run = np.where(np.abs(edge) < _TINY, _TINY, edge)
    crossings = np.concatenate(
        [np.zeros_like(x)[..., None], (-half - start) / run, (half - start) / run], axis=-1
    )
    path = start[:, :, None] + np.sort(crossings.clip(0, 1))[..., None] * edge[:, :, None]
    x, y = path.reshape(len(a), -1, 2).clip(-half, half).transpose(2, 0, 1)
    return np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2


def overlapping_pairs(a: Objects, b: Objects, reach: float = 0.0) -> tuple[Ints, Ints]:
    """Rows (i, j) whose horizontal bounds meet, or come within `reach` of each other."""
    grown = a.bounds() + np.array([-reach, -reach, reach, reach])
    if len(a) * len(b) <= _PAIRS_WORTH_AN_INDEX:
        (x1, y1, x2, y2), (left, top, right, bottom) = grown.T[..., None], b.bounds().T.copy()
        meet = (x1 <= right) & (x2 >= left) & (y1 <= bottom) & (y2 >= top)
        return np.divmod(np.flatnonzero(meet), max(len(b), 1))
    i, j = shapely.STRtree(shapely.box(*b.bounds().T)).query(shapely.box(*grown.T))
    return i, j
