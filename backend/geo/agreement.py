"""Whether two rasters show the same picture where they overlap."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from backend.geo.band_names import COLOURS
from backend.geo.georef import Georef
from backend.geo.raster import Raster
from backend.geo.sample import lattice_spans
from backend.geo.warp import OUTLINE, read_onto, transfer
from backend.geometry.types import Bools, Floats

COLLAR_TOLERANCE = 12
"""How far from black or white a JPEG's collar can be."""
_BLOCK_PX = 4
"""Means over blocks are compared, since compression and resampling change single pixels."""
_MIN_CORRELATION = 0.9
_MAX_READ_PX = 1024


class Verdict(Enum):
    SAME = auto()
    """One picture, perhaps compressed, resampled or of another data type."""
    ALIKE = auto()
    """The same features, but with other brightness or noise."""
    DIFFERENT = auto()
    UNKNOWN = auto()
    """They share no imagery, or only a featureless surface."""


class Agreement(NamedTuple):
    """Of the overlap's area, the shares in which each raster has imagery, and in which both have."""

    verdict: Verdict
    first: float
    second: float
    both: float


class _Picture(NamedTuple):
    brightness: Floats
    is_collar: Bools


def compare(first: Raster, second: Raster, thorough: bool = False) -> Agreement:
    """Compare a lattice of windows in the overlap: 65,000 pixels or, if `thorough`, over two million."""
    outline = transfer(OUTLINE * second.georef.size, second.georef, first.georef)
    step = math.sqrt(np.ptp(outline, axis=0).prod() / math.prod(second.georef.size))
    if step > 1.05:
        swapped = _compare(second, first, 1 / step, thorough)
        return swapped._replace(first=swapped.second, second=swapped.first)
    return _compare(first, second, step, thorough)


def _compare(coarse: Raster, fine: Raster, step: float, thorough: bool) -> Agreement:
    outline = transfer(OUTLINE * fine.georef.size, fine.georef, coarse.georef).clip(0, coarse.georef.size)
    start = np.ceil(outline.min(axis=0) - 1e-3).astype(int)
    size = np.floor(outline.max(axis=0) + 1e-3).astype(int) - start
    if size.min() < _BLOCK_PX:
        return Agreement(Verdict.UNKNOWN, 0, 0, 0)
    across, side = (6, 256) if thorough else (4, 64)
    side = int(np.clip(_MAX_READ_PX * step, 2 * _BLOCK_PX, side))
    xs, ys = (lattice_spans(int(start[axis]), int(size[axis]), across, side) for axis in (0, 1))
    grids = [coarse.georef.window((x, y), (w, h)) for y, h in ys for x, w in xs]
    # One raster after the other, and from the top, as a JPEG needs.
    pictures = [[_picture(raster, grid) for grid in grids] for raster in (coarse, fine)]
    # Where there is never more than spots on black or white, that is a background and not a collar.
    has_collars = any(_blocks(~p.is_collar, 8 * _BLOCK_PX).max(initial=0) == 1 for ps in pictures for p in ps)
    one, other = (
        [np.where(p.is_collar & has_collars, np.nan, p.brightness) for p in windows] for windows in pictures
    )
    flat = [np.concatenate([window.ravel() for window in windows]) for windows in (one, other)]
    shown = np.isfinite(flat)
    both = shown.all(axis=0)
    blocks = [_shared_blocks(a, b) for a, b in zip(one, other, strict=True)]
    is_resampled = np.abs(outline - outline.round())[0].max() > 1e-3 or abs(step - 1) > 1e-3
    noise = 0.0 if is_resampled or not both.any() else float(np.abs(flat[0] - flat[1])[both].mean())
    verdict = _judge([pair for pair in blocks if pair.size], noise, coarse, fine)
    return Agreement(verdict, float(shown[0].mean()), float(shown[1].mean()), float(both.mean()))


def _picture(raster: Raster, grid: Georef) -> _Picture:
    numbers = [n for n, tag in enumerate(raster.tags, 1) if tag in COLOURS[:3]]
    numbers = numbers or [n for n, tag in enumerate(raster.tags, 1) if tag != "alpha"][:3] or [1]
    alpha = raster.tags.index("alpha") + 1 if "alpha" in raster.tags else None
    values = read_onto(raster, grid, tuple(numbers) if raster.palette is None else (1, 2, 3), alpha)
    low, high = values.min(axis=0), values.max(axis=0)
    if raster.dtype == "uint8":
        is_collar = (high <= COLLAR_TOLERANCE) | (low >= 255 - COLLAR_TOLERANCE)
    else:  # a fill has one value in every band, and the same as its neighbour
        is_collar = (low == high) & ((low == np.roll(low, 1, axis=1)) | (low == np.roll(low, -1, axis=1)))
    return _Picture(values.mean(axis=0), is_collar)


def _blocks(picture: Floats | Bools, side: int) -> Floats:
    """Means over squares, which shrink to fit a small picture."""
    side = min(side, *picture.shape)
    rows, columns = (length // side for length in picture.shape)
    return np.asarray(
        picture[: rows * side, : columns * side].reshape(rows, side, columns, side).mean(axis=(1, 3))
    )


def _shared_blocks(one: Floats, other: Floats) -> Floats:
    """(2, N): the blocks in which both have imagery, away from the blurred edge of a collar."""
    blocks = np.stack([_blocks(one, _BLOCK_PX), _blocks(other, _BLOCK_PX)])
    shared = np.pad(np.isfinite(blocks).all(axis=0), 1, constant_values=True)
    return np.asarray(blocks[:, sliding_window_view(shared, (3, 3)).all(axis=(2, 3))])


def _judge(windows: list[Floats], noise: float, one: Raster, other: Raster) -> Verdict:
    if not windows:
        return Verdict.UNKNOWN
    a, b = np.hstack(windows)
    same_units = one.dtype == other.dtype and one.is_grey == other.is_grey
    tolerance = 4 if one.dtype == "uint8" else np.abs(a).mean() / 30
    is_equal = same_units and max(np.abs(a - b).mean(), noise) <= tolerance
    # Each window's mean is taken out, since two dates agree on where the land and the water are.
    detail_a, detail_b = np.hstack([pair - pair.mean(axis=1, keepdims=True) for pair in windows])
    if is_equal and np.abs(a - b).max() <= 2 * tolerance:
        return Verdict.SAME if np.ptp(detail_a) > 4 * tolerance else Verdict.UNKNOWN
    is_flat = [np.ptp(detail) <= 1e-6 * np.abs(v).max() for detail, v in ((detail_a, a), (detail_b, b))]
    if any(is_flat):
        return Verdict.UNKNOWN if all(is_flat) and not same_units else Verdict.DIFFERENT
    if np.corrcoef(detail_a, detail_b)[0, 1] < _MIN_CORRELATION:
        return Verdict.DIFFERENT
    scaled = detail_b * (detail_a.std() / detail_b.std())
    if np.abs(detail_a - scaled).max() > 0.4 * np.ptp(a):  # something is in one and not in the other
        return Verdict.DIFFERENT if same_units else Verdict.ALIKE
    return Verdict.SAME if is_equal or not same_units else Verdict.ALIKE
