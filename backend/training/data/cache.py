"""Reads windows of views through a cache of blocks, so that memory is bounded whatever the rasters' size."""

import threading
from collections import OrderedDict

import numpy as np

from backend.geo.view import View
from backend.geometry.types import Pixels

BLOCK_PX = 256
CACHE_BYTES = 512 * 2**20


class BlockCache:
    """Keeps the most recently used blocks of any number of views. Threads may share it."""

    def __init__(self, max_bytes: int = CACHE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._blocks: OrderedDict[tuple[View, int, int], Pixels] = OrderedDict()
        self._lock = threading.Lock()
        self.held_bytes = 0

    def read(self, view: View, x: int, y: int, width: int, height: int) -> Pixels:
        """A window (H, W, bands + 1). The last plane is 255 where there is image; elsewhere all are 0."""
        window = np.zeros((height, width, len(view.bands) + 1), np.uint8)
        right, bottom = min(x + width, view.width), min(y + height, view.height)
        for top in range(max(y, 0) // BLOCK_PX * BLOCK_PX, bottom, BLOCK_PX):
            for left in range(max(x, 0) // BLOCK_PX * BLOCK_PX, right, BLOCK_PX):
                x1, y1, x2, y2 = (
                    max(x, left),
                    max(y, top),
                    min(right, left + BLOCK_PX),
                    min(bottom, top + BLOCK_PX),
                )
                if x1 < x2 and y1 < y2:
                    block = self._block(view, left, top)
                    window[y1 - y : y2 - y, x1 - x : x2 - x] = block[
                        y1 - top : y2 - top, x1 - left : x2 - left
                    ]
        return window

    def _block(self, view: View, x: int, y: int) -> Pixels:
        key = (view, x, y)
        with self._lock:
            if key in self._blocks:
                self._blocks.move_to_end(key)
                return self._blocks[key]
            patch = view.read(x, y, min(BLOCK_PX, view.width - x), min(BLOCK_PX, view.height - y))
            block = self._blocks[key] = np.dstack([patch.pixels, patch.valid * np.uint8(255)])
            block[~patch.valid] = 0
            self.held_bytes += block.nbytes
            while self.held_bytes > self._max_bytes:
                self.held_bytes -= self._blocks.popitem(last=False)[1].nbytes
            return block
