"""The one array type for labels and detections.

Pixel coordinates are continuous: x runs right, y runs down, and (0, 0) is the outer corner of the first
pixel. An object is a row (cx, cy, w, h, angle). The angle, in radians and clockwise on screen, turns the
side w away from the x axis. A horizontal box has the angle 0, and a point also has w = h = 0.
"""

import json
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from backend.geometry.types import Floats, Ints, Shapes

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_COUNTS = struct.Struct("<QQ")
"""How many objects are stored, and how many outlines."""


@dataclass(frozen=True)
class Objects:
    """N objects: `xywha` (N, 5), class indexes (N,) and scores (N,). Labels have the score 1."""

    xywha: Floats
    classes: Ints
    scores: Floats
    outlines: Shapes | None = None
    """Each object's polygon, in the same coordinates, where more is known than its box."""
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Further columns of numbers or text, by name. They become fields of the output."""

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
        """Parts that hold objects must agree in their outlines and extra columns."""
        filled = [part for part in parts if len(part)] or [cls.empty()]
        outlines = [part.outlines for part in filled if part.outlines is not None]
        if len(outlines) not in (0, len(filled)):
            raise ValueError("only some of the parts have outlines")
        names = dict.fromkeys(name for part in filled for name in part.extras)
        return cls(
            np.concatenate([part.xywha for part in filled]),
            np.concatenate([part.classes for part in filled]),
            np.concatenate([part.scores for part in filled]),
            np.concatenate(outlines) if outlines else None,
            {name: np.concatenate([part.extras[name] for part in filled]) for name in names},
        )

    def to_bytes(self) -> bytes:
        """The counts, the numbers as float64, any outlines as WKB, and any extra columns as JSON.

        No objects give no bytes.
        """
        if not len(self):
            return b""
        rows = np.column_stack([self.xywha, self.classes, self.scores]).astype("<f8")
        wkb = [] if self.outlines is None else shapely.to_wkb(self.outlines).tolist()
        lengths = np.array([len(shape) for shape in wkb], "<u4")
        extras = {name: (column.dtype.str, column.tolist()) for name, column in self.extras.items()}
        parts = [rows.tobytes(), lengths.tobytes(), *wkb, json.dumps(extras).encode()]
        return b"".join([_COUNTS.pack(len(rows), len(wkb)), *parts])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The objects that `to_bytes` was given."""
        if not data:
            return cls.empty()
        count, outlined = _COUNTS.unpack_from(data)
        rows = np.frombuffer(data, "<f8", 7 * count, _COUNTS.size).reshape(-1, 7)
        lengths = np.frombuffer(data, "<u4", outlined, _COUNTS.size + rows.nbytes)
        starts = list(accumulate(lengths.tolist(), initial=_COUNTS.size + rows.nbytes + lengths.nbytes))
        wkb = [data[start:stop] for start, stop in pairwise(starts)]
        extras = json.loads(data[starts[-1] :])
        return cls(
            rows[:, :5].copy(),
            rows[:, 5].astype(np.int64),
            rows[:, 6].copy(),
            shapely.from_wkb(np.array(wkb, object)) if wkb else None,
            {name: np.array(values, dtype) for name, (dtype, values) in extras.items()},
        )

    def __len__(self) -> int:
        return len(self.xywha)

    def __getitem__(self, rows: Any) -> Self:
        """Select by a mask, an index array or a slice."""
        return type(self)(
            self.xywha[rows],
            self.classes[rows],
            self.scores[rows],
            None if self.outlines is None else self.outlines[rows],
            {name: column[rows] for name, column in self.extras.items()},
        )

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
        """The same objects, moved."""
        moved = replace(self, xywha=self.xywha + np.array([dx, dy, 0, 0, 0]))
        if self.outlines is None:
            return moved
        return replace(moved, outlines=shapely.transform(self.outlines, lambda xy: np.add(xy, (dx, dy))))
