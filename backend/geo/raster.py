"""One raster file or URL: its header, and windows of its raw pixels."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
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
from backend.geo.band_names import band_tags
from backend.geo.changes import Stamp, is_watched, stamp
from backend.geo.datasets import (
    borrow,
    gdal_address,
    gdal_reason,
    interruptibly,
    is_local_file,
    is_remote,
    printable,
    without_secrets,
)
from backend.geo.decoded import SEQUENTIAL_DRIVERS, SequentialReader
from backend.geo.georef import UNREFERENCED, ControlPointGeoref, Georef, parse_crs
from backend.geometry.types import Bools, Ints, Pixels

MAX_BLOCK_BYTES = 2**31
_SPECK_PX = 8
_DATE_TAGS = ("ACQUISITIONDATETIME", "ACQUISITION_DATE", "TIFFTAG_DATETIME")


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
    """What each band holds, by its name or colour tag, such as "red", "alpha" or "undefined"."""
    nodata: float | None
    has_mask: bool
    palette: Pixels | None
    """(N, 4) red, green, blue and alpha, for a paletted raster."""
    level_sizes: tuple[tuple[int, int], ...]
    """Width and height at full resolution (level 0) and of each overview."""
    strip_bytes: int
    """The size of one row, where rows can only be decoded whole; 0 for a tiled file."""
    block_shape: tuple[int, int]
    """The rows and columns that GDAL decodes at once."""
    driver: str
    is_remote: bool
    """Whether it, or a source of it, is on a server."""
    parts: Ints | None
    """(N, 4): x1, y1, x2, y2 of each source of a VRT. Nothing lies outside them."""
    date: str | None
    """The day on which it was taken or made, if its metadata says."""
    stamps: dict[str, Stamp]
    """The state of its files when it was opened."""
    sequential: SequentialReader | None
    """For a format that can only be decoded from the top."""

    @property
    def is_grey(self) -> bool:
        """Whether it has one band of imagery."""
        return self.palette is None and len(self.tags) - ("alpha" in self.tags) == 1

    @property
    def is_placed(self) -> bool:
        """Whether its pixels have map coordinates."""
        return bool(self.georef.transform != UNREFERENCED)

    @property
    def is_striped(self) -> bool:
        return self.strip_bytes > 0

    @property
    def label(self) -> str:
        """The source as messages may show it."""
        return printable(without_secrets(self.source))

    @property
    def name(self) -> str:
        return Path(self.label).name

    def read(
        self, window: Window, bands: tuple[int, ...], level: int = 0, alpha: int | None = None
    ) -> tuple[NDArray[Any], Bools]:
        """Values (bands, H, W) and their validity (H, W), in a window that lies inside `level`.

        A palette is expanded to the bands 1 to 3. `alpha` is the band that holds transparency, if any.
        """
        work = partial(
            self._read_stored, window, [1] if self.palette is not None else list(bands), level, alpha
        )
        try:
            values, valid = interruptibly(work) if self.is_remote else work()
        except (RasterioError, CPLE_BaseError) as error:
            self.check_unchanged()
            raise self._unreadable(window, level, error) from error
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        if self.palette is not None:
            colours = self.palette.T.take(values[0], axis=1, mode="clip")
            return colours[[band - 1 for band in bands]], valid & (colours[3] > 0)
        return values, valid

    def _read_stored(
        self, window: Window, bands: list[int], level: int, alpha: int | None
    ) -> tuple[NDArray[Any], Bools]:
        with borrow(self.address, self.handle, level - 1 if level else None) as dataset:

            def read(bands: list[int], window: Window) -> NDArray[Any]:
                if self.sequential and not level:
                    return self.sequential.read(dataset, bands, window)
                return np.asarray(dataset.read(bands, window=window, out_dtype=self.dtype))

            values = read(bands, window)
            valid = np.ones(values.shape[1:], bool)
            if self.has_mask:
                valid &= dataset.read_masks(1, window=window) > 0
            if alpha is not None:
                valid &= read([alpha], window)[0] > 0
            if self.nodata is not None:
                is_nodata = (values == self.nodata).all(axis=0)
                may_be_imagery = self.dtype == "uint8" and self.palette is None and self.nodata in (0, 255)
                is_one_gap = is_nodata.all() and min(is_nodata.shape) >= _SPECK_PX
                if may_be_imagery and is_nodata.any() and not is_one_gap:
                    around, padding = _widened(window, dataset.shape)
                    is_nodata = (read(bands, around) == self.nodata).all(axis=0)
                    is_nodata = _without_specks(np.pad(is_nodata, padding, constant_values=True))
                valid &= ~is_nodata
        return values, valid

    def block_bytes(self, window: Window) -> int:
        """What the blocks under a window take in GDAL's cache."""
        blocks = math.prod(map(len, _blocks_under(window, self.block_shape)))
        return blocks * math.prod(self.block_shape) * len(self.tags) * np.dtype(self.dtype).itemsize

    def is_unwritten(self, window: Window, level: int) -> bool:
        """Whether a sparse GeoTIFF stores none of the blocks under a window. This reads no pixels."""
        if self.driver != "GTiff" or self.is_remote:
            return False
        with borrow(self.address, self.handle, level - 1 if level else None) as dataset:
            rows, columns = _blocks_under(window, dataset.block_shapes[0])
            return not any(
                dataset.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", 1) for y in rows for x in columns
            )

    def check_unchanged(self) -> None:
        """Raise `RSDetectorError` if a file of this raster has changed since it was opened."""
        for file, then in self.stamps.items():
            now = interruptibly(partial(stamp, file)) if is_remote(file) else stamp(file)
            # A server that does not answer has not said that anything changed.
            if now != then and (not is_remote(file) or (now and then)):
                raise RSDetectorError(
                    f"{without_secrets(file)} was {'changed' if now else 'removed'} while it was being "
                    "read, so the result cannot be trusted. Start again when no program is writing it."
                )

    def _unreadable(self, window: Window, level: int, error: Exception) -> RSDetectorError:
        factor = np.divide(self.level_sizes[0], self.level_sizes[level])
        first = np.array([window.col_off, window.row_off]) * factor
        last = first + np.array([window.width, window.height]) * factor
        x, y = self.georef.to_map((first + last) / 2)
        remedy = (
            "Check the connection, then run again with --resume."
            if self.is_remote
            else "A file that this VRT refers to is missing: put it back, or build the VRT again."
            if self.driver == "VRT" and re.search("No such file|does not exist", gdal_reason(error))
            else "The file is damaged or incomplete: get a fresh copy."
        )
        return RSDetectorError(
            f"Cannot read {self.label} at columns {first[0]:.0f} to {last[0]:.0f}, rows {first[1]:.0f} to "
            f"{last[1]:.0f} (around x {x:.8g}, y {y:.8g}): {gdal_reason(error)}. {remedy}"
        )


def _blocks_under(window: Window, block_shape: tuple[int, int]) -> list[range]:
    """Their rows and their columns."""
    spans = zip(window.toranges(), block_shape, strict=True)
    return [range(start // side, (stop - 1) // side + 1) for (start, stop), side in spans]


def _widened(window: Window, shape: tuple[int, int]) -> tuple[Window, Ints]:
    """The window with the rim that `_without_specks` needs, and how much of that lies outside the raster."""
    reach = _SPECK_PX - 1
    first = np.array([window.row_off, window.col_off]) - reach
    last = first + (window.height, window.width) + 2 * reach
    inner_first, inner_last = np.maximum(first, 0), np.minimum(last, shape)
    inner = Window.from_slices(*zip(inner_first.tolist(), inner_last.tolist(), strict=True))
    return inner, np.column_stack([inner_first - first, last - inner_last])


def _without_specks(mask: Bools) -> Bools:
    """The nodata that fills a square of 8 px, inside the rim of `mask`.

    Where nodata is black or white, deep shadow and glare take its value here and there. Those are imagery,
    and painted grey they would look like the texture of an object. This is a morphological opening, by shifts
    that double: it runs on most tiles of such a raster, and SciPy's takes many times as long.
    """
    for combine in (np.logical_and, np.logical_or):
        for step in (1, 2, 4):
            mask = combine(mask[step:], mask[:-step])
            mask = combine(mask[:, step:], mask[:, :-step])
    return mask


def open_raster(source: str, crs: str | None = None, pixel_size: float | None = None) -> Raster:
    """Read the header of anything that GDAL opens.

    Args:
        source: A path, a URL or the name of a subdataset.
        crs: Takes the place of the raster's own.
        pixel_size: The size of a pixel in metres, which is used if the raster has no CRS.

    Raises:
        RSDetectorError: It cannot be opened, or holds nothing that can be searched.
    """
    handle, address = object(), gdal_address(source) if is_local_file(source) else printable(source)

    def work() -> Raster:
        with borrow(address, handle) as dataset:
            return _describe(dataset, source, address, handle, crs, pixel_size)

    try:
        return interruptibly(work) if is_remote(address) or address.lower().endswith(".vrt") else work()
    except (RasterioError, CPLE_BaseError) as error:
        raise RSDetectorError(_why_not_open(source, gdal_reason(error))) from error
    except UnicodeDecodeError as error:
        raise RSDetectorError(
            f"{printable(without_secrets(source))} has names or metadata that are not UTF-8. "
            "Convert it to a GeoTIFF or, if it is a VRT, rename its sources and build it again."
        ) from error


def _why_not_open(source: str, reason: str) -> str:
    label = printable(without_secrets(source))
    if is_remote(source):
        return f"Cannot open {label}: {reason}. Check the address and the connection."
    if not is_local_file(source):
        if re.match(r"/vsi|\w{2,}:", source):
            return f"Cannot open {label}: {reason}. Check the name of the file and of the raster in it."
        return f"The raster {label} does not exist. Check the path."
    if Path(source).is_dir():
        return f"The folder {label} holds no images. Name a folder of files such as GeoTIFFs, or one raster."
    try:
        with Path(source).open("rb") as file:
            if not file.read(1):
                return f"{label} is empty. Get a fresh copy."
    except OSError as error:
        return f"Cannot read {label}: {error.strerror}. Check its permissions, and that it is not locked."
    if Path(source).suffix.lower() in (".ecw", ".sid"):
        return f"{label} is in a format that needs its maker's own reader. Export it from QGIS as a GeoTIFF."
    remedy = (
        "Give an image such as a GeoTIFF, or convert it to one."
        if "not recognized" in reason
        else "The file is damaged or incomplete: get a fresh copy."
    )
    return f"{label} is not a raster that GDAL can read ({reason}). {remedy}"


def _describe(
    dataset: DatasetReader,
    source: str,
    address: str,
    handle: object,
    crs: str | None,
    pixel_size: float | None,
) -> Raster:
    label = printable(without_secrets(source))
    _check_layout(dataset, label)
    flags = dataset.mask_flag_enums[0]
    palette = None
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = np.array([colour for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
    sizes = [(dataset.width, dataset.height)]
    # These come first: rasterio would raise here an error that listing overviews left behind.
    tags, metadata = band_tags(dataset), dataset.tags()
    parts = _vrt_parts(dataset) if dataset.driver == "VRT" else None
    georef = _georef(dataset, label, crs, pixel_size)
    # The "overviews" of a plain JPEG are partial decodes and its thumbnail, which may be stale or padded.
    for overview in range(0 if dataset.driver == "JPEG" else len(dataset.overviews(1))):
        with borrow(address, handle, overview) as level:
            sizes.append((level.width, level.height))
    listed = dataset.files
    files = tuple(filter(is_local_file, listed))
    strip_bytes, driver = _strip_bytes(dataset), dataset.driver
    if dataset.driver == "VRT" and len(files) > 1:
        # A VRT costs what its sources do. One that cannot be opened is reported where it is read.
        with suppress(RasterioError), borrow(files[-1], handle) as inner:
            strip_bytes, driver = _strip_bytes(inner), inner.driver
    dtype = np.result_type(*dataset.dtypes).name
    is_sequential = driver in SEQUENTIAL_DRIVERS and (parts is not None or dataset.driver != "VRT")
    boxes = np.array([(0, 0, *sizes[0])]) if parts is None else parts
    watched = [address] if is_remote(address) else [os.path.abspath(f) for f in files if is_watched(f)]  # noqa: PTH100
    return Raster(
        source=source,
        address=address,
        handle=handle,
        files=files,
        georef=georef,
        dtype=dtype,
        tags=tags,
        nodata=dataset.nodata,
        has_mask=MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags,
        palette=palette,
        level_sizes=tuple(sizes),
        strip_bytes=strip_bytes,
        block_shape=dataset.block_shapes[0],
        driver=dataset.driver,
        is_remote=any(map(is_remote, [address, *listed])),
        parts=parts,
        date=next((metadata[tag][:10] for tag in _DATE_TAGS if tag in metadata), None),
        stamps={file: stamp(file) for file in watched},
        sequential=SequentialReader(boxes, dtype) if is_sequential else None,
    )


def _check_layout(dataset: DatasetReader, label: str) -> None:
    if not dataset.count:
        choices = without_secrets(", ".join(dataset.subdatasets[:5])) or "it lists none"
        raise RSDetectorError(f"{label} has no bands of its own. Name one of the rasters in it: {choices}.")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise RSDetectorError(f"{label} holds complex numbers. Convert it to amplitude first.")
    if (
        math.prod(dataset.block_shapes[0]) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        > MAX_BLOCK_BYTES
    ):
        raise RSDetectorError(
            f"{label} is stored in blocks of over {MAX_BLOCK_BYTES // 2**30} GiB, which is the limit. "
            "Convert it to a tiled GeoTIFF, for example with gdal_translate -co TILED=YES."
        )


def _strip_bytes(dataset: DatasetReader) -> int:
    if not dataset.count or dataset.block_shapes[0][1] < dataset.width:
        return 0
    return int(dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize)


def _vrt_parts(dataset: DatasetReader) -> Ints | None:
    """None unless the VRT only places sources. The text is GDAL's own, and too long to parse as a tree."""
    text = dataset.tags(ns="xml:VRT").get("xml:VRT", "")
    rectangles = re.findall(r'<DstRect xOff="(.*?)" yOff="(.*?)" xSize="(.*?)" ySize="(.*?)"', text)
    if not text or "subClass=" in text or len(rectangles) != len(re.findall(r"<\w+Source\b", text)):
        return None
    boxes = np.array(list(dict.fromkeys(rectangles)), np.float64).reshape(-1, 4)
    boxes = np.hstack([np.floor(boxes[:, :2] + 1e-3), np.ceil(boxes[:, :2] + boxes[:, 2:] - 1e-3)])
    parts: Ints = boxes.clip(0, (dataset.width, dataset.height) * 2).astype(np.int64)
    return parts[(parts[:, 2:] > parts[:, :2]).all(axis=1)]


def _georef(dataset: DatasetReader, label: str, assigned_crs: str | None, pixel_size: float | None) -> Georef:
    size = (dataset.width, dataset.height)
    has_grid = not dataset.transform.is_identity
    points, points_crs = dataset.gcps
    own_crs = points_crs if points and not has_grid else dataset.crs
    text = assigned_crs or (own_crs.to_wkt(version="WKT2_2019") if own_crs else None)
    crs = parse_crs(text) if text else None
    if has_grid:
        georef = Georef(dataset.transform, crs, size, pixel_size)
    elif points:
        if np.linalg.matrix_rank([(point.col, point.row, 1) for point in points]) < 3:
            raise RSDetectorError(
                f"The control points of {label} are too few or lie on one line. "
                "Georeference it with at least three points spread over the image."
            )
        georef = ControlPointGeoref(points, crs, size, pixel_size)
    elif dataset.tags(ns="RPC"):
        raise RSDetectorError(
            f"{label} is located only by RPCs, so its pixels are not on a map yet. "
            "Orthorectify it first, for example with gdalwarp -rpc and an elevation model."
        )
    else:
        return Georef(UNREFERENCED, None, size, pixel_size)
    is_finite = np.isfinite(tuple(georef.transform)).all() and not georef.transform.is_degenerate
    if not is_finite or not all(0 < side < np.inf for side in georef.pixel_size_m or ()):
        raise RSDetectorError(
            f"The coordinates of {label} are not a place in its CRS ({crs.name if crs else 'none'}). "
            "Repair its georeferencing, or name the right CRS with --crs."
        )
    return georef
