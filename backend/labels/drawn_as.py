"""What shapes were drawn as: points, horizontal boxes, oriented boxes or outlines."""

from collections.abc import Sequence

import numpy as np
import shapely

from backend.geo.georef import Georef, reproject
from backend.geometry.kinds import ORIENTED
from backend.geometry.types import Bools, Floats, GeometryName, Ints, Shapes

_MAX_LEAN_DEGREES = 6
"""Horizontal boxes drawn in a neighbouring CRS lean a little, and are still horizontal boxes."""
_EXACT_FILL = 0.995
"""A box that a tool made fills this share of its bounds, after its coordinates were rounded."""
_RECTANGLE_FILL = 0.95
_CLICKED_FILL = 0.7
"""Four corners that were clicked one by one, as DOTA's were, fill at least this share of their box."""
_STRAY_SHARE = 0.05
"""This share of a set of rectangles may be other shapes."""
_MAX_BOX_SHARE = 0.75
"""Where more of the shapes are plain boxes, too few are left to learn outlines from."""
_MAX_CUT_CORNERS = 8
_SAMPLE = 2000


def is_plain_box(shapes: Shapes, georef: Georef | None = None) -> Bools:
    """Which shapes are exactly the horizontal box that a drag of the mouse makes.

    With the `georef` of shapes in raster pixels, so is a box that is horizontal on the raster's map, or on
    a map that has true north at the top.
    """
    found = _fills_bounds(shapes)
    if georef is None:
        return found
    rows = np.flatnonzero(~found & (_corner_counts(shapes) == 4))
    with np.errstate(invalid="ignore"):
        on_map = shapely.transform(shapes[rows], georef.to_map)
        found[rows] = _fills_bounds(on_map)
        if (crs := georef.crs) is not None and crs.is_projected and len(rows):
            in_degrees = shapely.transform(on_map, lambda xy: reproject(xy, crs, crs.geodetic_crs))
            found[rows] |= _fills_bounds(in_degrees)
    return found


def _fills_bounds(shapes: Shapes) -> Bools:
    bounds = shapely.bounds(shapes).reshape(-1, 4)
    return shapely.area(shapes) > _EXACT_FILL * (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)


def _corner_counts(shapes: Shapes) -> Ints:
    return shapely.get_num_coordinates(shapes) - 1


def _fill(shapes: Shapes, around: Shapes) -> Floats:
    return shapely.area(shapes) / np.maximum(shapely.area(around), 1e-300)


def _sample(shapes: Shapes) -> Shapes:
    return shapes[:: 1 + len(shapes) // _SAMPLE]


def without_cut_boxes(shapes: Shapes, width: float, height: float) -> Shapes:
    """The shapes in an image, without those that may be oriented boxes whose corners its edge cut off."""
    bounds, corners = shapely.bounds(shapes).reshape(-1, 4), _corner_counts(shapes)
    is_cut = ((bounds[:, :2] < 1) | (bounds[:, 2:] > (width - 1, height - 1))).any(axis=1)
    is_cut &= (corners <= _MAX_CUT_CORNERS) & ~_fills_bounds(shapes)
    is_cut[is_cut] = _fill(shapes[is_cut], shapely.convex_hull(shapes[is_cut])) > _EXACT_FILL
    return shapes[~is_cut]


def is_outline(shapes: Shapes) -> Bools:
    """Which shapes are polygons that cannot pass for a rectangle, even a roughly drawn one."""
    found = (shapely.area(shapes) > 0) & ~_fills_bounds(shapes)
    least = np.where(_corner_counts(shapes[found]) == 4, _CLICKED_FILL, _RECTANGLE_FILL)
    found[found] = _fill(shapes[found], shapely.oriented_envelope(shapes[found])) < least
    return found


def are_outlines(shapes: Shapes) -> bool:
    """Whether more than a few are not rectangles, and a fair share are more than plain boxes."""
    shapes = _sample(shapes)
    shapes = shapes[shapely.area(shapes) > 0]
    if not len(shapes) or is_plain_box(shapes).mean() > _MAX_BOX_SHARE:
        return False
    return bool(is_outline(shapes).mean() > _STRAY_SHARE)


def are_oriented(shapes: Shapes) -> bool:
    """Whether nearly all have four corners, and a fair share of them are turned."""
    if not len(shapes) or np.mean(_corner_counts(shapes) == 4) < 1 - _STRAY_SHARE:
        return False
    angles = ORIENTED.fit(_sample(shapes))[:, 4]
    lean = np.abs((np.degrees(angles) + 45) % 90 - 45)
    return bool(np.mean(lean > _MAX_LEAN_DEGREES) > 0.25)


def infer_geometry(
    shapes: Sequence[Shapes],
    declared: Sequence[GeometryName | None],
    sizes: Sequence[tuple[int, int]] = (),
    may_be_outlines: bool = True,
) -> GeometryName:
    """Points if most are; outlines or oriented boxes if the files say so or they were drawn so; else boxes.

    Args:
        shapes: The shapes of each image, or of each layer.
        declared: What the file of each says that they are, if it does.
        sizes: The width and height of each image, if there are images.
        may_be_outlines: Whether the caller has a use for outlines.
    """
    every = np.concatenate([np.empty(0, object), *shapes])
    polygons = every[shapely.get_dimensions(every) > 0]
    if len(polygons) * 2 < len(every):
        return "point"

    def most_say(name: GeometryName) -> bool:
        return sum(len(own) for own, says in zip(shapes, declared, strict=True) if says == name) * 2 > len(
            every
        )

    if may_be_outlines and len(polygons):
        if most_say("outline") and not is_plain_box(polygons).all():
            return "outline"
        whole = every
        if sizes:
            whole = np.concatenate(
                [without_cut_boxes(s, *size) for s, size in zip(shapes, sizes, strict=True)]
            )
        is_all_declared = most_say("oriented") and (_corner_counts(whole) == 4).all()
        if not is_all_declared and are_outlines(whole):
            return "outline"
    return "oriented" if most_say("oriented") or are_oriented(polygons) else "box"
