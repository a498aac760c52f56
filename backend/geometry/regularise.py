"""Giving outlines straight sides and right angles, where they nearly have them.

1. Straight sides are fitted to each ring, and a shape's axes are the directions that most of them follow.
2. A side near an axis is turned onto it. A long one that is not keeps its direction, and a short one, such as
   a rounded corner, is left out.
3. Neighbours on nearly one line become one side, and the corners are where the sides then meet.

A shape that has no clear axes, or that this would change by much, stays as it is.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from backend.geometry.overlap import shape_iou
from backend.geometry.polygons import valid_polygons, without_specks
from backend.geometry.rings import Rings, Sides, fit_sides, following, preceding, runs_around
from backend.geometry.types import Bools, Floats, Ints, Shapes

REACH = 8
"""In tolerances, the most that a shape's bounds can grow."""
_THICKNESS_SHARES = (0.06, 0.2)
"""Limits on a ring's tolerance. A large outline strays further; a small circle must not get four sides."""
_LEAST_CLARITY = 0.3
_NEAR_AXIS, _ON_AXIS = np.radians(27), np.radians(10)
_SWING, _ROUNDING, _JOG = (2.0, 0.09), (5.0, 0.4), (1.75, 0.07)
"""How far a side's end may move, the longest rounded corner, and the highest step that is smoothed away:
in tolerances or, if that is more, as a share of the root of the ring's area."""
_LEAST_IOU = 0.85
_STAIRCASE_SHARE, _STRAIGHT_SHARE, _RECTILINEAR_SHARE = 0.1, 0.8, 0.6
_ENOUGH_LABELS = 2000


def regularise(shapes: Shapes, tolerance: float) -> Shapes:
    """The polygons, valid and squared up. Each keeps its area, and does not depend on the others.

    `tolerance` is about how far an outline strays from the true side. Units must be square on the ground.
    """
    shapes = valid_polygons(shapes)
    rings = Rings.of(shapes)
    if not len(rings):
        return shapes
    tolerances = np.clip(tolerance, *np.outer(_THICKNESS_SHARES, rings.thickness))
    sides = fit_sides(rings, tolerances)
    axes, clarity = _axes(sides, rings.owner[sides.ring], len(shapes))
    size = np.sqrt(np.abs(rings.areas))
    swing, rounding, jog = (np.maximum(a * tolerances, b * size) for a, b in (_SWING, _ROUNDING, _JOG))

    sides, is_aligned = _aligned(sides, axes[rings.owner[sides.ring]], swing)
    sides = sides[_are_kept(sides, is_aligned, rounding, jog)]
    for _ in range(2):
        sides = _merged(sides, jog)
    draft = _joined(rings, sides, rounding)
    # Moving every side by one distance gives back the area.
    outwards = (rings.areas - draft.areas) / draft.total(np.abs(draft.steps)).clip(min=1e-300)
    sides = replace(sides, middle=sides.middle - 1j * sides.direction * outwards[sides.ring])
    squared = _joined(rings, sides, rounding).shapes(len(shapes))

    rows = np.flatnonzero(clarity >= _LEAST_CLARITY)
    squared = squared[rows]
    crossed = ~shapely.is_valid(squared)
    squared[crossed] = without_specks(valid_polygons(squared[crossed]), tolerance**2)
    squared = shapely.simplify(squared, 1e-6 * tolerance)
    growth = np.abs(shapely.bounds(squared) - shapely.bounds(shapes[rows])).max(axis=1)
    is_faithful = (growth <= REACH * tolerance) & (shape_iou(squared, shapes[rows]) >= _LEAST_IOU)
    shapes[rows[is_faithful]] = squared[is_faithful]
    return shapes


def rectilinear_share(shapes: Shapes) -> float:
    """The share of the polygons whose sides nearly all run along two axes at a right angle."""
    shapes = valid_polygons(shapes[:: 1 + len(shapes) // _ENOUGH_LABELS])
    shapes = shapes[~shapely.is_empty(shapes)]
    if not len(shapes):
        return 0.0
    rings = Rings.of(shapes)
    # The tolerance looks past the staircase of a label that was a mask.
    sides = fit_sides(rings, _STAIRCASE_SHARE * rings.thickness)
    owner = rings.owner[sides.ring]
    is_straight = np.abs(_off_axis(sides, _axes(sides, owner, len(shapes))[0][owner])) <= _ON_AXIS
    shares = np.bincount(owner, sides.length * is_straight) / np.bincount(owner, sides.length)
    return float(np.mean(shares >= _STRAIGHT_SHARE))


def are_rectilinear(shapes: Shapes) -> bool:
    """Whether most of these labels have straight sides and right angles, so that results should too."""
    return rectilinear_share(shapes) >= _RECTILINEAR_SHARE


def _sums(groups: Ints, values: Any, count: int = 0) -> Any:
    return np.bincount(groups, values.real, count) + 1j * np.bincount(groups, values.imag, count)


def _off_axis(sides: Sides, axes: Any) -> Floats:
    """The angle from the nearest axis to each side."""
    return np.angle((sides.direction * axes.conj()) ** 4) / 4


def _axes(sides: Sides, owner: Ints, count: int) -> tuple[Any, Floats]:
    """Each shape's direction, and how clear that is: 1 for a rectangle and 0 for a circle."""
    fourfold = sides.direction**4
    axes = np.exp(0.25j * np.angle(_sums(owner, fourfold * sides.length**2, count)))
    is_near = np.abs(_off_axis(sides, axes[owner])) <= _ON_AXIS
    axes = np.exp(0.25j * np.angle(_sums(owner, fourfold * sides.length**2 * (0.1 + is_near), count)))
    lengths = np.bincount(owner, sides.length, count).clip(min=1e-300)
    return axes, np.abs(_sums(owner, fourfold * sides.length, count)) / lengths


def _aligned(sides: Sides, axes: Any, swing: Floats) -> tuple[Sides, Bools]:
    """The sides, with those near an axis turned onto it, and which those are."""
    angle = _off_axis(sides, axes)
    is_near = (np.abs(angle) <= _NEAR_AXIS) & (np.abs(np.sin(angle)) * sides.length / 2 <= swing[sides.ring])
    return replace(sides, direction=sides.direction * np.exp(-1j * angle * is_near)), is_near


def _are_kept(sides: Sides, is_aligned: Bools, rounding: Floats, jog: Floats) -> Bools:
    """All but short steps, and runs of slanted sides that are short enough to be a rounded corner."""
    is_first = np.diff(sides.ring, prepend=-1) != 0
    has_aligned = np.bincount(sides.ring, is_aligned)[sides.ring] > 0
    run = runs_around(sides.ring, is_aligned | (is_first & ~has_aligned))
    slanted = np.bincount(run, sides.length * ~is_aligned)[run]
    kept = np.where(is_aligned, sides.length > jog[sides.ring], slanted > rounding[sides.ring])
    return kept | (np.bincount(sides.ring, kept)[sides.ring] < 3)


def _merged(sides: Sides, jog: Floats) -> Sides:
    """Neighbours that run the same way, with at most a small step between them, as one side."""
    before = sides[preceding(sides.ring)]
    is_start = (np.abs(sides.direction - before.direction) > 1e-6) | (
        np.abs(sides.distance_from(before.middle)) > jog[sides.ring]
    )
    is_start |= np.bincount(sides.ring, is_start)[sides.ring] < 3
    run, first = runs_around(sides.ring, is_start), sides[is_start]
    length = np.bincount(run, sides.length).astype(np.float64)
    middle = _sums(run, sides.middle * sides.length) / length
    return replace(first, end=before.end[is_start][following(first.ring)], middle=middle, length=length)


def _joined(rings: Rings, sides: Sides, reach: Floats) -> Rings:
    """Rings through the points where the sides meet. Two that do not meet nearby get a step between them."""
    before = sides[preceding(sides.ring)]
    between = (before.end + sides.start) / 2
    leaving, arriving = (
        between + 1j * side.direction * side.distance_from(between) for side in (before, sides)
    )
    sine = (before.direction * sides.direction.conj()).imag
    along = sides.distance_from(leaving) / np.where(np.abs(sine) > 1e-6, sine, np.nan)
    meet = np.abs(along) <= reach[sides.ring]
    leaving = leaving + before.direction * np.where(meet, along, 0)
    points = np.column_stack([leaving, np.where(meet, leaving, arriving)]).ravel()
    return rings.through(points, np.repeat(sides.ring, 2))
