"""How well shapes agree where some are boxes and others are outlines, as in a review."""

import numpy as np
import shapely

from backend.geometry.kinds import ORIENTED, OUTLINE
from backend.geometry.matching import Pairs
from backend.geometry.objects import Objects
from backend.geometry.overlap import (
    bounds_area,
    intersect_bounds,
    iou_from,
    overlapping_pairs,
    paired_iou,
    shared_areas,
)
from backend.geometry.polygons import are_rectangles, valid_polygons
from backend.geometry.types import Floats, Shapes

_BOX_AND_OUTLINE = 0.99
"""The most that they agree, so that an outline is never taken to be identical with its box."""


def mixed_overlaps(a: Shapes, b: Shapes, least: float) -> Pairs:
    """The pairs with an IoU of `least` or more. `detections` indexes `a`, and `labels` indexes `b`.

    A roof that lies aslant fills under half of its own box. So a box is also compared with the box around an
    outline that lies mostly inside it, and the better of the two figures counts.
    """
    around_a, around_b = (Objects.of(OUTLINE.fit(shapes)) for shapes in (a, b))
    rows, columns = overlapping_pairs(around_a, around_b)
    most = bounds_area(intersect_bounds(around_a.bounds()[rows], around_b.bounds()[columns]))
    possible = most >= (least - 1e-9) * np.minimum(shapely.area(a)[rows], shapely.area(b)[columns])
    rows, columns = rows[possible], columns[possible]
    a, b = a[rows], b[columns]

    closeness, differ = np.ones(len(rows)), ~shapely.equals_exact(a, b)
    a_is_box, b_is_box = are_rectangles(a), are_rectangles(b)
    boxes = differ & a_is_box & b_is_box
    closeness[boxes] = paired_iou(ORIENTED.from_shapes(a[boxes]), ORIENTED.from_shapes(b[boxes]))
    rest = differ & ~boxes
    # Any box comes first.
    one, other = (valid_polygons(np.where(b_is_box, *sides)[rest]) for sides in ((b, a), (a, b)))
    shared = shared_areas(one, other)
    iou = iou_from(shared, shapely.area(one), shapely.area(other))
    boxed = (a_is_box | b_is_box)[rest] & (shared > shapely.area(other) / 2)
    iou[boxed] = np.maximum(iou[boxed], _iou_as_boxes(one[boxed], other[boxed]).clip(max=_BOX_AND_OUTLINE))
    closeness[rest] = iou
    return Pairs(rows, columns, closeness)[closeness >= least - 1e-9]


def _iou_as_boxes(boxes: Shapes, outlines: Shapes) -> Floats:
    """Row by row, the IoU of a box and the box at the same angle around an outline."""
    fitted = ORIENTED.from_shapes(boxes)
    return paired_iou(fitted, Objects.of(ORIENTED.fit_parts(fitted, outlines, np.ones(len(boxes), bool))))
