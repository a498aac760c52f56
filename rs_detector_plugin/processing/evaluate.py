"""`rsdetector:evaluate`."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFileDestination,
)

from rs_detector_plugin.client import models
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.labelled import label_layer, labelled_imagery
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr

_SCORES = ("precision", "recall", "f1", "map50", "map50_95", "area_error")


class Evaluate(BackendAlgorithm):
    """Runs `backend.evaluate`."""

    def displayName(self) -> str:
        return tr("Evaluate against labels")

    def shortHelpString(self) -> str:
        return tr(
            "Scores a layer of detections, or a model on an image, against true labels: precision, recall, "
            "F1, mAP for all but points, and the error in total area for outlines.\n\nGive checked areas "
            "where only part of the image is labelled, or objects elsewhere count as false. The report "
            "shows the worst misses and false positives."
        )

    def inputs(self) -> list[shared.Parameter]:
        return [
            *shared.labels(),
            QgsProcessingParameterFeatureSource(
                "DETECTIONS", tr("Detections"), shared.POINTS_OR_POLYGONS, optional=True
            ),
            shared.model(tr("Model (a name or a file)")),
            *shared.imagery(),
            shared.labelled_folder(),
            shared.advanced(shared.number("IOU", tr("Minimum overlap (IoU) of a match"), 0.01, 1)),
            shared.advanced(
                shared.number("MATCH_DISTANCE", tr("Match distance for points, in metres"), 0, 1e6)
            ),
            shared.advanced(shared.min_score()),
            shared.shape(),
            *shared.pixels(),
            QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML (*.html)", None, True),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        for score in _SCORES:
            self.addOutput(QgsProcessingOutputNumber(score.upper(), score))

    def arguments(self, request: Request) -> list[str]:
        if request.has("DETECTIONS") == bool(request.text("MODEL")):
            raise PluginError(tr("Give either a layer of detections, or a model and an image."))
        if request.has("DETECTIONS"):
            fields = [name for name in request.field_names("DETECTIONS") if name in ("class", "score")]
            subject = ["--detections", request.vector("DETECTIONS", fields), *label_layer(request)]
        else:
            card = models.card_of(request.text("MODEL"), request.feedback)
            subject = ["--model", models.argument(card), *labelled_imagery(request, card)]
        report = request.destination("REPORT")
        return [
            *subject,
            *request.options("IOU", "MATCH_DISTANCE", "MIN_SCORE", "GEOMETRY", "RESOLUTION"),
            *(["--report", report] if report else []),
        ]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        result = events["result"]
        return {"REPORT": result.get("report"), **{score.upper(): result.get(score) for score in _SCORES}}
