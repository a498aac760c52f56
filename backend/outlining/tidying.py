"""Making SAM's outlines fit for a map: whole, squared up if wanted, and clear of each other."""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.kinds import OUTLINE
from backend.geometry.overlap import shared_areas
from backend.geometry.partition import without_overlaps
from backend.geometry.regularise import regularise
from backend.geometry.types import Bools, Floats, Ints, Shapes

_LEAST_PART, _LEAST_HOLE = 0.15, 0.04
"""As shares of the outline. SAM leaves a water tank out of a roof, but a courtyard is larger."""
_TOLERANCE_CELLS, _LEAST_TOLERANCE_PX = 0.6, 1.5
_NESTED = 0.8


def _main_parts(outline: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(outline)
    areas = shapely.area(parts)
    return outline if len(parts) < 2 else shapely.union_all(parts[areas >= _LEAST_PART * areas.max()])


def without_fragments(outline: shapely.Geometry) -> shapely.Geometry:
    """A valid polygon less its small parts and its small holes."""
    if outline.is_empty:
        return outline
    outline = _main_parts(outline)
    holes = [shapely.Polygon(ring) for part in shapely.get_parts(outline) for ring in part.interiors]
    small = [hole for hole in holes if hole.area < _LEAST_HOLE * outline.area]
    return shapely.union_all([outline, *small]) if small else outline


def squared_up(outlines: Shapes, cell_px: Floats) -> Shapes:
    """An outline from a coarser mask may stray further from the true side."""
    tolerances = np.maximum(_TOLERANCE_CELLS * cell_px, _LEAST_TOLERANCE_PX).round(1)
    outlines = outlines.copy()
    for tolerance in np.unique(tolerances):
        outlines[tolerances == tolerance] = regularise(outlines[tolerances == tolerance], tolerance)
    return outlines


def separated(outlines: Shapes, classes: Ints, is_fixed: Bools) -> tuple[Shapes, Bools]:
    """Outlines without the areas that they share, and which ones could not be freed of them.

    A fixed outline keeps all that it has, and otherwise the smaller one does: a mask takes in a neighbour
    more often than it strays into one. One that lies within an object of another class, as a solar panel does
    on a roof, takes nothing from it. One that would lose most of itself stays whole, as a duplicate.
    """
    areas = shapely.area(outlines)
    inner, outer = shapely.STRtree(outlines).query(outlines, "intersects")
    may_nest = (classes[inner] != classes[outer]) & (areas[inner] < areas[outer])
    inner, outer = inner[may_nest], outer[may_nest]
    nested = inner[shared_areas(outlines[inner], outlines[outer]) >= _NESTED * areas[inner]]
    # First those that lie on the ground are rivals, and then all those of one class.
    storeys = np.where(np.isin(np.arange(len(outlines)), nested), 1 + classes, 0)
    rows, outlines = np.flatnonzero(areas > 0), outlines.copy()
    for groups in (storeys, classes) if len(nested) else (storeys,):
        objects = OUTLINE.from_shapes(outlines[rows], groups[rows], np.where(is_fixed, 1, -areas)[rows])
        kept = without_overlaps(replace(objects, extras={"row": rows}))
        rows = kept.extras["row"].astype(np.int64)
        is_cut = ~is_fixed[rows] & (OUTLINE.areas(kept) < shapely.area(outlines[rows]))
        for row, left in zip(rows[is_cut], OUTLINE.shapes(kept)[is_cut], strict=True):
            outlines[row] = _main_parts(left)
    return outlines, (areas > 0) & ~is_fixed & ~np.isin(np.arange(len(outlines)), rows)
