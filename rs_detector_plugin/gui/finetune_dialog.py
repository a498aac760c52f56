"""The Fine-tune dialog."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer, QgsProject
from qgis.gui import QgsDoubleSpinBox, QgsFieldComboBox, QgsMessageBar
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QComboBox, QDialog, QGroupBox, QLineEdit, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.detect_panel import Require
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.lookahead import Lookahead
from rs_detector_plugin.gui.model_picker import Catalogue, ModelPicker
from rs_detector_plugin.gui.output_path import default_folder
from rs_detector_plugin.gui.training_view import TrainingView, label_check
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.results import CHECKED, DETECTIONS, REVIEW
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr

_DEFAULT_NAME = "my-model"
_BACKBONES = ("convnext_atto.d2_in1k", "mobilenetv4_conv_small.e2400_r224_in1k", "resnet18.a1_in1k")


class FinetuneDialog(QDialog):
    def __init__(self, parent: QWidget | None, catalogue: Catalogue, require: Require) -> None:
        super().__init__(parent, windowTitle=tr("Fine-tune"))
        self._catalogue, self._require = catalogue, require
        self.bar = QgsMessageBar()
        self.image = widgets.layers(widgets.Filter.RasterLayer)
        self.labels = widgets.layers(widgets.Filter.PointLayer, widgets.Filter.PolygonLayer)
        self.class_field = widgets.narrow(QgsFieldComboBox(allowEmptyFieldName=True))
        self.checked = widgets.layers(
            widgets.Filter.PolygonLayer, empty=tr("None: the area around the labels")
        )
        self.start = ModelPicker(catalogue, settings.LAST_MODEL.get())
        self.name = QLineEdit(_DEFAULT_NAME)
        self.minutes = QgsDoubleSpinBox(decimals=1, minimum=0.5, maximum=10_000, value=5, suffix=tr(" min"))
        self.minutes.setClearValue(5)
        self.architecture = widgets.choices(
            (tr("That of the base model"), "auto"),
            (tr("New C2PSA-SASAM"), "sasam"),
            *((tr("New MA-YOLOv5 ({0})").format(size), f"ma-yolov5-{size}") for size in "nsl"),
        )
        self.backbone = widgets.narrow(QComboBox(editable=True))
        self.backbone.addItems([*_BACKBONES, ""])
        self.backbone.setToolTip(
            tr("A pretrained timm model, which is downloaded. Empty: the published network.")
        )
        self.shape = widgets.shapes((tr("Automatic"), "auto"))
        self.steps = widgets.optional_number(10**7, 0, "")
        self.steps.setToolTip(tr("Steps, in place of a time budget"))
        self.resolution = widgets.optional_number(1000, 3, " m")
        self.bands = QLineEdit(placeholderText=tr("Automatic"), toolTip=tr("Bands, as in 3,2,1"))
        self.device = widgets.devices()
        self.copy_button = widgets.button(tr("Copy as command"), self.copy_command, "/mActionEditCopy.svg")
        self.check = widgets.note()
        self.train_button = widgets.button(tr("Train"), self.train, "/mActionStart.svg")
        self.stop_button = widgets.button(tr("Stop and keep the best model"), self.stop, "/mActionStop.svg")
        self.job_bar = JobBar(self.bar)
        self.view = TrainingView()
        self._lookahead = Lookahead(self, "train", self._check_parameters)
        self._lay_out()
        self._connect()
        self._on_labels()
        self.resize(500, 420)

    def _lay_out(self) -> None:
        self._inputs = QWidget()
        form = widgets.form(self._inputs)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(tr("Image"), self.image)
        form.addRow(tr("Labels"), self.labels)
        form.addRow(tr("Class field"), self.class_field)
        form.addRow(tr("Checked areas"), self.checked)
        form.addRow(tr("Start from"), self.start.field)
        form.addRow(tr("Name"), self.name)
        form.addRow(tr("Time budget"), self.minutes)
        self.advanced, more = widgets.folded(tr("Advanced"))
        more.addRow(tr("Architecture"), self.architecture)
        more.addRow(tr("Backbone"), self.backbone)
        more.addRow(tr("Shape"), self.shape)
        more.addRow(tr("Steps"), self.steps)
        more.addRow(tr("Resolution"), self.resolution)
        more.addRow(tr("Bands"), self.bands)
        more.addRow(tr("Device"), self.device)
        more.addRow(self.copy_button)
        form.addRow(self.advanced)
        check = QGroupBox(tr("Label check"))
        QVBoxLayout(check).addWidget(self.check)
        layout = QVBoxLayout(self)
        for widget in (
            self.bar,
            self._inputs,
            check,
            self.train_button,
            self.job_bar,
            self.stop_button,
            self.view,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        self.job_bar.cancel_button.hide()

    def _connect(self) -> None:
        self.labels.layerChanged.connect(self._on_labels)
        QgsProject.instance().cleared.connect(self._forget_project)
        for signal in (
            self.image.layerChanged,
            self.class_field.fieldChanged,
            self.checked.layerChanged,
            self.start.changed,
            self.architecture.currentIndexChanged,
            self.shape.currentIndexChanged,
            self.resolution.valueChanged,
            self.bands.editingFinished,
        ):
            signal.connect(self._on_change)
        self.job_bar.busy_changed.connect(self._enable)
        self.steps.valueChanged.connect(self._enable)
        self._lookahead.answered.connect(
            lambda events, warnings: widgets.say(self.check, *label_check(events["labels"]), *warnings)
        )
        self._lookahead.failed.connect(lambda text: widgets.say(self.check, text))

    def present(self, active: QgsMapLayer | None) -> None:
        """Show the dialog, filled in from the active layer's review, or else from any in the project."""
        if self.job_bar.job is None:
            first = (
                results.package_of(x, DETECTIONS, REVIEW, CHECKED)
                for x in (active, self.labels.currentLayer())
            )
            paths = dict.fromkeys(filter(None, [*first, *results.project_results()]))
            path = next((path for path in paths if self._describe(path).get("is_reviewed")), None)
            if path is not None:
                self.labels.setLayer(style.show_review(path, REVIEW))
            self._on_labels()
        self.show()
        self.raise_()

    def _describe(self, path: Path) -> results.Summary:
        """Empty until the backend is set up, and for a file that cannot be read."""
        try:
            return results.describe(path) if interpreter.status() is Status.READY else {}
        except PluginError as error:
            messages.warn(self.bar, str(error))
            return {}

    @pyqtSlot()
    def _forget_project(self) -> None:
        """The scores and the name were those of another project's labels. A training in progress goes on."""
        if self.job_bar.job is None:
            self.view.clear()
            self.bar.clearWidgets()
            self.name.setText(_DEFAULT_NAME)
            self.shape.setCurrentIndex(0)

    def _on_labels(self) -> None:
        layer = self.labels.currentLayer()
        self.class_field.setLayer(layer)
        self.class_field.setField("class")
        path = results.package_of(layer, REVIEW)
        summary = self._describe(path) if path else {}
        if path is not None and summary:
            self.checked.setLayer(style.show_review(path, CHECKED))
            images = results.images_of(summary)
            if images and self.image.currentLayer() not in images:
                self.image.setLayer(images[0])
            self.shape.setCurrentIndex(max(0, self.shape.findData(summary["geometry"])))
            if summary["model"]:
                self.start.select(summary["model"])
            if not self.name.isModified():
                self.name.setText(path.stem.removesuffix("_detections") + "-tuned")
        elif results.package_of(self.checked.currentLayer(), CHECKED):
            self.checked.setLayer(None)  # It vouches for the review's labels, and for no others.
            self.shape.setCurrentIndex(0)
        self._on_change()

    def _on_change(self) -> None:
        self._enable()
        if self.job_bar.job is None:
            has_inputs = self.train_button.isEnabled()
            widgets.say(
                self.check, tr("Checking…") if has_inputs else tr("Review some cells, or add labels.")
            )
            self._lookahead.ask_soon()

    def _enable(self) -> None:
        is_idle, is_new = self.job_bar.job is None, self.architecture.currentData() != "auto"
        has_inputs = self.image.currentLayer() is not None and self.labels.currentLayer() is not None
        self._inputs.setEnabled(is_idle)
        self.start.field.setEnabled(not is_new)
        self.backbone.setEnabled(is_new)
        self.minutes.setEnabled(not self.steps.value())
        for button in (self.train_button, self.copy_button):
            button.setEnabled(has_inputs)
        self.train_button.setVisible(is_idle)
        self.stop_button.setVisible(not is_idle)
        self.stop_button.setEnabled(True)

    def _parameters(self) -> dict[str, Any]:
        is_new, checked = self.architecture.currentData() != "auto", self.checked.currentLayer()
        return {
            "IMAGE": self.image.currentLayer().id(),
            "LABELS": self.labels.currentLayer().id(),
            "CLASS_FIELD": self.class_field.currentField(),
            "AREA": checked.id() if checked else None,
            "START": "" if is_new else self.start.model(),
            "ARCH": self.architecture.currentData(),
            "BACKBONE": self.backbone.currentText() if is_new else "",
            "NAME": self.name.text(),
            "MINUTES": None if self.steps.value() else self.minutes.value(),
            "STEPS": int(self.steps.value()) or None,
            "GEOMETRY": self.shape.currentData(),
            "RESOLUTION": self.resolution.value() or None,
            "BANDS": self.bands.text(),
            "DEVICE": self.device.currentData(),
        }

    def _check_parameters(self) -> dict[str, Any] | None:
        is_ready = self.isVisible() and self.train_button.isEnabled() and self.start.card() is not None
        return {**self._parameters(), "CHECK": True} if is_ready and self.job_bar.job is None else None

    def train(self) -> None:
        self._require(True, self._train)

    def _train(self) -> None:
        if self.job_bar.job is not None or not self.train_button.isEnabled():
            return
        self._lookahead.stop()
        self.bar.clearWidgets()
        self.advanced.setCollapsed(True)  # With the curves too, the dialog would outgrow a laptop's screen.
        self.view.begin()
        out = models.free_path(self.name.text())
        job = self.job_bar.new_job(lambda _: None)
        job.ended.connect(self._on_end)
        job.feedback.received.connect(self._on_event)
        job.run_algorithm(
            "train", {**self._parameters(), "OUTPUT": str(out), "REPORT": str(out.with_suffix(".html"))}
        )

    def _on_event(self, event: dict[str, Any]) -> None:
        if event["event"] == "labels":
            widgets.say(self.check, *label_check(event))
        self.view.take(event)

    def _on_end(self) -> None:
        self.view.setVisible(self.view.result is not None)
        self._catalogue.refresh()
        self.show()  # It may have been closed while it trained.

    def stop(self) -> None:
        """Before the first step there is no model to wait for."""
        if self.job_bar.job is not None and self.view.result is None and self.view.loss.points:
            self.job_bar.job.feedback.stop_requested = True
            self.stop_button.setEnabled(False)
        else:
            self.job_bar.cancel()

    def copy_command(self) -> None:
        folder = default_folder(Imagery.of_layers([self.image.currentLayer()]))
        out = folder / models.free_path(self.name.text()).name
        self.job_bar.copy_command("train", {**self._parameters(), "OUTPUT": str(out)}, str(folder))
