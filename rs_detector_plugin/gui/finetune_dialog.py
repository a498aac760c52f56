"""The Fine-tune dialog."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer, QgsProject
from qgis.gui import QgsDoubleSpinBox, QgsMessageBar, QgsScrollArea
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QComboBox, QDialog, QFrame, QGroupBox, QLineEdit, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.detect_panel import Require
from rs_detector_plugin.gui.help import help_button
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.lookahead import Lookahead
from rs_detector_plugin.gui.model_picker import ModelPicker
from rs_detector_plugin.gui.output_path import default_folder
from rs_detector_plugin.gui.training_data import TrainingData
from rs_detector_plugin.gui.training_view import TrainingView, label_check
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.options import ACCURATE, ACCURATE_MINUTES, INSTANT, QUICK_DETECTORS, geometries
from rs_detector_plugin.runtime.events import for_qgis
from rs_detector_plugin.translation import tr

_DEFAULT_NAME = "my-model"
_DEFAULT_MINUTES = 5
_BACKBONES = ("convnext_atto.d2_in1k", "mobilenetv4_conv_small.e2400_r224_in1k", "resnet18.a1_in1k")


def _column(*parts: QWidget) -> QgsScrollArea:
    """It scrolls, so that the dialog never outgrows a laptop's screen."""
    column = QWidget()
    layout = QVBoxLayout(column)
    layout.setContentsMargins(0, 0, 6, 0)
    for part in parts:
        layout.addWidget(part)
    layout.addStretch()
    scroll = QgsScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    scroll.setWidget(column)
    return scroll


class FinetuneDialog(QDialog):
    """Runs `rsdetector:train`. The form is on the left, and the label check and the training on the right."""

    def __init__(self, parent: QWidget | None, catalogue: Catalogue, require: Require) -> None:
        super().__init__(parent, windowTitle=tr("Fine-tune"))
        self._catalogue, self._require = catalogue, require
        self._trained_on: tuple[Imagery | None, Path | None] = (None, None)
        self.bar = QgsMessageBar()
        self._inputs = QWidget(self)
        self._form = widgets.form(self._inputs)
        self.data = TrainingData(self._form, self.bar)
        self.method = widgets.choices(
            (tr("Network: takes minutes"), "auto"),
            (tr("Instant: takes seconds, needs no PyTorch"), INSTANT),
            (tr("Accurate: a larger network, for an hour or a GPU"), ACCURATE),
        )
        self.start = ModelPicker(self, catalogue)
        self.initial_weights = widgets.note()
        self.name = QLineEdit(_DEFAULT_NAME)
        self.minutes = QgsDoubleSpinBox(
            decimals=1, minimum=0.5, maximum=10_000, value=_DEFAULT_MINUTES, suffix=tr(" min")
        )
        self.minutes.setClearValue(_DEFAULT_MINUTES)
        self.architecture = widgets.choices(
            (tr("That of the base model"), "auto"),
            *((title, name) for name, title in QUICK_DETECTORS.items()),
            (tr("{0} at its published size (slow)").format("C2PSA-SASAM"), "sasam"),
            *(
                (tr("{0} at its published size (slow)").format(f"MA-YOLOv5{size}"), f"ma-yolov5-{size}")
                for size in "nsl"
            ),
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
        self.seed = widgets.optional_number(2**31 - 1, 0, "")
        self.device = widgets.devices()
        self.copy_button = widgets.button(tr("Copy as command"), self.copy_command, "/mActionEditCopy.svg")
        self.check = widgets.note()
        self.train_button = widgets.button(tr("Train"), self.train, "/mActionStart.svg")
        self.stop_button = widgets.button(tr("Stop and keep the best model"), self.stop, "/mActionStop.svg")
        self.job_bar = JobBar(self.bar)
        self.view = TrainingView()
        self._lookahead = Lookahead(self, "train", self._check_parameters)
        self._weights_request = LatestRequest(self)
        self._lay_out()
        self._connect()
        self.data.clear()
        line = self.fontMetrics().height()
        self.resize(54 * line, 32 * line)

    def _lay_out(self) -> None:
        form = self._form
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(tr("Method"), self.method)
        form.addRow(tr("Architecture"), self.architecture)
        form.addRow(tr("Start from"), self.start.field)
        form.addRow(self.initial_weights)
        form.addRow(tr("Name"), self.name)
        form.addRow(tr("Time budget"), self.minutes)
        self.advanced, more = widgets.folded(tr("Advanced"))
        more.addRow(tr("Backbone"), self.backbone)
        more.addRow(tr("Shape"), self.shape)
        more.addRow(tr("Steps"), self.steps)
        more.addRow(tr("Resolution"), self.resolution)
        more.addRow(tr("Bands"), self.data.settings.bands)
        more.addRow(tr("Random seed"), self.seed)
        more.addRow(tr("Device"), self.device)
        more.addRow(self.copy_button)
        form.addRow(self.advanced)
        check = QGroupBox(tr("Label check"))
        QVBoxLayout(check).addWidget(self.check)
        layout = QVBoxLayout(self)
        layout.addWidget(self.bar)
        layout.addWidget(widgets.row(_column(self._inputs), _column(self.view, check)), 1)
        layout.addWidget(self.job_bar)
        layout.addWidget(widgets.row(self.train_button, self.stop_button, help_button("fine-tune")))
        self.job_bar.cancel_button.hide()

    def _connect(self) -> None:
        self.data.result_changed.connect(self._on_result)
        QgsProject.instance().cleared.connect(self._forget_project)
        for signal in (
            self.data.changed,
            self.method.currentIndexChanged,
            self.start.changed,
            self.architecture.currentIndexChanged,
            self.backbone.currentTextChanged,
            self.shape.currentIndexChanged,
            self.resolution.valueChanged,
        ):
            signal.connect(self._on_change)
        self.method.currentIndexChanged.connect(self._suit_minutes)
        self.job_bar.busy_changed.connect(self._enable)
        self.steps.valueChanged.connect(self._enable)
        self._lookahead.answered.connect(self._on_check)
        self._lookahead.failed.connect(lambda text: widgets.say(self.check, text))
        self._weights_request.failed.connect(lambda text: widgets.say(self.initial_weights, f"⚠ {text}"))

    def present(self, active: QgsMapLayer | None) -> None:
        """Show the dialog, filled in from the active layer's review, or else from any in the project."""
        if self.job_bar.job is None:
            self.data.fill_from(active)
        self.show()
        self.raise_()

    def subject(self) -> tuple[Imagery | None, Path | None]:
        """The imagery and the reviewed result that the last training was on, as far as there are any."""
        imagery, reviewed = self._trained_on
        try:
            if imagery is None and reviewed is not None:
                imagery = Imagery.of_result(results.describe(reviewed))
        except PluginError as error:
            messages.warn(self.bar, str(error))
        return (imagery, reviewed) if imagery and (imagery.folder or imagery.layers()) else (None, None)

    @pyqtSlot()
    def _forget_project(self) -> None:
        """The scores and the choices were those of another project. A training in progress goes on."""
        self._trained_on = (None, None)
        if self.job_bar.job is None:
            self.view.clear()
            self.bar.clearWidgets()
        self.name.setText(_DEFAULT_NAME)
        self.start.select("")
        self.architecture.setCurrentIndex(0)
        for box in (self.resolution, self.steps, self.seed):
            box.clear()
        self.data.clear()

    def _on_result(self, path: Path | None, summary: results.Summary) -> None:
        # Where the user has outlined objects in a result of boxes, the labels' shapes decide.
        is_mixed = summary.get("outlined") and not geometries()[summary["geometry"]].has_outline
        self.shape.setCurrentIndex(0 if is_mixed else max(0, self.shape.findData(summary.get("geometry"))))
        self.start.suggest(summary.get("model") or settings.LAST_MODEL.get())
        if not self.name.isModified():
            self.name.setText(path.stem.removesuffix("_detections") + "-tuned" if path else _DEFAULT_NAME)

    def _suit_minutes(self) -> None:
        """A time budget that the user has changed is kept."""
        is_usual = self.minutes.value() == self.minutes.clearValue()
        self.minutes.setClearValue(ACCURATE_MINUTES if self._is_accurate else _DEFAULT_MINUTES)
        if is_usual:
            self.minutes.clear()

    def _on_change(self) -> None:
        self.start.suit(self.data.settings.pixel_m() if self.data.is_layer else None)
        self._enable()
        if self.job_bar.job is None:
            has_inputs = self.train_button.isEnabled()
            widgets.say(
                self.check, tr("Checking…") if has_inputs else tr("Review some cells, or add labels.")
            )
            self._weights_request.stop()
            widgets.say(self.initial_weights)
            self._lookahead.ask_soon()

    def _on_check(self, events: dict[str, Any], warnings: list[str]) -> None:
        widgets.say(self.check, *label_check(events["labels"]), *(f"⚠ {text}" for text in warnings))
        if not self._is_instant:
            network = self._network_parameters()
            question = {
                "model": network["START"] or None,
                "classes": [entry["name"] for entry in events["labels"]["classes"]],
                "arch": network["ARCH"] if self._is_new else None,
                "backbone": network["BACKBONE"].strip() or None,
                **({"recipe": ACCURATE} if self._is_accurate else {}),
            }
            self._weights_request.start(
                lambda feedback: ask("models.initial_weights", feedback, **question),
                lambda weights: widgets.say(self.initial_weights, for_qgis(weights["text"])),
            )

    @property
    def _is_instant(self) -> bool:
        return self.method.currentData() == INSTANT

    @property
    def _is_accurate(self) -> bool:
        return self.method.currentData() == ACCURATE

    @property
    def _is_new(self) -> bool:
        """Whether the user has named an architecture. The accurate method has its own."""
        return self.architecture.currentData() != "auto" and not self._is_accurate

    def _enable(self) -> None:
        is_idle, is_network = self.job_bar.job is None, not self._is_instant
        has_choice = is_network and not self._is_accurate
        self._inputs.setEnabled(is_idle)
        widgets.show_row(self._form, self.start.field, has_choice and not self._is_new)
        widgets.show_row(self._form, self.architecture, has_choice)
        widgets.show_row(self._form, self.minutes, is_network)
        for widget in (self.steps, self.device):
            widget.setEnabled(is_network)
        self.backbone.setEnabled(is_network and self._is_new)
        self.minutes.setEnabled(not self.steps.value())
        for button in (self.train_button, self.copy_button):
            button.setEnabled(self.data.parameters() is not None)
        self.train_button.setVisible(is_idle)
        self.stop_button.setVisible(not is_idle)
        self.stop_button.setText(tr("Stop and keep the best model") if is_network else tr("Cancel"))
        self.stop_button.setEnabled(True)

    def _network_parameters(self) -> dict[str, Any]:
        return {
            "START": "" if self._is_new or self._is_accurate else self.start.model(),
            "ARCH": self.architecture.currentData() if self._is_new else "auto",
            "BACKBONE": self.backbone.currentText() if self._is_new else "",
            "MINUTES": None if self.steps.value() else self.minutes.value(),
            "STEPS": int(self.steps.value()) or None,
            "DEVICE": self.device.currentData(),
        }

    def _parameters(self) -> dict[str, Any]:
        shape = geometries().get(self.shape.currentData())
        takes_boxes = self._is_instant and shape is not None and shape.has_outline
        return {
            **(self.data.parameters() or {}),
            **({} if self._is_instant else self._network_parameters()),
            "RECIPE": self.method.currentData(),
            "NAME": self.name.text(),
            "GEOMETRY": "auto" if takes_boxes else self.shape.currentData(),
            "RESOLUTION": self.resolution.value() or None,
            "SEED": int(self.seed.value()) or None,
        }

    def _check_parameters(self) -> dict[str, Any] | None:
        is_ready = self.isVisible() and self.train_button.isEnabled() and self.start.card() is not None
        return {**self._parameters(), "CHECK": True} if is_ready and self.job_bar.job is None else None

    def train(self) -> None:
        """Start training, after installing PyTorch if the method needs it."""
        self._require(not self._is_instant, self._train)

    def _train(self) -> None:
        if self.job_bar.job is not None or not self.train_button.isEnabled():
            return
        self._lookahead.stop()
        self.bar.clearWidgets()
        try:
            self._catalogue.wait()
            out = models.free_path(self.name.text())
        except PluginError as error:
            messages.warn(self.bar, str(error))
            return
        self._trained_on = (self.data.image.imagery() if self.data.is_layer else None, self.data.result())
        self.view.begin()
        job = self.job_bar.new_job(lambda _: None)
        job.ended.connect(self._on_end)
        job.feedback.received.connect(self._on_event)
        job.run_algorithm(
            "train", {**self._parameters(), "OUTPUT": str(out), "REPORT": str(out.with_suffix(".html"))}
        )

    def _on_event(self, event: dict[str, Any]) -> None:
        self.view.take(event)
        if event["event"] == "labels":
            widgets.say(self.check, *label_check(event))
        elif event["event"] == "result" and self.job_bar.job is not None:
            if event["base_model"]:
                widgets.say(self.initial_weights, for_qgis(event["base_model"]["text"]))
            warnings = self.job_bar.job.feedback.warnings  # The message bar need not repeat the verdict.
            warnings[:] = [text for text in warnings if text not in self.view.verdict.text()]

    def _on_end(self) -> None:
        self.view.setVisible(self.view.result is not None)
        self._catalogue.refresh()
        self.show()  # It may have been closed while it trained.

    def stop(self) -> None:
        """End the training. Before its first step there is no model to wait for."""
        if self.job_bar.job is not None and self.view.result is None and self.view.loss.points:
            self.job_bar.job.feedback.stop_requested = True
            self.stop_button.setEnabled(False)
        else:
            self.job_bar.cancel()

    def copy_command(self) -> None:
        """Put the same training on the clipboard, as a shell line."""
        folder = default_folder(self.data.image.imagery() if self.data.is_layer else None)
        out = folder / models.free_path(self.name.text()).name
        self.job_bar.copy_command("train", {**self._parameters(), "OUTPUT": str(out)}, str(folder))
