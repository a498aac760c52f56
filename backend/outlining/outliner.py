"""From boxes and points on a map to outlines on that map, over any number of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from pyproj import CRS

from backend.geo.vectors import VectorLayer, rows_near
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Bools, Floats, Ints, Shapes
from backend.outlining.boxes import outline_boxes
from backend.outlining.encoding import Windows
from backend.outlining.found import Advance, Found
from backend.outlining.picture import Picture
from backend.outlining.points import outline_points
from backend.outlining.tidying import separated, squared_up

_WHOLE = 0.999


@dataclass(frozen=True)
class Task:
    """Polygons and points, with a class number each. A polygon is the box around its object."""

    shapes: Shapes
    classes: Ints
    crs: CRS | None
    regularise: bool = False
    size_m: float | None = None
    """The typical size of the objects at points."""
    avoid: Shapes = field(default_factory=lambda: np.empty(0, object))
    """Outlines of class 0 that are on the map already."""


@dataclass(frozen=True)
class Outlined:
    """The outlines of a task, in its CRS."""

    found: Found
    is_double: Bools
    """Those that lie mostly under others, and still overlap them."""
    sizes: dict[str, Floats]
    """In metres. NaN where there is no outline."""


def assign(task: Task, pictures: Sequence[Picture]) -> list[Ints]:
    """For each picture, the objects that it shows, and that no other picture shows more of."""
    layer, shares = VectorLayer(task.shapes, {}, task.crs), []
    best = np.zeros(len(task.shapes))
    for picture in pictures:
        rows = rows_near(layer, picture.surface)
        hulls = shapely.convex_hull(picture.to_px(task.shapes[rows], task.crs))
        rows, hulls = (values[shapely.intersects(picture.frame, hulls)] for values in (rows, hulls))
        areas, share = shapely.area(hulls), np.ones(len(rows))
        np.divide(shapely.area(shapely.intersection(hulls, picture.frame)), areas, out=share, where=areas > 0)
        best[rows] = np.maximum(best[rows], share)
        shares.append((rows, share))
    return [rows[share >= _WHOLE * best[rows]] for rows, share in shares]


def outline_task(task: Task, sources: Sequence[Windows], shown: Sequence[Ints], advance: Advance) -> Outlined:
    """Outline each object on the first picture that has imagery for it, of those that `assign` gave it to."""
    count = len(task.shapes)
    result = Outlined(Found.nothing(count), np.zeros(count, bool), {})
    placed = VectorLayer(np.concatenate([task.shapes, task.avoid]), {}, task.crs)
    classes = np.append(task.classes, np.zeros(len(task.avoid), np.int64))
    outlines = np.concatenate([result.found.outlines, valid_polygons(task.avoid)])
    for windows, rows in zip(sources, shown, strict=True):
        rows, picture = rows[shapely.is_empty(outlines[rows])], windows.picture
        if not len(rows):
            continue
        found = _outline(task, rows, windows, advance)
        own = squared_up(found.outlines, found.cell_px) if task.regularise else found.outlines
        near = rows_near(placed, picture.surface)
        near = near[~shapely.is_empty(outlines[near])]
        together = np.concatenate([own, valid_polygons(picture.to_px(outlines[near], task.crs))])
        is_fixed = np.arange(len(together)) >= len(rows)
        own, result.is_double[rows] = (
            values[~is_fixed] for values in separated(together, classes[np.append(rows, near)], is_fixed)
        )
        has_outline = ~shapely.is_empty(own)
        for name, values in picture.sizes(own[has_outline]).items():
            result.sizes.setdefault(name, np.full(count, np.nan))[rows[has_outline]] = values
        outlines[rows] = found.outlines[:] = picture.to_map(own, task.crs)
        found.imagery[~has_outline] = np.maximum(found.imagery, result.found.imagery[rows])[~has_outline]
        result.found.put(rows, found)
    return result


def _outline(task: Task, rows: Ints, windows: Windows, advance: Advance) -> Found:
    """In `picture_px`."""
    picture, found = windows.picture, Found.nothing(len(rows))
    hulls = shapely.convex_hull(picture.to_px(task.shapes[rows], task.crs))
    is_box = (shapely.get_dimensions(task.shapes[rows]) == 2) & (shapely.area(hulls) > 0)
    found.put(np.flatnonzero(is_box), outline_boxes(windows, hulls[is_box], advance))
    size_px = task.size_m / picture.pixel_m if task.size_m and picture.pixel_m else None
    for number in np.unique(task.classes[rows][~is_box]):
        members = np.flatnonzero(~is_box & (task.classes[rows] == number))
        found.put(members, outline_points(windows, shapely.centroid(hulls[members]), size_px, advance))
    return found
