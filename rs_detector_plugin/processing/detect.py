"""`rsdetector:detect`."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingOutputNumber,
    QgsProcessingParameterCrs,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterVectorDestination,
)

from rs_detector_plugin import options
from rs_detector_plugin.client import models
from rs_detector_plugin.layers import vectors
from rs_detector_plugin.layers.image import Image, crs_text
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.rasters import Rasters
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.processing.result_algorithm import ResultAlgorithm
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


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


class Detect(ResultAlgorithm):
    """Runs `backend.detect`, and styles its result."""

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

    def needs_torch(self, request: Request) -> bool:
        return request.text("DEVICE") in options.GPU_DEVICES

    def is_short(self, request: Request) -> bool:
        return not self.needs_torch(request) and (request.flag("DRY_RUN") or request.flag("PREVIEW"))

    def private_options(self) -> list[str]:
        return ["--no-checkpoint"]

    def arguments(self, request: Request) -> list[str]:
        self.refuse_to_replace(request)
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
        return [*arguments, *(["--candidates"] if self.is_package else []), "--out", str(self.out)]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        if not self.writes:
            return {"SECONDS": events["plan"]["seconds"]}
        result = events["result"]
        return {
            "OUTPUT": self.written(self._card["classes"]),
            "COUNT": result["count"],
            "SECONDS": result["seconds"],
        }
