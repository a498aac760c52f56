"""Copying imagery that only QGIS can read (XYZ, WMS, WMTS, ECW...) into GeoTIFF pieces, under one VRT."""

from __future__ import annotations

import itertools
import math
import shutil
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.translation import tr

PIECE_PX = 1024
MAX_PIECES = 4000
MARGIN_PX = 128
"""Read around the area, so that objects on its edge are seen whole."""

_PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)
_GDAL_TYPES = {
    Qgis.DataType.Byte: gdal.GDT_Byte,
    Qgis.DataType.UInt16: gdal.GDT_UInt16,
    Qgis.DataType.Int16: gdal.GDT_Int16,
    Qgis.DataType.UInt32: gdal.GDT_UInt32,
    Qgis.DataType.Int32: gdal.GDT_Int32,
    Qgis.DataType.Float32: gdal.GDT_Float32,
    Qgis.DataType.Float64: gdal.GDT_Float64,
}
_RGBA = [gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand, gdal.GCI_AlphaBand]
_COARSE_FACTOR = 2
_WEB_READERS = 3
"""Pieces that are fetched at once. For each, QGIS makes up to six requests at a time."""
_SPARE_PIECES = 100
"""How many a growing copy keeps beyond those that it was last asked for."""


class Pieces:
    """The pieces of an image that cover some shapes, given in its CRS. Planning them reads no pixel.

    A window is (left, top, right, bottom), in pixels from the top left corner of the image's extent.
    """

    def __init__(self, image: Image, shapes: Sequence[QgsGeometry], resolution_m: float | None) -> None:
        self._image = image
        self._is_picture = image.provider.dataType(1) in _PICTURES
        if not self._is_picture and image.provider.dataType(1) not in _GDAL_TYPES:
            raise PluginError(
                tr("The pixel type of {0} is not supported. Save it as a GeoTIFF.").format(image.name)
            )
        bounds = QgsGeometry.collectGeometry(
            [QgsGeometry.fromRect(s.boundingBox()) for s in shapes]
        ).boundingBox()
        self._metres = metres_per_unit(image.crs, bounds.center())
        self._step = self._choose_step(resolution_m)
        self._bounds = self._window(bounds)
        self._windows = self._cover(shapes)

    def _choose_step(self, resolution_m: float | None) -> tuple[float, float]:
        own = self._image.pixel_size
        if own is not None:
            # The backend resamples better than a provider, so leave it the last factor of two.
            factor = max(1, int((resolution_m or 0) / (own[0] * self._metres[0]) / 2))
            return own[0] * factor, own[1] * factor
        if not resolution_m:
            raise PluginError(
                tr(
                    "{0} has no resolution of its own, nor has the model. Set Resolution under Advanced."
                ).format(self._image.name)
            )
        return resolution_m / self._metres[0], resolution_m / self._metres[1]

    def _window(self, box: QgsRectangle) -> tuple[int, int, int, int]:
        extent, (x, y) = self._image.extent, self._step
        return (
            max(0, math.floor((box.xMinimum() - extent.xMinimum()) / x) - MARGIN_PX),
            max(0, math.floor((extent.yMaximum() - box.yMaximum()) / y) - MARGIN_PX),
            min(round(extent.width() / x), math.ceil((box.xMaximum() - extent.xMinimum()) / x) + MARGIN_PX),
            min(round(extent.height() / y), math.ceil((extent.yMaximum() - box.yMinimum()) / y) + MARGIN_PX),
        )

    def _rectangle(self, window: Sequence[int]) -> QgsRectangle:
        west, north, (x, y) = self._image.extent.xMinimum(), self._image.extent.yMaximum(), self._step
        return QgsRectangle(
            west + window[0] * x, north - window[3] * y, west + window[2] * x, north - window[1] * y
        )

    def _cover(self, shapes: Sequence[QgsGeometry]) -> list[tuple[int, ...]]:
        first_x, first_y, last_x, last_y = self._bounds
        windows: set[tuple[int, ...]] = set()
        for shape in shapes:
            left, top, right, bottom = self._window(shape.boundingBox())
            xs = range(left - (left - first_x) % PIECE_PX, right, PIECE_PX)
            ys = range(top - (top - first_y) % PIECE_PX, bottom, PIECE_PX)
            if len(xs) * len(ys) > 25 * MAX_PIECES:
                raise self._too_large()
            for x, y in itertools.product(xs, ys):
                window = (x, y, min(x + PIECE_PX, last_x), min(y + PIECE_PX, last_y))
                near = self._rectangle(window).buffered(MARGIN_PX * self._step[0])
                if window not in windows and shape.intersects(near):
                    windows.add(window)
                if len(windows) > MAX_PIECES:
                    raise self._too_large()
        if not windows:
            raise PluginError(tr("The area lies outside {0}. Choose another area.").format(self._image.name))
        return sorted(windows)

    def _too_large(self) -> PluginError:
        limit = MAX_PIECES * PIECE_PX**2 * math.prod(self._step) * math.prod(self._metres) / 1e6
        return PluginError(
            tr(
                "The area is too large to read from {0}: the limit is {1:.0f} km² at this resolution. "
                "Zoom in and choose the current view, or choose polygons."
            ).format(self._image.name, limit)
        )

    def write_outline(self, path: Path) -> None:
        """A VRT of one blank pixel, stretched over all the pieces. That is enough for a time estimate."""
        left, top, right, bottom = self._bounds
        blank = path.with_suffix(".tif")
        self._create("GTiff", blank, (left, top, left + 1, top + 1), []).FlushCache()
        box = self._rectangle(self._bounds)
        corners = [box.xMinimum(), box.yMaximum(), box.xMaximum(), box.yMinimum()]
        gdal.Translate(str(path), str(blank), width=right - left, height=bottom - top, outputBounds=corners)

    def write(self, path: Path, feedback: QgsProcessingFeedback) -> None:
        """Write the VRT at `path`, and the pieces beside it."""
        pieces = [path.with_name(f"{path.stem}-{number}.tif") for number in range(len(self._windows))]
        self._read(pieces, feedback)
        self._join(path, pieces)

    def _read(self, pieces: Sequence[Path], feedback: QgsProcessingFeedback) -> None:
        """Write each window to its file."""
        self._check(pieces[0].parent, feedback)
        feedback.setProgressText(tr("Reading {0}").format(self._image.name))
        jobs, done, stop = list(zip(pieces, self._windows)), itertools.count(1), threading.Event()

        def read(run: Sequence[tuple[Path, Sequence[int]]], provider: Any) -> tuple[int, list[str]]:
            reading, blank_px = QgsRasterBlockFeedback(), 0
            feedback.canceled.connect(reading.cancel, Qt.ConnectionType.DirectConnection)
            try:
                for piece, window in run:
                    if not feedback.isCanceled() and not stop.is_set():
                        blank_px += self._write_piece(provider, piece, window, reading)
                        feedback.setProgress(100 * next(done) / len(jobs))
            except BaseException:
                stop.set()
                raise
            return blank_px, reading.errors()

        # Each reader gets pieces that lie together, since neighbours share the tiles along their edge.
        length = math.ceil(len(jobs) / (1 if self._image.pixel_size else _WEB_READERS))
        runs = [jobs[first : first + length] for first in range(0, len(jobs), length)]
        providers = [self._image.provider.clone() for _ in runs[1:]]
        with ThreadPoolExecutor() as pool:
            others = pool.map(read, runs[1:], providers)
            blanks, errors = zip(read(runs[0], self._image.provider), *others)
        if feedback.isCanceled():
            raise Cancelled
        self._report_gaps(sum(blanks), [error for some in errors for error in some], feedback)

    def _join(self, path: Path, pieces: Sequence[Path]) -> None:
        mosaic = gdal.BuildVRT(str(path), [str(piece) for piece in pieces])
        if mosaic is None or len(mosaic.GetFileList()) < len(pieces):
            raise PluginError(tr("Cannot write {0}: {1}.").format(path, gdal.GetLastErrorMsg()))
        # The pieces differ with the area, so the result file knows the imagery by its layer.
        mosaic.SetMetadataItem("RS_DETECTOR_IMAGERY", self._image.digest())
        mosaic.SetMetadataItem("RS_DETECTOR_IMAGERY_NAME", self._image.name)
        mosaic.FlushCache()

    def _pixel_count(self) -> int:
        return sum((right - left) * (bottom - top) for left, top, right, bottom in self._windows)

    def _check(self, folder: Path, feedback: QgsProcessingFeedback) -> None:
        provider = self._image.provider
        size = self._pixel_count() * provider.bandCount() * provider.dataTypeSize(1)
        if size > shutil.disk_usage(folder).free:
            text = tr("Reading this area takes {0} MB in {1}. Free some space, or choose a smaller area.")
            raise PluginError(text.format(size // 10**6, folder))
        finest = min(provider.nativeResolutions(), default=0)
        if self._image.pixel_size is None and finest > _COARSE_FACTOR * self._step[0]:
            text = tr("The finest tiles of {0} have {1:.2f} m pixels, and the model needs {2:.2f} m.")
            metres = self._metres[0]
            feedback.pushWarning(text.format(self._image.name, finest * metres, self._step[0] * metres))

    def _report_gaps(self, blank_px: int, errors: Sequence[str], feedback: QgsProcessingFeedback) -> None:
        """A provider paints a failed tile as transparent, so a gap is the only sign of one."""
        cause = redact(" ".join(errors[:1]))
        if blank_px == self._pixel_count():
            text = tr(
                "{0} gave no imagery here. Check the connection, and that the layer draws when zoomed in."
            )
            raise PluginError(f"{text.format(self._image.name)} {cause}".strip())
        if blank_px or errors:
            text = tr("{0} gave no imagery for {1:.1f}% of the area, so nothing is found there.")
            feedback.pushWarning(
                f"{text.format(self._image.name, 100 * blank_px / self._pixel_count())} {cause}"
            )

    def _create(self, driver: str, path: Path, window: Sequence[int], options: list[str]) -> Any:
        provider, box = self._image.provider, self._rectangle(window)
        colours = _RGBA if self._is_picture else self._image.colours
        kind = gdal.GDT_Byte if self._is_picture else _GDAL_TYPES[provider.dataType(1)]
        width, height = window[2] - window[0], window[3] - window[1]
        dataset = gdal.GetDriverByName(driver).Create(str(path), width, height, len(colours), kind, options)
        if dataset is None:
            raise PluginError(tr("Cannot write {0}: {1}.").format(path, gdal.GetLastErrorMsg()))
        dataset.SetGeoTransform([box.xMinimum(), self._step[0], 0, box.yMaximum(), 0, -self._step[1]])
        if self._image.crs.isValid():
            dataset.SetProjection(self._image.crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT2_2019))
        for number, colour in enumerate(colours, 1):
            band = dataset.GetRasterBand(number)
            if colour == gdal.GCI_PaletteIndex:
                band.SetColorTable(self._palette())
            elif int(colour) in (*_RGBA, gdal.GCI_GrayIndex):
                band.SetColorInterpretation(int(colour))
            if not self._is_picture and provider.sourceHasNoDataValue(number):
                band.SetNoDataValue(provider.sourceNoDataValue(number))
        return dataset

    def _palette(self) -> Any:
        table = gdal.ColorTable()
        for item in self._image.provider.colorTable(1):
            table.SetColorEntry(int(item.value), item.color.getRgb())
        return table

    def _write_piece(
        self, provider: Any, path: Path, window: Sequence[int], reading: QgsRasterBlockFeedback
    ) -> int:
        """Returns the number of transparent pixels."""
        colour_model = "PHOTOMETRIC=RGB" if self._is_picture else "INTERLEAVE=BAND"
        dataset = self._create("GTiff", path, window, ["TILED=YES", colour_model])
        size = (dataset.RasterXSize, dataset.RasterYSize)
        for number in range(1, provider.bandCount() + 1):
            block = provider.block(number, self._rectangle(window), *size, reading)
            if reading.isCanceled():
                return 0
            if block is None or not block.isValid():
                raise PluginError(
                    tr("QGIS cannot read {0}. Check that the layer draws.").format(self._image.name)
                )
            pixels = bytes(block.data())
            if self._is_picture:  # Qt's ARGB32 lies in memory as blue, green, red, alpha.
                layout = {"buf_pixel_space": 4, "buf_line_space": 4 * size[0], "buf_band_space": 1}
                dataset.WriteRaster(0, 0, *size, pixels, band_list=[3, 2, 1, 4], **layout)
                return pixels[3::4].count(0)
            dataset.GetRasterBand(number).WriteRaster(
                0, 0, *size, pixels, buf_type=_GDAL_TYPES[block.dataType()]
            )
        return 0


class GrowingCopy(Pieces):
    """A copy of the parts of an image that the user has visited. No piece is read twice while it is kept."""

    def __init__(self, image: Image, near: QgsGeometry, resolution_m: float, folder: Path) -> None:
        super().__init__(image, [near], resolution_m)
        self._bounds = self._window(image.extent)
        self._folder, self._numbers = folder, itertools.count()
        self._kept: dict[tuple[int, ...], Path] = {}
        """The one that was needed longest ago comes first."""
        self._mosaic = folder

    def cover(self, shapes: Sequence[QgsGeometry], feedback: QgsProcessingFeedback) -> Path:
        """A VRT that covers the shapes. It is the last one again, unless more pieces had to be read."""
        needed = self._cover(shapes)
        self._windows = [window for window in needed if window not in self._kept]
        if self._windows:
            pieces = [self._folder / f"{next(self._numbers)}.tif" for _ in self._windows]
            self._read(pieces, feedback)
            self._kept.update(zip(self._windows, pieces))
        self._kept.update([(window, self._kept.pop(window)) for window in needed])
        if self._windows:
            for window in list(self._kept)[: -len(needed) - _SPARE_PIECES]:
                with suppress(OSError):  # The backend may have it open. QGIS clears the folder as it exits.
                    self._kept.pop(window).unlink()
            self._mosaic = self._folder / f"{next(self._numbers)}.vrt"
            self._join(self._mosaic, list(self._kept.values()))
        return self._mosaic
