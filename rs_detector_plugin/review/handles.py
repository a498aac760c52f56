"""Moving, resizing and rotating a shape by its handles, in the shape's own coordinates."""

from __future__ import annotations

import itertools
import math

from qgis.core import QgsGeometry, QgsPointXY, QgsVector
from qgis.PyQt.QtGui import QTransform

Handle = tuple[float, float]
"""A place on the frame, as shares of its two sides."""

MIDDLE: Handle = (0.5, 0.5)
_SMALLEST_SHARE = 0.05
"""One drag shrinks a side to no less than this, so a shape never collapses or turns inside out."""


def _is_parallelogram(ring: list[QgsPointXY]) -> bool:
    if len(ring) != 5:
        return False
    first, second, third, fourth, _ = ring
    return third.distance(second + (fourth - first)) <= _SMALLEST_SHARE * first.distance(third)


class Frame:
    """The parallelogram around a shape. A box is its own frame, even where the CRS skews it.

    Each gesture maps the whole shape linearly, so an outline keeps its vertices, parts and holes.
    """

    def __init__(self, shape: QgsGeometry) -> None:
        self._shape = shape
        corners = [QgsPointXY(vertex) for vertex in shape.vertices()]
        if not _is_parallelogram(corners):
            box = shape.boundingBox()
            sides = itertools.product((box.xMinimum(), box.xMaximum()), (box.yMinimum(), box.yMaximum()))
            first, second, fourth, _ = (QgsPointXY(x, y) for x, y in sides)
        else:
            first, second, _, fourth, _ = corners
        self._origin, self._sides = first, (second - first, fourth - first)

    def handles(self) -> list[Handle]:
        """The corners, and the middles of the sides. A point has none."""
        places = itertools.product((0, 0.5, 1), repeat=2) if self._area() else ()
        return [(u, v) for u, v in places if (u, v) != MIDDLE]

    def place(self, handle: Handle) -> QgsPointXY:
        """Where a handle lies."""
        return self._origin + self._sides[0] * handle[0] + self._sides[1] * handle[1]

    def _area(self) -> float:
        return self._sides[0].crossProduct(self._sides[1])

    def dragged(self, handle: Handle, offset: QgsVector) -> QgsGeometry:
        """The shape once a handle has moved. The opposite sides stay, and `MIDDLE` moves the whole shape."""
        if handle == MIDDLE:
            return self._mapped(self._origin, QTransform(), self._origin + offset)
        (u, v), area = self._sides, self._area()
        shares = offset.crossProduct(v) / area, u.crossProduct(offset) / area
        scales = [max(1 + (2 * end - 1) * share, _SMALLEST_SHARE) for end, share in zip(handle, shares)]
        # The sides are made about 1 long, since Qt takes a matrix of tiny numbers, such as degrees, for zero.
        u, v = u.normalized(), v.normalized()
        axes = QTransform(u.x(), u.y(), v.x(), v.y(), 0, 0)
        anchor = self.place((1 - handle[0], 1 - handle[1]))
        return self._mapped(anchor, axes.inverted()[0] * QTransform.fromScale(*scales) * axes, anchor)

    def rotated(self, start: QgsPointXY, end: QgsPointXY, aspect: float) -> QgsGeometry:
        """The shape once it has turned about its middle, from one point towards another.

        `aspect` is the length on the Earth of a unit along x, over that of a unit along y.
        """
        middle, square = self.place(MIDDLE), QTransform.fromScale(aspect, 1)
        before, after = (math.atan2((p - middle).y(), (p - middle).x() * aspect) for p in (start, end))
        turn = QTransform().rotateRadians(after - before)
        return self._mapped(middle, square * turn * square.inverted()[0], middle)

    def _mapped(self, source: QgsPointXY, linear: QTransform, target: QgsPointXY) -> QgsGeometry:
        shape = QgsGeometry(self._shape)
        shape.translate(-source.x(), -source.y())
        shape.transform(linear)
        shape.translate(target.x(), target.y())
        return shape
