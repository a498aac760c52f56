"""The outline of the object at a point.

A point says nothing of size, and SAM offers a part, the object and its surroundings alike. The typical size
of the class and the other points tell which is meant.
"""

import numpy as np
import shapely

from backend.geometry.polygons import EMPTY, only_polygons
from backend.geometry.types import Floats, Ints, Shapes
from backend.outlining.encoding import Encoded, Windows
from backend.outlining.found import LEAST_IMAGERY, Advance, Found
from backend.outlining.sam import INCLUDE
from backend.outlining.tidying import without_fragments
from backend.outlining.windows import Needs, plan_windows

_REACH = 0.5
"""A window shows at least this many typical sizes on each side of a point."""
_WIDER = 4.0
"""How much more the second window shows, of an object that the first one cut."""
_SIZE_WEIGHT, _NEIGHBOUR_PENALTY = 0.5, 0.3
_SAMPLE, _ROUNDS, _SETTLED = 9, 3, 1.5
_GUESS_M, _GUESS_PX, _LEAST_PX = 8.0, 100.0, 8.0
_FARTHEST = 0.1
"""In typical sizes, how far from its point an outline may be."""


class _Offers:
    """SAM's four outlines for each of some points, with their merits apart from their sizes."""

    def __init__(
        self, windows: Windows, points: Shapes, index: shapely.STRtree, size: float, advance: Advance
    ) -> None:
        self._points, self._index, self._size = points, index, size
        self._found, self._outlines = Found.nothing(len(points)), np.full((len(points), 4), EMPTY, object)
        self._scores, self._merits = np.zeros((len(points), 4)), np.full((len(points), 4), -np.inf)
        cut = self._ask(windows, np.arange(len(points)), _REACH * size, advance)
        self._ask(windows, cut, _WIDER * _REACH * size, lambda _: advance(0))

    def _ask(self, windows: Windows, rows: Ints, reach: float, advance: Advance) -> Ints:
        """Prompt at these points. Returns those whose likeliest outline goes on beyond its window."""
        frame, cut = windows.picture.size, []
        bounds = shapely.bounds(self._points[rows]) + reach * np.array([-1, -1, 1, 1])
        needs = Needs(bounds.clip(0, np.tile(frame, 2)), frame)
        for window, members in plan_windows(needs, windows.known(), advance):
            encoded = windows.get(window)
            for row, point in zip(rows[members], self._points[rows[members]], strict=True):
                if encoded.imagery_share(shapely.bounds(point)) >= LEAST_IMAGERY:
                    outlines, scores = _candidates(encoded, point, self._size)
                    is_shared = np.array([len(_others(each, point, self._index)) > 0 for each in outlines])
                    merits = np.where(
                        shapely.is_empty(outlines), -np.inf, scores - _NEIGHBOUR_PENALTY * is_shared
                    )
                    is_cut = encoded.are_cut(outlines)
                    if is_cut[(merits - _size_penalties(outlines, self._size)).argmax()]:
                        cut.append(row)
                    merits[is_cut] = -np.inf
                    if np.isfinite(merits).any():
                        self._outlines[row], self._scores[row], self._merits[row] = outlines, scores, merits
                        self._found.cell_px[row] = encoded.cell_px.mean()
                    self._found.imagery[row] = 1
                advance(1)
        return np.array(cut, np.int64)

    def _best(self, merits: Floats) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(np.isfinite(merits).any(axis=1))
        return rows, merits[rows].argmax(axis=1)

    def typical_size(self) -> float:
        """The median size of the likeliest outlines."""
        sizes = _sizes(self._outlines[self._best(self._merits)])
        return max(float(np.median(sizes)), _LEAST_PX) if len(sizes) else self._size

    def choose(self, size: float) -> Found:
        """For each point, the likeliest outline of an object of about this size."""
        for row, best in zip(*self._best(self._merits - _size_penalties(self._outlines, size)), strict=True):
            self._found.outlines[row] = _own_side(self._outlines[row, best], self._points[row], self._index)
            self._found.quality[row] = self._scores[row, best]
        return self._found


def outline_points(windows: Windows, points: Shapes, size_px: float | None, advance: Advance) -> Found:
    """`points` mark objects of one class, in `picture_px`. `size_px` is their typical size, if known."""
    found = Found.nothing(len(points))
    rows = np.flatnonzero(shapely.intersects(windows.picture.frame, points))
    if len(rows):
        index = shapely.STRtree(points[rows])
        offers = _Offers(
            windows, points[rows], index, size_px or _rough_size(windows, index, advance), advance
        )
        found.put(rows, offers.choose(size_px or offers.typical_size()))
    return found


def _rough_size(windows: Windows, index: shapely.STRtree, advance: Advance) -> float:
    """A size that is good enough to set the zoom: one at which SAM finds about that size at a few points."""
    points, pixel_m = index.geometries, windows.picture.pixel_m
    sample = points[np.unique(np.linspace(0, len(points) - 1, _SAMPLE).astype(int))]
    _, distances = index.query_nearest(sample, return_distance=True, exclusive=True, all_matches=False)
    spacing = np.median(distances) if len(distances) else np.inf
    guess = max(min(_GUESS_M / pixel_m if pixel_m else _GUESS_PX, spacing), _LEAST_PX)
    for _ in range(_ROUNDS):
        size = _Offers(windows, sample, index, guess, lambda _: advance(0)).typical_size()
        if guess / _SETTLED <= size <= guess * _SETTLED:
            break
        guess = size
    return float(np.sqrt(guess * size))


def _sizes(outlines: Shapes) -> Floats:
    return np.sqrt(shapely.area(shapely.envelope(outlines)))


def _size_penalties(outlines: Shapes, size: float) -> Floats:
    return _SIZE_WEIGHT * np.abs(np.log(_sizes(outlines).clip(min=1) / size))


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
