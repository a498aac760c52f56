"""The outline of the object at a point.

A point says nothing of size, and SAM offers a part, the object and its surroundings alike. The typical size
of the class and the other points tell which is meant.
"""

import numpy as np
import shapely

from backend.geometry.polygons import EMPTY, only_polygons
from backend.geometry.types import Floats, Shapes
from backend.outlining.encoding import Encoded, Windows
from backend.outlining.found import LEAST_IMAGERY, Advance, Found
from backend.outlining.sam import INCLUDE
from backend.outlining.tidying import without_fragments
from backend.outlining.windows import Needs, plan_windows

_REACH = 0.75
"""A window shows at least this many typical sizes on each side of a point."""
_WIDER = 3.0
"""How much more the second window shows, of an object that the first one cut."""
_SIZE_WEIGHT, _NEIGHBOUR_PENALTY = 0.5, 0.3
_SAMPLE, _ROUNDS, _SETTLED = 9, 3, 1.5
_GUESS_M, _GUESS_PX, _LEAST_PX = 8.0, 100.0, 8.0
_FARTHEST = 0.1
"""In typical sizes, how far from its point an outline may be."""


def outline_points(windows: Windows, points: Shapes, size_px: float | None, advance: Advance) -> Found:
    """`points` mark objects of one class, in `picture_px`. `size_px` is their typical size, if known."""
    found = Found.nothing(len(points))
    rows = np.flatnonzero(shapely.intersects(windows.picture.frame, points))
    if len(rows):
        index = shapely.STRtree(points[rows])
        size_px = size_px or _typical_size(windows, index, lambda _: advance(0))
        found.put(rows, _outline_all(windows, points[rows], index, size_px, _SIZE_WEIGHT, advance))
    return found


def _typical_size(windows: Windows, index: shapely.STRtree, advance: Advance) -> float:
    """The median size of what SAM finds at a few of the points, once the zoom suits that size."""
    points, pixel_m = index.geometries, windows.picture.pixel_m
    sample = points[np.unique(np.linspace(0, len(points) - 1, _SAMPLE).astype(int))]
    _, distances = index.query_nearest(sample, return_distance=True, exclusive=True, all_matches=False)
    size = min(
        _GUESS_M / pixel_m if pixel_m else _GUESS_PX, np.median(distances) if len(distances) else np.inf
    )
    for _ in range(_ROUNDS):
        guess = max(size, _LEAST_PX)
        outlines = _outline_all(windows, sample, index, guess, 0.0, advance).outlines
        sizes = _sizes(outlines[~shapely.is_empty(outlines)])
        size = float(np.median(sizes)) if len(sizes) else guess
        if guess / _SETTLED <= size <= guess * _SETTLED:
            break
    return max(size, _LEAST_PX)


def _sizes(outlines: Shapes) -> Floats:
    return np.sqrt(shapely.area(shapely.envelope(outlines)))


def _outline_all(
    windows: Windows,
    points: Shapes,
    index: shapely.STRtree,
    size: float,
    size_weight: float,
    advance: Advance,
) -> Found:
    found, frame = Found.nothing(len(points)), windows.picture.size
    waiting = np.arange(len(points))
    for reach in (_REACH * size, _WIDER * _REACH * size):
        is_last, cut = reach > _REACH * size, []
        bounds = shapely.bounds(points[waiting]) + reach * np.array([-1, -1, 1, 1])
        needs = Needs(bounds.clip(0, np.tile(frame, 2)), frame)
        for window, members in plan_windows(needs, windows.known(), advance):
            encoded = windows.get(window)
            for row in waiting[members].tolist():
                found.imagery[row] = encoded.imagery_share(shapely.bounds(points[row])) >= LEAST_IMAGERY
                if found.imagery[row]:
                    outlines, scores = _candidates(encoded, points[row], size)
                    merits = scores - size_weight * np.abs(np.log(_sizes(outlines).clip(min=1) / size))
                    merits -= _NEIGHBOUR_PENALTY * np.array(
                        [len(_others(o, points[row], index)) > 0 for o in outlines]
                    )
                    is_cut = encoded.are_cut(outlines)
                    merits[shapely.is_empty(outlines) | (is_cut & is_last)] = -np.inf
                    best = merits.argmax()
                    if is_cut[best] and not is_last:
                        cut.append(row)
                        continue
                    if np.isfinite(merits[best]):
                        found.outlines[row] = _own_side(outlines[best], points[row], index)
                        found.quality[row], found.cell_px[row] = scores[best], encoded.cell_px.mean()
                advance(1)
        waiting = np.array(cut, np.int64)
    return found


def _candidates(encoded: Encoded, point: shapely.Point, size: float) -> tuple[Shapes, Floats]:
    """Of each of SAM's masks the part at the point, which is empty if there is none, and the mask's score."""
    logits, scores = encoded.prompt(shapely.get_coordinates(point), np.array([INCLUDE]))
    parts = [
        min(shapely.get_parts(mask), key=point.distance, default=EMPTY) for mask in encoded.trace(logits)
    ]
    near = [without_fragments(part) if part.distance(point) <= _FARTHEST * size else EMPTY for part in parts]
    return np.array(near, object), scores.astype(np.float64)


def _others(outline: shapely.Geometry, point: shapely.Point, index: shapely.STRtree) -> Shapes:
    inside = index.geometries[index.query(outline, "contains")]
    return inside[shapely.distance(inside, point) > 1]


def _own_side(outline: shapely.Geometry, point: shapely.Point, index: shapely.STRtree) -> shapely.Geometry:
    """Each point is an object, so an outline that holds several is shared out to the nearest."""
    others = _others(outline, point, index)
    if not len(others):
        return outline
    cells = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints([point, *others]), extend_to=outline)
    )
    own = only_polygons(shapely.intersection([outline], min(cells, key=point.distance)))[0]
    return min(shapely.get_parts(own), key=point.distance, default=EMPTY)
