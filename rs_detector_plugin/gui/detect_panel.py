"""The Detect objects panel."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingUtils,
    QgsProject,
)
from qgis.gui import QgsMapCanvas, QgsMessageBar, QgsProjectionSelectionWidget
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QCheckBox, QMessageBox, QVBoxLayout, QWidget

from rs_detector_plugin import options, settings
from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.area_picker import AreaPicker
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.confidence import ConfidenceBox
from rs_detector_plugin.gui.help import help_button
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.gui.image_settings import ImageSettings
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.lookahead import Lookahead
from rs_detector_plugin.gui.model_picker import ModelPicker
from rs_detector_plugin.gui.object_filter import ObjectFilter
from rs_detector_plugin.gui.output_path import OutputField
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.measuring import pixel_size
from rs_detector_plugin.layers.results import DETECTIONS
from rs_detector_plugin.runtime.events import asks_about_overlap
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.translation import tr

_IMAGES_SHOWN = 50
"""A folder of up to this many images comes onto the map with its result."""

Require = Callable[[bool, Callable[[], None]], None]
"""Calls its second argument once the backend is set up; with PyTorch, if the first is true."""


class DetectPanel(QWidget):
    """Runs `rsdetector:detect`, shows its result, and lets the user set that result's confidence."""

    def __init__(
        self, canvas: QgsMapCanvas, bar: QgsMessageBar, catalogue: Catalogue, require: Require
    ) -> None:
        super().__init__()
        self._canvas, self._bar, self._catalogue, self._require = canvas, bar, catalogue, require
        self._replaceable: set[Path] = set()
        """Outputs that this panel wrote and nobody has edited since. A rerun replaces them unasked."""
        self._preview_id = ""
        self._project_number = 0
        self.image = ImagePicker()
        self.settings = ImageSettings(self.image)
        self.model = ModelPicker(self, catalogue, settings.LAST_MODEL.get())
        self.area = AreaPicker(canvas)
        self.output = OutputField()
        self.thorough = QCheckBox(tr("Thorough (slower)"))
        self.thorough.setToolTip(
            tr("Averages several flipped and shifted views of each tile, for a steadier result.")
        )
        self.resolution = widgets.optional_number(1000, 3, " m")
        self.crs = QgsProjectionSelectionWidget()
        self.crs.setOptionVisible(QgsProjectionSelectionWidget.CrsOption.CrsNotSet, True)
        self.crs.setNotSetText(tr("Automatic"))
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
        self._on_pixels()

    def _lay_out(self) -> None:
        layout = QVBoxLayout(self)
        self._form = form = widgets.form()
        layout.addLayout(form)
        form.addRow(tr("Image"), self.image)
        form.addRow(tr("Pixel size"), self.settings.pixel_size)
        form.addRow(tr("Model"), self.model.field)
        form.addRow(self.model.description)
        form.addRow(tr("Area"), self.area)
        form.addRow(tr("Output"), self.output)
        form.addRow("", self.thorough)
        self.advanced, more = widgets.folded(tr("Advanced"))
        self.filter = ObjectFilter(more)
        more.addRow(tr("Resolution"), self.resolution)
        more.addRow(tr("Bands"), self.settings.bands)
        more.addRow(tr("Overlapping images"), self.settings.overlapping)
        more.addRow(tr("Output CRS"), self.crs)
        more.addRow(tr("Device"), self.device)
        more.addRow(self.copy_button)
        buttons = widgets.row(self.preview_button, self.run_button, help_button("detect"))
        for widget in (self.estimate, buttons, self.job_bar, self.result, self.advanced):
            layout.addWidget(widget)
        layout.addStretch()

    def _connect(self) -> None:
        self.image.changed.connect(self._on_image)
        self.image.measured.connect(self._on_pixels)
        self.settings.changed.connect(self._on_pixels)
        for signal in (
            self.model.changed,
            self.area.changed,
            self.filter.changed,
            self.thorough.toggled,
            self.resolution.valueChanged,
            self.crs.crsChanged,
            self.device.currentIndexChanged,
            self.job_bar.busy_changed,
        ):
            signal.connect(self._on_change)
        self._lookahead.answered.connect(self._show_estimate)
        self._lookahead.failed.connect(self._show_obstacle)
        self._canvas.currentLayerChanged.connect(self._on_current_layer)
        QgsProject.instance().layersRemoved.connect(self._on_layers_removed)
        QgsProject.instance().cleared.connect(self._forget_project)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.settings.load()
        self._follow_output()

    @pyqtSlot()
    def _forget_project(self) -> None:
        """What is folded away under Advanced must not shape another project's results unseen."""
        self._project_number += 1
        self._replaceable.clear()
        self.filter.clear()
        self.resolution.clear()
        self.crs.setCrs(QgsCoordinateReferenceSystem())
        self.area.choose("image")
        self.result.follow(None)

    def _has_web_layer(self) -> bool:
        imagery = self.image.imagery()
        return imagery is not None and not all(map(pixel_size, imagery.layers()))

    def _on_image(self) -> None:
        self.output.follow(self.image.imagery())
        if self.image.imagery() is not None and self.area.mode.currentData() in ("image", "view"):
            self.area.choose("view" if self._has_web_layer() else "image")
        self.result.follow(None)
        self._follow_output()
        self._on_change()

    def _follow_output(self) -> None:
        """Show the counts of the imagery's own result, if it is on the map."""
        path = Path(self.output.filePath())
        if self.isVisible() and self.result.path is None and path in results.project_results():
            self.result.follow(path)

    def _on_pixels(self) -> None:
        widgets.show_row(self._form, self.settings.pixel_size, self.image.lacks_crs)
        self.model.suit(self.settings.pixel_m())
        self._on_change()

    def _on_change(self) -> None:
        has_image, is_idle = self.image.imagery() is not None, self.job_bar.job is None
        self.filter.follow(self.model.card())
        for button in (self.run_button, self.preview_button, self.copy_button):
            button.setEnabled(has_image and is_idle)
        self.result.setEnabled(is_idle)
        begin = tr("Add an image to the project, or choose a folder of images.")
        widgets.say(self.estimate, "" if has_image else begin)
        self._lookahead.ask_soon()

    def _on_current_layer(self, layer: QgsMapLayer | None) -> None:
        path = results.package_of(layer, DETECTIONS)
        if path is not None and path != self.result.path:
            self.result.follow(path)

    def _on_layers_removed(self) -> None:
        if self.result.path is not None and not results.project_layers(self.result.path, DETECTIONS):
            self.result.follow(None)

    def _parameters(self, imagery: Imagery) -> dict[str, Any]:
        """All but the area and the output."""
        return {
            **imagery.parameters(),
            **self.settings.parameters(),
            **self.filter.parameters(),
            "MODEL": self.model.model(),
            "OVERLAPPING": self.settings.overlapping.currentData(),
            "THOROUGH": self.thorough.isChecked(),
            "RESOLUTION": self.resolution.value() or None,
            "OUT_CRS": self.crs.crs() if self.crs.crs().isValid() else None,
            "DEVICE": self.device.currentData(),
        }

    def _card(self) -> models.Card:
        card = self.model.card()
        if card is None:
            raise PluginError(tr("Choose a model."))
        return card

    def _output(self) -> Path:
        return self.output.chosen(self._card()["geometry"])

    def _estimate_parameters(self) -> dict[str, Any] | None:
        imagery = self.image.imagery()
        if not self.isVisible() or self.job_bar.job or imagery is None or not self.model.card():
            return None
        try:
            parameters = {**self._parameters(imagery), **self.area.parameters()}
        except PluginError as error:
            widgets.say(self.estimate, str(error))
            return None
        return {**parameters, "DRY_RUN": True, "OUTPUT": "TEMPORARY_OUTPUT"}

    def _show_estimate(self, events: dict[str, Any], warnings: list[str]) -> None:
        plan = events["plan"]
        text = tr("About {0} on {1}.").format(widgets.duration(plan["seconds"]), plan["device"])
        download = tr("The download takes more.") if self._has_web_layer() else ""
        widgets.say(self.estimate, f"{text} {download}".strip(), *(f"⚠ {warning}" for warning in warnings))

    def _show_obstacle(self, error: str) -> None:
        question = tr("Some images overlap and differ. Run will ask whether they are one survey.")
        widgets.say(self.estimate, question if asks_about_overlap(error) else error)

    def _when_ready(self, action: Callable[[Imagery], None]) -> None:
        def act() -> None:
            imagery = self.image.imagery()
            try:
                if imagery is not None and self.job_bar.job is None:
                    self._catalogue.wait()
                    action(imagery)
            except PluginError as error:
                messages.warn(self._bar, str(error))

        self._require(self.device.currentData() in options.GPU_DEVICES, act)

    def run(self) -> None:
        """Detect in the chosen area, into the output."""
        self._when_ready(lambda imagery: self._run(imagery, self._output(), self.model.model()))

    def run_with(self, imagery: Imagery | None, model: Path, reviewed: Path | None) -> None:
        """Detect with a model that has just been trained, into the result whose review it was trained on.

        With no `imagery`, the model is only chosen.
        """

        def run(imagery: Imagery) -> None:
            card = models.card_of(str(model), JobFeedback())
            self.filter.follow(card)
            out = self.output.chosen(card["geometry"], reviewed)
            if out == reviewed:
                self._replaceable.add(out)
            self._run(imagery, out, str(model))

        self.model.select(model.stem)  # It may not be in the list yet.
        if imagery is not None:
            self.image.choose(imagery)
            self.settings.load()
            self._when_ready(run)

    def preview(self) -> None:
        """Detect in the middle of the view, into a temporary layer."""
        self._when_ready(self._preview)

    def copy_command(self) -> None:
        """Put the same run on the clipboard, as a shell line."""
        self._when_ready(self._copy_command)

    def _run(self, imagery: Imagery, out: Path, model: str) -> None:
        parameters = {**self._parameters(imagery), **self.area.parameters(), "MODEL": model}
        if self._may_write(out):
            if self.model.is_users_choice or model != self.model.model():
                settings.LAST_MODEL.set(Path(model).stem)
            self.image.remember()
            parameters |= {"OUTPUT": str(out), "OVERWRITE": True}
            self._start(imagery, parameters, lambda outputs: self._on_detected(imagery, out, outputs))

    def _start(self, imagery: Imagery, parameters: dict[str, Any], show: Callable[[Any], None]) -> None:
        project_number = self._project_number

        def succeed(outputs: dict[str, Any]) -> None:
            if project_number == self._project_number:
                show(outputs)
            else:
                text = tr("The detection that you started in another project is saved as {0}.")
                messages.succeed(self._bar, text.format(parameters["OUTPUT"]))

        def ask_and_retry(error: str) -> bool:
            if not asks_about_overlap(error) or imagery != self.image.imagery():
                return False
            if answer := self._ask_about_overlap(error):
                self.settings.overlapping.setCurrentIndex(self.settings.overlapping.findData(answer))
                self._start(imagery, {**parameters, "OVERLAPPING": answer}, show)
            return True

        self.job_bar.new_job(succeed, ask_and_retry).run_algorithm("detect", parameters)

    def _ask_about_overlap(self, error: str) -> str | None:
        text = tr(
            "Some images cover the same place, but differ. Are they one survey, in which each object counts "
            "once, or different dates, each with its own objects?"
        )
        box = messages.question(self, text, QMessageBox.StandardButton.Cancel)
        box.setDetailedText(error)
        titles, role = options.overlapping(), QMessageBox.ButtonRole.AcceptRole
        answers = {box.addButton(titles[answer], role): answer for answer in ("merge", "separate")}
        box.exec()
        return answers.get(box.clickedButton())

    def _may_write(self, out: Path) -> bool:
        if out in self._replaceable or not out.exists():
            return True
        question = tr("Replace {0}?")
        if out.suffix.lower() == ".gpkg":
            if not ask("result.holds_run", path=out):
                return True
            question = tr("Replace the detections in {0}? Your review and its other layers are kept.")
        return messages.confirm(self, question.format(out.name))

    def _on_detected(self, imagery: Imagery, out: Path, outputs: dict[str, Any]) -> None:
        self._remove_preview()
        self.output.remember(imagery, out)
        if imagery == self.image.imagery() and 0 < self.image.image_count <= _IMAGES_SHOWN:
            with suppress(PluginError):  # The result is good, even if QGIS cannot draw a folder's images.
                imagery.shown_layers()
        layer = style.show_file(out)
        if out.suffix.lower() == ".gpkg":
            layer.editingStarted.connect(lambda: self._replaceable.discard(out))
            self._replaceable.add(out)
            self.result.follow(out)
        messages.succeed(self._bar, tr("Objects found: {0:,}.").format(outputs["COUNT"]))

    def _preview(self, imagery: Imagery) -> None:
        out = Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()), "preview.gpkg")
        extent = self.area.preview(imagery, self._card(), self.resolution.value(), self.settings.pixel_m())

        def show(_: object) -> None:
            self._remove_preview()
            self._preview_id = style.show(out, DETECTIONS, tr("Preview (not saved)")).id()
            self.result.follow(out)

        self._start(
            imagery, {**self._parameters(imagery), **extent, "OUTPUT": str(out), "PREVIEW": True}, show
        )

    def _remove_preview(self) -> None:
        QgsProject.instance().removeMapLayer(self._preview_id)

    def _copy_command(self, imagery: Imagery) -> None:
        out, summary = self._output(), self.result.summary
        parameters = {**self._parameters(imagery), **self.area.parameters(), "OUTPUT": str(out)}
        if summary is not None and self.result.path == out:
            parameters["MIN_SCORE"] = summary["threshold"]
        self.job_bar.copy_command("detect", parameters, str(out.parent))
