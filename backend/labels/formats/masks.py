"""Outlines from the pixel masks that label files hold, most of them in a run-length encoding (RLE).

Only the part of the image that a mask covers is ever decoded, so the cost follows the object's size and not
the image's. Each function gives None for a mask that is empty or damaged.
"""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from backend.geometry.tracing import trace
from backend.geometry.types import Ints
from backend.labels.parsing import numbers

_MAX_CELLS = 4_000_000
"""A larger mask is traced on a coarser grid."""
_MAX_PIXELS = 2**48
_MAX_PNG_PIXELS = 100_000_000
_OPAQUE_FROM = 128


def from_coco(counts: Any, width: float, height: float) -> shapely.Geometry | None:
    """COCO's runs go down the columns. They are a list of numbers, or compressed into text."""
    runs = _decompress(counts) if isinstance(counts, str) else numbers(counts)
    transposed = from_runs(runs, height, width)
    return shapely.transform(transposed, lambda xy: xy[:, ::-1])


def _decompress(text: str) -> list[int]:
    """Each character holds five bits of a signed number, and a flag that more follow.

    From the fourth on, a number is the difference from the run two before.
    """
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - ord("0") for character in text):
        if not 0 <= code < 64 or shift > 50:
            return []
        value, shift = value | (code & 31) << shift, shift + 5
        if code < 32:
            value -= (code >= 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def from_runs(runs: Sequence[float], width: float, height: float) -> shapely.Geometry | None:
    """The runs go along the rows, and are in turn outside and inside the mask."""
    lengths = np.array(runs, np.float64)
    is_whole = width >= 1 and height >= 1 and lengths.sum() == width * height <= _MAX_PIXELS
    if not is_whole or (lengths < 0).any() or not lengths[1::2].any():
        return None
    ends, row_length = lengths.cumsum().astype(np.int64), int(width)
    filled = 1 + 2 * np.flatnonzero(lengths[1::2])
    (tops, lefts), (bottoms, rights) = (
        np.divmod(at, row_length) for at in (ends[filled - 1], ends[filled] - 1)
    )
    left, right = (0, row_length - 1) if (bottoms > tops).any() else (lefts.min(), rights.max())
    bounds = np.array([left, tops[0], right + 1, bottoms[-1] + 1])
    xs, ys = _samples(bounds)
    return _outline(np.searchsorted(ends, ys[:, None] * row_length + xs, "right") % 2 == 1, bounds)


def from_label_studio(packed: Any, width: float, height: float) -> shapely.Geometry | None:
    """Label Studio packs runs of the bytes of an RGBA image into bits. The mask is the alpha channel."""
    try:
        ends, values = _unpack(bytes(map(int, numbers(packed))))
    except (TypeError, ValueError):
        return None
    changes = np.flatnonzero(np.diff(values >= _OPAQUE_FROM, prepend=False))
    pixels = np.append(np.append(0, ends)[changes], ends[-1:]) // 4
    return from_runs(np.diff(pixels, prepend=0).tolist(), width, height)


def _unpack(data: bytes) -> tuple[Ints, Ints]:
    """Where each run of one value ends, and that value. Raises ValueError if the data ends early."""
    bits = io.StringIO("".join(f"{byte:08b}" for byte in data))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    ends, values = [0], []
    while ends[-1] < total:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            ends.append(ends[-1] + step)
            values.append(take(value_bits))
    return np.array(ends[1:], np.int64), np.array(values, np.int64)


def from_png(encoded: Any) -> shapely.Geometry | None:
    """A PNG in base64, in which whatever is not black is inside."""
    try:
        with PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(encoded))) as picture:
            if math.prod(picture.size) > _MAX_PNG_PIXELS:
                return None
            inside = np.asarray(picture if len(picture.getbands()) == 1 else picture.convert("L")) > 0
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError):
        return None
    bounds = np.array([0, 0, *inside.shape[::-1]])
    xs, ys = _samples(bounds)
    return _outline(inside[ys[:, None], xs], bounds)


def _samples(bounds: Ints) -> list[Ints]:
    """The columns and the rows to look at: all within the bounds, unless those are too many."""
    size = bounds[2:] - bounds[:2]
    step = max(1.0, math.sqrt(size.prod() / _MAX_CELLS), size.max() / _MAX_CELLS)
    counts = np.ceil(size / step).astype(np.int64)
    return [
        low + ((np.arange(count) + 0.5) * side / count).astype(np.int64)
        for low, side, count in zip(bounds[:2], size, counts, strict=True)
    ]


def _outline(inside: NDArray[np.bool_], bounds: Ints) -> shapely.Geometry | None:
    cell = (bounds[2:] - bounds[:2]) / inside.shape[::-1]
    return shapely.transform(trace(inside - np.float32(0.5)), lambda xy: xy * cell + bounds[:2])
