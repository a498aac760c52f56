"""The rings of many polygons as flat arrays, and straight sides fitted to them.

Detection handles hundreds of outlines for each tile, so nothing here loops over shapes.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

from backend.geometry.polygons import from_parts
from backend.geometry.types import Bools, Floats, Ints, Shapes

_STIFFNESS = 0.05
"""Holds a corner in place along two sides that are nearly parallel, and so meet far away."""


def following(ring: Ints) -> Ints:
    """For rows that are sorted by their ring, the row after each. The last is followed by the first."""
    rows = np.arange(1, len(ring) + 1)
    rows[np.diff(ring, append=-1) != 0] = np.flatnonzero(np.diff(ring, prepend=-1))
    return rows


def preceding(ring: Ints) -> Ints:
    """The reverse of `following`."""
    rows = np.empty(len(ring), np.int64)
    rows[following(ring)] = np.arange(len(ring))
    return rows


def runs_around(ring: Ints, is_start: Bools) -> Ints:
    """The number of each row's run. A ring's last run goes on to its first start; each ring must have one."""
    runs = np.cumsum(is_start) - 1
    first, last = np.flatnonzero(np.diff(ring, prepend=-1)), np.flatnonzero(np.diff(ring, append=-1))
    counts = last - first + 1
    is_before_start = runs == np.repeat(runs[first] - is_start[first], counts)
    return np.where(is_before_start, np.repeat(runs[last], counts), runs)


def complex_xy(xy: Floats) -> Any:
    """Points as x + iy, in which form turning is a product."""
    return xy[:, 0] + 1j * xy[:, 1]


@dataclass(frozen=True)
class Rings:
    """Closed rings, whose first point is not repeated. Each polygon's shell comes before its holes."""

    points: Any
    """x + iy."""
    ring: Ints
    """Of each point."""
    polygon: Ints
    """Of each ring."""
    owner: Ints
    """The shape that each ring is part of."""

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        """From valid polygons. Shells get positive areas, and holes negative ones."""
        parts, owners = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
        rings, polygon = shapely.get_rings(parts, return_index=True)
        xy, ring = shapely.get_coordinates(rings, return_index=True)
        is_open = np.diff(ring, append=-1) == 0
        return cls(complex_xy(xy[is_open]), ring[is_open], polygon, owners[polygon])

    def __len__(self) -> int:
        return len(self.polygon)

    def __getitem__(self, kept: Bools) -> Self:
        """Some of the rings. A hole must not be kept without its shell."""
        points = kept[self.ring]
        numbers = (np.cumsum(kept) - 1)[self.ring[points]]
        return type(self)(self.points[points], numbers, self.polygon[kept], self.owner[kept])

    def through(self, points: Any, ring: Ints) -> Self:
        """The same rings through other points."""
        return replace(self, points=points, ring=ring)

    @cached_property
    def steps(self) -> Any:
        """From each point to the next."""
        return self.points[following(self.ring)] - self.points

    def total(self, values: Floats) -> Floats:
        """The sum for each ring of a value for each point."""
        return np.bincount(self.ring, values, len(self)).astype(np.float64)

    @cached_property
    def areas(self) -> Floats:
        """With a sign, which tells a ring's direction."""
        nearby = self.points - self.points[np.searchsorted(self.ring, np.arange(len(self)))][self.ring]
        return self.total((nearby.conj() * self.steps).imag) / 2

    @cached_property
    def thickness(self) -> Floats:
        """The radius of a circle, or the width of a long strip."""
        return 2 * np.abs(self.areas) / self.total(np.abs(self.steps)).clip(min=1e-300)

    @property
    def is_shell(self) -> Bools:
        return np.diff(self.polygon, prepend=-1) != 0

    def shapes(self, count: int) -> Shapes:
        """One for each of `count` owners. They may be invalid."""
        if not len(self):
            return from_parts(np.empty(0, object), self.owner, count)
        rings = shapely.linearrings(self.points.real, self.points.imag, indices=self.ring)
        parts = shapely.polygons(rings, indices=np.cumsum(self.is_shell) - 1)
        return from_parts(parts, self.owner[self.is_shell], count)


@dataclass(frozen=True)
class Sides:
    """Straight lines, in order around each ring. All but `ring` and `length` are x + iy."""

    ring: Ints
    start: Any
    end: Any
    """With `start`, the ends of the part of the ring that the line stands for."""
    middle: Any
    """A point of the line."""
    direction: Any
    """Of length 1."""
    length: Floats

    def __len__(self) -> int:
        return len(self.ring)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def distance_from(self, points: Any) -> Floats:
        """How far each line lies from a point, in the direction `1j * direction`."""
        return ((self.middle - points) * self.direction.conj()).imag

    def corners(self) -> Any:
        """Where each side meets the one before it, near its own start."""
        xx = xy = yy = x = y = np.zeros(len(self))
        for side in (self, self[preceding(self.ring)]):
            normal, gap = 1j * side.direction, side.distance_from(self.start)
            xx, xy, yy = xx + normal.real**2, xy + normal.real * normal.imag, yy + normal.imag**2
            x, y = x + normal.real * gap, y + normal.imag * gap
        xx, yy = xx + _STIFFNESS, yy + _STIFFNESS
        return self.start + ((yy * x - xy * y) + 1j * (xx * y - xy * x)) / (xx * yy - xy**2)


def fit_sides(rings: Rings, tolerances: Floats) -> Sides:
    """Split each ring by Douglas and Peucker's method, and fit a line to each part by least squares.

    The method's own chords lie inside a convex shape, and so would lose area. A ring's tolerance must be
    under half of its thickness, or the ring could collapse.
    """
    points, ring = rings.points, rings.ring
    numbered = shapely.linearrings(points.real, points.imag, np.arange(len(points)), indices=ring)
    kept = shapely.get_coordinates(
        shapely.simplify(numbered, tolerances, preserve_topology=False), include_z=True
    )
    is_start = np.zeros(len(points), bool)
    is_start[kept[:, 2].astype(np.int64)] = True
    side, start = runs_around(ring, is_start), points[is_start]
    end = start[following(ring[is_start])]
    length = np.abs(end - start).clip(min=1e-300)
    chord = (end - start) / length

    # Along the chord from its middle, and across it.
    a = (points - (start + end)[side] / 2) * chord.conj()[side]
    step = rings.steps * chord.conj()[side]
    centre = a + step / 2
    area = np.bincount(side, centre.imag * step.real)
    moment = np.bincount(side, (centre.imag * centre.real + step.imag * step.real / 12) * step.real)
    direction = chord * np.exp(1j * np.arctan2(12 * moment, length**3))
    return Sides(
        ring[is_start], start, end, (start + end) / 2 + 1j * chord * area / length, direction, length
    )
