"""Thorough detection: each tile is shown to the model in several flips and shifts, and the results averaged.

A network's answer depends a little on where an object lies in its grid of cells, so objects near the
threshold come and go when the tiles move. The mean over eight positions depends on it far less.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from backend.geometry.objects import Objects
from backend.geometry.types import PAD_VALUE, Floats, Pixels
from backend.geometry.voting import vote
from backend.inference.detector import Detector


@dataclass(frozen=True)
class Pass:
    """One way to show a tile: shifted by whole pixels, then flipped, then with its axes swapped."""

    shift_px: tuple[int, int]
    flips: tuple[bool, bool]
    """Of x and of y."""
    swaps_axes: bool

    def show(self, tile: Pixels) -> Pixels:
        """The tile as the model is given it. The strip that the shift leaves empty is padding."""
        (dx, dy), (height, width) = self.shift_px, tile.shape[:2]
        left, top, right, bottom = max(dx, 0), max(dy, 0), width + min(dx, 0), height + min(dy, 0)
        shown = np.full_like(tile, PAD_VALUE)
        shown[top:bottom, left:right] = tile[top - dy : bottom - dy, left - dx : right - dx]
        shown = shown[:: -1 if self.flips[1] else 1, :: -1 if self.flips[0] else 1]
        return shown.transpose(1, 0, 2) if self.swaps_axes else shown

    def undo(self, objects: Objects, tile_px: tuple[int, int]) -> Objects:
        """Move what was found in the shown tile to `tile_px`."""
        axes = slice(None, None, -1 if self.swaps_axes else 1)

        def back(xy: Floats) -> Floats:
            return np.where(self.flips, tile_px - xy[:, axes], xy[:, axes]) - self.shift_px

        is_mirrored = (sum(self.flips) + self.swaps_axes) % 2
        angles = 0.0 - objects.xywha[:, 4] if is_mirrored else objects.xywha[:, 4]
        return replace(
            objects,
            xywha=np.column_stack([back(objects.centres), objects.xywha[:, 2:4][:, axes], angles]),
            outlines=None if objects.outlines is None else shapely.transform(objects.outlines, back),
        )

    def window(self, tile_px: tuple[int, int]) -> Floats:
        """The box of the tile that the shift keeps. A side that loses nothing is at infinity."""
        shift = np.array(self.shift_px)
        return np.append(np.where(shift < 0, -shift, -np.inf), np.where(shift > 0, tile_px - shift, np.inf))


PASSES = (
    Pass((0, 0), (False, False), False),
    Pass((-7, -5), (True, False), False),
    Pass((2, 6), (False, True), False),
    Pass((-5, -7), (True, True), False),
    Pass((4, 4), (False, False), True),
    Pass((-3, -1), (True, False), True),
    Pass((6, 2), (False, True), True),
    Pass((-1, -3), (True, True), True),
)
"""The eight symmetries of a square. Along each axis the shifts take every position in a cell of 8 px."""


class ThoroughDetector(Detector):
    """Runs another detector once for each of `PASSES`. It needs nothing of the model but its objects."""

    def __init__(self, plain: Detector) -> None:
        super().__init__(plain.card, plain.engine, plain.layout, plain.lanes, plain.readers)
        self._plain = plain
        width, height = self.card.tile_px
        self._passes = [replace(each, swaps_axes=each.swaps_axes and width == height) for each in PASSES]

    def with_caps(self, tiles: Sequence[Pixels], min_score: float) -> list[tuple[Objects, float | None]]:
        by_pass = [self._plain.with_caps([each.show(t) for t in tiles], min_score) for each in self._passes]
        return [self._combine(results, min_score) for results in zip(*by_pass, strict=True)]

    def _combine(
        self, results: Sequence[tuple[Objects, float | None]], min_score: float
    ) -> tuple[Objects, float | None]:
        card = self.card
        found = vote(
            [each.undo(seen, card.tile_px) for each, (seen, _) in zip(self._passes, results, strict=True)],
            np.array([each.window(card.tile_px) for each in self._passes]),
            card.kind,
            card.spacing_px,
        )
        caps = [cap for _, cap in results if cap is not None]
        return self._suppress(found[found.scores >= min_score]), max(caps, default=None)
