"""The cells of a review: how large they are, and in which order they are worth checking."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from backend.geometry.types import Bools, Floats, Ints
from backend.results.layers import JUDGED, ResultLayers
from backend.results.record import CANDIDATE, CANDIDATES, CHECKED, DETECTED, DETECTIONS, SEARCHED
from backend.results.tables import Rows

_COVERED = 0.999
_SIZED_OBJECTS = 2000
_FEWEST_OBJECTS = 3
_OBJECTS_IN_CELL = 16
_OBJECTS_ACROSS = (4, 16)
"""A cell is this many objects wide: enough to be worth a key, and few enough to see each one."""
_CELL_PX, _MIN_CELL_PX = 256, 16
_MAX_CELLS = 2000
"""Of the doubtful cells, and of the nearby ones. A web layer's grid covers the world."""
_MOST_WEIGHED = 20_000
"""In a larger result, only this many objects on each side of the threshold decide the order of the cells."""


@dataclass(frozen=True)
class Footprint:
    """Where one image lies, and the height of its pixels, in the result's CRS."""

    outline: shapely.Geometry
    pixel: float


@dataclass(frozen=True)
class Cells:
    """Cells that are not checked yet, in order."""

    bounds: Floats
    imagery_area: float
    """Of all that there is to check, whether or not it is checked, in map units."""


def _stretch(file: ResultLayers, y: float) -> Floats:
    """Multiplies coordinates so that they are square on the Earth. The units along y stay."""
    is_geographic = file.crs is not None and file.crs.is_geographic
    return np.array([math.cos(math.radians(y)) if is_geographic else 1.0, 1.0])


def _typical_objects(file: ResultLayers) -> Floats:
    """The bounds, square on the Earth, of the objects that the user kept or, while those are few, of any."""
    rows = file.read(DETECTIONS, where=JUDGED, limit=_SIZED_OBJECTS)
    if len(rows) < _FEWEST_OBJECTS:
        rows = file.read(DETECTIONS, limit=_SIZED_OBJECTS)
    bounds = shapely.bounds(rows.shapes).reshape(-1, 4)
    return bounds * np.tile(_stretch(file, bounds[0, 1]), 2) if len(bounds) else bounds


def object_size(file: ResultLayers) -> float:
    """The length of the longer objects, in map units along y. It is 0 for points, and with no objects."""
    bounds = _typical_objects(file)
    return float(np.percentile((bounds[:, 2:] - bounds[:, :2]).max(axis=1), 90)) if len(bounds) else 0.0


def _fitted_side(file: ResultLayers, stretch: Floats) -> float:
    """Crowded objects get small cells and scattered ones large cells. It is 0 if their size is unknown."""
    size = object_size(file) or (file.record.spacing * stretch[0] if file.record.model else 0.0)
    centres = shapely.get_coordinates(shapely.centroid(file.read(DETECTIONS, limit=_SIZED_OBJECTS).shapes))
    side = math.inf
    if len(centres) > _OBJECTS_IN_CELL:
        radii = KDTree(centres * stretch).query(centres * stretch, [_OBJECTS_IN_CELL])[0]
        side = math.sqrt(math.pi) * float(np.median(radii))
    elif not file.record.model:
        side = 0.0  # A few drawn objects say nothing of how crowded the others are.
    return float(np.clip(side, *np.multiply(_OBJECTS_ACROSS, size)))


def are_checked(file: ResultLayers, cells: Sequence[shapely.Geometry]) -> Bools:
    """Which cells the layer `checked` covers."""
    shapes = np.array(cells, object)
    checked = file.area(CHECKED, shapely.bounds(shapes))
    result = shapely.intersects(checked, shapes)
    touched = shapes[result]
    result[result] = shapely.area(shapely.intersection(checked, touched)) >= _COVERED * shapely.area(touched)
    return result


class _Grids:
    """Equal cells that fill each footprint, so that none is a sliver. A cell is (image, column, row)."""

    def __init__(self, footprints: Sequence[Footprint], sizes: Floats) -> None:
        self.outlines = np.array([footprint.outline for footprint in footprints], object)
        bounds = shapely.bounds(self.outlines)
        spans = bounds[:, 2:] - bounds[:, :2]
        self._corners = bounds[:, [0, 3]]
        self._counts = np.maximum(np.round(spans / sizes), 1).astype(np.int64)
        self._steps = spans / self._counts * (1, -1)

    def at(self, images: Ints, map_xy: Floats) -> Ints:
        """The cell of each image that is nearest to each point."""
        places = (map_xy - self._corners[images]) // self._steps[images]
        return np.column_stack([images, np.clip(places, 0, self._counts[images] - 1)]).astype(np.int64)

    def bounds(self, cells: Ints) -> Floats:
        corners, steps = self._corners[cells[:, 0]], self._steps[cells[:, 0]]
        first, last = corners + cells[:, 1:] * steps, corners + (cells[:, 1:] + 1) * steps
        return np.column_stack([first[:, 0], last[:, 1], last[:, 0], first[:, 1]])

    def around(self, map_xy: Floats) -> Ints:
        """Cells in rings around a point, image by image."""
        reach, parts = math.isqrt(_MAX_CELLS) // 2, []
        for image in np.argsort(shapely.distance(self.outlines, shapely.Point(map_xy)), kind="stable"):
            middle = self.at(np.array([image]), map_xy[None])[0, 1:]
            spans = map(
                slice, np.maximum(middle - reach, 0), np.minimum(middle + reach + 1, self._counts[image])
            )
            places = np.mgrid[tuple(spans)].reshape(2, -1).T
            places = places[np.argsort(np.abs(places - middle).max(axis=1), kind="stable")]
            parts.append(np.column_stack([np.full(len(places), image), places]))
            if sum(map(len, parts)) >= _MAX_CELLS:
                break
        return np.concatenate(parts)


def _doubtful_cells(file: ResultLayers, grids: _Grids) -> Ints:
    """The cells that hold unjudged objects, the least certain first.

    An object's doubt is 1 at the threshold, and 0 at a score of 0 or 1. It is squared, or the many faint
    candidates would outweigh the few in real doubt.
    """
    nearest = "rowid IN (SELECT rowid FROM {} WHERE status = ? ORDER BY score {} LIMIT ?)"
    rows = Rows.concatenate(
        [
            file.read(layer, ["score"], nearest.format(layer, order), [status, _MOST_WEIGHED])
            for layer, status, order in ((DETECTIONS, DETECTED, "ASC"), (CANDIDATES, CANDIDATE, "DESC"))
        ]
    )
    centres, scores = shapely.bounds(rows.shapes).reshape(-1, 2, 2).mean(axis=1), rows.numbers("score")
    objects, images = shapely.STRtree(grids.outlines).query(shapely.points(centres))
    cells, owners = np.unique(grids.at(images, centres[objects]), axis=0, return_inverse=True)
    threshold, scores = min(max(file.record.threshold, 0.01), 0.99), scores[objects]
    doubts = np.nan_to_num(np.minimum(scores / threshold, (1 - scores) / (1 - threshold))) ** 2
    return cells[np.argsort(-np.bincount(owners.ravel(), doubts, len(cells)), kind="stable")]


def plan_cells(file: ResultLayers, footprints: Sequence[Footprint], near: Floats, side: float = 0.0) -> Cells:
    """The unchecked cells that lie on the imagery, and within the searched area if a model has run.

    Args:
        file: The open result.
        footprints: Its images.
        near: The point around which the cells follow once none holds an unjudged object.
        side: The height of a cell in map units, or 0 to fit it to the objects.
    """
    stretch = _stretch(file, float(np.clip(near[1], *footprints[0].outline.bounds[1::2])))
    pixels = np.array([footprint.pixel for footprint in footprints])
    sides = np.maximum(side or _fitted_side(file, stretch) or _CELL_PX * pixels, _MIN_CELL_PX * pixels)
    grids = _Grids(footprints, sides[:, None] / stretch)
    cells = np.vstack([_doubtful_cells(file, grids)[:_MAX_CELLS], grids.around(near)])
    cells = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
    bounds = grids.bounds(cells)
    boxes = shapely.box(*bounds.T)
    imagery = file.area(SEARCHED) if file.has(SEARCHED) else shapely.union_all(grids.outlines)
    shapely.prepare(imagery)
    cores = shapely.buffer(boxes, -pixels[cells[:, 0]], join_style="mitre")  # To touch it is not enough.
    wanted = shapely.intersects(imagery, cores) & ~are_checked(file, boxes.tolist())
    return Cells(bounds[wanted], imagery.area)


def checked_area(file: ResultLayers) -> float:
    """How much of `Cells.imagery_area` is checked."""
    checked = file.area(CHECKED)
    if checked.is_empty or not file.has(SEARCHED):
        return checked.area
    return checked.intersection(file.area(SEARCHED, np.array(checked.bounds))).area
