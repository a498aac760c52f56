"""Turning pixels of any type into uint8, with one stretch for a whole mosaic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backend.geo.band_names import COLOURS
from backend.geo.band_sets import BandSet
from backend.geo.outliers import corner_values, find_fills, without_clouds
from backend.geo.sample import sample, valid_values
from backend.geometry.types import Pixels

_FOOT_ROOM, _HEAD_ROOM = 0.25, 0.05
"""Shares of the percentile range that are added below and above it. The uint8 imagery that models learn from
seldom reaches black or white, and a full-contrast stretch changes what they find."""
_SAME_UNITS = 4
"""Rasters of different types share a stretch if their median values are within this factor."""


@dataclass(frozen=True)
class Stretch:
    """`low` and `high`, one value a band, become 0 and 255. `fills` are undeclared nodata values."""

    low: NDArray[np.float32]
    high: NDArray[np.float32]
    fills: tuple[float, ...] = ()

    def apply(self, values: NDArray[Any]) -> Pixels:
        """(bands, H, W) in, the same shape out."""
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = values.astype(np.float32)
            scaled -= self.low[:, None, None]
            scaled *= (255 / (self.high - self.low))[:, None, None]
            scaled += 0.5
            return scaled.clip(0, 255, out=scaled).astype(np.uint8)


class _Imagery(NamedTuple):
    """`values` (bands, N) is a sample with no fill and no cloud in it."""

    band_set: BandSet
    values: NDArray[Any]
    fills: tuple[float, ...]
    median: float


def fit_stretches(
    bands: Mapping[BandSet, tuple[int, ...]], percentiles: tuple[float, float]
) -> dict[BandSet, Stretch]:
    """A stretch for the chosen bands of each band set that is not uint8, since uint8 is used as it is.

    Red, green and blue share a stretch, which keeps colours. So do band sets whose values are in the same
    units, which keeps their seams from showing.
    """
    stretches: dict[BandSet, Stretch] = {}
    pools: list[list[_Imagery]] = []
    has_8_bit = any(band_set.is_8_bit for band_set in bands)
    for imagery in (_sample_imagery(*item) for item in bands.items() if not item[0].is_8_bit):
        if has_8_bit and (white := _white_of_widened_bytes(imagery.values)):
            ones = np.ones(len(imagery.values), np.float32)
            stretches[imagery.band_set] = Stretch(0 * ones, white * ones, imagery.fills)
        elif pool := next((pool for pool in pools if _same_units(pool[0], imagery)), None):
            pool.append(imagery)
        else:
            pools.append([imagery])
    for pool in pools:
        first = pool[0].band_set
        visible = [n for n, band in enumerate(bands[first]) if first.roles[band - 1] in COLOURS[:3]]
        values = np.hstack([imagery.values for imagery in pool])
        low, high = _limits(values, visible, first.rasters[0].nodata, percentiles)
        stretches |= {imagery.band_set: Stretch(low, high, imagery.fills) for imagery in pool}
    return stretches


def _sample_imagery(band_set: BandSet, bands: tuple[int, ...]) -> _Imagery:
    at_corners = corner_values(band_set.rasters, bands)
    samples = sample(band_set.rasters, bands, band_set.alpha_band)
    fills: list[float] = []
    # Leaving one fill out can show another, or a small island of imagery.
    for _ in range(3):
        if not (more := [fill for fill in find_fills(samples, at_corners) if fill not in fills]):
            break
        rest = sample(band_set.rasters, bands, band_set.alpha_band, fills + more)
        if not any(window.valid.any() for window in rest) and 0 < more[0] < np.iinfo(np.int16).max:
            break  # an image of one plain value
        fills, samples = fills + more, rest
    values = valid_values(without_clouds(samples))
    return _Imagery(band_set, values, tuple(fills), abs(float(np.median(values[0]))) if values.size else 0)


def _same_units(one: _Imagery, other: _Imagery) -> bool:
    same_type = one.band_set.rasters[0].dtype == other.band_set.rasters[0].dtype
    return same_type or one.median / _SAME_UNITS <= other.median <= one.median * _SAME_UNITS


def _white_of_widened_bytes(values: NDArray[Any]) -> float | None:
    """The value of white, if these are 8-bit values that were only converted to a wider type."""
    if not values.size or values.min() < 0:
        return None
    for white in (1, 255, 255 * 16, 255 * 256, 65535):
        levels = values * (255 / white)
        if 32 < levels.max() < 255.01 and np.abs(levels - levels.round()).max() < 0.01:
            return white
    return None


def _limits(
    values: NDArray[Any], visible: list[int], nodata: float | None, percentiles: tuple[float, float]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    low, high = np.zeros(len(values), np.float32), np.ones(len(values), np.float32)
    for group in (visible, *([n] for n in range(len(values)) if n not in visible)):
        pooled = values[group].ravel().astype(np.float64)
        if nodata is not None:
            pooled = pooled[pooled != nodata]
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
    return low, high + _HEAD_ROOM * span
