"""Model-labelled crowns: an earlier stage's boxes on imagery that has points, few labels or none."""

from dataclasses import replace

import numpy as np
import shapely

from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou
from backend.geometry.types import Floats
from backend.inference.detector import Detector
from backend.inference.pipeline import detect_view
from scripts.bundled.pictures import Picture

_MOST_IOU_WITH_LABEL = 0.15
_LEAST_SIDE_PX = 22
_LEAST_SCORE_AT_POINT = 0.05
_MOST_OFFSET = 0.3
"""Of a point from the centre of its box, as a share of the box's side."""
_UNSIZED_RADIUS_PX = 20


def _detect(picture: Picture, teacher: Detector, min_score: float) -> Objects:
    return detect_view(View(picture.scene("shown").surface, (1, 2, 3)), teacher, min_score)


def with_missing_crowns(picture: Picture, teacher: Detector) -> Picture:
    """Add the crowns that the teacher finds where there is no label, less the smallest, which are unsure."""
    found, labels = _detect(picture, teacher, teacher.card.threshold), Objects.from_bounds(picture.boxes)
    i, j = overlapping_pairs(found, labels)
    labelled = i[paired_iou(found[i], labels[j]) > _MOST_IOU_WITH_LABEL]
    doubtful = np.append(labelled, np.flatnonzero(found.areas < _LEAST_SIDE_PX**2))
    return picture.with_crowns(np.delete(found.bounds(), doubtful, axis=0))


def with_sized_points(picture: Picture, teacher: Detector) -> Picture:
    """Give each point the teacher's best box around it. Around a point that has none, nothing is known."""
    found, points = _detect(picture, teacher, _LEAST_SCORE_AT_POINT), picture.boxes[:, :2]
    offsets: Floats = np.abs((points[:, None] - found.centres) / found.xywha[:, 2:4]).max(2)
    is_alone = (offsets < 1.3 * _MOST_OFFSET).sum(0) == 1
    merits = np.column_stack([np.zeros(len(points)), (offsets < _MOST_OFFSET) * is_alone * found.scores])
    best = merits.argmax(1) - 1
    unsized = shapely.union_all(shapely.buffer(shapely.points(points[best < 0]), _UNSIZED_RADIUS_PX, 2))
    empty = replace(picture, boxes=np.empty((0, 4)), known=picture.known - unsized)
    return empty.with_crowns(found.bounds()[best[best >= 0]])
