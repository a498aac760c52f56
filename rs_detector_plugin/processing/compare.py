"""`rsdetector:compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
    QgsProcessingUtils,
)

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import count_styles, results
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.count import table_parameter, zone_and_file_options, zones_parameter
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


class Compare(BackendAlgorithm):
    def displayName(self) -> str:
        return tr("Compare dates")

    def shortHelpString(self) -> str:
        return tr(
            "Marks each object as new, lost, unchanged or uncertain between two results of the same place, "
            "and counts those in each zone. Only the area that was searched on both dates is compared.\n\n"
            "A small shift between the images is allowed for, and a score that only crosses the threshold is "
            "not a change. Use the same model for both dates."
        )

    def inputs(self) -> list[shared.Parameter]:
        return [
            QgsProcessingParameterVectorLayer("BEFORE", tr("Earlier detections"), shared.POINTS_OR_POLYGONS),
            QgsProcessingParameterVectorLayer("AFTER", tr("Later detections"), shared.POINTS_OR_POLYGONS),
            zones_parameter(),
            shared.flag("OVERWRITE", tr("Replace the output if it exists")),
            QgsProcessingParameterVectorDestination("OUTPUT", tr("Changes")),
            table_parameter(),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputVectorLayer("BY_ZONE", tr("Changes by zone")))
        titles = {
            "NEW": tr("new"),
            "LOST": tr("lost"),
            "UNCHANGED": tr("unchanged"),
            "UNCERTAIN": tr("uncertain"),
        }
        for name, title in titles.items():
            self.addOutput(QgsProcessingOutputNumber(name, title))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        self._destination = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        self._out, self._dates = Path(self._destination).absolute(), []
        self._outputs: dict[str, Any] = {}
        with processing_errors():
            for name in ("BEFORE", "AFTER"):
                layer = self.parameterAsVectorLayer(parameters, name, context)
                if (path := results.package_of(layer)) is None:
                    text = tr(
                        "{0} is not a result of RS Detector. Choose detections that are in a GeoPackage."
                    )
                    raise PluginError(text.format(layer.name() if layer else parameters.get(name)))
                if layer.subsetString() or layer.isModified():
                    feedback.pushWarning(
                        tr("{0} is compared as it is saved, with no filter.").format(layer.name())
                    )
                self._dates.append(str(path))
        return True

    def arguments(self, request: Request) -> list[str]:
        options = [*zone_and_file_options(request, TABLE="--table"), *request.options("OVERWRITE")]
        return [*self._dates, *options, "--out", str(self._out)]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        is_package = self._out.suffix.lower() == ".gpkg"
        self._outputs = {
            "OUTPUT": results.uri(self._out, "change") if is_package else str(self._out),
            "BY_ZONE": results.uri(self._out, "change_by_zone")
            if is_package and request.has("ZONES")
            else None,
            "TABLE": request.destination("TABLE") or None,
            **{word.upper(): number for word, number in events["result"]["counts"].items()},
        }
        return self._outputs

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        to_load = context.layersToLoadOnCompletion()
        details = to_load.pop(self._destination, None)  # The bare path would load the file's first layer.
        if self._outputs:
            layer = QgsProcessingUtils.mapLayerFromString(self._outputs["OUTPUT"], context)
            layer.reload()
            count_styles.colour_changes(layer)
            count_styles.keep_style(layer)
            if details is not None:
                to_load[self._outputs["OUTPUT"]] = details
                if self._outputs["BY_ZONE"]:
                    zones = QgsProcessingContext.LayerDetails(
                        tr("Changes by zone"), details.project, "BY_ZONE"
                    )
                    to_load[self._outputs["BY_ZONE"]] = zones
        context.setLayersToLoadOnCompletion(to_load)
        return {}
