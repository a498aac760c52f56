"""The layouts in which an engine gives a tile's candidates, and reading them.

With N candidates and C classes, and boxes in input pixels:

    raw                  [B, 4+C, N]     cx, cy, w, h, classes
    oriented raw         [B, 4+C+1, N]   the same, then the angle
    objectness           [B, N, 5+C]     cx, cy, w, h, objectness, classes
    end to end           [B, N, 6]       x1, y1, x2, y2, score, class
    oriented end to end  [B, N, 7]       cx, cy, w, h, score, class, angle
    listed               [B, N, 6]       as end to end, but its boxes may still need NMS

Our own models give the first two. `arrangements` brings other models' outputs into one of them.
"""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from backend.geometry.objects import Objects
from backend.geometry.types import Ints

Output = NDArray[np.float32]


class Layout(Enum):
    """The order and meaning of an output's columns."""

    RAW = "raw"
    ORIENTED_RAW = "oriented raw"
    OBJECTNESS = "objectness"
    END_TO_END = "end to end"
    ORIENTED_END_TO_END = "oriented end to end"
    LISTED = "listed"

    @property
    def is_oriented(self) -> bool:
        """Whether the last column is an angle."""
        return self in (Layout.ORIENTED_RAW, Layout.ORIENTED_END_TO_END)

    @property
    def is_end_to_end(self) -> bool:
        """Whether the model reports each object once, so that it needs no non-maximum suppression."""
        return self in (Layout.END_TO_END, Layout.ORIENTED_END_TO_END)

    @property
    def has_class_column(self) -> bool:
        """Whether a row has one score and a class number. Such a model caps the objects in a tile."""
        return self.is_end_to_end or self is Layout.LISTED

    @property
    def has_corners(self) -> bool:
        """Whether a box is two corners, and not a centre and a size."""
        return self in (Layout.END_TO_END, Layout.LISTED)

    def rows(self, output: Output) -> Output:
        """One tile's output with a row for each candidate."""
        return output.T if self in (Layout.RAW, Layout.ORIENTED_RAW) else output

    def score_columns(self, rows: Output) -> Output:
        """The columns of `rows` that lie between 0 and 1."""
        if self.has_class_column:
            return rows[:, 4:5]
        return rows[:, 4:-1] if self.is_oriented else rows[:, 4:]


def decode(output: Output, layout: Layout, min_score: float) -> tuple[Objects, Ints]:
    """The candidates of one tile's table that score at least `min_score`, in `tile_px`, and their rows."""
    rows = layout.rows(output)
    if layout.has_class_column:
        likely = np.flatnonzero((rows[:, 4] >= min_score) & (rows[:, 4] > 0))
        rows = rows[likely]
        scores, classes = rows[:, 4], rows[:, 5].round()
    else:
        class_scores = (
            rows[:, 5:] * rows[:, 4:5] if layout is Layout.OBJECTNESS else layout.score_columns(rows)
        )
        best = class_scores.max(axis=1)
        likely = np.flatnonzero((best >= min_score) & (best > 0))
        rows, scores, classes = rows[likely], best[likely], class_scores[likely].argmax(axis=1)
    if layout.has_corners:
        return Objects.from_bounds(rows[:, :4], classes, scores), likely
    angles = rows[:, -1] if layout.is_oriented else np.zeros(len(rows))
    return Objects.of(np.column_stack([rows[:, :4], angles]), classes, scores), likely
