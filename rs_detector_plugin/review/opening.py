"""Starting a review of some imagery, with or without detections."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.measuring import metres_per_unit, pixel_size
from rs_detector_plugin.layers.results import Summary
from rs_detector_plugin.layers.vectors import bounds_of, to_wkb
from rs_detector_plugin.translation import tr

_SAMPLES_ACROSS = 16
_WEB_PIXEL_M = 0.2
"""Stands in for the pixel size of a web layer until some objects give the cells their size."""


class Subject:
    """The imagery under review. Make it on the main thread: it adds a folder's images to the map."""

    def __init__(self, imagery: Imagery) -> None:
        self.imagery = imagery
        layers = imagery.shown_layers()
        if len(layers) > 1 and not all(layer.crs().isValid() for layer in layers):
            raise PluginError(
                tr("Images with no CRS all lie in one spot on the map. Review them one at a time.")
            )
        self.first = Image(layers[0])
        self.values = imagery.values()
        self._layer_ids = [layer.id() for layer in layers]

    def layers(self) -> list[QgsRasterLayer]:
        """Those of its layers that are still in the project."""
        return list(filter(None, map(QgsProject.instance().mapLayer, self._layer_ids)))

    def open(self, path: Path, geometry: str, feedback: QgsProcessingFeedback) -> Summary:
        """Open or make the result file, on any thread. `geometry` serves only a new file."""
        place = {"crs": self.first.crs_text(), "extent": bounds_of(self.first.extent)}
        return ask("review.start", feedback, path=path, images=self.values, geometry=geometry, **place)

    def crs_of(self, summary: Summary) -> QgsCoordinateReferenceSystem:
        """The result's CRS. That of a lone image is the image's own, as QGIS spells it."""
        is_lone = len(self._layer_ids) == 1 and len(summary["sources"]) < 2
        return self.first.crs if is_lone else QgsCoordinateReferenceSystem.fromWkt(summary["crs"])

    def footprints(self, crs: QgsCoordinateReferenceSystem) -> list[dict[str, Any]]:
        """Where each image lies in a CRS, as the request `review.cells` takes it."""
        footprints = []
        for layer in self.layers():
            extent, own = layer.extent(), pixel_size(layer)
            pixel = own[1] if own else _WEB_PIXEL_M / metres_per_unit(layer.crs(), extent.center())[1]
            outline = moved(QgsGeometry.fromRect(extent), layer.crs(), crs)
            if not outline.isEmpty():
                scale = outline.boundingBox().height() / extent.height()
                footprints.append({"wkb": to_wkb(outline), "pixel": pixel * scale})
        return footprints

    def shows(self, cell: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> bool:
        """Whether a cell holds any imagery, and not only nodata."""
        parts = ((layer, moved(cell, crs, layer.crs()).boundingBox()) for layer in self.layers())
        return any(
            _has_pixels(layer, box.intersect(layer.extent()))
            for layer, box in parts
            if box.intersects(layer.extent())
        )


def _has_pixels(layer: QgsRasterLayer, box: QgsRectangle) -> bool:
    """A web layer is not asked, since that would take a download."""
    if pixel_size(layer) is None:
        return True
    provider, bands = layer.dataProvider(), range(1, layer.bandCount() + 1)
    alpha = next((band for band in bands if provider.colorInterpretation(band) == gdal.GCI_AlphaBand), 0)
    block = provider.block(alpha or 1, box, _SAMPLES_ACROSS, _SAMPLES_ACROSS)
    return any(block.value(n) if alpha else not block.isNoData(n) for n in range(_SAMPLES_ACROSS**2))


def moved(
    shape: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsGeometry:
    """A shape in another CRS. It is empty if that CRS does not reach so far."""
    copy = QgsGeometry(shape)
    try:
        copy.transform(QgsCoordinateTransform(source, target, QgsProject.instance()))
    except QgsCsException:
        return QgsGeometry()
    return copy
