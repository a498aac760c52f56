"""Which rasters are tiles of one mosaic, and where each lies in it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from backend.geo.georef import UNREFERENCED, Georef, apply_affine
from backend.geo.raster import Raster
from backend.geometry.types import Floats

_PIXEL_SIZE_TOLERANCE = 0.02
"""Web tiles stored in degrees change their pixel height a little from row to row."""
_SKEW_TOLERANCE_PX = 0.05
_GAP_PX = 1.0
_SAME_GROUND_SHARE = 0.6
"""Rasters that share more than this of the smaller one are two views of one place, such as two dates."""


def extents_px(rasters: Sequence[Raster], grid: Georef) -> Floats:
    """(N, 4): x1, y1, x2, y2 of each raster on `grid`."""
    rows = [
        apply_affine(~grid.transform, raster.georef.to_map([(0, 0), raster.georef.size])).ravel()
        for raster in rasters
    ]
    extents = np.array(rows)
    return np.where(np.abs(extents - extents.round()) < 1e-3, extents.round(), extents)


def group_mosaics(rasters: Sequence[Raster]) -> list[list[Raster]]:
    """Join rasters that are alike and touch. Groups, and the rasters in each, keep the given order."""
    families: list[list[Raster]] = []
    alone = []
    for raster in rasters:
        if type(raster.georef) is not Georef or raster.georef.transform == UNREFERENCED:
            alone.append([raster])
        elif family := next((family for family in families if _alike(family[0], raster)), None):
            family.append(raster)
        else:
            families.append([raster])
    position = {raster: n for n, raster in enumerate(rasters)}
    groups = alone + [group for family in families for group in _touching(family)]
    return sorted(groups, key=lambda group: position[group[0]])


def _alike(first: Raster, other: Raster) -> bool:
    if (first.dtype, first.tags, first.georef.crs) != (other.dtype, other.tags, other.georef.crs):
        return False
    a, b = (np.reshape(tuple(raster.georef.transform), (3, 3))[:2, :2] for raster in (first, other))
    relative = np.linalg.solve(a, b)
    skew_px = max(abs(relative[0, 1]), abs(relative[1, 0])) * max(other.georef.size)
    return bool(
        np.abs(np.diag(relative) - 1).max() <= _PIXEL_SIZE_TOLERANCE and skew_px <= _SKEW_TOLERANCE_PX
    )


def _touching(family: list[Raster]) -> list[list[Raster]]:
    extents = extents_px(family, family[0].georef)
    boxes = shapely.box(*extents.T)
    tree = shapely.STRtree(boxes)
    neighbours = [
        tree.query(shapely.box(*(extent + np.array([-1, -1, 1, 1]) * _GAP_PX))) for extent in extents
    ]

    # Views of the same ground go on different sheets; only rasters on one sheet can join.
    sheets = np.full(len(family), -1)
    for n, near in enumerate(neighbours):
        shared = shapely.area(shapely.intersection(boxes[n], boxes[near]))
        taken = set(
            sheets[near[shared > _SAME_GROUND_SHARE * np.minimum(boxes[n].area, shapely.area(boxes[near]))]]
        )
        sheets[n] = next(sheet for sheet in range(len(family)) if sheet not in taken)

    leaders = np.full(len(family), -1)
    groups = defaultdict(list)
    for n, raster in enumerate(family):
        frontier = [n] if leaders[n] < 0 else []
        while frontier:
            near = neighbours[frontier.pop()]
            joined = near[(sheets[near] == sheets[n]) & (leaders[near] < 0)]
            leaders[joined] = n
            frontier.extend(joined)
        groups[leaders[n]].append(raster)
    return list(groups.values())
