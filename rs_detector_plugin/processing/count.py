"""`rsdetector:count`. It runs on QGIS's own algorithms, and needs no backend."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from qgis.core import (
    NULL,
    Qgis,
    QgsApplication,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingMultiStepFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingUtils,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.layers.measuring import measurer
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import Algorithm, processing_errors
from rs_detector_plugin.translation import tr

MAX_CLASSES = 200
_TYPES = QMetaType.Type if Qgis.QGIS_VERSION_INT >= 33800 else QVariant.Type
_TALLY = "rs_detector_tally"
_M2_PER_HA = 10_000


class Count(Algorithm):
    def displayName(self) -> str:
        return tr("Count objects in zones")

    def shortHelpString(self) -> str:
        return tr(
            "Gives each zone its area, and the count (n_) and density per hectare (per_ha_) of each class "
            "and of all together. An object counts in the zone that holds its centre. The centres are "
            "a second output.\n\n"
            "If the detections have been reviewed, rejected objects are left out and added ones "
            "are counted."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        polygons, points = (
            QgsProcessing.SourceType.TypeVectorPolygon,
            QgsProcessing.SourceType.TypeVectorPoint,
        )
        for parameter in (
            QgsProcessingParameterFeatureSource("INPUT", tr("Detections"), shared.POINTS_OR_POLYGONS),
            QgsProcessingParameterField("CLASS_FIELD", tr("Class field"), "class", "INPUT", optional=True),
            QgsProcessingParameterFeatureSource("ZONES", tr("Zones"), shared.POLYGONS),
            shared.flag("USE_REVIEW", tr("Apply the corrections of the review"), True),
            QgsProcessingParameterFeatureSink("OUTPUT", tr("Counts"), polygons),
            QgsProcessingParameterFeatureSink("POINTS", tr("Centre points"), points, optional=True),
        ):
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputNumber("TOTAL", tr("Sum of the zones' counts")))

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        self._context, self._steps = context, QgsProcessingMultiStepFeedback(1, feedback)
        with processing_errors():
            return self._count(parameters, context, feedback)

    def _count(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        objects, zones = (self._copy(parameters, name, feedback) for name in ("INPUT", "ZONES"))
        centres = self._native("centroids", INPUT=objects, ALL_PARTS=False)
        groups = self._groups(centres, self.parameterAsString(parameters, "CLASS_FIELD", context))
        self._steps = QgsProcessingMultiStepFeedback(len(groups), feedback)
        tallies = []
        for step, (_, ids) in enumerate(groups):
            self._steps.setCurrentStep(step)
            points = centres.materialize(QgsFeatureRequest().setFilterFids(ids))
            counted = self._native("countpointsinpolygon", POLYGONS=zones, POINTS=points, FIELD=_TALLY)
            tallies.append([int(zone[_TALLY]) for zone in counted.getFeatures()])
        fields = _fields(zones.fields(), [name for name, _ in groups])
        return {
            "OUTPUT": self._write(parameters, "OUTPUT", zones, fields, _rows(zones, tallies)),
            "POINTS": self._write(parameters, "POINTS", centres, centres.fields(), centres.getFeatures()),
            "TOTAL": sum(tallies[0]),
        }

    def _copy(self, parameters: dict[str, Any], name: str, feedback: QgsProcessingFeedback) -> QgsVectorLayer:
        source = self.parameterAsSource(parameters, name, self._context)
        if source is None:
            raise PluginError(self.invalidSourceError(parameters, name))
        return source.materialize(QgsFeatureRequest(), feedback)

    def _native(self, name: str, **parameters: Any) -> QgsVectorLayer:
        algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"native:{name}")
        outputs, _ = algorithm.run({**parameters, "OUTPUT": "memory:"}, self._context, self._steps, {}, False)
        if self._steps.isCanceled():
            raise Cancelled
        return self._context.takeResultLayer(outputs["OUTPUT"])

    @staticmethod
    def _groups(centres: QgsVectorLayer, field: str) -> list[tuple[str, list[int]]]:
        """The ids of all the points, and then those of each class."""
        classes: dict[str, list[int]] = {}
        for point in centres.getFeatures() if centres.fields().indexOf(field) >= 0 else ():
            value = point[field]
            classes.setdefault("none" if value in (None, NULL) else str(value), []).append(point.id())
            if len(classes) > MAX_CLASSES:
                text = tr("The field {0} has more than {1} values. Choose the field that holds the class.")
                raise PluginError(text.format(field, MAX_CLASSES))
        return [("all", centres.allFeatureIds()), *sorted(classes.items())]

    def _write(
        self,
        parameters: dict[str, Any],
        name: str,
        like: QgsVectorLayer,
        fields: QgsFields,
        rows: Iterable[QgsFeature],
    ) -> str | None:
        new_ids = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        sink, layer = self.parameterAsSink(
            parameters, name, self._context, fields, like.wkbType(), like.crs(), new_ids
        )
        for row in rows if sink is not None else ():
            if not sink.addFeature(row, QgsFeatureSink.Flag.FastInsert):
                raise PluginError(tr("Cannot write {0}: {1}.").format(layer, sink.lastError()))
        return layer if sink is not None else None


def _fields(zones: QgsFields, groups: Sequence[str]) -> QgsFields:
    """The zones' own fields and ours. A name that is taken gets a number, so that no column is lost."""
    wanted = [("area_ha", _TYPES.Double)]
    for group in groups:
        word = re.sub(r"\W+", "_", group).strip("_")
        wanted += [(f"n_{word}", _TYPES.Int), (f"per_ha_{word}", _TYPES.Double)]
    fields = QgsFields(zones)
    for name, kind in wanted:
        addition = QgsFields()
        addition.append(QgsField(name, kind))
        fields = QgsProcessingUtils.combineFields(fields, addition)
    return fields


def _rows(zones: QgsVectorLayer, tallies: Sequence[Sequence[int]]) -> Iterable[QgsFeature]:
    """With no CRS there are no hectares, and areas and densities stay empty."""
    measure = measurer(zones.crs())
    for zone, counts in zip(zones.getFeatures(), zip(*tallies)):
        hectares = measure.measureArea(zone.geometry()) / _M2_PER_HA if zones.crs().isValid() else None
        values = [value for count in counts for value in (count, count / hectares if hectares else None)]
        zone.setAttributes([*zone.attributes(), hectares, *values])
        yield zone
