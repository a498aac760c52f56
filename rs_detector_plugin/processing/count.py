"""`rsdetector:count`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsFields,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingUtils,
    QgsVectorLayer,
    QgsWkbTypes,
)

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.layers import count_styles, results
from rs_detector_plugin.layers.vectors import file_and_layer
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.request import Request, whole_layer
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.translation import tr


def result_of(layer: QgsVectorLayer | None) -> Path | None:
    """The result file whose `detections` a layer shows. With no layer named, QGIS opens that one."""
    path = results.package_of(layer, results.DETECTIONS, "")
    names = layer.fields().names() if layer is not None else ()
    return path if {"class", "score", "model"} <= set(names) and "decision" not in names else None


def zones_parameter() -> shared.Parameter:
    """The polygons to count in."""
    return QgsProcessingParameterFeatureSource("ZONES", tr("Zones"), shared.POLYGONS, optional=True)


def table_parameter() -> shared.Parameter:
    """The zones' counts for a spreadsheet."""
    kinds = "Excel (*.xlsx);;CSV (*.csv)"
    return QgsProcessingParameterFileDestination("TABLE", tr("Table"), kinds, None, True, False)


def zone_and_file_options(request: Request, **flags: str) -> list[str]:
    """`--zones`, and the given flag for each file destination that is set."""
    options = (
        ["--zones", request.vector("ZONES", request.field_names("ZONES"))] if request.has("ZONES") else []
    )
    for name, flag in flags.items():
        options += [flag, request.destination(name)] if request.destination(name) else []
    return options


def default_outputs(result: Path) -> dict[str, str]:
    """Free names beside a result, so that a count from the toolbar is saved."""
    endings = {"OUTPUT": ".gpkg", "TABLE": ".xlsx", "REPORT": ".html"}
    stem, number = result.stem.removesuffix("_detections") + "_counts", 1
    while True:
        name = stem if number == 1 else f"{stem}_{number}"
        paths = {parameter: result.with_name(name + ending) for parameter, ending in endings.items()}
        if not any(path.exists() for path in paths.values()):
            return {parameter: str(path) for parameter, path in paths.items()}
        number += 1


class Count(BackendAlgorithm):
    def displayName(self) -> str:
        return tr("Count objects in zones")

    def shortHelpString(self) -> str:
        return tr(
            "Gives each zone the count (n_) and the density per searched hectare (per_ha_) of each class and "
            "of all together. An object counts in the zone that holds its centre.\n\n"
            "After Check the count in Review, it also gives the estimated true total (total_) and its 95% "
            "interval (low_, high_). Until then the figures are the model's raw count. The report is one "
            "page with a map, the table and the method."
        )

    def inputs(self) -> list[shared.Parameter]:
        kinds = QgsProcessing.SourceType
        return [
            QgsProcessingParameterFeatureSource("INPUT", tr("Detections"), shared.POINTS_OR_POLYGONS),
            QgsProcessingParameterField("CLASS_FIELD", tr("Class field"), "class", "INPUT", optional=True),
            zones_parameter(),
            shared.flag("USE_REVIEW", tr("Apply the corrections of the review"), True),
            QgsProcessingParameterFeatureSink("OUTPUT", tr("Counts"), kinds.TypeVectorPolygon),
            QgsProcessingParameterFeatureSink(
                "POINTS", tr("Centre points"), kinds.TypeVectorPoint, optional=True
            ),
            table_parameter(),
            QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML (*.html)", None, True),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        for name, title in (
            ("TOTAL", tr("Sum of the zones' counts")),
            ("ESTIMATE", tr("Estimated total in the searched area")),
            ("LOW", tr("Lower end of the 95% interval")),
            ("HIGH", tr("Upper end of the 95% interval")),
        ):
            self.addOutput(QgsProcessingOutputNumber(name, title))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        self._parameters = parameters
        self._sources = {
            name: self.parameterAsSource(parameters, name, context) for name in ("INPUT", "ZONES")
        }
        self._counts: tuple[str, list[str]] | None = None
        layer = self.parameterAsVectorLayer(parameters, "INPUT", context)
        self._result = result_of(layer)
        self._is_whole = (
            self._result is not None
            and whole_layer(self, parameters, "INPUT", context) is not None
            and not (layer.subsetString() or layer.isModified())
            and layer.crs() == layer.dataProvider().crs()
            and self._class_field() in ("", *layer.dataProvider().fields().names())
        )
        with processing_errors():
            self._refuse_to_replace_inputs()
        return True

    def _refuse_to_replace_inputs(self) -> None:
        """QGIS replaces a whole GeoPackage, and with it a review."""
        inputs = (
            self.parameterAsVectorLayer(self._parameters, name, self._context) for name in self._sources
        )
        files = [source[0] for layer in inputs if layer is not None and (source := file_and_layer(layer))]
        for name in ("OUTPUT", "POINTS"):
            value: Any = self._parameters.get(name)
            text = value.sink.staticValue() if hasattr(value, "sink") else value
            if isinstance(text, str) and Path(text).is_file() and any(map(Path(text).samefile, files)):
                raise PluginError(
                    tr("{0} is an input, and would be replaced. Choose another output.").format(text)
                )

    def _class_field(self) -> str:
        """The default names a field that a layer need not have."""
        name, source = self._request.text("CLASS_FIELD"), self._sources["INPUT"]
        return name if source is not None and source.fields().indexOf(name) >= 0 else ""

    def arguments(self, request: Request) -> list[str]:
        field, self._table = self._class_field(), request.new_file("counts.gpkg")
        subject = [str(self._result)] if self._result else []
        if not self._is_whole:
            sizes = [name for name in request.field_names("INPUT") if name == "length_m" != field]
            subject += ["--objects", request.vector("INPUT", [*filter(None, [field]), *sizes])]
            if self._result:
                text = tr(
                    "A selection, a filtered layer or one with unsaved edits is counted as it is, "
                    "with no estimate."
                )
                request.feedback.pushWarning(text)
        return [
            *subject,
            f"--class-field={field}",
            *([] if request.flag("USE_REVIEW") else ["--no-review"]),
            *zone_and_file_options(request, TABLE="--out", REPORT="--report"),
            *("--out", str(self._table), "--overwrite"),
        ]

    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        found = events["result"]
        return {
            "OUTPUT": self._write_counts(found["fields"]),
            "POINTS": self._write_centres(found),
            "TABLE": request.destination("TABLE") or None,
            "REPORT": request.destination("REPORT") or None,
            "TOTAL": sum(area["objects"] or 0 for area in found["zones"] or [found]),
            "ESTIMATE": found["total"],
            "LOW": found["low"],
            "HIGH": found["high"],
        }

    def _write_counts(self, added: list[str]) -> str | None:
        """The backend's columns join QGIS's own zones, so that those keep their fields' types."""
        table = QgsVectorLayer(results.uri(self._table, "counts"), "", "ogr")
        zones = self._sources["ZONES"] if self._request.has("ZONES") else table
        fields = QgsFields() if zones is table else QgsFields(zones.fields())
        own = len(fields)
        for field, name in zip(table.fields().toList()[-len(added) :], added):
            addition = QgsFields()
            field.setName(name)
            addition.append(field)
            fields = QgsProcessingUtils.combineFields(fields, addition)  # A name that is taken gets a number.

        def rows() -> Iterator[QgsFeature]:
            for zone, counts in zip(_features(zones), table.getFeatures()):
                zone.setAttributes([*zone.attributes()[:own], *counts.attributes()[-len(added) :]])
                yield zone

        destination = self._write("OUTPUT", fields, zones.wkbType(), zones.sourceCrs(), rows())
        self._counts = (destination, added) if destination else None
        return destination

    def _write_centres(self, found: Event) -> str | None:
        """The rows that the backend counted. It may just have applied a review, so they are read afresh."""
        sources = [
            QgsVectorLayer(f"{results.uri(self._result, name)}|subset={condition}", "", "ogr")
            for name, condition in found["sources"].items()
            if self._result is not None
        ] or [self._sources["INPUT"]]
        fields, rejected = sources[0].fields(), set(found["rejected"])

        def rows() -> Iterator[QgsFeature]:
            for source in sources:
                columns = [source.fields().indexOf(name) for name in fields.names()]
                has_other_fields = source.fields().names() != fields.names()
                for number, row in enumerate(_features(source)):
                    if number not in rejected:
                        if has_other_fields:
                            values = [*row.attributes(), None]
                            row.setAttributes([values[column] for column in columns])
                        row.setGeometry(row.geometry().centroid())
                        yield row

        return self._write("POINTS", fields, QgsWkbTypes.Type.Point, sources[0].sourceCrs(), rows())

    def _write(
        self, name: str, fields: QgsFields, kind: Any, crs: Any, rows: Iterable[QgsFeature]
    ) -> str | None:
        new_ids = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        sink, layer = self.parameterAsSink(self._parameters, name, self._context, fields, kind, crs, new_ids)
        for row in rows if sink is not None else ():
            if self._request.feedback.isCanceled():
                raise Cancelled
            if not sink.addFeature(row, QgsFeatureSink.Flag.FastInsert):
                raise PluginError(tr("Cannot write {0}: {1}.").format(layer, sink.lastError()))
        return layer if sink is not None else None

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        layer = self._counts and QgsProcessingUtils.mapLayerFromString(self._counts[0], context)
        if self._counts and layer and layer.isSpatial():
            ours = layer.fields().names()[-len(self._counts[1]) :]  # They may be numbered or shortened.
            count_styles.graduate_counts(layer, dict(zip(self._counts[1], ours)))
            count_styles.keep_style(layer)
        return {}


def _features(source: Any) -> Iterator[QgsFeature]:
    """Invalid shapes are kept, as they were for the backend, so that the rows stay in step."""
    if isinstance(source, QgsVectorLayer):
        return source.getFeatures()
    return source.getFeatures(QgsFeatureRequest(), source.Flag.FlagSkipGeometryValidityChecks)
