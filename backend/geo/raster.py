"""One raster file or URL: its header, and windows of its raw pixels."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from backend.errors import RSDetectorError
from backend.geo.datasets import borrow, gdal_reason, is_local_file, is_remote, without_secrets
from backend.geo.georef import UNREFERENCED, ControlPointGeoref, Georef, parse_crs
from backend.geometry.types import Bools, Pixels

_COLOURS = ("red", "green", "blue", "nir")
_SPECK_STEPS = (1, 2, 4)


@dataclass(frozen=True, eq=False)
class Raster:
    source: str
    address: str
    """The source as a full path, which still holds in another working folder or on a cluster's worker."""
    handle: object
    """Owns this raster's open datasets in the pool."""
    files: tuple[str, ...]
    """Every local file that GDAL reads for it: sidecars and the sources of a VRT too."""
    georef: Georef
    dtype: str
    tags: tuple[str, ...]
    """Each band's colour tag in lower case, such as "red", "alpha" or "undefined"."""
    nodata: float | None
    has_mask: bool
    palette: Pixels | None
    """(N, 4) red, green, blue and alpha, for a paletted raster."""
    level_sizes: tuple[tuple[int, int], ...]
    """Width and height at full resolution (level 0) and of each overview."""
    strip_bytes: int
    """The size of one row, where rows can only be decoded whole; 0 for a tiled file."""

    @property
    def is_striped(self) -> bool:
        return self.strip_bytes > 0

    @property
    def label(self) -> str:
        """The source as messages may show it."""
        return without_secrets(self.source)

    @property
    def name(self) -> str:
        return Path(self.label).name

    def read(
        self, window: Window, bands: tuple[int, ...], level: int = 0, alpha: int | None = None
    ) -> tuple[NDArray[Any], Bools]:
        """Values (bands, H, W) and their validity (H, W), in a window that lies inside `level`.

        A palette is expanded to the bands 1 to 3. `alpha` is the band that holds transparency, if any.
        """
        stored = [1] if self.palette is not None else list(bands)
        try:
            with borrow(self.address, self.handle, level - 1 if level else None) as dataset:
                values = dataset.read(stored, window=window, out_dtype=self.dtype)
                valid = np.ones(values.shape[1:], bool)
                if self.has_mask:
                    valid &= dataset.read_masks(1, window=window) > 0
                if alpha is not None:
                    valid &= dataset.read(alpha, window=window) > 0
                if self.nodata is not None:
                    is_nodata = (values == self.nodata).all(axis=0)
                    may_be_imagery = (
                        self.dtype == "uint8" and self.palette is None and self.nodata in (0, 255)
                    )
                    is_one_gap = is_nodata.all() and min(is_nodata.shape) > sum(_SPECK_STEPS)
                    if may_be_imagery and is_nodata.any() and not is_one_gap:
                        is_nodata = _without_specks(dataset, stored, window)
                    valid &= ~is_nodata
        except (RasterioError, CPLE_BaseError) as error:
            raise self._unreadable(window, level, error) from error
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        if self.palette is not None:
            colours = self.palette.T.take(values[0], axis=1, mode="clip")
            return colours[[band - 1 for band in bands]], valid & (colours[3] > 0)
        return values, valid

    def _unreadable(self, window: Window, level: int, error: Exception) -> RSDetectorError:
        factor = np.divide(self.level_sizes[0], self.level_sizes[level])
        first = np.array([window.col_off, window.row_off]) * factor
        last = first + np.array([window.width, window.height]) * factor
        x, y = self.georef.to_map((first + last) / 2)
        remedy = (
            "Check the connection, then run again with --resume."
            if is_remote(self.source)
            else "The file is damaged or incomplete: get a fresh copy."
        )
        return RSDetectorError(
            f"Cannot read {self.label} at columns {first[0]:.0f} to {last[0]:.0f}, rows {first[1]:.0f} to "
            f"{last[1]:.0f} (around x {x:.8g}, y {y:.8g}): {gdal_reason(error)}. {remedy}"
        )


def _without_specks(dataset: DatasetReader, bands: list[int], window: Window) -> Bools:
    """Nodata that fills a square of 8 px, or lies along the raster's edge.

    Where nodata is black or white, deep shadow and glare take its value here and there. Those are imagery,
    and painted grey they would look like the texture of an object.
    """
    reach = sum(_SPECK_STEPS)
    first = np.array([window.row_off, window.col_off]) - reach
    last = first + (window.height, window.width) + 2 * reach
    inner_first, inner_last = np.maximum(first, 0), np.minimum(last, dataset.shape)
    around = dataset.read(
        bands, window=Window.from_slices(*zip(inner_first.tolist(), inner_last.tolist(), strict=True))
    )
    padding = np.column_stack([inner_first - first, last - inner_last])
    mask = np.pad((around == dataset.nodata).all(axis=0), padding, constant_values=True)
    for combine in (np.logical_and, np.logical_or):  # erode, then dilate
        for step in _SPECK_STEPS:
            mask = combine(mask[step:], mask[:-step])
            mask = combine(mask[:, step:], mask[:, :-step])
    return np.asarray(mask)


def open_raster(source: str, crs: str | None = None, pixel_size: float | None = None) -> Raster:
    """Read the header of anything that GDAL opens. `crs` takes the place of the raster's own."""
    handle, label = object(), without_secrets(source)
    address = str(Path(source).absolute()) if is_local_file(source) else source
    try:
        with borrow(address, handle) as dataset:
            raster = _describe(dataset, source, address, handle, crs)
        if raster.georef.crs is None:
            raster.georef.stated_pixel_m = pixel_size
            raster.georef.__dict__.pop("pixel_size_m", None)
        return raster
    except (RasterioError, CPLE_BaseError) as error:
        if is_remote(source):
            problem = f"Cannot open {label}: {gdal_reason(error)}. Check the address and the connection."
        elif is_local_file(source):
            problem = (
                f"{label} is not a raster that GDAL can read ({gdal_reason(error)}). "
                "Give an image such as a GeoTIFF, or convert it to one."
            )
        else:
            problem = f"The raster {label} does not exist. Check the path."
        raise RSDetectorError(problem) from error


def _describe(dataset: DatasetReader, source: str, address: str, handle: object, crs: str | None) -> Raster:
    label = without_secrets(source)
    if not dataset.count:
        choices = without_secrets(", ".join(dataset.subdatasets[:5])) or "it lists none"
        raise RSDetectorError(f"{label} has no bands of its own. Name one of the rasters in it: {choices}.")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise RSDetectorError(f"{label} holds complex numbers. Convert it to amplitude first.")
    flags = dataset.mask_flag_enums[0]
    palette = None
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = np.array([colour for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
    sizes = [(dataset.width, dataset.height)]
    tags = _tags(dataset)  # first: rasterio would raise here an error that listing overviews left behind
    georef = _georef(dataset, label, crs)
    # The "overviews" of a plain JPEG are partial decodes and its thumbnail, which may be stale or padded.
    for overview in range(0 if dataset.driver == "JPEG" else len(dataset.overviews(1))):
        with borrow(address, handle, overview) as level:
            sizes.append((level.width, level.height))
    files = tuple(filter(is_local_file, dataset.files))
    strip_bytes = _strip_bytes(dataset)
    if dataset.driver == "VRT" and len(files) > 1:
        # A VRT costs what its sources do. One that cannot be opened is reported where it is read.
        with suppress(RasterioError), borrow(files[-1], handle) as inner:
            strip_bytes = _strip_bytes(inner)
    return Raster(
        source=source,
        address=address,
        handle=handle,
        files=files,
        georef=georef,
        dtype=np.result_type(*dataset.dtypes).name,
        tags=tags,
        nodata=dataset.nodata,
        has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
        palette=palette,
        level_sizes=tuple(sizes),
        strip_bytes=strip_bytes,
    )


def _strip_bytes(dataset: DatasetReader) -> int:
    if not dataset.count or dataset.block_shapes[0][1] < dataset.width:
        return 0
    return int(dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize)


def _tags(dataset: DatasetReader) -> tuple[str, ...]:
    """A band named "Red" is red, whatever colour the file format gave it by default."""
    names = [(description or "").strip().lower() for description in dataset.descriptions]
    if set(_COLOURS[:3]) <= set(names):
        return tuple(
            name if name in _COLOURS else "alpha" if tag == ColorInterp.alpha else "undefined"
            for name, tag in zip(names, dataset.colorinterp, strict=True)
        )
    return tuple(tag.name.lower() for tag in dataset.colorinterp)


def _georef(dataset: DatasetReader, label: str, assigned_crs: str | None) -> Georef:
    size = (dataset.width, dataset.height)
    has_grid = not dataset.transform.is_identity
    points, points_crs = dataset.gcps
    own_crs = points_crs if points and not has_grid else dataset.crs
    text = assigned_crs or (own_crs.to_wkt(version="WKT2_2019") if own_crs else None)
    crs = parse_crs(text) if text else None
    if has_grid:
        georef = Georef(dataset.transform, crs, size)
    elif points:
        if np.linalg.matrix_rank([(point.col, point.row, 1) for point in points]) < 3:
            raise RSDetectorError(
                f"The control points of {label} are too few or lie on one line. "
                "Georeference it with at least three points spread over the image."
            )
        georef = ControlPointGeoref(points, crs, size)
    elif dataset.tags(ns="RPC"):
        raise RSDetectorError(
            f"{label} is located only by RPCs, so its pixels are not on a map yet. "
            "Orthorectify it first, for example with gdalwarp -rpc and an elevation model."
        )
    else:
        return Georef(UNREFERENCED, None, size)
    if georef.transform.is_degenerate or not all(0 < side < np.inf for side in georef.pixel_size_m or ()):
        raise RSDetectorError(
            f"The coordinates of {label} are not a place in its CRS ({crs.name if crs else 'none'}). "
            "Repair its georeferencing, or name the right CRS with --crs."
        )
    return georef
