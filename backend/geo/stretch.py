"""Turning pixels of any type into uint8, with one stretch for a whole mosaic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from backend.geo.sample import sample, spread
from backend.geo.surface import Surface
from backend.geometry.types import Pixels

_VISIBLE = ("red", "green", "blue")
_FOOT_ROOM, _HEAD_ROOM = 0.25, 0.05
"""Shares of the percentile range that are added below and above it. The uint8 imagery that models learn from
seldom reaches black or white, and a full-contrast stretch changes what they find."""


@dataclass(frozen=True)
class Stretch:
    """`low` and `high`, one value a band, become 0 and 255. `fill` is a nodata value that nobody declared."""

    low: NDArray[np.float32]
    high: NDArray[np.float32]
    fill: float | None

    def apply(self, values: NDArray[Any]) -> Pixels:
        """(bands, H, W) in, the same shape out."""
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = values.astype(np.float32)
            scaled -= self.low[:, None, None]
            scaled *= (255 / (self.high - self.low))[:, None, None]
            scaled += 0.5
            return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def fit_stretch(surface: Surface, bands: tuple[int, ...], percentiles: tuple[float, float]) -> Stretch | None:
    """None for uint8, which is used as it is. Red, green and blue share a stretch, which keeps colours."""
    first = surface.rasters[0]
    if first.dtype == "uint8" or first.palette is not None:
        return None
    fill = _undeclared_fill(surface, bands)
    values = sample(surface.rasters, bands, surface.alpha_band, fill)
    low, high = np.zeros(len(bands), np.float32), np.ones(len(bands), np.float32)
    visible = [n for n, band in enumerate(bands) if surface.band_roles[band - 1] in _VISIBLE]
    for group in (visible, *([n] for n in range(len(bands)) if n not in visible)):
        pooled = values[group].ravel().astype(np.float64)
        if first.nodata is not None:
            pooled = pooled[pooled != first.nodata]
        if pooled.size:
            # Where nearly all pixels have one value, widen the range until it is a range.
            ranges: list[Any] = [
                np.percentile(pooled, percentiles),
                (pooled.min(), pooled.max()),
                sorted((0, pooled[0])),
            ]
            low[group], high[group] = next((r for r in ranges if np.float32(r[0]) < np.float32(r[1])), (0, 1))
    span = high - low
    # Data that is never negative has its black at 0 or above.
    low = np.maximum(low - _FOOT_ROOM * span, np.where(low >= 0, 0, -np.inf), dtype=np.float32)
    return Stretch(low, high + _HEAD_ROOM * span, fill)


def _undeclared_fill(surface: Surface, bands: tuple[int, ...]) -> float | None:
    """A border of 65535, -9999 or the like. A border reaches a corner, which a saturated roof seldom does."""
    dtype = np.dtype(surface.rasters[0].dtype)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    usual = {float(limits.min), float(limits.max), 65535.0, -9999.0, -32768.0} - {0.0}
    for raster in spread(surface.rasters):
        width, height = raster.georef.size
        for row, column in ((0, 0), (0, width - 1), (height - 1, 0), (height - 1, width - 1)):
            values, valid = raster.read(Window(column, row, 1, 1), bands)
            if valid.all() and np.ptp(values) == 0 and float(values.flat[0]) in usual:
                return float(values.flat[0])
    return None
