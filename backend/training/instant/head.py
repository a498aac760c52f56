"""The instant learner's head: from the features of a tile to scored boxes, as ONNX nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from backend.geometry.types import Floats
from backend.training.instant.features import CELL_PX, add_projection, cell_centres
from backend.training.instant.graph import Graph

NO_PEAK = -1e4
"""The logit of every cell and class but the best in its neighbourhood."""
BOX_TERMS = 6
_LOG_SIDES = (-1.0, 3.0)
"""The range of a predicted side, in cells."""
_VOTE_SHARPNESS = 2.0


@dataclass(frozen=True)
class Head:
    """A linear map from a descriptor to each class's logit, and then to the terms of `Samples.boxes`."""

    weights: Floats
    biases: Floats
    log_sizes: Floats
    """For each class, the mean logarithm of its examples' sizes in view pixels."""
    size_spreads: Floats
    """For each class, the deviation of that logarithm."""

    def size_penalty(self, size: float, label: int) -> float:
        """What an object of this size loses from the logit of one class."""
        return float(((math.log(size) - self.log_sizes[label]) / self.size_spreads[label]) ** 2 / 2)


def add_head(
    graph: Graph, pyramid: Sequence[Sequence[str]], head: Head, tile_px: int, has_angle: bool
) -> tuple[str, str, str]:
    """Add the head on the maps of each level. The candidates are the cells of all levels.

    An object is a peak of the logits over position, level and class. Its box is the mean of the boxes that
    the cells around it predict, weighted by their logits.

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
    return boxes, graph.add("Concat", *peaks, axis=2), angles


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
