"""From a field of scores, such as a mask's logits, to the outline of the area where it is above 0.

Marching squares finds the contour between the cells' centres. Specks and pinholes are dropped, and a few
straight sides are fitted to what is left in a way that keeps its area.
"""

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from backend.geometry.polygons import EMPTY, LEAST_PART_SHARE, valid_polygons, without_specks
from backend.geometry.rings import Rings, complex_xy, fit_sides
from backend.geometry.types import Bools, Floats, Ints, Shapes

Field = NDArray[np.floating[Any]]

_BORDER = 2
"""Cells around each field: a copy of its edge, which carries a contour out to the edge, and then outside."""
_HUGE = 1e9
_LEAST_OUTLINE, _LEAST_HOLE, _LEAST_PART = 1.0, 2.0, 4.0
"""Areas in cells."""
_LEAST_HOLE_SHARE = 0.002
_SMOOTH_TOLERANCE, _STAIRCASE_TOLERANCE = (0.25, 0.06), (0.95, 0.2)
"""How far a side may lie from the contour: in cells, and as a share of the ring's thickness."""
_SMOOTH_SPREAD = 0.12


def trace(field: Field) -> shapely.Geometry | None:
    """The outline of one field, in its own coordinates, or None if nothing is inside. See `trace_all`."""
    outline = trace_all([field])[0]
    return None if outline.is_empty else outline


def trace_all(
    fields: Sequence[Field] | Field, origins: ArrayLike = 0.0, cell_size: ArrayLike = 1.0
) -> Shapes:
    """A valid Polygon or MultiPolygon for each 2-D field. It is empty where nothing is inside.

    Args:
        fields: Of any sizes. The centre of the first cell is at (0.5, 0.5). An area that reaches a field's
            edge is closed along that edge. NaN is outside.
        origins: The x and y of each field's outer corner.
        cell_size: One number, a width and a height, or those of each field.
    """
    count = len(fields)
    sizes = np.array([field.shape[::-1] for field in fields], np.int64).reshape(count, 2)
    origins, cell_size = (np.broadcast_to(values, (count, 2)) for values in (origins, cell_size))
    rings = _contours(fields, sizes)
    rings = rings[_are_substantial(rings, count)]
    if not len(rings):
        return np.full(count, EMPTY, object)

    tolerances = _tolerances(rings)
    sides = fit_sides(rings, tolerances)
    move, reach = sides.corners() - sides.start, 3 * tolerances[sides.ring]
    corners = sides.start + move * reach / np.maximum(np.abs(move), reach)
    owner = rings.owner[sides.ring]
    was, xy = (np.column_stack([points.real, points.imag]) for points in (sides.start, corners))
    xy = np.where((was == 0) | (was == sizes[owner]), was, xy.clip(0, sizes[owner]))
    outlines = rings.through(complex_xy(xy * cell_size[owner] + origins[owner]), sides.ring).shapes(count)

    broken = ~shapely.is_valid(outlines)
    if broken.any():
        outlines[broken] = without_specks(valid_polygons(outlines[broken]), cell_size[broken].prod(axis=1))
    return outlines


def _contours(fields: Sequence[Field] | Field, sizes: Ints) -> Rings:
    """In each field's own coordinates. Fields of like width are stacked, and traced in one call."""
    ranks = np.where(sizes.all(axis=1), np.frexp(sizes[:, 0] // 16)[1], -1)
    points, lengths, shells, owners = [np.empty(0, complex)], [], [], []
    for rank in np.unique(ranks[ranks >= 0]):
        members = np.flatnonzero(ranks == rank)
        sheet, tops = _stacked([fields[n] for n in members.tolist()], sizes[members])
        tracer = contourpy.contour_generator(z=sheet, fill_type="ChunkCombinedOffsetOffset")
        (xy,), (offsets,), (outer_offsets,) = tracer.filled(0, 2 * _HUGE)  # type: ignore[misc]
        if xy is None or offsets is None or outer_offsets is None:
            continue
        counts = np.diff(offsets).astype(np.int64) - 1
        place = np.searchsorted(tops, xy[offsets[:-1], 1], "right") - 1
        xy = np.delete(xy, offsets[1:] - 1, axis=0) - (_BORDER - 0.5)
        xy[:, 1] -= np.repeat(tops[place], counts)
        # Rounding hides where on the sheet a field lay, so an outline does not depend on the other fields.
        points.append(complex_xy(xy.round(4).clip(0, np.repeat(sizes[members[place]], counts, axis=0))))
        is_shell = np.zeros(len(counts), bool)
        is_shell[outer_offsets[:-1]] = True
        lengths.append(counts)
        shells.append(is_shell)
        owners.append(members[place])
    counts, is_shell, owner = (
        np.concatenate([np.empty(0, np.int64), *each]) for each in (lengths, shells, owners)
    )
    return Rings(
        np.concatenate(points), np.repeat(np.arange(len(counts)), counts), np.cumsum(is_shell) - 1, owner
    )


def _stacked(fields: Sequence[Field], sizes: Ints) -> tuple[Floats, Ints]:
    """The fields under one another, each with its border, and the row at which each border starts."""
    bottoms = np.cumsum(sizes[:, 1] + 2 * _BORDER)
    tops = np.append(0, bottoms[:-1])
    sheet = np.full((bottoms[-1], sizes[:, 0].max() + 2 * _BORDER), -_HUGE)
    for field, top, (width, height) in zip(fields, (tops + _BORDER).tolist(), sizes.tolist(), strict=True):
        rows = sheet[top : top + height]
        rows[:, _BORDER : _BORDER + width] = field
        rows[:, _BORDER + width] = field[:, -1]
    sheet[:, _BORDER - 1] = sheet[:, _BORDER]
    sheet[tops + _BORDER - 1] = sheet[tops + _BORDER]
    sheet[bottoms - _BORDER] = sheet[bottoms - _BORDER - 1]
    return np.fmin(np.fmax(sheet, -_HUGE, out=sheet), _HUGE, out=sheet), tops


def _are_substantial(rings: Rings, count: int) -> Bools:
    """Which rings are no specks or pinholes, nor the holes of specks."""
    areas, is_shell = np.abs(rings.areas), rings.is_shell
    largest = np.zeros(count)
    np.maximum.at(largest, rings.owner, areas)
    largest, shell = largest[rings.owner], areas[is_shell][rings.polygon]
    least = np.where(shell == largest, _LEAST_OUTLINE, np.maximum(_LEAST_PART, LEAST_PART_SHARE * largest))
    return (shell >= least) & (is_shell | (areas >= np.maximum(_LEAST_HOLE, _LEAST_HOLE_SHARE * shell)))


def _tolerances(rings: Rings) -> Floats:
    """Wider for the staircase of a field with only two values, which crosses 0 at one place in every cell."""
    # One coordinate of each point is that of a cell's centre.
    crossing = np.abs((rings.points.real + rings.points.imag) % 1 - 0.5)
    counts = np.bincount(rings.ring)
    variance = rings.total(crossing**2) / counts - (rings.total(crossing) / counts) ** 2
    hardness = (1 - np.sqrt(variance.clip(min=0)) / _SMOOTH_SPREAD).clip(min=0)
    smooth, hard = (
        np.minimum(cells, share * rings.thickness)
        for cells, share in (_SMOOTH_TOLERANCE, _STAIRCASE_TOLERANCE)
    )
    return smooth + hardness * (hard - smooth)
