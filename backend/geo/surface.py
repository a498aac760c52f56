"""A surface: one raster, or the tiles of one mosaic, on a single pixel grid."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from os import PathLike, fspath
from typing import get_args

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.band_sets import BandSet
from backend.geo.georef import Georef
from backend.geo.mosaic import Overlapping, group_mosaics
from backend.geo.raster import Raster
from backend.geo.sources import RASTER_SUFFIXES, Warn, check_band_files, open_rasters
from backend.geo.stretch import Stretch, fit_stretches
from backend.geo.warp import aligned_extent, warped
from backend.geometry.types import Floats, Ints

__all__ = ["RASTER_SUFFIXES", "Surface", "open_surface", "open_surfaces"]


class Surface:
    """`extents` (N, 4) places each raster on the grid. Where rasters overlap, the later one shows.

    The rasters may differ in bands, data type, pixel size and CRS. The grid and the band numbers are those
    that most pixels have. Colour is put over grey, and finer pixels over coarser ones.
    """

    def __init__(self, rasters: Sequence[Raster]) -> None:
        self.rasters = tuple(rasters)
        self.georef = rasters[0].georef
        self.extents: Floats = np.array([(0, 0, *self.georef.size)], np.float64)
        if len(rasters) > 1:
            grid = _commonest_grid(rasters)
            placed = sorted((_place(raster, grid) for raster in rasters), key=lambda item: _rank(*item))
            self.rasters, extents = tuple(raster for raster, _ in placed), np.array([e for _, e in placed])
            origin = extents[:, :2].min(axis=0).round()
            self.extents = extents - np.tile(origin, 2)
            width, height = self.extents[:, 2:].max(axis=0).round().astype(int).tolist()
            self.georef = grid.window(origin, (width, height))
        self.width, self.height = self.georef.size
        alike = defaultdict(list)
        for raster in self.rasters:
            alike[raster.dtype, raster.tags].append(raster)
        self._band_sets = {key: BandSet(members) for key, members in alike.items()}
        self.main_bands = max(
            self._band_sets.values(),
            key=lambda bands: (
                not bands.rasters[0].is_grey,
                sum(math.prod(r.georef.size) for r in bands.rasters),
            ),
        )
        self._stretches: dict[object, dict[BandSet, Stretch]] = {}

    @property
    def name(self) -> str:
        """For messages."""
        others = len(self.rasters) - 1
        return self.rasters[0].name + (f" and {others} more" if others else "")

    @property
    def sources(self) -> tuple[str, ...]:
        """Each raster's path or URL, as it was given."""
        return tuple(raster.source for raster in self.rasters)

    @cached_property
    def footprints(self) -> Floats:
        """(M, 4): the boxes outside which there is no imagery. A VRT has one for each of its sources."""
        boxes = []
        for raster, extent in zip(self.rasters, self.extents, strict=True):
            scale = np.tile((extent[2:] - extent[:2]) / raster.georef.size, 2)
            boxes.append(
                extent[None] if raster.parts is None else raster.parts * scale + np.tile(extent[:2], 2)
            )
        return np.vstack(boxes)

    def cropped(self, bounds_px: Sequence[int]) -> "Surface":
        """The part (x1, y1, x2, y2), as a surface of its own that keeps this one's bands and stretch."""
        x1, y1, x2, y2 = bounds_px
        kept = self.rasters_in(bounds_px)
        part = copy.copy(self)
        for cached in ("_index", "footprints"):
            vars(part).pop(cached, None)
        part.rasters, part.extents = (
            tuple(self.rasters[n] for n in kept),
            self.extents[kept] - (x1, y1, x1, y1),
        )
        part.georef = self.georef.window((x1, y1), (x2 - x1, y2 - y1))
        part.width, part.height = part.georef.size
        return part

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

    @property
    def band_roles(self) -> tuple[str, ...]:
        """For each band "red", "green", "blue", "nir", "grey", "alpha" or else "band N"."""
        return self.main_bands.roles

    def band_set(self, raster: Raster) -> BandSet:
        """The bands of one of the rasters."""
        return self._band_sets[raster.dtype, raster.tags]

    def matching_bands(self, bands: tuple[int, ...]) -> dict[BandSet, tuple[int, ...]]:
        """For each band set, its own numbers for these bands of the surface.

        Raises:
            RSDetectorError: A raster lacks one of the bands.
        """
        matched = {self.main_bands: bands}
        for other in (other for other in self._band_sets.values() if other is not self.main_bands):
            roles = [self.band_roles[band - 1] for band in bands]
            numbers = tuple(other.number_of(role) or 0 for role in roles)
            if not all(numbers):
                raise RSDetectorError(
                    f"{other.rasters[0].name} has no band that is marked as {roles[numbers.index(0)]}, as "
                    f"{self.main_bands.rasters[0].name} in the same mosaic has. Give all the files the same "
                    "bands, or detect on them in separate runs."
                )
            matched[other] = numbers
        return matched

    def stretches(self, bands: tuple[int, ...], percentiles: tuple[float, float]) -> dict[BandSet, Stretch]:
        """The stretch of each band set that needs one. They are fitted once."""
        key = (bands, tuple(percentiles))
        if key not in self._stretches:
            self._stretches[key] = fit_stretches(self.matching_bands(bands), percentiles)
        return self._stretches[key]


def _commonest_grid(rasters: Sequence[Raster]) -> Georef:
    """The first grid with the pixel size and the rotation that most pixels have."""
    firsts: dict[object, Georef] = {}
    pixels: Counter[object] = Counter()
    to_first = ~rasters[0].georef.transform
    for georef in (raster.georef for raster in rasters):
        a, b, _, d, e, _ = tuple(to_first @ georef.transform)[:6]
        key = (id(georef.crs), round(5 * math.log(abs(a * e - b * d))), round(math.degrees(math.atan2(d, a))))
        firsts.setdefault(key, georef)
        pixels[key] += math.prod(georef.size)
    return firsts[pixels.most_common(1)[0][0]]


def _place(raster: Raster, grid: Georef) -> tuple[Raster, Floats]:
    extent = aligned_extent(raster.georef, grid)
    return _place(warped(raster, grid), grid) if extent is None else (raster, extent)


def _rank(raster: Raster, extent: Floats) -> tuple[bool, int]:
    return not raster.is_grey, round(5 * math.log(raster.georef.size[0] / (extent[2] - extent[0])))


def open_surfaces(
    sources: Sequence[str | PathLike[str]],
    crs: str | None = None,
    pixel_size: float | None = None,
    overlapping: Overlapping = "auto",
    warn: Warn = lambda _: None,
) -> list[Surface]:
    """Open files, folders and URLs, and join those that are tiles of one mosaic.

    Args:
        sources: A folder stands for the images in it and in its subfolders.
        crs: Takes the place of the rasters' own CRS.
        pixel_size: The size in metres of a pixel of those rasters that have no CRS.
        overlapping: Whether rasters that overlap and disagree are one survey ("merge") or several.
        warn: Is told which files in a folder were left out.

    Raises:
        RSDetectorError: A source cannot be read, or the files do not tell how they belong together.
    """
    if overlapping not in get_args(Overlapping):
        raise RSDetectorError(f"--overlapping {overlapping} is not known. Choose auto, merge or separate.")
    rasters = open_rasters([fspath(source) for source in sources], crs, pixel_size, warn)
    if overlapping != "separate":
        check_band_files(rasters)
    return [Surface(group) for group in group_mosaics(rasters, overlapping)]


def open_surface(
    source: str | PathLike[str], crs: str | None = None, pixel_size: float | None = None
) -> Surface:
    """Open one raster, or a folder that holds one mosaic. The arguments are those of `open_surfaces`."""
    rasters = open_rasters([fspath(source)], crs, pixel_size, lambda _: None)
    check_band_files(rasters)
    groups = group_mosaics(rasters, "separate")
    if len(groups) > 1:
        raise RSDetectorError(
            f"{fspath(source)} holds {len(groups)} separate images, not one mosaic. Name them one by one, or "
            "build a VRT of those that belong together."
        )
    return Surface(groups[0])
