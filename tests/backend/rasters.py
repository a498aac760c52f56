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


def backdrop(width, height, seed=0):
    """Dark, noisy RGB pixels."""
    return np.random.default_rng(seed).integers(10, 60, (height, width, 3), dtype=np.uint8)


def paint(pixels, bounds, colour=(240, 240, 240)):
    """Fill whole-pixel boxes (x1, y1, x2, y2) in place."""
    for x1, y1, x2, y2 in np.asarray(bounds, int).reshape(-1, 4):
        pixels[y1:y2, x1:x2] = colour
    return pixels


def write_vrt(path, sources, separate=False):
    """A mosaic of north-up files of one pixel size or, if `separate`, a stack with one band from each."""
    profiles = []
    for source in sources:
        with rasterio.open(source) as file:
            profiles.append((file.profile, file.bounds, file.colorinterp))
    first, _, colours = profiles[0]
    step = first["transform"].a
    left, top = min(b.left for _, b, _ in profiles), max(b.top for _, b, _ in profiles)
    right, bottom = max(b.right for _, b, _ in profiles), min(b.bottom for _, b, _ in profiles)

    def placed(n, band):
        profile, bounds, _ = profiles[n]
        size = f'xSize="{profile["width"]}" ySize="{profile["height"]}"'
        x, y = (bounds.left - left) / step, (top - bounds.top) / step
        return (
            f"<SimpleSource><SourceFilename>{sources[n]}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
        )

    numbers = range(len(sources))
    bands = [placed(n, 1) for n in numbers]
    if not separate:
        bands = [
            f"<ColorInterp>{colour.name}</ColorInterp>" + "".join(placed(n, band) for n in numbers)
            for band, colour in enumerate(colours, 1)
        ]
    width, height = round((right - left) / step), round((top - bottom) / step)
    kind = rasterio.dtypes.typename_fwd[rasterio.dtypes.dtype_rev[first["dtype"]]]
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">'
        f"<SRS>{first['crs']}</SRS><GeoTransform>{left},{step},0,{top},0,{-step}</GeoTransform>"
        + "".join(f'<VRTRasterBand dataType="{kind}">{band}</VRTRasterBand>' for band in bands)
        + "</VRTDataset>"
    )
    return path
