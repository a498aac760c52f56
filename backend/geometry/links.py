"""Which sightings from different tiles are one object."""

import numpy as np
import shapely

from backend.geometry.objects import Floats, Geometry, Ints
from backend.geometry.overlap import bounds_area, intersect_bounds, iou_from, overlapping_pairs, polygons
from backend.geometry.sightings import Sightings, depth_inside

_LEAST_AGREEMENT = 0.3
"""Low, because links are one to one: a weak link is made only where neither side has a better partner."""
_LEAST_AGREEMENT_ACROSS_CLASSES = 0.7
"""Two tiles may give one object different classes, which must not count it twice."""


def find_links(
    seen: Sightings, first_new: int, geometry: Geometry, spacing_px: float, tolerance_px: float
) -> tuple[Ints, Ints]:
    """Likely pairs (i, j), strongest first, of which at least one is at or after the row `first_new`."""
    i, j = overlapping_pairs(seen.objects[first_new:], seen.objects, spacing_px)
    i = i + first_new
    apart = (j < i) & (seen.tiles[i] != seen.tiles[j])
    i, j = i[apart], j[apart]
    a, b = seen[i], seen[j]
    if geometry == "point":
        agreement = (
            1 - (1 - _LEAST_AGREEMENT) * np.hypot(*(a.objects.centres - b.objects.centres).T) / spacing_px
        )
    else:
        agreement = _shared_ground_iou(a, b, geometry)
    same_class = a.objects.classes == b.objects.classes
    one_is_whole = np.maximum(a.margins(), b.margins()) > tolerance_px
    likely = np.where(
        same_class,
        agreement > _LEAST_AGREEMENT,
        one_is_whole & (agreement >= _LEAST_AGREEMENT_ACROSS_CLASSES),
    )
    # Any two boxes that fill the shared ground agree there, so such links wait for all that say more.
    detail = np.maximum(_shortfall(a, b), _shortfall(b, a))
    order = np.lexsort((j, i, -detail, -agreement.round(9), detail <= tolerance_px, ~same_class))
    order = order[likely[order]]
    return i[order], j[order]


def _shortfall(own: Sightings, other: Sightings) -> Floats:
    """How far a box falls short of filling the ground that both tiles saw."""
    return -depth_inside(intersect_bounds(own.windows, other.windows), own.objects.bounds())


def _shared_ground_iou(a: Sightings, b: Sightings, geometry: Geometry) -> Floats:
    """The IoU of two boxes after both are clipped to the ground that both tiles saw."""
    common = intersect_bounds(a.windows, b.windows)
    clip_a, clip_b = (intersect_bounds(side.objects.bounds(), common) for side in (a, b))
    shared = bounds_area(intersect_bounds(clip_a, clip_b))
    iou = iou_from(shared, bounds_area(clip_a), bounds_area(clip_b))
    if geometry == "oriented":
        meet = shared > 0
        part_a, part_b = (
            shapely.intersection(polygons(side.objects[meet]), shapely.box(*clip[meet].T))
            for side, clip in ((a, clip_a), (b, clip_b))
        )
        # Two tiles' outlines can coincide to the last bit, where only a snapped overlay is reliable.
        both = shapely.intersection(part_a, part_b, grid_size=1e-6)
        iou[meet] = iou_from(shapely.area(both), shapely.area(part_a), shapely.area(part_b))
    return iou


def join_groups(groups: Ints, tiles: Ints, links: tuple[Ints, Ints]) -> Ints:
    """Apply links in order, and return each sighting's new group, named by the row of one member.

    A group never takes two sightings from one tile: that tile saw them side by side, so they are two objects.
    """
    parent = groups.tolist()
    tiles_of: dict[int, set[int]] = {}
    for group, tile in zip(parent, tiles.tolist(), strict=True):
        tiles_of.setdefault(group, set()).add(tile)

    def root(row: int) -> int:
        while parent[row] != row:
            row = parent[row]
        return row

    for i, j in zip(links[0].tolist(), links[1].tolist(), strict=True):
        large, small = root(i), root(j)
        if tiles_of[large].isdisjoint(tiles_of[small]):
            if len(tiles_of[large]) < len(tiles_of[small]):
                large, small = small, large
            parent[small] = large
            tiles_of[large] |= tiles_of.pop(small)
    return np.array([root(row) for row in range(len(parent))], np.int64)
