"""A fixed sample of a mosaic's pixels, from which its stretch and the meaning of its bands are judged."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from backend.geo.raster import Raster
from backend.geometry.types import Bools

_WINDOWS = 64
_WINDOW_PX = 128
_ENOUGH = 1000
_SCAN_PIXELS = 2**21


class Sample(NamedTuple):
    """One window: `values` (bands, H, W) and `valid` (H, W). Each pixel spans `step` pixels of the raster."""

    values: NDArray[Any]
    valid: Bools
    step: float = 1.0


def spread(items: Sequence[Any]) -> Sequence[Any]:
    """The rasters that are sampled: all of a small mosaic, and an even choice from a large one."""
    return items[:: max(1, math.ceil(len(items) / _WINDOWS))]


def valid_values(samples: Sequence[Sample]) -> NDArray[Any]:
    """(bands, N): the valid pixels of all the windows."""
    return np.hstack([values[:, valid] for values, valid, _ in samples])


def sample(
    rasters: Sequence[Raster], bands: tuple[int, ...], alpha: int | None = None, fills: Sequence[float] = ()
) -> list[Sample]:
    """Windows of about a million pixels in all. Pixels that are 0 or a fill in every band are not valid."""

    def read(raster: Raster, level: int, window: Window) -> Sample:
        values, valid = raster.read(window, bands, level, alpha)
        for fill in (0, *fills):
            valid &= (values != fill).any(axis=0)
        return Sample(values, valid, raster.level_sizes[0][0] / raster.level_sizes[level][0])

    regions = [(raster, *region) for raster in rasters for region in _regions(raster)]
    chosen = spread(regions)
    across = math.ceil(math.sqrt(_WINDOWS / max(len(chosen), 1)))
    samples = [read(raster, level, part) for raster, level, box in chosen for part in _lattice(box, across)]
    if sum(int(valid.sum()) for _, valid, _ in samples) >= _ENOUGH:
        return samples
    # The imagery is a small island or a thin corridor that the lattice missed.
    kept, stride = np.empty((len(bands), 0), rasters[0].dtype), 1
    for raster, level, box in regions:
        for window in _scan(box, raster.is_striped):
            if raster.is_unwritten(window, level):
                continue
            kept = np.hstack([kept, valid_values([read(raster, level, window)])[:, ::stride]])
            if kept.shape[1] > _SCAN_PIXELS:
                kept, stride = kept[:, ::2], stride * 2
    return [Sample(kept[:, None], np.ones((1, kept.shape[1]), bool))]


def _regions(raster: Raster) -> list[tuple[int, Window]]:
    """The smallest overview that still holds a whole sample or, in a mostly empty VRT, each source."""
    if raster.parts is not None:
        sizes = raster.parts[:, 2:] - raster.parts[:, :2]
        if sizes.prod(axis=1).sum() < math.prod(raster.georef.size) / 4:
            return [(0, Window(*box)) for box in np.hstack([raster.parts[:, :2], sizes]).tolist()]
    large = [n for n, (w, h) in enumerate(raster.level_sizes) if w * h >= _WINDOWS * _WINDOW_PX**2]
    level = max(large, default=0)
    return [(level, Window(0, 0, *raster.level_sizes[level]))]


def lattice_spans(start: int, size: int, across: int, side: int) -> list[tuple[int, int]]:
    """Start and length of `across` evenly spaced spans of `side` pixels, or of the whole if it is short."""
    if size <= across * side:
        return [(start, size)]
    return [(start + int((n + 0.5) * size / across - side / 2), side) for n in range(across)]


def _lattice(box: Window, across: int) -> Iterator[Window]:
    for y, rows in lattice_spans(box.row_off, box.height, across, _WINDOW_PX):
        for x, columns in lattice_spans(box.col_off, box.width, across, _WINDOW_PX):
            yield Window(x, y, columns, rows)


def _scan(box: Window, is_striped: bool) -> Iterator[Window]:
    columns = box.width if is_striped else min(box.width, 2048)
    rows = max(1, _SCAN_PIXELS // columns)
    for y in range(0, box.height, rows):
        for x in range(0, box.width, columns):
            yield Window(
                box.col_off + x, box.row_off + y, min(columns, box.width - x), min(rows, box.height - y)
            )
