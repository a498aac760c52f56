"""A surface as a model sees it: chosen bands, uint8, at the model's resolution.

`view_px` is `raster_px` times `View.scale`. The view keeps the raster's own axes, and a pixel's
value does not depend on the window through which it is read.
"""

import copy
import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image
from rasterio.windows import Window

from backend.errors import RSDetectorError
from backend.geo.agreement import COLLAR_TOLERANCE
from backend.geo.band_sets import BandSet
from backend.geo.datasets import BLOCK_CACHE_BYTES
from backend.geo.georef import Georef
from backend.geo.raster import Raster
from backend.geo.stretch import Stretch
from backend.geo.surface import Surface
from backend.geometry.types import PAD_VALUE, Bools, Floats, Ints, Pixels

MAX_UPSAMPLING = 16
NATIVE_TOLERANCE = 0.02
"""Resampling by less than this would blur the image and gain nothing."""
_MAX_READ_PIXELS = 2**21
_MAX_PREFETCH_BYTES = 0.9 * BLOCK_CACHE_BYTES
_NODATA, _COLLAR, _DOUBTFUL, _IMAGERY = range(4)
"""Where rasters overlap, a pixel that is later in this list takes the place of an earlier one."""


class Patch(NamedTuple):
    """`pixels` (H, W, bands), which hold `PAD_VALUE` wherever `valid` (H, W) is false."""

    pixels: Pixels
    valid: Bools


class _Piece(NamedTuple):
    """The view pixels from `first` up to `last` of a raster that lies at `extent` in the view."""

    raster: Raster
    extent: Floats
    first: Ints
    last: Ints


def scale_for(georef: Georef, resolution_m: float | None, zoom: float) -> Floats:
    """View pixels for each raster pixel, across and down."""
    pixel_m = georef.pixel_size_m
    wanted = np.divide(pixel_m, resolution_m) if pixel_m and resolution_m else np.full(2, float(zoom))
    return np.ones(2) if np.abs(wanted - 1).max() <= NATIVE_TOLERANCE else wanted


class View:
    """`resolution_m` sets the scale where the surface has a known pixel size; otherwise `zoom` does."""

    def __init__(
        self,
        surface: Surface,
        bands: tuple[int, ...],
        resolution_m: float | None = None,
        zoom: float = 1.0,
        percentiles: tuple[float, float] = (0.5, 99.5),
    ) -> None:
        self.surface = surface
        self.bands = bands
        self.percentiles = percentiles
        self._own_bands = surface.matching_bands(bands)
        self._collars: dict[Raster, list[int]] = {}
        pixel_m, wanted = surface.georef.pixel_size_m, scale_for(surface.georef, resolution_m, zoom)
        if wanted.max() > MAX_UPSAMPLING * (1 + NATIVE_TOLERANCE):
            size = f" has {max(pixel_m):.3g} m pixels and" if pixel_m else ""
            raise RSDetectorError(
                f"{surface.name}{size} is {wanted.max():,.0f} times too coarse for this model; the limit is "
                f"{MAX_UPSAMPLING}. Use finer imagery or a model made for it, or give a larger --resolution."
            )
        self._set_scale(wanted)

    def _set_scale(self, wanted: Floats) -> None:
        self.width = max(1, round(self.surface.width * wanted[0]))
        self.height = max(1, round(self.surface.height * wanted[1]))
        self.scale = (self.width / self.surface.width, self.height / self.surface.height)

    def resized(self, factor: float) -> "View":
        """The same picture, `factor` times as large."""
        other = copy.copy(self)
        other._set_scale(np.multiply(self.scale, factor))
        return other

    @property
    def stretch(self) -> dict[BandSet, Stretch]:
        """The stretch of each band set that is not uint8. The first use fits them."""
        return self.surface.stretches(self.bands, self.percentiles)

    @property
    def stretched(self) -> bool:
        """Whether any of the imagery is not uint8."""
        return not all(band_set.is_8_bit for band_set in self._own_bands)

    def read(self, x: int, y: int, width: int, height: int) -> Patch:
        """Any window, even one that reaches outside the view."""
        patch, origin = self._blank(width, height), np.array([x, y])
        pieces = self._pieces(x, y, width, height)
        if _any_overlap(pieces):
            self._paint_overlapping(patch, origin, pieces)
        else:
            for piece in pieces:
                self._paint(patch, origin, *piece)
        return patch

    def prefetch(self, x: int, y: int, width: int, height: int) -> bool:
        """Bring a window's blocks from their servers into GDAL's cache, with one wait for each raster.

        Returns False, and fetches nothing, if the cache cannot hold them all.
        """
        reads = []
        for raster, extent, first, last in self._pieces(x, y, width, height):
            level, step = _level_for(raster, extent)
            reach = math.ceil(max(*step, 1))
            start = np.maximum(np.floor((first - extent[:2]) * step) - reach, 0).astype(int)
            end = np.minimum(np.ceil((last - extent[:2]) * step) + reach, raster.level_sizes[level])
            reads.append((raster, level, Window(*start.tolist(), *(end - start).astype(int).tolist())))
        if sum(raster.block_bytes(window) for raster, _, window in reads) > _MAX_PREFETCH_BYTES:
            return False
        for raster, level, window in reads:
            if raster.is_remote:
                raster.read(window, self._own_bands[self.surface.band_set(raster)], level)
        return True

    def _pieces(self, x: int, y: int, width: int, height: int) -> list[_Piece]:
        scale, origin = np.tile(self.scale, 2), np.array([x, y])
        limit = np.minimum((x + width, y + height), (self.width, self.height))
        pieces = []
        for index in self.surface.rasters_in(np.divide((x, y, x + width, y + height), scale)):
            extent = self.surface.extents[index] * scale
            # A view pixel belongs to the raster that holds its centre.
            first = np.maximum(np.ceil(extent[:2] - 0.5), np.maximum(origin, 0)).astype(np.int64)
            last = np.minimum(np.ceil(extent[2:] - 0.5), limit).astype(np.int64)
            if (last > first).all():
                pieces.append(_Piece(self.surface.rasters[index], extent, first, last))
        return pieces

    def _blank(self, width: int, height: int) -> Patch:
        pixels = np.full((height, width, len(self.bands)), PAD_VALUE, np.uint8)
        return Patch(pixels, np.zeros((height, width), bool))

    def _paint_overlapping(self, patch: Patch, origin: Ints, pieces: list[_Piece]) -> None:
        """From the top raster down. A lower one is read only where nodata or a collar may hide it."""
        ranks = np.full(patch.valid.shape, _NODATA, np.uint8)
        for piece in reversed(pieces):
            (x1, y1), (x2, y2) = piece.first - origin, piece.last - origin
            there = np.s_[y1:y2, x1:x2]
            if ranks[there].min() < _IMAGERY:
                own = self._blank(x2 - x1, y2 - y1)
                self._paint(own, piece.first, *piece)
                rank = self._rank(own, piece)
                np.copyto(patch.pixels[there], own.pixels, where=(rank > ranks[there])[..., None])
                np.maximum(ranks[there], rank, out=ranks[there])
        patch.valid[:] = ranks > _NODATA

    def _rank(self, own: Patch, piece: _Piece) -> Pixels:
        """Black or white may be an undeclared collar, and is one if a corner of the raster has it."""
        planes = own.pixels.transpose(2, 0, 1)
        distances = {0: reduce(np.maximum, planes), 255: 255 - reduce(np.minimum, planes)}
        rank = np.full(own.valid.shape, _IMAGERY, np.uint8)
        for value, distance in distances.items():
            near = distance <= COLLAR_TOLERANCE
            if near.any() and value in self._collar_values(piece.raster):
                from scipy import ndimage

                # Resampling and compression blur a collar's edge.
                blur = 2 + math.ceil((piece.extent[2] - piece.extent[0]) / piece.raster.georef.size[0])
                rank[ndimage.maximum_filter(near, 2 * blur + 1) & (rank > _DOUBTFUL)] = _DOUBTFUL
                rank[near] = _COLLAR
            else:
                rank[distance == 0] = _DOUBTFUL
        return rank * own.valid

    def _collar_values(self, raster: Raster) -> list[int]:
        if raster not in self._collars:
            width, height = raster.georef.size
            corners = [np.array([x, y]) for y in (0, height - 1) for x in (0, width - 1)]
            pixels = [self._read_uint8(raster, 0, corner, corner + 1)[0].astype(int) for corner in corners]
            self._collars[raster] = [
                value
                for value in (0, 255)
                if any(np.abs(p - value).max() <= COLLAR_TOLERANCE for p in pixels)
            ]
        return self._collars[raster]

    def _paint(
        self, patch: Patch, origin: Ints, raster: Raster, extent: Floats, first: Ints, last: Ints
    ) -> None:
        """Fill the view pixels from `first` up to `last` out of one raster, in reads of bounded size."""
        level, step = _level_for(raster, extent)
        size = last - first
        if (size * step).prod() > _MAX_READ_PIXELS and size.max() > 1:
            axis = 1 if size[1] > 1 and (raster.is_striped or size[1] >= size[0]) else 0
            half = np.eye(2, dtype=np.int64)[axis] * (size[axis] // 2)
            self._paint(patch, origin, raster, extent, first, last - half)
            self._paint(patch, origin, raster, extent, first + (half > 0) * (size - half), last)
            return
        planes, valid = self._resample(raster, level, (first - extent[:2]) * step, step, size)
        (x1, y1), (x2, y2) = first - origin, last - origin
        where = True if valid.all() else valid
        for band, plane in enumerate(planes):
            np.copyto(patch.pixels[y1:y2, x1:x2, band], plane, where=where)
        patch.valid[y1:y2, x1:x2] |= valid

    def _resample(
        self, raster: Raster, level: int, start: Floats, step: Floats, size: Ints
    ) -> tuple[Pixels, Bools]:
        """`size` view pixels, `step` source pixels each, from the source position `start`: (bands, H, W)."""
        end = start + size * step
        if np.abs(start - start.round()).max() < 1e-3 and np.abs(end - start - size).max() < 1e-3:
            return self._read_uint8(
                raster, level, start.round().astype(np.int64), end.round().astype(np.int64)
            )
        reach = math.ceil(max(*step, 1))
        first, last = np.floor(start).astype(np.int64) - reach, np.ceil(end).astype(np.int64) + reach
        inner_first, inner_last = np.maximum(first, 0), np.minimum(last, raster.level_sizes[level])
        planes, valid = self._read_uint8(raster, level, inner_first, inner_last)
        padding = np.column_stack([inner_first - first, last - inner_last])[::-1]
        box = (*(start - first).tolist(), *(end - first).tolist())

        def resize(plane: Pixels) -> Pixels:
            image = Image.fromarray(np.pad(plane, padding, mode="edge") if padding.any() else plane)
            return np.asarray(image.resize(tuple(size.tolist()), Image.Resampling.BILINEAR, box))

        if valid.all():
            valid = np.ones(size[::-1], bool)
        elif not valid.any():
            return np.zeros((len(planes), *size[::-1]), np.uint8), np.zeros(size[::-1], bool)
        else:
            planes[:, ~valid] = PAD_VALUE
            valid = resize(valid * np.uint8(255)) > 127
        return np.stack([resize(plane) for plane in planes]), valid

    def _read_uint8(self, raster: Raster, level: int, first: Ints, last: Ints) -> tuple[Pixels, Bools]:
        window = Window(*first.tolist(), *(last - first).tolist())
        band_set = self.surface.band_set(raster)
        values, valid = raster.read(window, self._own_bands[band_set], level, band_set.alpha_band)
        if band_set.is_8_bit:
            return values, valid
        stretch = self.stretch[band_set]
        for fill in stretch.fills:
            valid &= (values != fill).any(axis=0)
        return stretch.apply(values), valid


def _level_for(raster: Raster, extent: Floats) -> tuple[int, Floats]:
    """The coarsest level that is fine enough to fill `extent`, and its pixels for each of the view's."""
    shown = extent[2:] - extent[:2]
    fine_enough = [n for n, size in enumerate(raster.level_sizes) if (size >= shown * 0.99).all()]
    level = max(fine_enough, default=0)
    return level, raster.level_sizes[level] / shown


def _any_overlap(pieces: list[_Piece]) -> bool:
    if len(pieces) < 2:
        return False
    boxes = shapely.box(*(np.array([(*p.first, *p.last) for p in pieces]) + np.array([0, 0, -0.5, -0.5])).T)
    return bool(shapely.STRtree(boxes).query(boxes).shape[1] > len(boxes))
