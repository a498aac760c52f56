"""A real ONNX model of outlines, and scenes in which it finds known shapes.

Its boxes are those of `toy_models`, the rectangles that are bright in red or in blue. Its masks are where the
green band is bright.
"""

import numpy as np
import onnx
import shapely
from onnx import TensorProto, helper
from rasterio.features import rasterize

from backend.geo.georef import apply_affine
from backend.networks.mask_terms import POSITION_MAPS
from tests.backend.rasters import NORTH_UP, backdrop, paint, write_raster
from tests.backend.toy_models import BRIGHT, Graph, write_model

COURTYARD = shapely.box(8, 8, 40, 40) - shapely.box(18, 18, 30, 30)
WING = shapely.Polygon([(70, 10), (150, 10), (150, 90), (125, 90), (125, 54), (70, 54)])
SLANTED = shapely.Polygon([(10, 112), (52, 70), (62, 80), (20, 122)])
"""It fills under a third of its box."""
PAIR = shapely.multipolygons(shapely.box([104, 124], 108, [118, 138], 134))
SHAPES = np.array([COURTYARD, WING, SLANTED, PAIR])


def write_outline_model(path, **fields):
    model = onnx.load(write_model(path, geometry="outline", **fields))
    g = Graph()
    g.nodes, g.constants = list(model.graph.node), list(model.graph.initializer)
    logits = g.Mul(g.Sub(g.Slice("images", [1], [2], [1]), BRIGHT), 40.0)
    masks = [logits] * len(fields.get("classes", ["square"]))
    maps = g.Concat(*[g.Mul(logits, 0.0)] * POSITION_MAPS, *masks, axis=1)
    model.graph.node.extend(g.nodes[len(model.graph.node) :])
    model.graph.initializer.extend(g.constants[len(model.graph.initializer) :])
    model.graph.output.append(helper.make_tensor_value_info(maps, TensorProto.FLOAT, None))
    onnx.save(model, path)
    return path


def outline_scene(path, shapes=SHAPES, brightness=240, size=(170, 150), **options):
    """A raster of shapes in pixels. `brightness`, for all or for each, gives the score."""
    pixels = backdrop(*size)
    for shape, red in zip(shapes, np.broadcast_to(brightness, len(shapes)), strict=True):
        paint(pixels, shape.bounds, (red, 30, 30))
    pixels[rasterize(list(shapes), size[::-1]) > 0, 1] = 240
    return write_raster(path, pixels, **options)


def on_map(shapes, transform=NORTH_UP):
    return shapely.transform(shapes, lambda xy: apply_affine(transform, xy))


def in_order_of(expected, found):
    """The row of `found` that overlaps each expected shape most."""
    return shapely.area(shapely.intersection(expected[:, None], found)).argmax(axis=1)
