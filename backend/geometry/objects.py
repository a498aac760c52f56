"""The one array type for labels and detections.

Pixel coordinates are continuous: x runs right, y runs down, and (0, 0) is the outer corner of the first
pixel. An object is a row (cx, cy, w, h, angle). The angle, in radians and clockwise on screen, turns the
side w away from the x axis. A horizontal box has the angle 0, and a point also has w = h = 0.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Geometry = Literal["box", "oriented", "point"]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

PAD_VALUE = 114
"""The grey that stands for "no image", in training and in detection alike."""

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


@dataclass(frozen=True)
class Objects:
    """N objects: `xywha` (N, 5), class indexes (N,) and scores (N,). Labels have the score 1."""

    xywha: Floats
    classes: Ints
    scores: Floats

    @classmethod
    def of(cls, xywha: ArrayLike, classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Self:
        """Build from anything array-like; one class or score serves every row."""
        rows = np.asarray(xywha, np.float64).reshape(-1, 5)
        return cls(rows, np.full(len(rows), classes, np.int64), np.full(len(rows), scores, np.float64))

    @classmethod
    def from_bounds(cls, bounds: ArrayLike, classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Self:
        """Horizontal boxes from rows (x1, y1, x2, y2)."""
        x1, y1, x2, y2 = np.asarray(bounds, np.float64).reshape(-1, 4).T
        rows = np.column_stack([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, np.zeros_like(x1)])
        return cls.of(rows, classes, scores)

    @classmethod
    def empty(cls) -> Self:
        return cls.of([])

    @classmethod
    def concatenate(cls, parts: Iterable["Objects"]) -> Self:
        filled: list[Objects] = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.xywha for part in filled]),
            np.concatenate([part.classes for part in filled]),
            np.concatenate([part.scores for part in filled]),
        )

    def __len__(self) -> int:
        return len(self.xywha)

    def __getitem__(self, rows: Any) -> Self:
        """Select by a mask, an index array or a slice."""
        return type(self)(self.xywha[rows], self.classes[rows], self.scores[rows])

    @property
    def centres(self) -> Floats:
        """(N, 2)."""
        return self.xywha[:, :2]

    @property
    def areas(self) -> Floats:
        return self.xywha[:, 2] * self.xywha[:, 3]

    def corners(self) -> Floats:
        """(N, 4, 2), clockwise on screen. The side from corner 0 to corner 1 is w."""
        x, y = (_UNIT_CORNERS * self.xywha[:, None, 2:4]).transpose(2, 0, 1)
        cos, sin = np.cos(self.xywha[:, 4:]), np.sin(self.xywha[:, 4:])
        return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1) + self.centres[:, None]

    def bounds(self) -> Floats:
        """(N, 4): x1, y1, x2, y2 of the smallest horizontal box around each object."""
        half, angles = self.xywha[:, 2:4] / 2, self.xywha[:, 4:]
        if angles.any():
            half = half * np.abs(np.cos(angles)) + half[:, ::-1] * np.abs(np.sin(angles))
        return np.hstack([self.centres - half, self.centres + half])

    def shifted(self, dx: float, dy: float) -> Self:
        return replace(self, xywha=self.xywha + np.array([dx, dy, 0, 0, 0]))
