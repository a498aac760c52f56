"""Where to detect: the whole image, the view, or polygons."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsCsException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QVBoxLayout, QWidget

from rs_detector_plugin.client.models import Card
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.measuring import metres_per_unit, pixel_size
from rs_detector_plugin.translation import tr

_PREVIEW_PX = 1024


class AreaPicker(QWidget):
    """A choice of area, with a list of polygon layers where one is needed."""

    changed = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.mode = widgets.choices(
            (tr("Whole image"), "image"),
            (tr("Current view"), "view"),
            (tr("Polygons"), "polygons"),
            (tr("Selected polygons"), "selection"),
        )
        self.polygons = widgets.layers(widgets.Filter.PolygonLayer)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.mode)
        layout.addWidget(self.polygons)
        self.polygons.hide()
        self.mode.currentIndexChanged.connect(self._on_mode)
        self.polygons.layerChanged.connect(self._on_polygons)
        canvas.selectionChanged.connect(self._on_polygons)
        canvas.extentsChanged.connect(self._on_view)

    def choose(self, mode: str) -> None:
        """Choose "image", "view", "polygons" or "selection"."""
        self.mode.setCurrentIndex(self.mode.findData(mode))

    def _uses_polygons(self) -> bool:
        return self.mode.currentData() in ("polygons", "selection")

    def _on_mode(self) -> None:
        self.polygons.setVisible(self._uses_polygons())
        self.changed.emit()

    def _on_polygons(self) -> None:
        if self._uses_polygons():
            self.changed.emit()

    def _on_view(self) -> None:
        if self.mode.currentData() == "view":
            self.changed.emit()

    def parameters(self) -> dict[str, Any]:
        """AREA or EXTENT. Raises `PluginError` while no polygons are chosen."""
        mode, layer = self.mode.currentData(), self.polygons.currentLayer()
        if mode == "view":
            return {
                "EXTENT": QgsReferencedRectangle(
                    self._canvas.extent(), self._canvas.mapSettings().destinationCrs()
                )
            }
        if mode == "image":
            return {}
        if layer is None:
            raise PluginError(tr("Choose a polygon layer as the area."))
        if mode == "selection" and not layer.selectedFeatureCount():
            raise PluginError(tr("Nothing is selected in {0}. Select some polygons.").format(layer.name()))
        return {"AREA": QgsProcessingFeatureSourceDefinition(layer.id(), mode == "selection")}

    def preview(
        self, imagery: Imagery, card: Card, resolution_m: float, pixel_m: float | None
    ) -> dict[str, Any]:
        """The middle of the imagery that is in view, small enough to take a few seconds.

        `pixel_m` is the size of the imagery's pixels, where it is known.
        """
        layers = imagery.shown_layers()
        parts = [(layer, view_in(self._canvas, layer)) for layer in layers]
        parts = [(layer, view) for layer, view in parts if view.intersects(layer.extent())]
        if not parts:
            raise PluginError(tr("{0} is not in view. Zoom to the place to preview.").format(imagery.name))
        image, view = min(parts, key=lambda part: part[0].extent().distance(part[1].center()))
        view = view.intersect(image.extent())
        centre, metres = view.center(), resolution_m or card["resolution_m"]
        if metres and image.crs().isValid():
            pixel = [metres / scale for scale in metres_per_unit(image.crs(), centre)]
        else:
            zoom = pixel_m / metres if pixel_m and metres else card["zoom"]
            pixel = [side / zoom for side in pixel_size(image) or (1.0, 1.0)]
        sample = QgsRectangle.fromCenterAndSize(centre, _PREVIEW_PX * pixel[0], _PREVIEW_PX * pixel[1])
        return {"EXTENT": QgsReferencedRectangle(view.intersect(sample), image.crs())}


def view_in(canvas: QgsMapCanvas, image: QgsRasterLayer) -> QgsRectangle:
    """The map's view in the image's CRS."""
    transform = QgsCoordinateTransform(
        canvas.mapSettings().destinationCrs(), image.crs(), QgsProject.instance()
    )
    try:
        return transform.transformBoundingBox(canvas.extent())
    except QgsCsException:
        return image.extent()
