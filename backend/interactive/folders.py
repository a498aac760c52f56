"""A folder of images, which the panels offer beside the project's layers."""

import os
from pathlib import Path
from typing import Any

from backend.geo.datasets import close_all
from backend.geo.mosaic import group_mosaics
from backend.interactive.listing import listed_rasters
from backend.interactive.protocol import request
from backend.reporting import Reporter


@request
def describe(reporter: Reporter, folder: Path) -> dict[str, Any]:
    """The `sources` that detection reads in a folder, and the first one's `pixel_m` (None with no CRS)."""
    try:
        rasters = listed_rasters([str(folder)], None, reporter.warn)
        pixel_m = rasters[0].georef.pixel_size_m
        return {
            "sources": [os.path.normpath(raster.source) for raster in rasters],
            "pixel_m": max(pixel_m) if pixel_m else None,
        }
    finally:
        close_all()


@request
def scenes(reporter: Reporter, folder: Path) -> list[str]:
    """A folder as values of `--image`: the folder itself if it holds one mosaic, or else each file."""
    try:
        rasters = listed_rasters([str(folder)], None, reporter.warn)
        is_mosaic = len(group_mosaics(rasters, "separate")) == 1
        return [str(folder)] if is_mosaic else [raster.source for raster in rasters]
    finally:
        close_all()
