"""Outlines in formats that hold only plain rings.

A hole or a further part is joined to the first ring by a bridge of no width, which the ring walks there and
back. Any program that fills such a ring draws the true shape.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import shapely

from backend.geometry.polygons import only_polygons
from backend.geometry.types import Floats
from backend.labels.raw import polygon
from backend.labels.scene import shape_array

Corner = tuple[float, ...]


def to_ring(shape: shapely.Geometry) -> Floats:
    """(N, 2): one ring, without its closing corner, for a polygon with any holes and parts."""
    parts = shapely.get_parts(shapely.orient_polygons(shape))
    first, *others = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(parts))
    if not others:
        return first
    from scipy.spatial import KDTree  # Reading labels should not wait for SciPy to load.

    tree, places, detours = KDTree(first), [], []
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        detours += [np.roll(ring, -start, axis=0), ring[[start]], first[[nearest[start]]]]
        places += [nearest[start] + 1] * (len(ring) + 2)
    return np.insert(first, places, np.concatenate(detours), axis=0)


def from_ring(corners: Sequence[float]) -> shapely.Geometry | None:
    """The shape of x1, y1, x2, y2 and so on, with the holes and parts that it reaches by bridges."""
    shape = polygon(corners)
    if shape is None or shape.is_valid:
        return shape
    path = list(map(tuple, shapely.get_coordinates(shape).tolist()))
    edges = Counter(pairwise(path))
    sides = edges - Counter(pairwise(reversed(path)))
    if not any(start != end for start, end in edges - sides):
        return shape  # It has no bridge, so it is simply invalid, and the label check reports its repair.
    filled = shapely.make_valid(shapely.MultiPolygon(_loops(sides.elements())), method="linework")
    return only_polygons(shape_array([filled]))[0]


def _loops(sides: Iterable[tuple[Corner, Corner]]) -> list[shapely.Polygon]:
    """Chain sides into closed loops. As many of them must leave each corner as reach it."""
    onward = defaultdict(list)
    for start, end in sides:
        onward[start].append(end)
    loops = []
    for corner in onward:
        loop = [corner]
        while ends := onward[loop[-1]]:
            loop.append(ends.pop())
        if len(loop) > 1:
            loops.append(shapely.Polygon(loop))
    return loops


def as_one_object(shapes: Iterable[shapely.Geometry | None]) -> shapely.Geometry | None:
    """Polygons as the parts of one shape; None if there are none. The label check merges any that overlap."""
    parts = shapely.get_parts(shape_array(shapes))
    parts = parts[~shapely.is_empty(parts)]
    return shapely.multipolygons(parts) if len(parts) > 1 else next(iter(parts), None)
