"""A raster layer as the backend needs to know it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMultiBandColorRenderer,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)

from rs_detector_plugin.layers.measuring import pixel_size
from rs_detector_plugin.runtime.secrets import redact

# Drivers that rasterio's wheels have on every platform. QGIS reads the rest, such as ECW and MrSID.
_BACKEND_DRIVERS = frozenset({"BMP", "EHdr", "ENVI", "GIF", "GPKG", "GTiff", "HFA", "JPEG", "PNG", "VRT"})
_RGB = ["red", "green", "blue"]
_MAX_UNTAGGED_BANDS = 4
_MAX_VRT_DEPTH = 4
_DIGESTED_BYTES = 2**20


class Image:
    """A snapshot of a raster layer. Take it on the main thread, and then use it on any."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        provider = layer.dataProvider()
        self.id, self.name = layer.id(), layer.name()
        self.crs = layer.crs()
        self.extent = layer.extent()
        self.pixel_size = pixel_size(layer)
        self.provider = provider.clone()
        self.shown_bands = _shown_bands(layer)
        self.colours = [provider.colorInterpretation(band) for band in range(1, layer.bandCount() + 1)]
        """GDAL's colour tag of each band."""
        self._source = layer.source() if layer.providerType() == "gdal" else ""
        self._own_crs = provider.crs()
        self._layer_source = layer.source()

    def source(self) -> str | None:
        """What the backend can open itself, or None if only QGIS can read the pixels."""
        source = self._source
        if not source or redact(source) != source or "authcfg=" in source or not _backend_reads(source):
            return None
        return str(Path(source).absolute()) if Path(source).exists() else source

    def digest(self) -> str:
        """What a result file knows this imagery by, where only QGIS can read it."""
        return digest_of(self._layer_source)

    def value(self) -> dict[str, str | None]:
        """The image as the backend's requests take it."""
        source = self.source()
        known = {"source": source} if source else {"digest": self.digest()}
        return {"name": self.name, "crs": self.assigned_crs(), "layer_id": self.id, **known}

    def assigned_crs(self) -> str:
        """The CRS that the user gave the layer in QGIS, or "" if it has the file's own."""
        return "" if self.crs == self._own_crs else self.crs_text()

    def crs_text(self) -> str:
        """The layer's CRS as the backend takes it, or "" if it has none."""
        return crs_text(self.crs)

    def bands_for(self, roles: Sequence[str]) -> list[int]:
        """The bands that the layer shows, where they say more than the file's tags. Else none.

        A false-colour view of a file with proper tags must not reach a model that expects true colour.
        """
        shown, count = self.shown_bands, len(self.colours)
        if list(roles) != _RGB or count == 1 or not shown:
            return []
        wanted = (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand)
        if all(colour in self.colours for colour in wanted):
            tagged = {self.colours.index(colour) + 1 for colour in wanted}
            return shown if set(shown) == tagged and shown != [1, 2, 3] else []
        is_plain = shown == [1, 2, 3] or len(set(shown)) == 1
        return [] if is_plain and count <= _MAX_UNTAGGED_BANDS else shown


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    """A CRS as the backend takes it, or "" for none."""
    if not crs.isValid():
        return ""
    is_public = crs.authid().startswith("EPSG:")
    return crs.authid() if is_public else crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT2_2019)


def digest_of(source: str) -> str:
    """A file is known by its size and its middle bytes, wherever it lies, and a service by its address."""
    content = source.encode(errors="replace")
    if os.path.isfile(source):  # noqa: PTH113 (`Path.is_file` raises for a long address)
        with Path(source).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _DIGESTED_BYTES, 0) // 2)
            content = str(size).encode() + file.read(_DIGESTED_BYTES)
    return hashlib.sha256(content).hexdigest()[:32]


def _shown_bands(layer: QgsRasterLayer) -> list[int]:
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = [renderer.redBand(), renderer.greenBand(), renderer.blueBand()]
        return bands if min(bands) > 0 else []
    return list(renderer.usesBands()) * 3 if isinstance(renderer, QgsSingleBandGrayRenderer) else []


def _backend_reads(source: str, depth: int = 0) -> bool:
    if "/vsimem/" in source or source.startswith("<") or depth > _MAX_VRT_DEPTH:
        return False
    if source.startswith(("/vsi", "http:", "https:")) and not source.startswith("/vsizip/"):
        # Cloud credentials may live only in QGIS, and other remote formats cannot be told by their name.
        return source.startswith(("/vsicurl/", "http")) and source.lower().endswith((".tif", ".tiff"))
    try:
        driver = gdal.IdentifyDriver(source)
        if driver is not None and driver.ShortName == "VRT":
            parts = (gdal.Open(source).GetFileList() or [])[1:]
            return all(_backend_reads(part, depth + 1) for part in parts)
    except (RuntimeError, AttributeError):
        return False
    return driver is not None and (driver.ShortName in _BACKEND_DRIVERS or driver.ShortName.startswith("JP2"))
