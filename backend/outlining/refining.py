"""Adding the part under a click to an outline, or taking it away. The rest of the outline stays as it is."""

import numpy as np
import shapely

from backend.geometry.polygons import EMPTY, only_polygons, without_specks
from backend.outlining.encoding import Encoded, Windows
from backend.outlining.sam import BOTTOM_RIGHT, EXCLUDE, INCLUDE, TOP_LEFT
from backend.outlining.windows import Needs, plan_windows

_SLIVER_CELLS = 0.6
"""Half the width of a strip that is only a disagreement about where an edge lies."""
_MOST_ADDED, _MOST_REMOVED = 2.0, 0.7
"""As shares of the outline's area."""
_REACH = 0.25
"""In the outline's sizes, how far a window shows around a click that adds."""


def refine(
    windows: Windows, outline: shapely.Geometry, click: shapely.Point, include: bool
) -> shapely.Geometry | None:
    """A valid outline with one part more or less, in `picture_px`. None if SAM sees no part at the click."""
    picture = windows.picture
    if not picture.frame.intersects(click):
        return None
    seen = shapely.union(outline.envelope, click.buffer(include * _REACH * outline.envelope.area**0.5 + 1))
    needs = Needs(shapely.bounds([seen.intersection(picture.frame)]), picture.size)
    ((window, _),) = plan_windows(needs, windows.known(), lambda _: None)
    encoded = windows.get(window)
    if not encoded.imagery_share(shapely.bounds(click)):
        return None
    radius = _SLIVER_CELLS * float(encoded.cell_px.mean())
    limit = (_MOST_ADDED if include else _MOST_REMOVED) * outline.area
    parts = (_thick_part_at(click, change, radius) for change in _changes(encoded, outline, click, include))
    usable = sorted((part for part in parts if 0 < part.area < limit), key=lambda part: part.area)
    if not usable:
        return None
    # Another click adds more, but a part that is too large takes a neighbour with it.
    part = usable[0] if include else usable[(len(usable) - 1) // 2]
    near = _grown(part, 3 * radius)
    if include:
        joined = outline.union(part)
        refined = joined.union(near.intersection(_grown(_grown(joined, radius), -radius)))
    else:
        left = outline.difference(part)
        refined = left.difference(near.difference(_grown(_grown(left, -radius), 1.01 * radius)))
    refined = without_specks(only_polygons(np.array([refined.simplify(radius / 50)])), 4 * radius**2)[0]
    return None if refined.is_empty else refined


def _changes(
    encoded: Encoded, outline: shapely.Geometry, click: shapely.Point, include: bool
) -> list[shapely.Geometry]:
    """What might change, going by SAM's masks of the part alone, and of the object with or without it."""
    xy = shapely.get_coordinates(click)
    core = shapely.maximum_inscribed_circle(outline.difference(click.buffer(_REACH * outline.area**0.5)))
    middle = shapely.get_coordinates(core)[:1]
    box = shapely.bounds(shapely.union(outline, click)).reshape(2, 2)
    alone, whole = (
        encoded.trace(encoded.prompt(np.vstack(points), np.array(labels)).logits)
        for points, labels in (
            ((xy, middle), (INCLUDE, EXCLUDE)),
            ((box, xy), (TOP_LEFT, BOTTOM_RIGHT, INCLUDE if include else EXCLUDE)),
        )
    )
    if include:
        return [*shapely.difference(alone, outline), *shapely.difference(whole, outline)]
    return [*shapely.intersection(outline, alone), *shapely.difference(outline, whole)]


def _thick_part_at(click: shapely.Point, area: shapely.Geometry, radius: float) -> shapely.Geometry:
    part = _grown(min(shapely.get_parts(_grown(area, -radius)), key=click.distance, default=EMPTY), radius)
    return part if part.distance(click) < radius else EMPTY


def _grown(shape: shapely.Geometry, distance: float) -> shapely.Geometry:
    return shape.buffer(distance, join_style="mitre", mitre_limit=2)
