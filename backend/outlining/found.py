"""What outlining gives for some objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from backend.geometry.polygons import EMPTY
from backend.geometry.types import Floats, Ints, Shapes

LEAST_IMAGERY = 0.5
"""An object with a smaller share on the imagery is not outlined, since its area would mean nothing."""

Advance = Callable[[int], None]
"""Is told how many more objects are done, which may be none. It may raise `KeyboardInterrupt`."""


@dataclass(frozen=True)
class Found:
    """One row for each object."""

    outlines: Shapes
    """Empty where there is none."""
    quality: Floats
    """The IoU that SAM expects of the outline."""
    imagery: Floats
    """The share of the object that lies on the image and is not nodata."""
    cell_px: Floats
    """The side of a cell of the outline's mask."""

    @classmethod
    def nothing(cls, count: int) -> Self:
        return cls(np.full(count, EMPTY, object), np.full(count, np.nan), np.zeros(count), np.ones(count))

    def put(self, rows: Ints, other: "Found") -> None:
        """Replace some rows with those of `other`."""
        for name, column in vars(self).items():
            column[rows] = getattr(other, name)
