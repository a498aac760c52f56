"""Turning an algorithm's parameters into the arguments of a backend command."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsVectorLayer,
)

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import vectors
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.translation import tr

_VERDICTS = ("decision", "status")


def whole_layer(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], name: str, context: QgsProcessingContext
) -> QgsVectorLayer | None:
    """The layer behind a source, unless only a selection or other part of it is meant."""
    value = parameters.get(name)
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        if value.selectedFeaturesOnly or value.featureLimit >= 0 or getattr(value, "filterExpression", ""):
            return None
        value = value.source
    return algorithm.parameterAsVectorLayer({name: value}, name, context)


class Request:
    """One run's parameters. Build it on the main thread, where layers may be touched; use it on any."""

    feedback: QgsProcessingFeedback

    def __init__(
        self, algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self._folder: Path | None = None
        self.command_folder = self.text("COMMAND_FOLDER")
        self.folder = str(Path(self.text("FOLDER")).absolute()) if self.text("FOLDER") else ""
        layers = [
            algorithm.parameterAsRasterLayer(parameters, "IMAGE", context),
            *algorithm.parameterAsLayerList(parameters, "IMAGES", context),
        ]
        once = {layer.source(): layer for layer in layers if isinstance(layer, QgsRasterLayer)}
        for layer in once.values():
            if not layer.isValid():
                raise PluginError(
                    tr("QGIS cannot read {0}. Check that the layer draws.").format(layer.name())
                )
        if self.folder and once:
            raise PluginError(tr("Choose layers or a folder of images, not both."))
        self._images = [Image(layer) for layer in once.values()]
        self.has_imagery = bool(self.folder or once)
        self._sources: dict[str, Any] = {}
        self._files: dict[str, str | None] = {}
        for definition in algorithm.parameterDefinitions():
            name = definition.name()
            if isinstance(definition, QgsProcessingParameterFeatureSource) and self._is_given(name):
                self._sources[name] = algorithm.parameterAsSource(parameters, name, context)
                if self._sources[name] is None:
                    raise PluginError(algorithm.invalidSourceError(parameters, name))
                whole = whole_layer(algorithm, parameters, name, context)
                self._files[name] = None if whole is None else vectors.plain_file(whole)

    def _is_given(self, name: str) -> bool:
        value = self._parameters.get(name)
        return isinstance(value, QgsVectorLayer) or bool(value)

    def has(self, name: str) -> bool:
        """Whether a vector source is given."""
        return name in self._sources

    def field_names(self, name: str) -> list[str]:
        """The fields of a vector source."""
        return self._sources[name].fields().names()

    def text(self, name: str) -> str:
        """Empty for a parameter that is left out, or that the algorithm lacks."""
        return self._algorithm.parameterAsString(self._parameters, name, self._context).strip()

    def flag(self, name: str) -> bool:
        """Whether a check box is ticked."""
        return self._algorithm.parameterAsBoolean(self._parameters, name, self._context)

    def number(self, name: str) -> float | None:
        """None for a parameter that is left out."""
        if not self.text(name):
            return None
        return self._algorithm.parameterAsDouble(self._parameters, name, self._context)

    def crs(self, name: str) -> QgsCoordinateReferenceSystem:
        """Not valid for a parameter that is left out."""
        return self._algorithm.parameterAsCrs(self._parameters, name, self._context)

    def transform_context(self) -> QgsCoordinateTransformContext:
        """The project's choice of datum transformations."""
        return self._context.transformContext()

    def destination(self, name: str) -> str:
        """An output's absolute path, or "" if it is skipped."""
        path = self._algorithm.parameterAsFileOutput(self._parameters, name, self._context)
        return str(Path(path).absolute()) if path else ""

    def options(self, *names: str) -> list[str]:
        """`--min-score 0.3` for MIN_SCORE, and so on. Those left empty or on "auto" are left out."""
        arguments = []
        for name in names:
            kind, value = self._algorithm.parameterDefinition(name).type(), self.text(name)
            option = "--" + name.lower().replace("_", "-")
            if kind == "boolean":
                arguments += [option] if self.flag(name) else []
            elif value and (kind, value) != ("enum", "auto"):
                arguments += [option, f"{self.number(name):.12g}" if kind == "number" else value]
        return arguments

    def images(self) -> list[Image]:
        """The layers of IMAGE and IMAGES. There are none if `folder` is given."""
        if not self.has_imagery:
            raise PluginError(tr("Choose an image: a raster layer that QGIS can open."))
        return self._images

    def outside_error(self) -> PluginError:
        """The error for an area that misses the imagery."""
        name = self._images[0].name if len(self._images) == 1 else tr("the images")
        return PluginError(tr("The area lies outside {0}. Choose another area.").format(name))

    def new_file(self, name: str) -> Path:
        """A path for an exported input. Those of a copied command are kept, in a new folder each time."""
        if self._folder is None:
            parent = Path(self.command_folder or QgsProcessingUtils.tempFolder()).absolute()
            try:
                parent.mkdir(parents=True, exist_ok=True)
                self._folder = Path(tempfile.mkdtemp(prefix="rs-detector-inputs-", dir=parent))
            except OSError as error:
                raise PluginError(tr("Cannot write {0}: {1}.").format(parent, error.strerror)) from error
        return self._folder / name

    def discard_files(self) -> None:
        """Delete the exported inputs."""
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _features(self, name: str, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        """Invalid shapes go through, for the backend repairs or reports them."""
        source = self._sources[name]
        return source.getFeatures(request, source.Flag.FlagSkipGeometryValidityChecks)

    def vector(self, name: str, fields: Sequence[str] = ()) -> str:
        """The source's own file where that holds the same features, and else an export of these fields."""
        source = self._sources[name]
        for field in fields:
            if source.fields().indexOf(field) < 0:
                raise PluginError(tr("{0} has no field named {1}.").format(source.sourceName(), field))
        # The backend must see which rows were rejected.
        fields = [
            *fields,
            *(f for f in source.fields().names() if f.lower() in _VERDICTS and f not in fields),
        ]
        return self._files[name] or vectors.write_features(
            self.new_file(f"{name.lower()}.gpkg"),
            self._features(name, QgsFeatureRequest()),
            source.sourceCrs(),
            [source.fields().field(field) for field in fields],
            self.feedback,
        )

    def shapes(self, name: str, crs: QgsCoordinateReferenceSystem) -> list[QgsGeometry]:
        """A source's geometries in a CRS."""
        request = QgsFeatureRequest().setDestinationCrs(crs, self.transform_context())
        return [feature.geometry() for feature in self._features(name, request) if feature.hasGeometry()]

    def extent_crs(self) -> QgsCoordinateReferenceSystem:
        """The CRS in which EXTENT is given."""
        return self._algorithm.parameterAsExtentCrs(self._parameters, "EXTENT", self._context)

    def extent(self, crs: QgsCoordinateReferenceSystem) -> QgsGeometry | None:
        """EXTENT in a CRS, or None if it is left out."""
        if not self._is_given("EXTENT"):
            return None
        return self._algorithm.parameterAsExtentGeometry(self._parameters, "EXTENT", self._context, crs)
