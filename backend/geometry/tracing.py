"""From a field of scores, such as a mask's logits, to the outline of the area where it is above 0."""

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from backend.geometry.polygons import from_parts, valid_polygons
from backend.geometry.types import Shapes

Field = NDArray[np.floating[Any]]


def trace(field: Field) -> shapely.Geometry | None:
    """The outline of one field, in its own coordinates, or None if nothing is inside. See `trace_all`."""
    outline = trace_all([field])[0]
    return None if outline.is_empty else outline


def trace_all(fields: Sequence[Field], origins: ArrayLike = 0.0, cell_size: ArrayLike = 1.0) -> Shapes:
    """A valid Polygon or MultiPolygon for each 2-D field. It is empty where nothing is inside."""
    origins = np.broadcast_to(origins, (len(fields), 2))
    cell_size = np.broadcast_to(cell_size, (len(fields), 2))
    parts, owners = [], []
    for n, field in enumerate(fields):
        if not field.size:
            continue
        padded = np.pad(np.pad(field, 1, "edge"), 1, constant_values=-1)
        for xy, offsets in zip(*contourpy.contour_generator(z=padded).filled(0, np.inf), strict=True):
            xy = (xy - 1.5).clip(0, field.shape[::-1]) * cell_size[n] + origins[n]
            shell, *holes = np.split(xy, offsets[1:-1])
            part = shapely.Polygon(shell, holes).simplify(0.2 * cell_size[n].min())
            if part.area >= cell_size[n].prod():
                parts.append(part)
                owners.append(n)
    return valid_polygons(from_parts(np.array(parts, object), np.array(owners, np.int64), len(fields)))
