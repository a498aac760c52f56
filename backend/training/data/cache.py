"""Reads windows of views through a cache of blocks, so that memory is bounded whatever the rasters' size."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from backend.geo.view import View
from backend.geometry.types import Pixels

BLOCK_PX = 256
CACHE_BYTES = 512 * 2**20


class BlockCache:
    """Keeps the most recently used blocks of any number of views. Threads may share it."""

    def __init__(self, max_bytes: int = CACHE_BYTES) -> None:
        self._blocks = LRUCache[object, Pixels](max_bytes, getsizeof=lambda block: block.nbytes)
        self._block = cached(self._blocks, lock=threading.Lock())(_read_block)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A worker process starts with an empty cache, and a smaller one since there are several."""
        return type(self), (int(self._blocks.maxsize) // 2,)

    @property
    def held_bytes(self) -> float:
        """The size of the blocks in the cache."""
        return self._blocks.currsize

    def read(self, view: View, x: int, y: int, width: int, height: int) -> Pixels:
        """Return a window (H, W, bands + 1). Its last plane is 255 on imagery. Elsewhere all are 0."""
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


def _read_block(view: View, x: int, y: int) -> Pixels:
    patch = view.read(x, y, min(BLOCK_PX, view.width - x), min(BLOCK_PX, view.height - y))
    block = np.dstack([patch.pixels, patch.valid * np.uint8(255)])
    block[~patch.valid] = 0
    return block
