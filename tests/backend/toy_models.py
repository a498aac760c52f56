"""Real ONNX models, built from a few operators, that find bright rectangles exactly.

A pixel is bright for class 0 where the red band is, and for class 1 (if there is one) where only blue is.
Each rectangle's top left pixel reports it, with the lengths of the bright runs that start there, so a
rectangle that a tile cuts is reported as its visible part. Rectangles must not touch. The score is the
brightness of that pixel.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from backend.modelfile.card import CARD_KEY, Card

BRIGHT = 0.6


class Graph:
    """`graph.Add(a, 1.0)` appends a node and returns the name of its output."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{n}" for n in range(outputs)]
            self.nodes.append(helper.make_node(operator, [*map(self._name, inputs)], names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def save(self, path, output, input_shape, metadata):
        self.nodes.append(helper.make_node("Identity", [output], ["output"]))
        graph = helper.make_graph(
            self.nodes,
            "toy",
            [helper.make_tensor_value_info("images", TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
        helper.set_model_props(model, metadata)
        onnx.save(model, path)
        return path


def _rectangles(g, width, height, rows):
    """cx, cy, w, h, score and class, each (B, 1, rows), best first."""
    red, blue = (g.Slice("images", [band], [band + 1], [1]) for band in (0, 2))
    value = g.Max(red, blue)
    bright = g.Cast(g.Greater(value, BRIGHT), to=TensorProto.FLOAT)
    dark = g.Sub(1.0, bright)
    y, x = np.mgrid[:height, :width].astype(float)[:, None, None]

    def run_length(position, side, kernel, pads):
        # The nearest dark pixel at or after each pixel is the maximum of (side - position) over dark ones.
        ahead = g.Pad(g.Mul(dark, side - position), [0, 0, 0, 0, 0, 0, *pads])
        return g.Sub(side - position, g.MaxPool(ahead, kernel_shape=kernel))

    w = run_length(x, width, [1, width], [0, width - 1])
    h = run_length(y, height, [height, 1], [height - 1, 0])
    above, left = (g.Pad(bright, pads) for pads in ([0, 0, 1, 0, 0, 0, -1, 0], [0, 0, 0, 1, 0, 0, 0, -1]))
    score = g.Mul(g.Mul(bright, value), g.Sub(1.0, g.Max(above, left)))
    is_blue = g.Cast(g.Less(red, BRIGHT), to=TensorProto.FLOAT)
    maps = [g.Add(x, g.Mul(w, 0.5)), g.Add(y, g.Mul(h, 0.5)), w, h, score, g.Mul(is_blue, bright)]
    flat = [g.Reshape(values, [0, 1, -1]) for values in maps]
    _, best = g.TopK(flat[4], [rows], outputs=2)
    return [g.GatherElements(values, best, axis=2) for values in flat]


def write_foreign(path, layout="raw", classes=1, tile=(64, 64), rows=None, metadata=None, angle=0.0, **shape):
    """A model in one of the layouts of `backend.modelfile.layouts`, with the given metadata and no card."""
    width, height = tile
    cells = sum((width // stride) * (height // stride) for stride in (8, 16, 32))
    rows = rows or (300 if "end to end" in layout else 3 * cells if layout == "objectness" else cells)
    g = Graph()
    cx, cy, w, h, score, label = _rectangles(g, width, height, rows)
    label = g.Mul(label, float(classes > 1))
    zero = g.Mul(score, 0.0)
    one_hot = [g.Sub(1.0, label), label, *[zero] * classes][:classes]
    turned = [g.Add(zero, float(angle))] if "oriented" in layout else []
    if layout == "end to end":
        half_w, half_h = g.Mul(w, 0.5), g.Mul(h, 0.5)
        columns = [g.Sub(cx, half_w), g.Sub(cy, half_h), g.Add(cx, half_w), g.Add(cy, half_h), score, label]
    elif layout == "oriented end to end":
        columns = [cx, cy, w, h, score, label, *turned]
    elif layout == "objectness":
        columns = [cx, cy, w, h, score, *one_hot]
    else:
        columns = [cx, cy, w, h, *(g.Mul(score, hot) for hot in one_hot), *turned]
    output = g.Concat(*columns, axis=1)
    if "raw" not in layout:
        output = g.Transpose(output, perm=[0, 2, 1])
    sides = ["height", "width"] if shape.get("free_sides") else [height, width]
    return g.save(path, output, [shape.get("batch", 1), shape.get("bands", 3), *sides], metadata or {})


def write_model(path, rows=None, angle=0.0, **fields):
    """A model with one of our cards. `fields` are the card's."""
    if fields.get("geometry") == "point":
        fields.setdefault("point_spacing_px", 3)
    card = Card(
        **{"name": "squares", "classes": ("square",), "tile_px": (64, 64), "threshold": 0.5, **fields}
    )
    layout = "oriented raw" if card.geometry == "oriented" else "raw"
    metadata = {CARD_KEY: card.model_dump_json()}
    return write_foreign(
        path, layout, len(card.classes), card.tile_px, rows, metadata, angle, bands=len(card.bands)
    )
