"""Windows of a picture, encoded and ready for prompts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from scipy import ndimage

from backend.geometry.tracing import Field, trace_all
from backend.geometry.types import Bools, Floats, Ints, Shapes
from backend.outlining.picture import Picture
from backend.outlining.sam import MASK_STRIDE_PX, Features, Masks, Sam
from backend.outlining.windows import SIDE_PX, Window

Cells = tuple[slice, slice]
"""Rows and columns of a mask."""

_CELLS = SIDE_PX // MASK_STRIDE_PX
_NODATA_LOGIT = 16.0
_BLUR = np.array([0.17, 0.66, 0.17])
"""SAM's upsampling leaves a faint chequerboard, which would show as a saw edge."""


class Encoded:
    """One window. Its methods take and return `picture_px`. Its pixels are encoded for the first prompt."""

    def __init__(self, sam: Sam, picture: Picture, window: Window) -> None:
        patch, self._placement = picture.read(window)
        self._sam, self._pixels = sam, patch.pixels
        self._features: Features | None = None
        blocks = patch.valid.reshape(_CELLS, MASK_STRIDE_PX, _CELLS, MASK_STRIDE_PX)
        self._valid_shares = blocks.mean(axis=(1, 3), dtype=np.float32)
        self.has_imagery = bool(patch.valid.any())
        self.cell_px = MASK_STRIDE_PX / self._placement.scale
        frame = self._placement.to_picture(np.array([[0, 0], [SIDE_PX, SIDE_PX]]))
        is_inner = np.array([frame[0] > 0, frame[1] < picture.size])
        self._inner = np.where(is_inner, frame + self.cell_px * [[1], [-1]], [[-np.inf], [np.inf]])

    def encode(self) -> Features:
        """Run the encoder, unless that is done."""
        if self._features is None:
            self._features = self._sam.encode(self._pixels)
        return self._features

    def cells(self, bounds: Floats, margin: int = 0) -> Cells:
        """The cells that bounds touch, and a margin of them."""
        first, last = self._placement.to_window(bounds.reshape(2, 2)) // MASK_STRIDE_PX
        (x1, y1), (x2, y2) = np.clip([first - margin, last + 1 + margin], 0, _CELLS).astype(int)
        return np.s_[y1:y2, x1:x2]

    def imagery_share(self, bounds: Floats) -> float:
        """How much of some bounds is not nodata."""
        shares = self._valid_shares[self.cells(bounds)]
        return float(shares.mean()) if shares.size else 0.0

    def prompt(self, points: Floats, labels: Ints) -> Masks:
        """SAM's masks, which end where the imagery does."""
        logits, scores = self._sam.decode(self.encode(), self._placement.to_window(points), labels)
        logits = ndimage.convolve1d(ndimage.convolve1d(logits, _BLUR, axis=1), _BLUR, axis=2)
        ceiling = np.where(self._valid_shares < 1, (self._valid_shares - 0.5) * _NODATA_LOGIT, np.inf)
        return Masks(np.minimum(logits, ceiling), scores)

    def origin(self, cells: Cells) -> Floats:
        """The outer corner of these cells."""
        return self._placement.to_picture(np.array([cells[1].start, cells[0].start]) * MASK_STRIDE_PX)

    def trace(self, fields: Field, cells: Cells = np.s_[0:, 0:]) -> Shapes:
        """The outlines of masks (N, rows, columns), which cover these cells."""
        return trace_all(fields, self.origin(cells), self.cell_px)

    def are_cut(self, outlines: Shapes) -> Bools:
        """Which outlines reach a side of the window beyond which the image goes on."""
        bounds = shapely.bounds(outlines)
        return ((bounds[:, :2] <= self._inner[0]) | (bounds[:, 2:] >= self._inner[1])).any(axis=1)


@dataclass(frozen=True)
class Windows:
    """Where the windows of a picture come from."""

    picture: Picture
    get: Callable[[Window], Encoded]
    known: Callable[[], tuple[Window, ...]] = tuple
    """Those that are encoded already."""

    @classmethod
    def uncached(cls, sam: Sam, picture: Picture) -> Self:
        """Each is encoded when it is asked for, and then forgotten."""
        return cls(picture, lambda window: Encoded(sam, picture, window))
