"""The dialog Outline these objects."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QCheckBox, QDialog, QVBoxLayout, QWidget

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.help import help_button
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.output_path import GeoPackageField, default_folder, file_stem
from rs_detector_plugin.gui.sam_dialog import SamDialog
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.translation import tr


class OutlineDialog(QDialog):
    """Runs `rsdetector:outline` once the model is there, and puts the result on the map."""

    def __init__(self, parent: QWidget | None, map_bar: QgsMessageBar, sam: SamDialog) -> None:
        super().__init__(parent, windowTitle=tr("Outline these objects"))
        self._map_bar, self._sam = map_bar, sam
        self.bar = QgsMessageBar()
        self.objects = widgets.layers(widgets.Filter.PointLayer, widgets.Filter.PolygonLayer)
        self.selected_only = QCheckBox(tr("Selected features only"))
        self.image = ImagePicker()
        self.square = QCheckBox(tr("Square the corners, as for buildings"))
        self.output = GeoPackageField()
        self.advice = widgets.note()
        self.job_bar = JobBar(self.bar)
        self.run_button = widgets.button(tr("Run"), self.run, "/mActionStart.svg")
        self._inputs = QWidget()
        self._lay_out()
        self.objects.activated.connect(self._on_objects)
        self.objects.layerChanged.connect(self._enable)
        self.image.changed.connect(self._enable)
        self.job_bar.busy_changed.connect(self._enable)
        QgsProject.instance().cleared.connect(self._forget_project)
        self._is_same_project = True

    def _lay_out(self) -> None:
        form, layout = widgets.form(self._inputs), QVBoxLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(tr("Boxes or points"), self.objects)
        form.addRow("", self.selected_only)
        form.addRow(tr("Image"), self.image)
        form.addRow("", self.square)
        form.addRow(tr("Output"), self.output)
        for widget in (self.bar, self._inputs, self.advice, self.job_bar):
            layout.addWidget(widget)
        layout.addStretch()
        close = widgets.button(tr("Close"), self.reject)
        layout.addWidget(widgets.row(close, self.run_button, help_button("outlines")))
        line = self.fontMetrics().height()
        self.resize(30 * line, 17 * line)

    def present(self, active: QgsMapLayer | None) -> None:
        """Show the dialog, filled in from the active layer."""
        if self.job_bar.job is None:
            if isinstance(active, QgsRasterLayer):
                self.image.suggest(active)
            elif isinstance(active, QgsVectorLayer):
                self.objects.setLayer(active)
            self._on_objects()
        self.show()
        self.raise_()

    @pyqtSlot()
    def _forget_project(self) -> None:
        self._is_same_project = False

    def _on_objects(self) -> None:
        layer = self.objects.currentLayer()
        if self.job_bar.job is None and layer is not None:
            self.selected_only.setChecked(layer.selectedFeatureCount() > 0)
            self._choose_imagery(layer)
            stem = file_stem(layer.name()).removesuffix("_detections") + "_outlines"
            names = (f"{stem}_{n}" if n > 1 else stem for n in itertools.count(1))
            paths = (default_folder(self.image.imagery()) / f"{name}.gpkg" for name in names)
            self.output.setFilePath(str(next(path for path in paths if not path.exists())))
        self._enable()

    def _choose_imagery(self, layer: QgsVectorLayer) -> None:
        """A result names its imagery."""
        path = results.package_of(layer, *results.EDITED)
        try:
            if path is not None and (imagery := Imagery.of_result(results.describe(path))):
                self.image.choose(imagery)
        except PluginError as error:
            messages.warn(self.bar, str(error))

    def _enable(self) -> None:
        has_objects, has_image = self.objects.currentLayer() is not None, self.image.imagery() is not None
        self._inputs.setEnabled(self.job_bar.job is None)
        self.run_button.setEnabled(has_objects and has_image and self.job_bar.job is None)
        widgets.say(
            self.advice,
            "" if has_objects else tr("Add a layer of boxes or points to the project."),
            "" if has_image else tr("Add an image to the project to begin."),
            tr("Each object gets its outline in a new layer, and keeps its fields.") if has_objects else "",
        )

    def run(self) -> None:
        """Outline the objects, after offering the model if it is not there yet."""
        self.bar.clearWidgets()
        self._sam.require(self, self._run)

    def _run(self, has_model: bool) -> None:
        layer, imagery = self.objects.currentLayer(), self.image.imagery()
        if not has_model:
            text = tr("Outlining needs its model. Press Run to download it, or to take it from a folder.")
            messages.warn(self.bar, text)
        elif layer is not None and imagery is not None and self.job_bar.job is None:
            out = self.output.typed(imagery)
            if out is None:
                messages.warn(self.bar, tr("Choose an output file."))
            elif not out.exists() or messages.confirm(self, tr("Replace {0}?").format(out.name)):
                self._start(layer, imagery, out)

    def _start(self, layer: QgsVectorLayer, imagery: Imagery, out: Path) -> None:
        self._is_same_project = True
        parameters = {
            **imagery.parameters(),
            "OBJECTS": QgsProcessingFeatureSourceDefinition(layer.id(), self.selected_only.isChecked()),
            "BANDS": imagery.recall("bands"),
            "REGULARISE": self.square.isChecked(),
            "OUTPUT": str(out),
            "OVERWRITE": True,
        }
        job = self.job_bar.new_job(lambda outputs: self._on_done(out, outputs, job.feedback.warnings))
        job.failed.connect(self.show)  # It may have been closed while it ran.
        job.run_algorithm("outline", parameters)

    def _on_done(self, out: Path, outputs: dict[str, Any], warnings: list[str]) -> None:
        self.hide()
        self.bar.clearWidgets()
        if self._is_same_project:
            style.show_file(out)
        text = tr("Objects outlined: {0:,}. They are saved in {1}.")
        messages.succeed(self._map_bar, text.format(outputs["OUTLINED"], out.name))
        for warning in warnings:
            messages.warn(self._map_bar, warning)
