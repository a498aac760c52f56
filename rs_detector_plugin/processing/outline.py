"""`rsdetector:outline`."""

from __future__ import annotations

from pathlib import Path
from statistics import median
from typing import Any

from qgis.core import (
    QgsGeometry,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterVectorDestination,
)

from rs_detector_plugin import options, settings
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.rasters import Rasters
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.processing.result_algorithm import ResultAlgorithm
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr

_OBJECT_PX = 96
"""A web layer is copied at the scale that gives the typical object this size."""
_USUAL_SIZE_M = 15.0


def _needed(request: Request, image: Image) -> list[QgsGeometry]:
    """Each object with its surroundings, in the image's CRS."""
    return [QgsGeometry.fromRect(s.boundingBox().scaled(2)) for s in request.shapes("OBJECTS", image.crs)]


def _resolution_m(request: Request) -> float | None:
    """At which to copy the layers that only QGIS can read, if there are any."""
    image = next((image for image in request.images() if image.source() is None), None)
    if image is None:
        return None
    boxes = [shape.boundingBox() for shape in request.shapes("OBJECTS", image.crs) if shape.area() > 0]
    if not boxes:
        return (request.number("SIZE") or _USUAL_SIZE_M) / _OBJECT_PX
    across, up = metres_per_unit(image.crs, boxes[0].center())
    return float((median(box.area() for box in boxes) * across * up) ** 0.5 / _OBJECT_PX)


class Outline(ResultAlgorithm):
    """Runs `backend.outline`."""

    def displayName(self) -> str:
        return tr("Outline these objects")

    def shortHelpString(self) -> str:
        return tr(
            "Turns a layer of boxes or points into the outlines of the objects, with their true areas. Each "
            "keeps its fields. Boxes give much better outlines than points.\n\n"
            "It needs the model SAM 2.1 tiny, which is downloaded once if you allow that, or is read from a "
            "folder. Your imagery stays on this computer.\n\n"
            "A GeoPackage can be corrected in Review, and used as the labels of a model that finds outlines."
        )

    def inputs(self) -> list[shared.Parameter]:
        advanced = [
            QgsProcessingParameterField("CLASS_FIELD", tr("Class field"), None, "OBJECTS", optional=True),
            shared.number("SIZE", tr("Size in metres of a typical object at a point"), 0.001, 1e6),
            shared.choice(
                "OVERLAPPING",
                tr("Overlapping images (merge: one survey; separate: different dates)"),
                tuple(options.overlapping()),
            ),
        ]
        return [
            *shared.imagery(),
            QgsProcessingParameterFeatureSource("OBJECTS", tr("Boxes or points"), shared.POINTS_OR_POLYGONS),
            shared.flag("REGULARISE", tr("Square the corners, as for buildings")),
            shared.flag(
                "DOWNLOAD", tr("Download SAM 2.1 tiny if it is missing (156 MB from huggingface.co)")
            ),
            shared.folder("MODEL_FOLDER", tr("Model folder (in place of the download)")),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            *map(shared.advanced, advanced),
            *shared.pixels(),
            QgsProcessingParameterVectorDestination("OUTPUT", tr("Outlines")),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of objects")))
        self.addOutput(QgsProcessingOutputNumber("OUTLINED", tr("Number of outlines")))
        self.addOutput(QgsProcessingOutputNumber("AREA_M2", tr("Total area in square metres")))

    def arguments(self, request: Request) -> list[str]:
        self.refuse_to_replace(request)
        rasters = Rasters(
            request, {"bands": ["red", "green", "blue"], "resolution_m": _resolution_m(request)}
        )
        sources = [request.folder] if request.folder else []
        for image in request.images():
            sources += rasters.add_layer(image, lambda image: _needed(request, image))
        if not sources:
            raise PluginError(tr("None of the objects lies on the imagery. Check that they belong together."))
        folder = request.text("MODEL_FOLDER") or settings.SAM_FOLDER.get()
        return [
            *sources,
            *rasters.options(),
            *("--objects", request.vector("OBJECTS", request.field_names("OBJECTS"))),
            *request.options("REGULARISE", "CLASS_FIELD", "SIZE", "OVERLAPPING", "DOWNLOAD", "OVERWRITE"),
            *(["--model-folder", str(Path(folder).absolute())] if folder else []),
            *("--out", str(self.out)),
        ]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        figures = {name.upper(): events["result"][name] for name in ("count", "outlined", "area_m2")}
        return {"OUTPUT": self.written([]), **figures}
