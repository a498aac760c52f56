"""A fixed sample of a mosaic's pixels, from which its stretch and the meaning of its bands are judged."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from backend.geo.raster import Raster

_WINDOWS = 64
_WINDOW_PX = 128
_ENOUGH = 1000
_SCAN_PIXELS = 2**21


def spread(rasters: Sequence[Raster]) -> Sequence[Raster]:
    """The rasters that are sampled: all of a small mosaic, and an even choice from a large one."""
    return rasters[:: math.ceil(len(rasters) / _WINDOWS)]


def sample(
    rasters: Sequence[Raster], bands: tuple[int, ...], alpha: int | None = None, fill: float | None = None
) -> NDArray[Any]:
    """About a million valid pixels, as (bands, N). Pixels that are 0 or `fill` in every band are left out."""

    def usable(raster: Raster, level: int, window: Window) -> NDArray[Any]:
        values, valid = raster.read(window, bands, level, alpha)
        valid &= values.any(axis=0)
        if fill is not None:
            valid &= (values != fill).any(axis=0)
        return values[:, valid]

    chosen = spread(rasters)
    across = math.ceil(math.sqrt(_WINDOWS / len(chosen)))
    parts = [usable(raster, *place) for raster in chosen for place in _lattice(raster, across)]
    if sum(part.shape[1] for part in parts) < _ENOUGH:
        # The imagery is a small island or a thin corridor that the lattice missed.
        parts, stride = [], 1
        for raster in rasters:
            for level, window in _scan(raster):
                parts.append(usable(raster, level, window)[:, ::stride].copy())
                if sum(part.shape[1] for part in parts) > _SCAN_PIXELS:
                    parts, stride = [np.hstack(parts)[:, ::2]], stride * 2
    return np.hstack(parts)


def _level(raster: Raster) -> int:
    """The smallest overview that still holds a whole sample."""
    large = [n for n, (w, h) in enumerate(raster.level_sizes) if w * h >= _WINDOWS * _WINDOW_PX**2]
    return max(large, default=0)


def _lattice(raster: Raster, across: int) -> Iterator[tuple[int, Window]]:
    def spans(size: int) -> list[tuple[int, int]]:
        if size <= across * _WINDOW_PX:
            return [(0, size)]
        return [(int((n + 0.5) * size / across - _WINDOW_PX / 2), _WINDOW_PX) for n in range(across)]

    level = _level(raster)
    width, height = raster.level_sizes[level]
    for y, rows in spans(height):
        for x, columns in spans(width):
            yield level, Window(x, y, columns, rows)


def _scan(raster: Raster) -> Iterator[tuple[int, Window]]:
    level = _level(raster)
    width, height = raster.level_sizes[level]
    columns = width if raster.is_striped else min(width, 2048)
    rows = max(1, _SCAN_PIXELS // columns)
    for y in range(0, height, rows):
        for x in range(0, width, columns):
            yield level, Window(x, y, min(columns, width - x), min(rows, height - y))
