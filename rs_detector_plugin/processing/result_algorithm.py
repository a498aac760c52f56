"""An algorithm whose OUTPUT is a result file, or its layer `detections` in another format."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
)
from qgis.PyQt.QtCore import QThread

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.results import DETECTIONS
from rs_detector_plugin.processing.algorithm import processing_errors
from rs_detector_plugin.processing.backend_algorithm import BackendAlgorithm
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.translation import tr


def _on_main_thread() -> bool:
    """Inside a model, QGIS may prepare and finish an algorithm on a worker."""
    return QThread.currentThread() == QgsApplication.instance().thread()


class _PlainPhoto(QgsProcessingLayerPostProcessorInterface):
    """Keeps the result of an image with no CRS from raising "No transform available"."""

    def postProcessLayer(self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: Any) -> None:
        style.drop_undefined_crs(layer)


_post_processors: list[_PlainPhoto] = []
"""QGIS takes ownership of each, but does not keep its Python half alive."""


class ResultAlgorithm(BackendAlgorithm):
    """Guards the output before the run, and loads and styles it afterwards."""

    _classes: list[str] | None = None
    """Those of the result, once it is written."""

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        self._destination = self.parameterAsOutputLayer(parameters, "OUTPUT", context)
        self.out = Path(self._destination).absolute()
        self.is_package = self.out.suffix.lower() == ".gpkg"
        self.writes = not self._request.flag("DRY_RUN") and not self._request.command_folder
        with processing_errors():
            if self.writes and _on_main_thread():
                results.refuse_if_edited(self.out)
        return True

    def refuse_to_replace(self, request: Request) -> None:
        """The backend would too, but only after a web layer's download."""
        is_taken = self.writes and not request.flag("OVERWRITE") and self.out.is_file()
        if (
            is_taken
            and self.out.stat().st_size
            and (not self.is_package or ask("result.holds_run", path=self.out))
        ):
            text = tr('{0} already holds a result. Choose another output, or tick "Replace the output".')
            raise PluginError(text.format(self.out))

    def written(self, classes: list[str]) -> str:
        """Note that the result is there, and return the value of OUTPUT."""
        self._classes = classes
        return results.uri(self.out, DETECTIONS) if self.is_package else str(self.out)

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        to_load = context.layersToLoadOnCompletion()
        details = to_load.pop(self._destination, None)
        if self._classes is None:
            context.setLayersToLoadOnCompletion(to_load)
        elif self.is_package:
            if details is not None:  # The bare path would load the file's first layer, whichever that is.
                uri = results.uri(self.out, DETECTIONS)
                context.setLayersToLoadOnCompletion({**to_load, uri: details})
                _post_processors.append(_PlainPhoto())
                context.layerToLoadOnCompletionDetails(uri).setPostProcessor(_post_processors[-1])
            with processing_errors():
                self._restyle(self._classes)
        return {}

    def _restyle(self, classes: list[str]) -> None:
        style.save_class_style(self.out, classes)
        if _on_main_thread():
            results.refresh(self.out, fields_changed=True)
            for layer in results.project_layers(self.out, DETECTIONS):
                style.outline_by_class(layer, classes)
