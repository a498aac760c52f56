"""The output layouts of YOLO-like ONNX models: telling them apart, and reading them.

With N candidates and C classes, and boxes in input pixels:

    raw                  [B, 4+C, N]     cx, cy, w, h, classes         ours; YOLOv8, 11, 26
    oriented raw         [B, 4+C+1, N]   the same, then the angle
    objectness           [B, N, 5+C]     cx, cy, w, h, objectness, classes      YOLOv5, v7
    end to end           [B, N, 6]       x1, y1, x2, y2, score, class
    oriented end to end  [B, N, 7]       cx, cy, w, h, score, class, angle
"""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from backend.geometry.objects import Objects

Output = NDArray[np.float32]

_USUAL_CAP = 300
_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


class Layout(Enum):
    RAW = "raw"
    ORIENTED_RAW = "oriented raw"
    OBJECTNESS = "objectness"
    END_TO_END = "end to end"
    ORIENTED_END_TO_END = "oriented end to end"

    @property
    def is_oriented(self) -> bool:
        return self in (Layout.ORIENTED_RAW, Layout.ORIENTED_END_TO_END)

    @property
    def is_end_to_end(self) -> bool:
        """Whether the model suppresses by itself, and so caps the objects in a tile."""
        return self in (Layout.END_TO_END, Layout.ORIENTED_END_TO_END)


def decode(output: Output, layout: Layout, min_score: float) -> Objects:
    """The candidates of one tile's output (no batch axis) that score at least `min_score`, in `tile_px`."""
    rows = output.T if layout in (Layout.RAW, Layout.ORIENTED_RAW) else output
    if layout.is_end_to_end:
        rows = rows[(rows[:, 4] >= min_score) & (rows[:, 4] > 0)]
        scores, classes = rows[:, 4], rows[:, 5].round()
    else:
        class_scores = _class_scores(rows, layout)
        best = class_scores.max(axis=1)
        likely = (best >= min_score) & (best > 0)
        rows, scores, classes = rows[likely], best[likely], class_scores[likely].argmax(axis=1)
    if layout is Layout.END_TO_END:
        return Objects.from_bounds(rows[:, :4], classes, scores)
    angles = rows[:, -1] if layout.is_oriented else np.zeros(len(rows))
    return Objects.of(np.column_stack([rows[:, :4], angles]), classes, scores)


def _class_scores(rows: Output, layout: Layout) -> Output:
    if layout is Layout.OBJECTNESS:
        return rows[:, 5:] * rows[:, 4:5]
    return rows[:, 4:-1] if layout.is_oriented else rows[:, 4:]


@dataclass(frozen=True)
class Hints:
    """What a model's metadata says. None means that it is silent."""

    tile_px: tuple[int, int]
    class_count: int | None = None
    oriented: bool | None = None
    end_to_end: bool | None = None


def recognise(output: Output, hints: Hints) -> tuple[Layout, int | None] | None:
    """The layout of a real output (no batch axis) and the class count that it implies, or None if unknown."""
    if output.ndim != 2 or not np.isfinite(output).all():
        return None
    for layout, class_count in _by_shape(output, hints):
        if hints.oriented in (None, layout.is_oriented) and _is_plausible(output, layout, class_count):
            return layout, class_count
    return None


def _by_shape(output: Output, hints: Hints) -> list[tuple[Layout, int | None]]:
    """The layouts that the shape allows, likeliest first."""
    first, second = output.shape
    count = hints.class_count
    options: list[tuple[Layout, int | None]] = []
    if count is not None:
        options += [(Layout.RAW, count)] * (first == 4 + count)
        options += [(Layout.ORIENTED_RAW, count)] * (first == 5 + count)
        options += [(Layout.OBJECTNESS, count)] * (second == 5 + count)
    elif first > 4 and _is_cell_count(second, hints.tile_px):
        # On a blank image class scores are near 0, and angles are not.
        has_angles = first > 5 and (
            hints.oriented or np.median(np.abs(output[-1])) > 0.05 or output[-1].min() < 0
        )
        options.append((Layout.ORIENTED_RAW, first - 5) if has_angles else (Layout.RAW, first - 4))
    elif second > 5 and _is_cell_count(first, hints.tile_px):
        options.append((Layout.OBJECTNESS, second - 5))
    if second in (6, 7) and not _is_cell_count(first, hints.tile_px):
        final = (Layout.END_TO_END if second == 6 else Layout.ORIENTED_END_TO_END, count)
        # With one or two classes the objectness layout has the same shape.
        return [final, *options] if hints.end_to_end or first == _USUAL_CAP else [*options, final]
    return options


def _is_cell_count(count: int, tile_px: tuple[int, int]) -> bool:
    """Whether a feature pyramid, with one or three anchors a cell, makes this many candidates."""
    cells = [
        sum(math.ceil(tile_px[0] / s) * math.ceil(tile_px[1] / s) for s in strides)
        for strides in _STRIDE_SETS
    ]
    return any(count in (n, 3 * n) for n in cells)


def _is_plausible(output: Output, layout: Layout, class_count: int | None) -> bool:
    """Rule out logits, boxes scaled from 0 to 1, and classes that are not whole numbers."""
    rows = output.T if layout in (Layout.RAW, Layout.ORIENTED_RAW) else output
    if not len(rows):
        return layout.is_end_to_end
    if layout.is_end_to_end:
        scores, classes = rows[:, 4], rows[:, 5]
        if (classes != classes.round()).any() or (classes[scores > 0] >= (class_count or np.inf)).any():
            return False
    else:
        scores = rows[:, 4:-1] if layout.is_oriented else rows[:, 4:]
    return bool(scores.min() >= -1e-4 and scores.max() <= 1 + 1e-4 and not 0 < rows[:, :4].max() <= 2)
