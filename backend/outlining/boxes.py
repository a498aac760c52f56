"""The outline of the object in a box. It never leaves the box."""

import numpy as np
import shapely

from backend.geometry.overlap import bounds_area, intersect_bounds
from backend.geometry.polygons import EMPTY, clipped, only_polygons
from backend.geometry.tracing import Field
from backend.geometry.types import Floats, Shapes
from backend.outlining.encoding import Encoded, Windows
from backend.outlining.found import LEAST_IMAGERY, Advance, Found
from backend.outlining.sam import BOTTOM_RIGHT, TOP_LEFT
from backend.outlining.tidying import without_fragments
from backend.outlining.windows import Needs, plan_windows

_CORNERS = np.array([TOP_LEFT, BOTTOM_RIGHT])
_AROUND_CELLS = 4
"""How far beyond the box a mask is looked at, to see whether it spills out."""
_TEMPERATURE = 0.07
"""A mask whose merit is lower by this much gets 1/e of the weight."""
_THRESHOLD = -0.25
"""A little under 0, since blending and blurring take some area away."""
_LEAST_FILL = 0.03


def outline_boxes(windows: Windows, boxes: Shapes, advance: Advance) -> Found:
    """`boxes` are convex polygons at any angle, in `picture_px`."""
    found, size = Found.nothing(len(boxes)), windows.picture.size
    visible = clipped(boxes, np.array([0, 0, *size], float))
    on_image = shapely.area(visible) / shapely.area(boxes)
    rows = np.flatnonzero(on_image >= LEAST_IMAGERY)
    needs = Needs(shapely.bounds(visible[rows]), size)
    for window, members in plan_windows(needs, windows.known(), advance):
        encoded = windows.get(window)
        for row, bounds in zip(rows[members], needs.bounds[members], strict=True):
            found.imagery[row] = on_image[row] * encoded.imagery_share(bounds)
            if found.imagery[row] >= LEAST_IMAGERY:
                found.outlines[row], found.quality[row] = _outline(encoded, visible[row], bounds)
                found.cell_px[row] = encoded.cell_px.mean()
            advance(1)
    return found


def _outline(encoded: Encoded, box: shapely.Geometry, bounds: Floats) -> tuple[shapely.Geometry, float]:
    """A blend of SAM's four masks, led by those that it trusts and that just reach the box's sides."""
    logits, scores = encoded.prompt(bounds.reshape(2, 2), _CORNERS)
    around = encoded.cells(bounds, _AROUND_CELLS)
    in_cells = (bounds - np.tile(encoded.origin(around), 2)) / np.tile(encoded.cell_px, 2)
    merits = scores + _agreement(logits[:, *around], in_cells)
    weights = np.exp((merits - merits.max()) / _TEMPERATURE)
    weights /= weights.sum()
    cells = encoded.cells(bounds, 1)
    traced = encoded.trace(np.tensordot(weights, logits[:, *cells], 1)[None] - _THRESHOLD, cells)
    outline = without_fragments(only_polygons(shapely.intersection(traced, box))[0])
    return outline if outline.area >= _LEAST_FILL * box.area else EMPTY, float(weights @ scores)


def _agreement(logits: Field, bounds: Floats) -> Floats:
    """The IoU of each mask's own bounds with `bounds`, which are in cells."""
    columns, rows = logits.max(axis=1) > 0, logits.max(axis=2) > 0
    first = [inside.argmax(axis=1) for inside in (columns, rows)]
    last = [inside.shape[1] - inside[:, ::-1].argmax(axis=1) for inside in (columns, rows)]
    own = np.column_stack([*first, *last]) * rows.any(axis=1, keepdims=True).astype(float)
    shared = bounds_area(intersect_bounds(own, bounds[None]))
    return shared / (bounds_area(own) + bounds_area(bounds[None]) - shared)
