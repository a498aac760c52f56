"""A surface: one raster, or the tiles of one mosaic, on a single pixel grid."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.datasets import is_local_file
from backend.geo.mosaic import extents_px, group_mosaics
from backend.geo.raster import Raster, open_raster
from backend.geo.sample import sample
from backend.geometry.types import Floats, Ints

RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".vrt", ".img", ".bmp", ".webp"}
)
"""What counts as an image in a folder. A file that is named outright may be anything that GDAL reads."""

_COLOURS = ("red", "green", "blue", "nir")


class Surface:
    """`extents` (N, 4) places each raster on the grid. Where rasters overlap, the later one shows."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        self.rasters = tuple(rasters)
        self.georef = rasters[0].georef
        self.extents = np.array([(0, 0, *self.georef.size)], np.float64)
        if len(rasters) > 1:
            extents = extents_px(rasters, self.georef)
            origin = extents[:, :2].min(axis=0).round()
            self.extents = extents - np.tile(origin, 2)
            width, height = self.extents[:, 2:].max(axis=0).round().astype(int).tolist()
            self.georef = self.georef.window(origin, (width, height))
        self.width, self.height = self.georef.size

    @property
    def name(self) -> str:
        others = len(self.rasters) - 1
        return self.rasters[0].name + (f" and {others} more" if others else "")

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(raster.source for raster in self.rasters)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.box(*self.extents.T))

    def rasters_in(self, bounds_px: Sequence[float]) -> Ints:
        """The indexes, in order, of the rasters that meet (x1, y1, x2, y2)."""
        return np.sort(self._index.query(shapely.box(*bounds_px)))

    def raster_at(self, raster_px: Floats) -> Ints:
        """The index of the raster that shows at, or is nearest to, each of N points."""
        points, rasters = self._index.query_nearest(shapely.points(raster_px))
        found = np.zeros(len(raster_px), np.int64)
        np.maximum.at(found, points, rasters)
        return found

    @cached_property
    def alpha_band(self) -> int | None:
        """The band that really holds transparency.

        NAIP and others tag near infrared as alpha. True alpha is, where not 0, mostly at its maximum.
        """
        first = self.rasters[0]
        if "alpha" not in first.tags:
            return None
        band = first.tags.index("alpha") + 1
        if len(first.tags) <= 2:
            return band
        values = sample(self.rasters, (band,))
        return band if not values.size or np.mean(values == values.max()) >= 0.5 else None

    @property
    def guessed_colours(self) -> bool:
        """Whether nothing but their order says that the first bands are red, green and blue."""
        tags = self.rasters[0].tags
        return len(tags) in (3, 4) and not set(tags) & set(_COLOURS)

    @cached_property
    def band_roles(self) -> tuple[str, ...]:
        """For each band "red", "green", "blue", "nir", "grey", "alpha" or, if unknown, "band N"."""
        first = self.rasters[0]
        if first.palette is not None:
            return _COLOURS[:3]
        roles = [tag if tag in _COLOURS else f"band {n}" for n, tag in enumerate(first.tags, 1)]
        if self.guessed_colours:
            roles[:3] = _COLOURS[:3]
        if self.alpha_band:
            roles[self.alpha_band - 1] = "alpha"
        imagery = [role for role in roles if role != "alpha"]
        if len(imagery) == 1:
            roles[roles.index(imagery[0])] = "grey"
        elif len(imagery) == 4 and set(imagery[:3]) == set(_COLOURS[:3]):
            roles[roles.index(imagery[3])] = "nir"
        return tuple(roles)


def _expand(source: str) -> list[str]:
    """A folder stands for the images in it, unless it is itself a dataset, as an ArcInfo grid is."""
    folder = Path(source)
    if not (is_local_file(source) and folder.is_dir()):
        return [source]
    images = [
        p for p in folder.iterdir() if p.suffix.lower() in RASTER_SUFFIXES and not p.name.startswith(".")
    ]
    return sorted(map(str, images)) or [source]


def open_surfaces(
    sources: Sequence[str | PathLike[str]], crs: str | None = None, pixel_size: float | None = None
) -> list[Surface]:
    """Open files, folders and URLs, and join those that are tiles of one mosaic."""
    unique: dict[Path | str, str] = {}
    for name in (name for source in sources for name in _expand(fspath(source))):
        unique.setdefault(Path(name).resolve() if is_local_file(name) else name, name)
    return [
        Surface(group)
        for group in group_mosaics([open_raster(name, crs, pixel_size) for name in unique.values()])
    ]


def open_surface(
    source: str | PathLike[str], crs: str | None = None, pixel_size: float | None = None
) -> Surface:
    """Open one raster, or a folder that holds one mosaic."""
    surfaces = open_surfaces([source], crs, pixel_size)
    if len(surfaces) > 1:
        raise RSDetectorError(
            f"{fspath(source)} holds {len(surfaces)} separate images, not one mosaic. Name them one by one."
        )
    return surfaces[0]
