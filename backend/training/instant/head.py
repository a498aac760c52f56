"""The instant learner's head: from the features of a tile to scored boxes, as ONNX nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from onnx import TensorProto

from backend.geometry.types import Floats
from backend.training.instant.features import CELL_PX, add_projection, cell_centres
from backend.training.instant.graph import Graph

NO_PEAK = -1e4
"""The logit of every cell and class but the best in its neighbourhood."""
BOX_TERMS = 6
_LOG_SIDES = (-1.0, 3.0)
"""The range of a predicted side, in cells."""
_VOTE_SHARPNESS = 2.0
_OVERLAPS = (0.2, 0.8)
"""The boxes of touching objects share up to the first. A box that shares the second is wholly a part."""
_MAX_PEAKS = 400
"""In one tile. Its cells cannot tell many more objects apart."""


@dataclass(frozen=True)
class Head:
    """A linear map from a descriptor to each class's logit, and then to the terms of `Samples.boxes`."""

    weights: Floats
    biases: Floats
    log_sizes: Floats
    """For each class, the mean logarithm of its examples' sizes in view pixels."""
    size_spreads: Floats
    """For each class, the deviation of that logarithm."""
    overlap_penalty: float
    """What a peak loses from its logit if its box lies wholly in that of a better peak, or the reverse."""

    def size_penalty(self, size: float, label: int) -> float:
        """What an object of this size loses from the logit of one class."""
        return float(((math.log(size) - self.log_sizes[label]) / self.size_spreads[label]) ** 2 / 2)


def add_head(
    graph: Graph,
    pyramid: Sequence[Sequence[str]],
    head: Head,
    tile_px: int,
    has_angle: bool,
    floor: str | float,
) -> tuple[str, str, str]:
    """Add the head on the maps of each level. The candidates are the cells of all levels.

    An object is a peak of the logits over position, level and class. Its box is the mean of the boxes that
    the cells around it predict, weighted by their logits. Peaks under the logit `floor` may be left out.

    Returns:
        The boxes (1, 4, N) as cx, cy, w and h in tile pixels, the logits (1, C, N), and the angles (1, 1, N).
    """
    cells = [_add_cells(graph, maps, head, tile_px, level) for level, maps in enumerate(pyramid)]
    best = [graph.add("ReduceMax", logits, axes=[1]) for logits, _ in cells]
    votes = []
    for top, (_, terms) in zip(best, cells, strict=True):
        weight = graph.add("Exp", graph.add("Mul", graph.add("Clip", top, -25.0, 25.0), _VOTE_SHARPNESS))
        votes.append(graph.add("Concat", graph.add("Mul", terms, weight), weight, axis=1))
    peaks, means = [], []
    for level, (logits, _) in enumerate(cells):
        rivals = _around(graph, best, level, "MaxPool", "Max")
        peaks.append(_flat(graph, graph.add("Where", graph.add("Less", logits, rivals), NO_PEAK, logits)))
        means.append(_flat(graph, _around(graph, votes, level, "AveragePool", "Sum")))
    sums = graph.add("Concat", *means, axis=2)
    terms = graph.add("Div", _rows(graph, sums, 0, BOX_TERMS), _rows(graph, sums, BOX_TERMS, BOX_TERMS + 1))
    boxes = graph.add(
        "Concat", _rows(graph, terms, 0, 2), graph.add("Exp", _rows(graph, terms, 2, 4)), axis=1
    )
    cos, sin = _rows(graph, terms, 4, 5), _rows(graph, terms, 5, 6)
    length = graph.add("ReduceL2", _rows(graph, terms, 4, 6), axes=[1])
    half_tangent = graph.add("Div", sin, graph.add("Max", graph.add("Add", length, cos), 1e-12))
    angles = graph.add("Mul", graph.add("Atan", half_tangent), float(has_angle))
    logits = graph.add("Concat", *peaks, axis=2)
    return boxes, add_soft_nms(graph, boxes, logits, angles, head.overlap_penalty, floor), angles


def add_soft_nms(
    graph: Graph, boxes: str, logits: str, angles: str, penalty: float, floor: str | float
) -> str:
    """Lower each peak's logit by its greatest overlap with a better peak of its class.

    The overlap is a share of the smaller box, since the parts of a large object have a low IoU with it. So a
    sure neighbour stays, and a doubtful part goes. Two boxes are compared as if both had the first's angle.
    """
    best = graph.add("ReduceMax", logits, axes=[1])
    count = graph.add("ReduceSum", graph.add("Cast", graph.add("Greater", best, floor), to=TensorProto.INT64))
    count = graph.add("Reshape", graph.add("Clip", count, 1, _MAX_PEAKS), [1])
    cells = graph.add_top_indexes(graph.add("Reshape", best, [-1]), count)
    classes = graph.add("Cast", graph.add("ArgMax", logits, axis=1), to=TensorProto.FLOAT)
    table = graph.add("Gather", graph.add("Concat", boxes, angles, best, classes, axis=1), cells, axis=2)
    own = [_rows(graph, table, n, n + 1) for n in range(7)]
    other = [graph.add("Transpose", row, perm=[0, 2, 1]) for row in own]

    def paired(operator: str, row: int) -> str:
        return graph.add(operator, other[row], own[row])

    dx, dy, cos, sin = paired("Sub", 0), paired("Sub", 1), *(graph.add(f, other[4]) for f in ("Cos", "Sin"))
    along = graph.add("Add", graph.add("Mul", dx, cos), graph.add("Mul", dy, sin))
    across = graph.add("Sub", graph.add("Mul", dy, cos), graph.add("Mul", dx, sin))
    share = graph.add(
        "Cast", graph.add("And", paired("Greater", 5), paired("Equal", 6)), to=TensorProto.FLOAT
    )
    for gap, side in ((along, 2), (across, 3)):
        shared = graph.add("Sub", graph.add("Mul", paired("Add", side), 0.5), graph.add("Abs", gap))
        shared = graph.add("Clip", graph.add("Div", shared, paired("Min", side)), 0.0, 1.0)
        share = graph.add("Mul", share, shared)
    harmless, whole = _OVERLAPS
    share = graph.add("Clip", graph.add("ReduceMax", share, axes=[1]), harmless, whole)
    losses = graph.add("Mul", graph.add("Sub", share, harmless), -penalty / (whole - harmless))
    nothing = graph.add("Expand", NO_PEAK, graph.add("Shape", best))
    changes = graph.add("ScatterElements", nothing, graph.add("Reshape", cells, [1, 1, -1]), losses, axis=2)
    return graph.add("Add", logits, changes)


def _add_cells(graph: Graph, maps: Sequence[str], head: Head, tile_px: int, level: int) -> tuple[str, str]:
    """Each cell's logits, and its box terms in tile pixels."""
    classes, step = len(head.log_sizes), CELL_PX << level
    raw = graph.add("Add", add_projection(graph, maps, head.weights), head.biases[:, None, None])
    centres = cell_centres(tile_px, tile_px, level).T.reshape(2, tile_px // step, -1)
    xy = graph.add("Add", graph.add("Mul", _rows(graph, raw, classes, classes + 2), float(step)), centres)
    log_sides = graph.add("Clip", _rows(graph, raw, classes + 2, classes + 4), *_LOG_SIDES)
    log_sides = graph.add("Add", log_sides, math.log(step))
    gaps = graph.add("Sub", graph.add("ReduceMean", log_sides, axes=[1]), head.log_sizes[:, None, None])
    penalty = graph.add("Mul", graph.add("Mul", gaps, gaps), 0.5 / head.size_spreads[:, None, None] ** 2)
    terms = graph.add("Concat", xy, log_sides, _rows(graph, raw, classes + 4, classes + BOX_TERMS), axis=1)
    return graph.add("Sub", _rows(graph, raw, 0, classes), penalty), terms


def _around(graph: Graph, values: Sequence[str], level: int, pool: str, join: str) -> str:
    """Pool over 3 x 3 cells of one level, and over the same area of the levels next to it."""
    layers = [values[level]]
    if level:
        layers.append(graph.add(pool, values[level - 1], kernel_shape=[2, 2], strides=[2, 2]))
    if level + 1 < len(values):
        layers.append(graph.add("Resize", values[level + 1], "", [1.0, 1.0, 2.0, 2.0], mode="nearest"))
    return graph.add(pool, graph.add(join, *layers), kernel_shape=[3, 3], pads=[1] * 4)


def _rows(graph: Graph, x: str, start: int, stop: int) -> str:
    return graph.add("Slice", x, [start], [stop], [1])


def _flat(graph: Graph, x: str) -> str:
    return graph.add("Reshape", x, [1, 0, -1])
