"""A surface as a model sees it: chosen bands, uint8, at the model's ground resolution.

`view_px` is `raster_px` times `View.scale`. The view keeps the raster's own axes, so nothing is warped, and
a pixel's value does not depend on the window through which it is read.
"""

import copy
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image
from rasterio.windows import Window

from backend.errors import RSDetectorError
from backend.geo.raster import Raster
from backend.geo.stretch import Stretch, fit_stretch
from backend.geo.surface import Surface
from backend.geometry.types import PAD_VALUE, Bools, Floats, Ints, Pixels

MAX_UPSAMPLING = 16
_NATIVE_TOLERANCE = 0.02
"""Resampling by less than this would blur the image and gain nothing."""
_MAX_READ_PIXELS = 2**21


class Patch(NamedTuple):
    """`pixels` (H, W, bands), which hold `PAD_VALUE` wherever `valid` (H, W) is false."""

    pixels: Pixels
    valid: Bools


class View:
    """`resolution_m` sets the scale where the surface has a ground resolution; otherwise `zoom` does."""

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
        pixel_m = surface.georef.pixel_size_m
        wanted = np.divide(pixel_m, resolution_m) if pixel_m and resolution_m else np.full(2, zoom)
        if wanted.max() > MAX_UPSAMPLING * (1 + _NATIVE_TOLERANCE):
            size = f" has {max(pixel_m):.3g} m pixels and" if pixel_m else ""
            raise RSDetectorError(
                f"{surface.name}{size} is {wanted.max():,.0f} times too coarse for this model; the limit is "
                f"{MAX_UPSAMPLING}. Use finer imagery or a model made for it, or give a larger --resolution."
            )
        if np.abs(wanted - 1).max() <= _NATIVE_TOLERANCE:
            wanted = np.ones(2)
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

    @cached_property
    def stretch(self) -> Stretch | None:
        return fit_stretch(self.surface, self.bands, self.percentiles)

    @property
    def stretched(self) -> bool:
        return self.stretch is not None

    def read(self, x: int, y: int, width: int, height: int) -> Patch:
        """Any window, even one that reaches outside the view."""
        patch = Patch(
            np.full((height, width, len(self.bands)), PAD_VALUE, np.uint8), np.zeros((height, width), bool)
        )
        scale = np.tile(self.scale, 2)
        origin = np.array([x, y])
        limit = np.minimum((x + width, y + height), (self.width, self.height))
        for index in self.surface.rasters_in(np.divide((x, y, x + width, y + height), scale)):
            extent = self.surface.extents[index] * scale
            # A view pixel belongs to the raster that holds its centre.
            first = np.maximum(np.ceil(extent[:2] - 0.5), np.maximum(origin, 0)).astype(np.int64)
            last = np.minimum(np.ceil(extent[2:] - 0.5), limit).astype(np.int64)
            if (last > first).all():
                self._paint(patch, origin, self.surface.rasters[index], extent, first, last)
        return patch

    def _paint(
        self, patch: Patch, origin: Ints, raster: Raster, extent: Floats, first: Ints, last: Ints
    ) -> None:
        """Fill the view pixels from `first` up to `last` out of one raster, in reads of bounded size."""
        shown = extent[2:] - extent[:2]
        fine_enough = [n for n, size in enumerate(raster.level_sizes) if (size >= shown * 0.99).all()]
        level = max(fine_enough, default=0)
        step = raster.level_sizes[level] / shown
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
        values, valid = raster.read(window, self.bands, level, self.surface.alpha_band)
        if self.stretch is None:
            return values, valid
        if self.stretch.fill is not None:
            valid &= (values != self.stretch.fill).any(axis=0)
        return self.stretch.apply(values), valid
