"""Large rasters for the benchmarks."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.geometry.types import Pixels
from benchmarks.harness import WORK, data_folder

TILED: dict[str, Any] = {"tiled": True, "blockxsize": 512, "blockysize": 512}
STRIPED: dict[str, Any] = {"tiled": False}


def profile(side: int, resolution_m: float, **layout: Any) -> dict[str, Any]:
    """A square RGB GeoTIFF, where UTM's scale is true."""
    transform = Affine(resolution_m, 0, 680_000, 0, -resolution_m, 4_100_000)
    shape = {"width": side, "height": side, "count": 3, "dtype": "uint8"}
    return {
        **shape,
        "crs": "EPSG:32611",
        "transform": transform,
        "compress": "deflate",
        "zlevel": 1,
        **layout,
    }


def forest_plots(resolution_m: float) -> list[Pixels]:
    """NEON's 40 m plots, at one size."""
    side = round(40 / resolution_m)
    paths = sorted((data_folder() / "tree_crowns").glob("*.tif"))
    return [View(open_surface(path), (1, 2, 3), resolution_m).read(0, 0, side, side).pixels for path in paths]


def forest_mosaic(side: int, resolution_m: float, layout: dict[str, Any]) -> Path:
    """Real forest plots, repeated side by side. Built once."""
    path = WORK / f"forest-{side}-{resolution_m:g}-{'tiled' if layout['tiled'] else 'striped'}.tif"
    return (
        path
        if path.exists()
        else repeated_mosaic(path, forest_plots(resolution_m), side, resolution_m, layout)
    )


def repeated_mosaic(
    path: Path, plots: list[Pixels], side: int, resolution_m: float, layout: dict[str, Any]
) -> Path:
    """Write square plots of one size side by side, over and over."""
    WORK.mkdir(parents=True, exist_ok=True)
    step = len(plots[0])
    across = -(-side // step)
    with rasterio.open(
        path.with_suffix(".part"), "w", "GTiff", **profile(side, resolution_m, **layout)
    ) as dataset:
        for row, top in enumerate(range(0, side, step)):
            band = np.hstack([plots[(row * across + n) % len(plots)] for n in range(across)])[
                : side - top, :side
            ]
            dataset.write(band.transpose(2, 0, 1), window=Window(0, top, side, len(band)))
    return path.with_suffix(".part").rename(path)
