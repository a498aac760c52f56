"""How well shapes agree where some are boxes and others are outlines, as in a review."""

import numpy as np
import shapely

from backend.geometry.kinds import ORIENTED, OUTLINE
from backend.geometry.matching import Pairs
from backend.geometry.objects import Objects
from backend.geometry.overlap import (
    bounds_area,
    intersect_bounds,
    overlapping_pairs,
    paired_iou,
    shape_iou,
)
from backend.geometry.polygons import are_rectangles, valid_polygons
from backend.geometry.types import Floats, Shapes

_BOX_AND_OUTLINE = 0.99
"""The most that they agree, so that an outline is never taken to be identical with its box."""
_INSIDE, _INSIDE_RECTANGLE = 0.5, 0.8
"""How much of an outline must lie in a box. Two oriented boxes that merely cross are not one object."""


def mixed_overlaps(a: Shapes, b: Shapes, least: float) -> Pairs:
    """The pairs with an IoU of `least` or more. `detections` indexes `a`, and `labels` indexes `b`.

    A roof that lies aslant fills under half of its own box. So a box is also compared with the box around an
    outline that lies mostly inside it, and the better of the two figures counts.
    """
    around_a, around_b = (Objects.of(OUTLINE.fit(shapes)) for shapes in (a, b))
    rows, columns = overlapping_pairs(around_a, around_b)
    most = bounds_area(intersect_bounds(around_a.bounds()[rows], around_b.bounds()[columns]))
    small, large = np.sort([shapely.area(a)[rows], shapely.area(b)[columns]], axis=0)
    has_box = are_rectangles(a)[rows] | are_rectangles(b)[columns]
    possible = (most >= (least - 1e-9) * large) | (has_box & (most > _INSIDE * small))
    rows, columns = rows[possible], columns[possible]
    a, b = a[rows], b[columns]

    closeness, differ = np.ones(len(rows)), ~shapely.equals_exact(a, b)
    closeness[differ] = _agreement(a[differ], b[differ])
    return Pairs(rows, columns, closeness)[closeness >= least - 1e-9]


def _agreement(a: Shapes, b: Shapes) -> Floats:
    """Of two rectangles, the smaller may be an outline that was squared up."""
    a_is_box, b_is_box = are_rectangles(a), are_rectangles(b)
    both = a_is_box & b_is_box
    swap = np.where(both, shapely.area(b) > shapely.area(a), b_is_box)
    box, inner = valid_polygons(np.where(swap, b, a)), valid_polygons(np.where(swap, a, b))
    area, inner_area, iou = shapely.area(box), shapely.area(inner), np.zeros(len(a))
    iou[both] = paired_iou(ORIENTED.from_shapes(box[both]), ORIENTED.from_shapes(inner[both]))
    iou[~both] = shape_iou(box[~both], inner[~both])
    shared = iou * (area + inner_area) / (1 + iou)
    boxed = (a_is_box | b_is_box) & (shared > np.where(both, _INSIDE_RECTANGLE, _INSIDE) * inner_area)
    iou[boxed] = np.maximum(iou[boxed], _iou_as_boxes(box[boxed], inner[boxed]).clip(max=_BOX_AND_OUTLINE))
    return iou


def _iou_as_boxes(boxes: Shapes, outlines: Shapes) -> Floats:
    """Row by row, the IoU of a box and the box at the same angle around an outline."""
    fitted = ORIENTED.from_shapes(boxes)
    return paired_iou(fitted, Objects.of(ORIENTED.fit_parts(fitted, outlines, np.ones(len(boxes), bool))))
