"""Whether there is imagery at given points, and the outline of where there is."""

from collections import defaultdict

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from backend.geo.raster import Raster
from backend.geo.surface import Surface
from backend.geometry.types import Bools, Floats, Ints

_CELL_PX = 256
OUTLINE_STEP_PX = 4


def mask_outline(valid: Bools) -> shapely.Geometry:
    """The true part of a mask as polygons, to within `OUTLINE_STEP_PX` and without its smallest specks."""
    from rasterio.features import shapes, sieve

    step = OUTLINE_STEP_PX
    coarse = np.pad(valid, (0, step // 2), mode="edge")[step // 2 :: step, step // 2 :: step].astype(np.uint8)
    if coarse.size > 16:
        coarse = sieve(coarse, 4)
    parts = shapes(coarse, coarse > 0, transform=Affine.scale(step))
    return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])


def has_imagery(surface: Surface, raster_px: Floats) -> Bools:
    """For each of N points, false on nodata, under a mask and in a hole of a mosaic. Reads only near them."""
    points = raster_px.clip(0.5, (surface.width - 0.5, surface.height - 0.5))
    found = np.zeros(len(points), bool)
    if not len(points):
        return found
    for index in surface.rasters_in((*(points.min(axis=0) - 1), *(points.max(axis=0) + 1))):
        raster, extent = surface.rasters[index], surface.extents[index]
        size = np.array(raster.georef.size)
        own_px = (points - extent[:2]) / (extent[2:] - extent[:2]) * size
        rows = np.flatnonzero(~found & ((own_px >= -0.5) & (own_px <= size + 0.5)).all(axis=1))
        found[rows] = _is_valid(raster, own_px[rows].astype(np.int64).clip(0, size - 1), surface)
    return found


def _is_valid(raster: Raster, pixels: Ints, surface: Surface) -> Bools:
    valid = np.ones(len(pixels), bool)
    has_gaps = (
        raster.nodata is not None or raster.has_mask or "alpha" in raster.tags or "float" in raster.dtype
    )
    if not has_gaps:
        return valid
    cells = defaultdict(list)
    for row, (x, y) in enumerate((pixels // _CELL_PX).tolist()):
        cells[y, x].append(row)
    band_set = surface.band_set(raster)
    bands = tuple(n for n, role in enumerate(band_set.roles, 1) if role != "alpha")
    for _, rows in sorted(cells.items()):
        first, last = pixels[rows].min(axis=0), pixels[rows].max(axis=0) + 1
        _, mask = raster.read(
            Window(*first.tolist(), *(last - first).tolist()), bands, 0, band_set.alpha_band
        )
        x, y = (pixels[rows] - first).T
        valid[rows] = mask[y, x]
    return valid
