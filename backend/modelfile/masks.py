"""A tile's masks, from our mask head or from a YOLO segmentation model. Needs numpy alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backend.geometry.types import Floats, Ints
from backend.networks.mask_terms import POSITION_MAPS, REACH, position_terms

Values = NDArray[np.float32]


@dataclass(frozen=True)
class WithMasks(ABC):
    """One tile's `table` of candidates, in the model's layout, and the `maps` (K, H, W) of their masks."""

    table: Values
    maps: Values

    reach = 1.0
    """How far a mask may extend from its box's centre, as a share of the way to the box's side."""
    level = 0.5
    """The probability at which the outline is drawn."""

    @abstractmethod
    def _logits(self, maps: Values, u: Values, v: Values, row: int, class_index: int) -> Values:
        """One candidate's mask, from a window of the maps whose cells lie at (u, v) in its box."""

    def fields(
        self, xywh: Floats, rows: Ints, classes: Ints, tile_px: tuple[int, int]
    ) -> tuple[list[Values], Floats, Floats]:
        """The masks of some candidates, given their boxes, as the arguments of `tracing.trace_all`.

        Each is a window of whole cells, so it may extend a little beyond `reach`.
        """
        cells = np.array(self.maps.shape[:0:-1])
        cell_px = np.divide(tile_px, cells)
        centres, halves = xywh[:, :2] / cell_px, xywh[:, 2:4] / (2 * cell_px)
        low = np.floor(centres - self.reach * halves).clip(0, cells).astype(int)
        high = np.ceil(centres + self.reach * halves).clip(0, cells).astype(int)
        places = np.arange(cells.max(), dtype=np.float32) + 0.5
        columns = (low, high, centres, halves, rows, classes)
        fields = []
        for (x1, y1), (x2, y2), (x, y), (w, h), row, class_index in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            u, v = (places[x1:x2] - x) / w, (places[y1:y2, None] - y) / h
            shares = 0.5 + 0.5 * np.tanh(
                0.5 * self._logits(self.maps[:, y1:y2, x1:x2], u, v, row, class_index)
            )
            # The box's score says whether there is an object, so a faint mask still gives its likeliest part.
            fields.append(shares - self.level * shares.max(initial=0))
        return fields, low * cell_px, cell_px


Tiles = Values | Sequence[WithMasks]
"""A model's output for a batch of tiles. Either kind has one item for each tile."""


def table_of(tile: Values | WithMasks) -> Values:
    """One tile's candidates, less any masks."""
    return tile.table if isinstance(tile, WithMasks) else tile


@dataclass(frozen=True)
class PositionMasks(WithMasks):
    """Our mask head's, as `backend.networks.mask_terms` describes them."""

    reach = REACH
    level = 0.4
    """At 0.5, a mask shrinks where the network is unsure, and total areas come out too small."""

    def _logits(self, maps: Values, u: Values, v: Values, row: int, class_index: int) -> Values:
        terms = zip(maps, position_terms(u, v), strict=False)
        return sum((weights * term for weights, term in terms), maps[POSITION_MAPS + class_index])


@dataclass(frozen=True)
class PrototypeMasks(WithMasks):
    """YOLO's: each candidate has a row of `weights`, and its mask is that sum of the maps, inside its box."""

    weights: Values

    def _logits(self, maps: Values, u: Values, v: Values, row: int, class_index: int) -> Values:
        return np.einsum("k,kij->ij", self.weights[row], maps)
