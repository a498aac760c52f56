"""`rsdetector:detect`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterVectorDestination,
)
from qgis.PyQt.QtCore import QThread

from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import results, style, vectors
from rs_detector_plugin.layers.results import DETECTIONS
from rs_detector_plugin.options import GPU_DEVICES
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


def _on_main_thread() -> bool:
    """Inside a model, QGIS may prepare and finish an algorithm on a worker."""
    return QThread.currentThread() == QgsApplication.instance().thread()


class Detect(BackendAlgorithm):
    _result: Event | None = None

    def displayName(self) -> str:
        return tr("Detect objects")

    def shortHelpString(self) -> str:
        return tr(
            "Finds objects in an image and writes them as the layer 'detections', with a class, a score and "
            "sizes in metres.\n\nThe model is an ONNX file, or the name of a bundled or trained model. Give "
            "polygons or an extent to search only part of the image; a web layer needs one of them.\n\n"
            "In a GeoPackage, less confident objects go to the layer 'candidates', and a review is applied."
        )

    def inputs(self) -> list[shared.Parameter]:
        return [
            shared.image(),
            shared.model(tr("Model (a name or a file)"), "tree-crowns"),
            QgsProcessingParameterFeatureSource("AREA", tr("Area"), shared.POLYGONS, optional=True),
            QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True),
            shared.number("MIN_SCORE", tr("Least confidence (default: the model's own)"), 0, 1),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            shared.advanced(
                shared.flag("KEEP_REVIEW", tr("Keep the review, even if it is of other imagery"))
            ),
            *shared.pixels(),
            shared.advanced(shared.number("OVERLAP", tr("Tile overlap in pixels"), 0, 4096, whole=True)),
            shared.device(),
            shared.advanced(shared.flag("DRY_RUN", tr("Only estimate the time"))),
            shared.hidden(shared.flag("PREVIEW", "A few tiles, for the panel")),
            QgsProcessingParameterVectorDestination("OUTPUT", tr("Detections")),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of objects")))
        self.addOutput(QgsProcessingOutputNumber("SECONDS", tr("Seconds")))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        self._destination = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        self._out = Path(self._destination).absolute()
        self._is_package = self._out.suffix.lower() == ".gpkg"
        self._writes = not self._request.flag("DRY_RUN") and not self._request.command_folder
        with processing_errors():
            if self._writes and _on_main_thread():
                results.refuse_if_edited(self._out)
        return True

    def needs_torch(self, request: Request) -> bool:
        return request.text("DEVICE") in GPU_DEVICES

    def is_short(self, request: Request) -> bool:
        return not self.needs_torch(request) and (request.flag("DRY_RUN") or request.flag("PREVIEW"))

    def private_options(self) -> list[str]:
        return ["--no-checkpoint"]

    def arguments(self, request: Request) -> list[str]:
        if self._writes and not request.flag("OVERWRITE") and self._out.is_file():
            self._refuse_to_replace()  # The backend would too, but only after a web layer's download.
        self._card = models.card_of(request.text("MODEL"), request.feedback)
        model = models.argument(self._card)
        shapes, area = self._area(request)
        raster = request.raster(self._card, shapes, outline_only=request.flag("DRY_RUN"))
        options = request.options("MIN_SCORE", "RESOLUTION", "OVERLAP", "DEVICE")
        if request.flag("DRY_RUN"):
            return [*raster, "--model", model, *area, *options, "--dry-run"]
        options += [
            *request.options("OVERWRITE", "KEEP_REVIEW"),
            *(["--candidates"] if self._is_package else []),
        ]
        return [*raster, "--model", model, *area, *options, "--out", str(self._out)]

    def _refuse_to_replace(self) -> None:
        if self._out.stat().st_size and (not self._is_package or ask("result.holds_run", path=self._out)):
            text = tr('{0} already holds a result. Choose another output, or tick "Replace the output".')
            raise PluginError(text.format(self._out))

    def _area(self, request: Request) -> tuple[list[QgsGeometry], list[str]]:
        """The area to search, in the image's CRS, and the option that says so."""
        image, extent = request.image, request.extent()
        if extent is None and not request.has("AREA"):
            return [QgsGeometry.fromRect(image.extent)], []
        shapes = request.shapes("AREA") if request.has("AREA") else [QgsGeometry.fromRect(image.extent)]
        if extent is not None:
            shapes = [shape.makeValid().intersection(extent) for shape in shapes]
        shapes = [shape for shape in shapes if shape.area() > 0]
        if not any(shape.boundingBoxIntersects(image.extent) for shape in shapes):
            raise PluginError(tr("The area lies outside {0}. Choose another area.").format(image.name))
        if extent is None:
            return shapes, ["--area", request.vector("AREA")]
        features = [QgsFeature() for _ in shapes]
        for feature, shape in zip(features, shapes):
            feature.setGeometry(shape)
        path = vectors.write_features(
            request.new_file("area.gpkg"), features, image.crs, [], request.feedback
        )
        return shapes, ["--area", path]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        if not self._writes:
            return {"SECONDS": events["plan"]["seconds"]}
        self._result = result = events["result"]
        layer = results.uri(self._out, DETECTIONS) if self._is_package else str(self._out)
        return {"OUTPUT": layer, "COUNT": result["count"], "SECONDS": result["seconds"]}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        to_load = context.layersToLoadOnCompletion()
        details = to_load.pop(self._destination, None)
        if self._result is None:
            context.setLayersToLoadOnCompletion(to_load)
        elif self._is_package:
            if details is not None:  # The bare path would load the file's first layer, whichever that is.
                context.setLayersToLoadOnCompletion({**to_load, results.uri(self._out, DETECTIONS): details})
            with processing_errors():
                self._restyle()
        return {}

    def _restyle(self) -> None:
        classes = self._card["classes"]
        style.save_class_style(self._out, classes)
        if _on_main_thread():
            results.refresh(self._out, fields_changed=True)
            for layer in results.project_layers(self._out, DETECTIONS):
                style.outline_by_class(layer, classes)
