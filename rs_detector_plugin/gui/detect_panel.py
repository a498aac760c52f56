"""The Detect objects panel."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer, QgsProcessingUtils, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtWidgets import QLineEdit, QMessageBox, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.area_picker import AreaPicker
from rs_detector_plugin.gui.confidence import ConfidenceBox
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.lookahead import Lookahead
from rs_detector_plugin.gui.model_picker import Catalogue, ModelPicker
from rs_detector_plugin.gui.output_path import OutputField
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.measuring import pixel_size
from rs_detector_plugin.layers.results import DETECTIONS
from rs_detector_plugin.options import GPU_DEVICES
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.translation import tr

Require = Callable[[bool, Callable[[], None]], None]
"""Calls its second argument once the backend is set up; with PyTorch, if the first is true."""


class DetectPanel(QWidget):
    def __init__(
        self, canvas: QgsMapCanvas, bar: QgsMessageBar, catalogue: Catalogue, require: Require
    ) -> None:
        super().__init__()
        self._canvas, self._bar, self._require = canvas, bar, require
        self._replaceable: set[Path] = set()
        """Outputs that this panel wrote and nobody has edited since. A rerun replaces them unasked."""
        self._preview_id = ""
        self.image = widgets.layers(widgets.Filter.RasterLayer)
        self.model = ModelPicker(catalogue, settings.LAST_MODEL.get())
        self.area = AreaPicker(canvas)
        self.output = OutputField()
        self.resolution = widgets.optional_number(1000, 3, " m")
        self.bands = QLineEdit(placeholderText=tr("Automatic"), toolTip=tr("Bands, as in 3,2,1"))
        self.device = widgets.devices()
        self.copy_button = widgets.button(tr("Copy as command"), self.copy_command, "/mActionEditCopy.svg")
        self.estimate = widgets.note()
        self.preview_button = widgets.button(tr("Preview"), self.preview, "/mActionShowAllLayers.svg")
        self.run_button = widgets.button(tr("Run"), self.run, "/mActionStart.svg")
        self.job_bar = JobBar(bar)
        self.result = ConfidenceBox(bar)
        self._lookahead = Lookahead(self, "detect", self._estimate_parameters)
        self._lay_out()
        self._connect()
        self._on_image()

    def _lay_out(self) -> None:
        form = widgets.form()
        form.addRow(tr("Image"), self.image)
        form.addRow(tr("Model"), self.model.field)
        form.addRow(self.model.description)
        form.addRow(tr("Area"), self.area)
        form.addRow(tr("Output"), self.output)
        advanced, more = widgets.folded(tr("Advanced"))
        more.addRow(tr("Resolution"), self.resolution)
        more.addRow(tr("Bands"), self.bands)
        more.addRow(tr("Device"), self.device)
        more.addRow(self.copy_button)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        buttons = widgets.row(self.preview_button, self.run_button)
        for widget in (advanced, self.estimate, buttons, self.job_bar, self.result):
            layout.addWidget(widget)
        layout.addStretch()

    def _connect(self) -> None:
        self.image.layerChanged.connect(self._on_image)
        for signal in (
            self.model.changed,
            self.area.changed,
            self.resolution.valueChanged,
            self.bands.editingFinished,
            self.device.currentIndexChanged,
            self.job_bar.busy_changed,
        ):
            signal.connect(self._on_change)
        self._lookahead.answered.connect(self._show_estimate)
        self._lookahead.failed.connect(lambda text: widgets.say(self.estimate, text))
        self._canvas.currentLayerChanged.connect(self._on_current_layer)
        QgsProject.instance().layersRemoved.connect(self._on_layers_removed)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._on_change()

    def _on_image(self) -> None:
        image = self.image.currentLayer()
        self.output.follow(image)
        if image is not None and self.area.mode.currentData() in ("image", "view"):
            self.area.choose("image" if pixel_size(image) else "view")
        self._on_change()

    def _on_change(self) -> None:
        has_image, is_idle = self.image.currentLayer() is not None, self.job_bar.job is None
        for button in (self.run_button, self.preview_button, self.copy_button):
            button.setEnabled(has_image and is_idle)
        self.result.setEnabled(is_idle)
        widgets.say(self.estimate, "" if has_image else tr("Add an image to the project to begin."))
        self._lookahead.ask_soon()

    def _on_current_layer(self, layer: QgsMapLayer | None) -> None:
        path = results.package_of(layer, DETECTIONS)
        if path is not None and path != self.result.path:
            self.result.follow(path)

    def _on_layers_removed(self) -> None:
        if self.result.path is not None and not results.project_layers(self.result.path, DETECTIONS):
            self.result.follow(None)

    def _parameters(self) -> dict[str, Any]:
        """All but the area and the output. Until the list has loaded, the model is the last one used."""
        return {
            "IMAGE": self.image.currentLayer().id(),
            "MODEL": self.model.model() or settings.LAST_MODEL.get(),
            "RESOLUTION": self.resolution.value() or None,
            "BANDS": self.bands.text(),
            "DEVICE": self.device.currentData(),
        }

    def _output(self) -> Path:
        card = self.model.card()
        return self.output.chosen(card["geometry"] if card else None)

    def _estimate_parameters(self) -> dict[str, Any] | None:
        if not self.isVisible() or self.job_bar.job or not self.image.currentLayer() or not self.model.card():
            return None
        try:
            return {
                **self._parameters(),
                **self.area.parameters(),
                "DRY_RUN": True,
                "OUTPUT": "TEMPORARY_OUTPUT",
            }
        except PluginError as error:
            widgets.say(self.estimate, str(error))
            return None

    def _show_estimate(self, events: dict[str, Any], warnings: list[str]) -> None:
        plan, image = events["plan"], self.image.currentLayer()
        text = tr("About {0} on {1}.").format(widgets.duration(plan["seconds"]), plan["device"])
        download = tr("The download takes more.") if image and not pixel_size(image) else ""
        widgets.say(self.estimate, f"{text} {download}".strip(), *(f"⚠ {warning}" for warning in warnings))

    def _when_ready(self, action: Callable[[QgsRasterLayer], None]) -> None:
        def act() -> None:
            try:
                if self.image.currentLayer() is not None and self.job_bar.job is None:
                    action(self.image.currentLayer())
            except PluginError as error:
                messages.warn(self._bar, str(error))

        self._require(self.device.currentData() in GPU_DEVICES, act)

    def run(self) -> None:
        self._when_ready(lambda image: self._run(image, self._output()))

    def run_with(self, image: QgsRasterLayer, model: Path, reviewed: Path | None) -> None:
        """Detect with a model that has just been trained, into the result whose review it was trained on."""

        def run(image: QgsRasterLayer) -> None:
            out = self.output.chosen(models.card_of(str(model), JobFeedback())["geometry"], reviewed)
            if out == reviewed:
                self._replaceable.add(out)
            self._run(image, out, str(model))

        self.image.setLayer(image)
        self.model.select(model.stem)  # It may not be in the list yet.
        self._when_ready(run)

    def preview(self) -> None:
        self._when_ready(self._preview)

    def copy_command(self) -> None:
        self._when_ready(self._copy_command)

    def _run(self, image: QgsRasterLayer, out: Path, model: str = "") -> None:
        image_id = image.id()
        parameters = {**self._parameters(), **self.area.parameters(), "OUTPUT": str(out), "OVERWRITE": True}
        if self._may_write(out):
            parameters["MODEL"] = model or parameters["MODEL"]
            settings.LAST_MODEL.set(Path(parameters["MODEL"]).stem)
            self.job_bar.new_job(lambda outputs: self._on_detected(image_id, out, outputs)).run_algorithm(
                "detect", parameters
            )

    def _may_write(self, out: Path) -> bool:
        if out in self._replaceable or not out.exists():
            return True
        question = tr("Replace {0}?")
        if out.suffix.lower() == ".gpkg":
            if not ask("result.holds_run", path=out):
                return True
            question = tr("Replace the detections in {0}? Your review and its other layers are kept.")
        return (
            QMessageBox.question(self, "RS Detector", question.format(out.name))
            == QMessageBox.StandardButton.Yes
        )

    def _on_detected(self, image_id: str, out: Path, outputs: dict[str, Any]) -> None:
        self._remove_preview()
        if image := QgsProject.instance().mapLayer(image_id):
            self.output.remember(image, out)
        if out.suffix.lower() == ".gpkg":
            layer = style.show(out, DETECTIONS, out.stem)
            layer.editingStarted.connect(lambda: self._replaceable.discard(out))
            self._replaceable.add(out)
            self.result.follow(out)
        else:
            layer = QgsVectorLayer(str(out), out.stem, "ogr")
            if layer.isSpatial():
                style.outline_by_class(layer, sorted(layer.uniqueValues(layer.fields().indexOf("class"))))
            QgsProject.instance().addMapLayer(layer)
        messages.succeed(self._bar, tr("Objects found: {0:,}.").format(outputs["COUNT"]))

    def _preview(self, image: QgsRasterLayer) -> None:
        card = self.model.card()
        if card is None:
            raise PluginError(tr("Choose a model."))
        out = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()), "preview.gpkg")
        parameters = {**self._parameters(), **self.area.preview(image, card, self.resolution.value())}

        def show(_: object) -> None:
            self._remove_preview()
            self._preview_id = style.show(out, DETECTIONS, tr("Preview (not saved)")).id()
            self.result.follow(out)

        self.job_bar.new_job(show).run_algorithm(
            "detect", {**parameters, "OUTPUT": str(out), "PREVIEW": True}
        )

    def _remove_preview(self) -> None:
        QgsProject.instance().removeMapLayer(self._preview_id)

    def _copy_command(self, image: QgsRasterLayer) -> None:
        out, summary = self._output(), self.result.summary
        parameters = {**self._parameters(), **self.area.parameters(), "OUTPUT": str(out)}
        if summary is not None and self.result.path == out:
            parameters["MIN_SCORE"] = summary["threshold"]
        self.job_bar.copy_command("detect", parameters, str(out.parent))
