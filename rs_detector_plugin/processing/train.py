"""`rsdetector:train`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingOutputNumber, QgsProcessingParameterFileDestination

from rs_detector_plugin import options
from rs_detector_plugin.client import models
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


class Train(BackendAlgorithm):
    def displayName(self) -> str:
        return tr("Train a model")

    def shortHelpString(self) -> str:
        return tr(
            "Fine-tunes a model on an image and a layer of boxes, polygons or points, and scores the old and "
            "the new model on a validation area.\n\nChecked areas are those in which every object is "
            "labelled, and only they are used for training. Objects rejected in a review are left out.\n\n"
            "With no output file the model is kept in your profile, and appears in the model list. To train "
            "a new network, choose an architecture and no model to start from."
        )

    def inputs(self) -> list[shared.Parameter]:
        tuning = [
            shared.choice("ARCH", tr("Architecture"), ("auto", *options.ARCHITECTURES)),
            shared.text("BACKBONE", tr("Pretrained backbone (a timm name)")),
            shared.choice("GEOMETRY", tr("Shape"), ("auto", *options.geometries())),
            shared.number("STEPS", tr("Steps, in place of a time budget"), 1, 10**7, whole=True),
            shared.number("SEED", tr("Random seed"), 0, 2**31 - 1, whole=True),
            shared.flag("CHECK", tr("Only check the labels")),
        ]
        return [
            shared.image(),
            *shared.labels(),
            shared.model(tr("Start from (a name or a file)"), name="START"),
            shared.text("NAME", tr("Name")),
            shared.number("MINUTES", tr("Time budget in minutes (default: 5)"), 0.1, 100_000),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            *map(shared.advanced, tuning),
            *shared.pixels(),
            shared.device(),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Model"), "ONNX (*.onnx)", None, True, False),
            QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML (*.html)", None, True),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputNumber("F1", tr("F1 of the new model")))
        self.addOutput(QgsProcessingOutputNumber("OLD_F1", tr("F1 of the old model")))

    def needs_torch(self, request: Request) -> bool:
        return not request.flag("CHECK")

    def is_short(self, request: Request) -> bool:
        return request.flag("CHECK")

    def arguments(self, request: Request) -> list[str]:
        if request.text("MINUTES") and request.text("STEPS"):
            raise PluginError(tr("Give a time budget or a number of steps, not both."))
        card = models.card_of(request.text("START"), request.feedback) if request.text("START") else None
        out = request.destination("OUTPUT") or str(models.free_path(request.text("NAME")))
        report = request.destination("REPORT")
        files = ["--out", out, *(["--report", report] if report else [])]
        return [
            *request.labelled_image(card),
            *(["--from", models.argument(card)] if card else []),
            *request.options("NAME", "MINUTES", "STEPS", "ARCH", "BACKBONE", "GEOMETRY", "RESOLUTION"),
            *request.options("SEED", "DEVICE", "CHECK", "OVERWRITE"),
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
