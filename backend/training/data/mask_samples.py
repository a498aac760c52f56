"""The points of a crop at which the mask head is trained, each for one object.

Their number is fixed, so a step's tensors have the same shapes however many objects there are, and every
object counts alike whatever its size.
"""

import numpy as np
import shapely
from numpy.typing import NDArray

from backend.geometry.objects import Objects
from backend.networks.mask_terms import MASK_STRIDE, POSITION_MAPS, REACH, position_terms

_POINTS = 2048
_ENOUGH_FOR_AN_OBJECT = 512
_SIDE_ERROR = 0.08
"""The deviation of a box's sides, as a share of its size. At detection, masks get imperfect boxes too."""


def sample_masks(objects: Objects, side_px: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Rows of weight, truth, class, cell and position terms, for a square crop.

    The cell is an index into a flattened mask map. Unused rows have the weight 0, and so do objects whose
    outline is None, which were only given as boxes.
    """
    samples = np.zeros((_POINTS, 4 + POSITION_MAPS), np.float32)
    if objects.outlines is None or not len(outlined := np.flatnonzero(shapely.is_geometry(objects.outlines))):
        return samples
    each = max(min(_POINTS // len(outlined), _ENOUGH_FOR_AN_OBJECT), 1)
    owners = np.repeat(outlined, each)[:_POINTS]
    errors = rng.normal(0, _SIDE_ERROR, (len(owners), 4)) * np.tile(objects.xywha[owners, 2:4], 2)
    boxes = Objects.from_bounds(objects.bounds()[owners] + errors)
    uv = rng.uniform(-REACH, REACH, (len(owners), 2))
    xy = boxes.centres + uv * boxes.xywha[:, 2:4] / 2
    shapely.prepare(objects.outlines)
    is_object = shapely.contains_xy(objects.outlines[owners], xy)
    is_in_crop = ((xy >= 0) & (xy < side_px)).all(axis=1)
    column, row = (xy.clip(0, side_px - 1) // MASK_STRIDE).T
    cells = row * (side_px // MASK_STRIDE) + column
    samples[: len(owners)] = np.column_stack(
        [is_in_crop / each, is_object, objects.classes[owners], cells, *position_terms(*uv.T)]
    )
    return samples
