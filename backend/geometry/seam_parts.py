"""Outlines that a tile sees in several pieces, such as the arms of a U whose base lies in the next tile."""

import numpy as np
import shapely

from backend.geometry.framed import Framed
from backend.geometry.overlap import intersect_bounds, polygons_of, shape_iou
from backend.geometry.polygons import clipped
from backend.geometry.seam_links import Sightings, depth_inside, join_groups, new_pairs
from backend.geometry.types import Bools, Ints

_SAME_PART_IOU = 0.6
"""Above a half, so that a tile which took two neighbours for one object cannot join them in another tile."""


def join_parts(
    seen: Sightings, groups: Ints, links: tuple[Ints, Ints], first_new: int, tolerance_px: float
) -> Ints:
    """Join the groups that have a part in common, within the area that two tiles both saw.

    Such a group may hold several sightings from one tile, if they are all cut and do not touch. `links` are
    those that made the groups, of which some were refused for that reason.
    """
    outlines, classes = polygons_of(seen.objects), seen.objects.classes
    is_cut = seen.margins() <= tolerance_px
    i, j = new_pairs(seen, first_new)
    open_pairs = (groups[i] != groups[j]) & (classes[i] == classes[j]) & (is_cut[i] | is_cut[j])
    i, j = i[open_pairs], j[open_pairs]
    common = intersect_bounds(seen.windows[i], seen.windows[j])
    hopeful = np.isin(i * len(seen) + j, links[0] * len(seen) + links[1])
    hopeful |= Framed.of(outlines[i], common).may_have_parts | Framed.of(outlines[j], common).may_have_parts
    i, j, common = i[hopeful], j[hopeful], common[hopeful]
    (a, pair_of_a), (b, pair_of_b) = (
        shapely.get_parts(clipped(outlines[rows], common), return_index=True) for rows in (i, j)
    )
    one, other = shapely.STRtree(b).query(a)
    of_one_pair = pair_of_a[one] == pair_of_b[other]
    one, other = one[of_one_pair], other[of_one_pair]
    linked = np.unique(pair_of_a[one[shape_iou(a[one], b[other]) > _SAME_PART_IOU]])
    if not len(linked):
        return groups

    def can_be_one(first: int, second: int) -> bool:
        return bool(is_cut[first] and is_cut[second] and outlines[first].disjoint(outlines[second]))

    return join_groups(groups, seen.tiles, (i[linked], j[linked]), can_be_one)


def lacks_a_part(seen: Sightings, groups: Ints) -> Bools:
    """Which sightings seem whole only because another part of their outline lies outside their tile."""
    outlines, lacks = polygons_of(seen.objects), np.zeros(len(seen), bool)
    for row in np.flatnonzero(shapely.get_num_geometries(outlines) > 1):
        fellows, parts = np.flatnonzero(groups == groups[row]), shapely.get_parts(outlines[row])
        for part, bounds in zip(parts, shapely.bounds(parts), strict=True):
            is_beyond = depth_inside(bounds[None], seen.windows[fellows]) < 0
            lacks[fellows[is_beyond & shapely.disjoint(part, outlines[fellows])]] = True
    return lacks
