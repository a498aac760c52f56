"""Random access to large JPEG and PNG files, which can only be decoded from the top.

Each step back to rows that have left GDAL's cache decodes the file again. Once that has wasted some time, the
decoded rows go to a scratch file, and later windows are read from there.
"""

import os
import tempfile
import threading
import uuid
import weakref
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from backend.files import write_failure
from backend.geo.datasets import BLOCK_CACHE_BYTES
from backend.geometry.types import Ints

SEQUENTIAL_DRIVERS = ("JPEG", "PNG")
MAX_SCRATCH_BYTES = 4 * 2**30
_MAX_COPIES = 128
_CHUNK_BYTES = BLOCK_CACHE_BYTES // 4
_CACHED_BYTES = BLOCK_CACHE_BYTES * 3 // 4


class _Copy:
    """The rows of one file that have been decoded so far. `box` is the file's window in the dataset."""

    def __init__(self, box: Window, depth: int, dtype: str) -> None:
        self._box, self._depth, self._dtype = box, depth, dtype
        self._pixel_bytes = depth * np.dtype(dtype).itemsize
        self._row_bytes = box.width * self._pixel_bytes
        self.bytes = box.height * self._row_bytes
        self._rows = 0
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)

    def read(self, dataset: DatasetReader, window: Window) -> NDArray[Any]:
        """(H, W, all bands)."""
        left, top = window.col_off - self._box.col_off, window.row_off - self._box.row_off
        pixels = np.empty((window.height, window.width, self._depth), self._dtype)
        with self._lock:
            while self._rows < top + window.height:
                self._decode_more(dataset)
            for row, line in enumerate(pixels, top):
                self._file.seek(row * self._row_bytes + left * self._pixel_bytes)
                self._file.readinto(line)
        return pixels

    def _decode_more(self, dataset: DatasetReader) -> None:
        box = self._box
        rows = min(max(1, _CHUNK_BYTES // self._row_bytes), box.height - self._rows)
        chunk = np.empty((rows, box.width, self._depth), self._dtype)
        window = Window(box.col_off, box.row_off + self._rows, box.width, rows)
        dataset.read(window=window, out=chunk.transpose(2, 0, 1))
        try:
            self._file.seek(self._rows * self._row_bytes)
            if self._file.write(chunk.data) != chunk.nbytes:
                raise OSError("the disk is full")
        except OSError as error:
            raise write_failure(Path(tempfile.gettempdir(), "scratch file"), error) from error
        self._rows += rows


@dataclass
class _History:
    """How one file has been read. `patience` is the waste, in whole decodings, after which it is copied."""

    next_row: int = 0
    clock: int = 0
    wasted_rows: int = 0
    patience: float = 1 / 16


class _Scratch:
    """The copies of this process. `clock` counts the bytes that have gone through GDAL's cache."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.clock = 0
        self.copies: LRUCache[object, _Copy] = LRUCache(
            MAX_SCRATCH_BYTES,
            lambda copy: min(max(copy.bytes, MAX_SCRATCH_BYTES // _MAX_COPIES), MAX_SCRATCH_BYTES),
        )


_scratches: defaultdict[int, _Scratch] = defaultdict(_Scratch)


def _discard(key: object, parts: int) -> None:
    scratch = _scratches[os.getpid()]
    with scratch.lock:
        for part in range(parts):
            scratch.copies.pop((key, part), None)


class SequentialReader:
    """Reads a JPEG or PNG file, or a VRT of such files. `parts` (N, 4) is where each file lies."""

    def __init__(self, parts: Ints, dtype: str) -> None:
        self._parts, self._dtype = parts, dtype
        self.expects_rereading = False
        """Set by a caller that will step back, so that a copy is made before any time is wasted."""
        self._key = uuid.uuid4()
        weakref.finalize(self, _discard, self._key, len(parts))
        self._histories: defaultdict[int, _History] = defaultdict(_History)

    def read(self, dataset: DatasetReader, bands: list[int], window: Window) -> NDArray[Any]:
        """The same as `dataset.read(bands, window=window)`."""
        origin = np.array([window.col_off, window.row_off])
        firsts = np.maximum(self._parts[:, :2], origin)
        sizes = np.minimum(self._parts[:, 2:], np.add(origin, (window.width, window.height))) - firsts
        pieces = {
            int(n): Window(*firsts[n].tolist(), *sizes[n].tolist())
            for n in np.flatnonzero((sizes > 0).all(axis=1))
        }
        copies = {n: self._copy_for(n, piece, dataset.count) for n, piece in pieces.items()}
        if not any(copies.values()):
            return np.asarray(dataset.read(bands, window=window, out_dtype=self._dtype))
        values = np.full((len(bands), window.height, window.width), dataset.nodata or 0, self._dtype)
        for n, piece in pieces.items():
            x, y = firsts[n] - origin
            values[:, y : y + piece.height, x : x + piece.width] = (
                copy.read(dataset, piece).transpose(2, 0, 1)[np.subtract(bands, 1)]
                if (copy := copies[n])
                else dataset.read(bands, window=piece, out_dtype=self._dtype)
            )
        return values

    def _copy_for(self, part: int, window: Window, depth: int) -> _Copy | None:
        x1, y1, x2, y2 = self._parts[part].tolist()
        row_bytes = (x2 - x1) * depth * np.dtype(self._dtype).itemsize
        if row_bytes * (y2 - y1) < _CHUNK_BYTES:
            return None
        scratch, history = _scratches[os.getpid()], self._histories[part]
        top, bottom = window.row_off - y1, window.row_off + window.height - y1
        with scratch.lock:
            if (self._key, part) in scratch.copies:
                return scratch.copies[self._key, part]
            since = (history.next_row - top) * row_bytes + scratch.clock - history.clock
            if top < history.next_row and since > _CACHED_BYTES:
                history.wasted_rows += bottom
                history.next_row = 0
            scratch.clock += max(bottom - max(history.next_row, top), 0) * row_bytes
            history.next_row, history.clock = max(history.next_row, bottom), scratch.clock
            if not self.expects_rereading and history.wasted_rows <= history.patience * (y2 - y1):
                return None
            # If this copy is pushed out by others, it takes far more waste to be made again.
            history.wasted_rows, history.patience = 0, history.patience * 32
            copy = scratch.copies[self._key, part] = _Copy(
                Window(x1, y1, x2 - x1, y2 - y1), depth, self._dtype
            )
            return copy
