"""From the boxes that a model found in a tile, and its masks, to outlines."""

from dataclasses import replace

import shapely

from backend.geometry.kinds import OUTLINE
from backend.geometry.objects import Objects
from backend.geometry.polygons import only_polygons
from backend.geometry.tracing import trace_all
from backend.geometry.types import Ints
from backend.modelfile.masks import WithMasks


def trace_masks(masks: WithMasks, boxes: Objects, rows: Ints, tile_px: tuple[int, int]) -> Objects:
    """The outline of each box, which is the candidate in `rows`. One whose mask is empty is left out."""
    outlines = trace_all(*masks.fields(boxes.xywha, rows, boxes.classes, tile_px))
    limits = replace(boxes, xywha=boxes.xywha * [1, 1, masks.reach, masks.reach, 1]).bounds()
    overhangs = ((shapely.bounds(outlines) - limits) * [-1, -1, 1, 1] > 0).any(axis=1)
    outlines[overhangs] = only_polygons(
        shapely.intersection(outlines[overhangs], shapely.box(*limits[overhangs].T))
    )
    return OUTLINE.with_outlines(boxes, outlines)[~shapely.is_empty(outlines)]
