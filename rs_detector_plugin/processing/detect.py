"""`rsdetector:detect`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputNumber,
    QgsProcessingParameterCrs,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterVectorDestination,
)
from qgis.PyQt.QtCore import QThread

from rs_detector_plugin import options
from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import results, style, vectors
from rs_detector_plugin.layers.image import Image, crs_text
from rs_detector_plugin.layers.results import DETECTIONS
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.rasters import Rasters
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


def _on_main_thread() -> bool:
    """Inside a model, QGIS may prepare and finish an algorithm on a worker."""
    return QThread.currentThread() == QgsApplication.instance().thread()


def _shapes(request: Request, crs: QgsCoordinateReferenceSystem) -> list[QgsGeometry] | None:
    """The part of AREA that lies in EXTENT, or None if neither is given."""
    extent = request.extent(crs)
    if not request.has("AREA"):
        return None if extent is None else [extent] * (extent.area() > 0)
    shapes = request.shapes("AREA", crs)
    if extent is not None:
        shapes = [shape.makeValid().intersection(extent) for shape in shapes]
    return [shape for shape in shapes if shape.area() > 0]


def _needed(request: Request, image: Image) -> list[QgsGeometry]:
    """The shapes to search that touch an image, in its CRS."""
    shapes = _shapes(request, image.crs)
    if shapes is None:
        return [QgsGeometry.fromRect(image.extent)]
    return [shape for shape in shapes if shape.boundingBoxIntersects(image.extent)]


def _area_option(request: Request) -> list[str]:
    images = request.images()
    crs = images[0].crs if len(images) == 1 else request.extent_crs()
    if images and not any(_needed(request, image) for image in images):
        raise request.outside_error()
    if request.extent(crs) is None:
        return ["--area", request.vector("AREA")] if request.has("AREA") else []
    shapes = _needed(request, images[0]) if len(images) == 1 else _shapes(request, crs) or []
    if len(images) == 1:  # A view of the whole world has corners that the image's CRS cannot hold.
        shapes = [shape.makeValid().intersection(QgsGeometry.fromRect(images[0].extent)) for shape in shapes]
    features = [QgsFeature() for _ in shapes]
    for feature, shape in zip(features, shapes):
        feature.setGeometry(shape)
    return [
        "--area",
        vectors.write_features(request.new_file("area.gpkg"), features, crs, [], request.feedback),
    ]


class _PlainPhoto(QgsProcessingLayerPostProcessorInterface):
    """Keeps the result of an image with no CRS from raising "No transform available"."""

    def postProcessLayer(self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: Any) -> None:
        style.drop_undefined_crs(layer)


_post_processors: list[_PlainPhoto] = []
"""QGIS takes ownership of each, but does not keep its Python half alive."""


class Detect(BackendAlgorithm):
    """Runs `backend.detect`, and styles its result."""

    _result: Event | None = None

    def displayName(self) -> str:
        return tr("Detect objects")

    def shortHelpString(self) -> str:
        return tr(
            "Finds objects in an image, in several images or in a folder, and writes them as the layer "
            "'detections', with a class, a score and sizes in metres.\n\nThe model is an ONNX file, or the "
            "name of a bundled or trained model. Give polygons or an extent to search only part of the "
            "imagery; a web layer needs one of them.\n\n"
            "In a GeoPackage, less confident objects go to the layer 'candidates', and a review is applied."
        )

    def inputs(self) -> list[shared.Parameter]:
        advanced = [
            shared.text("CLASSES", tr("Classes to keep, as in car,bus")),
            shared.number("MIN_SIZE", tr("Minimum size in metres"), 0, 1e6),
            shared.number("MAX_SIZE", tr("Maximum size in metres"), 0, 1e6),
            shared.flag("BEST_CLASS", tr("One class for each object")),
            shared.flag("THOROUGH", tr("Thorough (slower)")),
            shared.choice(
                "OVERLAPPING",
                tr("Overlapping images (merge: one survey; separate: different dates)"),
                tuple(options.overlapping()),
            ),
            QgsProcessingParameterCrs("OUT_CRS", tr("Output CRS"), optional=True),
            shared.flag("KEEP_REVIEW", tr("Keep the review, even if it is of other imagery")),
        ]
        return [
            *shared.imagery(),
            shared.model(tr("Model (a name or a file)"), "tree-crowns"),
            QgsProcessingParameterFeatureSource("AREA", tr("Area"), shared.POLYGONS, optional=True),
            QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True),
            shared.min_score(),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            *map(shared.advanced, advanced),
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
        return request.text("DEVICE") in options.GPU_DEVICES

    def is_short(self, request: Request) -> bool:
        return not self.needs_torch(request) and (request.flag("DRY_RUN") or request.flag("PREVIEW"))

    def private_options(self) -> list[str]:
        return ["--no-checkpoint"]

    def arguments(self, request: Request) -> list[str]:
        if self._writes and not request.flag("OVERWRITE") and self._out.is_file():
            self._refuse_to_replace()  # The backend would too, but only after a web layer's download.
        self._card = models.card_of(request.text("MODEL"), request.feedback)
        area, rasters = _area_option(request), Rasters(request, self._card, request.flag("DRY_RUN"))
        sources = [request.folder] if request.folder else []
        for image in request.images():
            sources += rasters.add_layer(image, lambda image: _needed(request, image))
        out_crs = crs_text(request.crs("OUT_CRS"))
        arguments = [
            *sources,
            *rasters.options(),
            *("--model", models.argument(self._card), *area),
            *request.options("MIN_SCORE", "RESOLUTION", "OVERLAP", "DEVICE", "OVERLAPPING"),
            *request.options("CLASSES", "MIN_SIZE", "MAX_SIZE", "BEST_CLASS", "THOROUGH"),
            *(["--out-crs", out_crs] if out_crs else []),
        ]
        if request.flag("DRY_RUN"):
            return [*arguments, "--dry-run"]
        arguments += request.options("OVERWRITE", "KEEP_REVIEW")
        return [*arguments, *(["--candidates"] if self._is_package else []), "--out", str(self._out)]

    def _refuse_to_replace(self) -> None:
        if self._out.stat().st_size and (not self._is_package or ask("result.holds_run", path=self._out)):
            text = tr('{0} already holds a result. Choose another output, or tick "Replace the output".')
            raise PluginError(text.format(self._out))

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
                _post_processors.append(_PlainPhoto())
                uri = results.uri(self._out, DETECTIONS)
                context.layerToLoadOnCompletionDetails(uri).setPostProcessor(_post_processors[-1])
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
