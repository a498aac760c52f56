"""Putting a raster on another grid, where it joins a mosaic whose CRS or rotation is not its own."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window

from backend.geo.georef import Georef, apply_affine, reproject
from backend.geo.raster import Raster
from backend.geometry.types import Bools, Floats

_ALIGNED_PX = 0.25
_STEPS = np.linspace(0, 1, 5)
OUTLINE = np.array(
    [
        *((s, 0) for s in _STEPS),
        *((1, s) for s in _STEPS),
        *((1 - s, 1) for s in _STEPS),
        *((0, 1 - s) for s in _STEPS),
    ]
)
"""Points around the unit square, since a straight edge in one CRS is a curve in another."""


def transfer(raster_px: ArrayLike, source: Georef, target: Georef) -> Floats:
    """Where points of one affine grid lie on another."""
    map_xy = source.to_map(raster_px)
    if source.crs is target.crs or source.crs == target.crs:
        return apply_affine(~target.transform, map_xy)
    return target.to_px(reproject(map_xy, source.crs, target.crs))


def aligned_extent(source: Georef, target: Georef) -> Floats | None:
    """(x1, y1, x2, y2) of a grid on another, if their rows and columns run the same way."""
    outline = transfer(OUTLINE * source.size, source, target)
    first, last = outline[0], outline[2 * len(_STEPS)]
    if (last <= first).any() or np.abs(first + OUTLINE * (last - first) - outline).max() > _ALIGNED_PX:
        return None
    extent = np.r_[first, last]
    return np.where(np.abs(extent - extent.round()) < 1e-3, extent.round(), extent)


@dataclass(frozen=True, eq=False)
class WarpedRaster(Raster):
    """`original`, resampled to the grid `georef` as it is read."""

    original: Raster

    def read(
        self, window: Window, bands: tuple[int, ...], level: int = 0, alpha: int | None = None
    ) -> tuple[NDArray[Any], Bools]:
        size = (window.width, window.height)
        grid = self.georef.transform @ Affine.scale(*np.divide(self.level_sizes[0], self.level_sizes[level]))
        target = Georef(grid, self.georef.crs, size).window((window.col_off, window.row_off), size)
        values = read_onto(self.original, target, bands, alpha)
        valid = np.asarray(np.isfinite(values).all(axis=0))
        dtype = np.dtype(self.dtype if self.palette is None else np.uint8)
        return np.where(valid, values if dtype.kind == "f" else values.round(), 0).astype(dtype), valid

    def is_unwritten(self, window: Window, level: int) -> bool:
        return False


def warped(raster: Raster, target: Georef) -> WarpedRaster:
    """The raster on the axes of `target`, at about its own pixel size."""
    outline = transfer(OUTLINE * raster.georef.size, raster.georef, target)
    step = float(np.hypot(*(outline[len(_STEPS)] - outline[0]))) / raster.georef.size[0]
    step = 1.0 if abs(step - 1) < 0.05 else step
    first = np.floor(outline.min(axis=0) + 1e-3)
    width, height = np.ceil((outline.max(axis=0) - first) / step - 1e-3).astype(int).tolist()
    grid = target.window(first, (width, height))
    factors = [raster.level_sizes[0][0] / size[0] for size in raster.level_sizes]
    changed: dict[str, Any] = {
        "georef": Georef(grid.transform @ Affine.scale(step), grid.crs, grid.size, grid.stated_pixel_m),
        "level_sizes": tuple((max(1, round(width / f)), max(1, round(height / f))) for f in factors),
        "parts": None,
    }
    kept = {field.name: getattr(raster, field.name) for field in fields(raster)}
    return WarpedRaster(**kept | changed, original=raster)


def read_onto(raster: Raster, target: Georef, bands: tuple[int, ...], alpha: int | None) -> Floats:
    """(bands, H, W): the raster's values on the grid `target`, with NaN where it has none."""
    result = np.full((len(bands), *target.size[::-1]), np.nan)
    outline = transfer(OUTLINE * target.size, target, raster.georef)
    step = float(np.hypot(*(outline[len(_STEPS)] - outline[0]))) / target.size[0]
    full = np.array(raster.georef.size)
    level = max(
        (n for n, size in enumerate(raster.level_sizes) if full[0] / size[0] <= step * 1.01), default=0
    )
    factor = full / raster.level_sizes[level]
    is_copy = not level and np.abs(outline - outline[0].round() - OUTLINE * target.size).max() < 1e-3
    rim = -1e-3 if is_copy else step + 2 * factor
    first = np.floor((outline.min(axis=0) - rim).clip(0, full) / factor).astype(np.int64)
    last = np.ceil((outline.max(axis=0) + rim).clip(0, full) / factor - 1e-6).astype(np.int64)
    if (last <= first).any():
        return result
    values, valid = raster.read(Window(*first.tolist(), *(last - first).tolist()), bands, level, alpha)
    source = np.where(valid, values.astype(np.float64), np.nan)
    if is_copy:
        x, y = first - outline[0].round().astype(np.int64)
        result[:, y : y + source.shape[1], x : x + source.shape[2]] = source
        return result
    from rasterio import warp

    same = raster.georef.crs == target.crs  # or both have none, and then any CRS will do
    warp.reproject(
        source,
        result,
        src_transform=raster.georef.transform @ Affine.scale(*factor) @ Affine.translation(*first),
        src_crs="EPSG:3857" if same else raster.georef.crs,
        src_nodata=np.nan,
        dst_transform=target.transform,
        dst_crs="EPSG:3857" if same else target.crs,
        dst_nodata=np.nan,
        resampling=warp.Resampling.bilinear,
    )
    return result
