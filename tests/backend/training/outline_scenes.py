"""Generated scenes of frames and L shapes, which no box describes."""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.kinds import OUTLINE
from tests.backend.rasters import NORTH_UP, backdrop
from tests.backend.training.scenes import COLOURS, STORED_MODEL, scatter, write_layer, write_scene

OUTLINE_MODEL = STORED_MODEL.with_name("format-2.onnx")
"""sasam-tiny, which knows the outlines of these scenes at 0.5 m a pixel."""

_FRAME = shapely.box(0, 0, 1, 1) - shapely.box(0.3, 0.3, 0.7, 0.7)
_ELL = shapely.box(0, 0, 1, 1) - shapely.box(0.5, 0.5, 1, 1)


def scatter_outlines(side, seed=0):
    boxes, rng = scatter(side, seed=seed, size=(22, 34)), np.random.default_rng(seed)
    shapes = [
        shapely.transform(shape, lambda xy, row=row, flip=flip: (xy - 0.5) * flip * row[2:4] + row[:2])
        for shape, row, flip in zip(
            rng.choice([_FRAME, _ELL], len(boxes)),
            boxes.xywha,
            rng.choice([-1, 1], (len(boxes), 2)),
            strict=True,
        )
    ]
    return OUTLINE.from_shapes(np.array(shapes, object), boxes.classes)


def draw_outlines(side, objects, seed=0):
    pixels = backdrop(side, side, seed).copy()
    y, x = np.mgrid[:side, :side] + 0.5
    for outline, index, (x1, y1, x2, y2) in zip(
        objects.outlines, objects.classes, objects.bounds().astype(int), strict=True
    ):
        near = np.s_[y1 : y2 + 1, x1 : x2 + 1]
        pixels[near][shapely.contains_xy(outline, x[near], y[near])] = list(COLOURS.values())[index]
    return pixels


def write_outline_scene(folder, side=384, seed=1, boxes=0):
    """The first `boxes` objects are labelled with their boxes only."""
    objects = scatter_outlines(side, seed)
    pixels = draw_outlines(side, objects, seed)
    files = write_scene(folder, side, objects=objects, pixels=pixels, seed=seed, transform=NORTH_UP)
    shapes = np.where(np.arange(len(objects)) < boxes, shapely.envelope(objects.outlines), objects.outlines)
    return replace(files, labels=write_layer(files.labels, shapes, np.array(list(COLOURS))[objects.classes]))
