"""Handing raster layers to a backend command, which reads all its rasters with one set of options."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qgis.core import QgsGeometry

from rs_detector_plugin.client.models import Card
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.pieces import Pieces
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.translation import tr


class Rasters:
    """Add each raster of a run, and then ask for the `options` that say how to read them."""

    def __init__(self, request: Request, card: Card | None, outline_only: bool = False) -> None:
        """With `outline_only`, no pixels are copied from a layer that only QGIS can read."""
        self._request, self._card, self._outline_only = request, card, outline_only
        self._copies = 0
        self._assigned_crs = ""
        # Each value that occurs, with the name of one raster that has it.
        self._crs: dict[str, str] = {}
        self._bands: dict[tuple[int, ...], str] = {}

    def add_layer(self, image: Image, needed: Callable[[Image], Sequence[QgsGeometry]]) -> list[str]:
        """The layer's own file or, if only QGIS can read it, a copy of any `needed` shapes."""
        card, source = self._card, image.source()
        bands = image.bands_for(card["bands"] if card else ("red", "green", "blue"))
        if source is not None:
            self._note(image.name, image.crs_text(), bool(image.assigned_crs()), bands)
            return [source]
        shapes = [shape for shape in needed(image) if shape.boundingBoxIntersects(image.extent)]
        if not shapes:
            return []
        self._note(image.name, image.crs_text(), False, bands)
        pieces = Pieces(image, shapes, self._request.number("RESOLUTION") or (card or {}).get("resolution_m"))
        self._copies += 1
        path = self._request.new_file("image.vrt" if self._copies == 1 else f"image{self._copies}.vrt")
        if self._outline_only:
            pieces.write_outline(path)
        else:
            pieces.write(path, self._request.feedback)
        return [str(path)]

    def add_file(self, source: str, crs: str, bands: Sequence[int]) -> list[str]:
        """A file that is no layer. An empty `crs` or `bands` means the file's own."""
        self._note(source, crs, bool(crs), bands)
        return [source]

    def _note(self, name: str, crs: str, is_assigned: bool, bands: Sequence[int]) -> None:
        self._assigned_crs = crs if is_assigned else self._assigned_crs
        self._crs.setdefault(crs, name)
        self._bands.setdefault(tuple(bands), name)

    def options(self) -> list[str]:
        """`--bands`, `--crs` and `--pixel-size`. Raises `PluginError` if no one value suits every raster."""
        if self._assigned_crs and len(self._crs) > 1:
            text = tr(
                "{0} and {1} are in different CRSs, and one of them has its CRS only in QGIS. Store that CRS "
                "in the file with Raster > Projections > Assign Projection, or work on them separately."
            )
            raise PluginError(text.format(*self._crs.values()))
        bands = self._request.text("BANDS").replace(" ", "")
        if not bands and len(self._bands) > 1:
            text = tr('{0} and {1} show different bands. Show the same bands in both, or fill in "Bands".')
            raise PluginError(text.format(*self._bands.values()))
        bands = bands or ",".join(map(str, next(iter(self._bands), ())))
        return [
            *(["--bands", bands] if bands else []),
            *(["--crs", self._assigned_crs] if self._assigned_crs else []),
            *self._request.options("PIXEL_SIZE"),
        ]
