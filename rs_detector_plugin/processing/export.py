"""`rsdetector:export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingParameterFolderDestination

from rs_detector_plugin.client import models
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.labelled import labelled_imagery
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


class Export(BackendAlgorithm):
    """Runs `backend.export`."""

    def displayName(self) -> str:
        return tr("Export labels or a model")

    def shortHelpString(self) -> str:
        return tr(
            "The formats coco, yolo and dota cut an image and its labels into training tiles for other tools."
            "\n\nThe format deepness copies a model into the output folder, in the form that Deepness and "
            "GeoDeep read."
        )

    def inputs(self) -> list[shared.Parameter]:
        return [
            shared.choice("TO", tr("Format"), ("coco", "yolo", "dota", "deepness")),
            *shared.imagery(),
            *shared.labels(),
            shared.model(tr("Model (a name or a file)")),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            shared.advanced(shared.number("TILE", tr("Tile size in pixels"), 32, 10_000, whole=True)),
            shared.advanced(shared.number("OVERLAP", tr("Tile overlap in pixels"), 0, 4096, whole=True)),
            shared.shape(),
            *shared.pixels(),
            QgsProcessingParameterFolderDestination("OUTPUT", tr("Output folder")),
        ]

    def arguments(self, request: Request) -> list[str]:
        self._folder = request.destination("OUTPUT")
        options = request.options("TO", "OVERWRITE")
        if request.text("TO") != "deepness":
            return [
                *labelled_imagery(request, None),
                *request.options("RESOLUTION", "TILE", "OVERLAP", "GEOMETRY"),
                *options,
                "--out",
                self._folder,
            ]
        if not request.text("MODEL"):
            raise PluginError(tr("Choose a model."))
        model = models.argument(models.card_of(request.text("MODEL"), request.feedback))
        return [
            "--model",
            model,
            *options,
            "--out",
            str(Path(self._folder, f"{Path(model).stem}-deepness.onnx")),
        ]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        return {"OUTPUT": self._folder}
