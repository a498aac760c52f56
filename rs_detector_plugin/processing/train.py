"""`rsdetector:train`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
)

from rs_detector_plugin import options
from rs_detector_plugin.client import models
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.labelled import Review, labelled_imagery, pooled_reviews
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


class Train(BackendAlgorithm):
    """Runs `backend.train`."""

    def displayName(self) -> str:
        return tr("Train a model")

    def shortHelpString(self) -> str:
        return tr(
            "Trains a model on images and a layer of boxes, polygons or points, on several reviews, or on a "
            "labelled folder. It scores the old and the new model on a validation area.\n\nChecked areas are "
            "those in which every object is labelled, and only they are used for training. If only some of "
            "the objects are labelled, use the labels as examples. The method 'instant' takes seconds, and "
            "needs no PyTorch. The method 'accurate' trains a larger network, for an hour by default."
            "\n\nWith no output file the model is kept in your profile, and appears in the "
            "model list. To train a new network, choose an architecture and no model to start from."
        )

    def inputs(self) -> list[shared.Parameter]:
        tuning = [
            shared.choice("ARCH", tr("Architecture"), ("auto", *options.ARCHITECTURES)),
            shared.text("BACKBONE", tr("Backbone (a pretrained timm model)")),
            shared.number("STEPS", tr("Steps, in place of a time budget"), 1, 10**7, whole=True),
            shared.number("SEED", tr("Random seed"), 0, 2**31 - 1, whole=True),
            shared.flag("CHECK", tr("Only check the labels")),
        ]
        return [
            *shared.imagery(),
            *shared.labels(),
            QgsProcessingParameterMultipleLayers(
                "REVIEWS",
                tr("Reviews (in place of images and labels)"),
                QgsProcessing.SourceType.TypeVectorAnyGeometry,
                optional=True,
            ),
            shared.labelled_folder(),
            shared.flag("AS_EXAMPLES", tr("Use as examples: only some of the objects are labelled")),
            shared.choice("RECIPE", tr("Method"), ("auto", options.INSTANT, options.ACCURATE)),
            shared.model(tr("Start from (a name or a file)"), name="START"),
            shared.text("NAME", tr("Name")),
            shared.number("MINUTES", tr("Time budget in minutes (default: 5)"), 0.1, 100_000),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            *map(shared.advanced, tuning),
            shared.shape(),
            *shared.pixels(),
            shared.device(),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Model"), "ONNX (*.onnx)", None, True, False),
            QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML (*.html)", None, True),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputNumber("F1", tr("F1 of the new model")))
        self.addOutput(QgsProcessingOutputNumber("OLD_F1", tr("F1 of the old model")))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        with processing_errors():
            self._reviews = Review.all_of(self.parameterAsLayerList(parameters, "REVIEWS", context))
        return True

    def needs_torch(self, request: Request) -> bool:
        return not request.flag("CHECK") and request.text("RECIPE") != options.INSTANT

    def is_short(self, request: Request) -> bool:
        return request.flag("CHECK")

    def arguments(self, request: Request) -> list[str]:
        if request.text("MINUTES") and request.text("STEPS"):
            raise PluginError(tr("Give a time budget or a number of steps, not both."))
        card = models.card_of(request.text("START"), request.feedback) if request.text("START") else None
        out = request.destination("OUTPUT") or str(models.free_path(request.text("NAME")))
        report = request.destination("REPORT")
        files = ["--out", out, *(["--report", report] if report else [])]
        flag = "--examples" if request.flag("AS_EXAMPLES") else "--labels"
        if self._reviews:
            labels = pooled_reviews(request, self._reviews, card, flag)
        elif request.text("DATA") and request.flag("AS_EXAMPLES"):
            raise PluginError(tr("A labelled folder cannot be used as examples. Give images and labels."))
        else:
            labels = labelled_imagery(request, card, flag)
        return [
            *labels,
            *(["--from", models.argument(card)] if card else []),
            *request.options("NAME", "MINUTES", "STEPS", "ARCH", "BACKBONE", "GEOMETRY", "RESOLUTION"),
            *request.options("RECIPE", "SEED", "DEVICE", "CHECK", "OVERWRITE"),
            *([] if request.flag("CHECK") else files),
        ]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        if request.flag("CHECK"):
            return {}
        result = events["result"]
        Path(result["model"]).with_suffix(".resume").unlink(missing_ok=True)  # QGIS goes on from the model.
        return {
            "OUTPUT": result["model"],
            "REPORT": result["report"],
            "F1": (result["new"] or {}).get("f1"),
            "OLD_F1": (result["old"] or {}).get("f1"),
        }
