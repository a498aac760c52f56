"""Small rasters for tests."""

import warnings

import numpy as np
import rasterio
from affine import Affine

UTM = "EPSG:32633"
NORTH_UP = Affine(0.5, 0, 500_000, 0, -0.5, 6_650_000)


def write_raster(path, pixels, crs=UTM, transform=NORTH_UP, colours=None, mask=None, palette=None, **profile):
    """Write (H, W) or (H, W, bands) pixels. `colours` names the bands' colour tags."""
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, height, width = planes.shape
    shape = {"count": count, "height": height, "width": width, "dtype": planes.dtype}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(
            path, "w", **{"driver": "GTiff", **profile}, **shape, crs=crs, transform=transform
        ) as file,
    ):
        if colours:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
        if palette:
            file.write_colormap(1, palette)
        file.write(planes)
        if mask is not None:
            file.write_mask(mask)
    return path


def ground(width, height, seed=0):
    """Dark, noisy RGB pixels."""
    return np.random.default_rng(seed).integers(10, 60, (height, width, 3), dtype=np.uint8)


def paint(pixels, bounds, colour=(240, 240, 240)):
    """Fill whole-pixel boxes (x1, y1, x2, y2) in place."""
    for x1, y1, x2, y2 in np.asarray(bounds, int).reshape(-1, 4):
        pixels[y1:y2, x1:x2] = colour
    return pixels
