"""What a fine-tune is trained on: a layer of labels, several reviews, or a labelled folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer, QgsVectorLayer
from qgis.gui import QgsFieldComboBox, QgsFileWidget, QgsMessageBar
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QFileDialog, QFormLayout

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.check_list import CheckList
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.gui.image_settings import ImageSettings
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.results import CHECKED, DETECTIONS, REVIEW, Summary
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr

LAYER, REVIEWS, FOLDER = "layer", "reviews", "folder"


class TrainingData(QObject):
    """Adds its rows to a form, and shows those of the chosen kind."""

    changed = pyqtSignal()
    result_changed = pyqtSignal(object, dict)
    """The path and summary of the first reviewed result, or None and an empty summary."""

    def __init__(self, form: QFormLayout, bar: QgsMessageBar) -> None:
        super().__init__(form)
        self._form, self._bar = form, bar
        self._summaries: dict[Path, Summary] = {}
        """Of the results in the list of reviews."""
        self.kind = widgets.choices(
            (tr("A review or a layer of labels"), LAYER),
            (tr("Several reviews"), REVIEWS),
            (tr("A labelled folder"), FOLDER),
        )
        self.image = ImagePicker()
        self.settings = ImageSettings(self.image)
        self.labels = widgets.layers(widgets.Filter.PointLayer, widgets.Filter.PolygonLayer, empty=tr("None"))
        self.class_field = widgets.narrow(QgsFieldComboBox(allowEmptyFieldName=True))
        self.checked = widgets.layers(widgets.Filter.PolygonLayer, empty=tr("None"))
        self.checked.setToolTip(tr("The area in which every object is labelled"))
        self.reviews = CheckList()
        self.reviews.setMaximumHeight(6 * self.reviews.fontMetrics().height())
        self._add_button = widgets.button(tr("Add result files…"), self._browse, "/mActionFileOpen.svg")
        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.setToolTip(tr("Images with their labels, as a labelling tool exports them"))
        self.pixel_size = widgets.optional_number(10_000, 4, " m", tr("Only for photos with no CRS"))
        """Of photos in a labelled folder or in reviews, which have no entry in the list of images."""
        self.as_examples = QCheckBox(tr("Use as examples: only some objects are labelled"))
        form.addRow(tr("Train on"), self.kind)
        self._rows = (
            (tr("Image"), self.image, {LAYER}),
            (tr("Pixel size"), self.settings.pixel_size, {LAYER}),
            (tr("Labels"), self.labels, {LAYER}),
            (tr("Class field"), self.class_field, {LAYER}),
            (tr("Checked areas"), self.checked, {LAYER}),
            (tr("Reviews"), self.reviews, {REVIEWS}),
            ("", self._add_button, {REVIEWS}),
            (tr("Labelled folder"), self.folder, {FOLDER}),
            (tr("Pixel size"), self.pixel_size, {REVIEWS, FOLDER}),
            ("", self.as_examples, {LAYER, REVIEWS}),
        )
        for title, field, _ in self._rows:
            form.addRow(title, field)
        self._connect()

    def _connect(self) -> None:
        for signal in (self.kind.currentIndexChanged, self.labels.layerChanged, self.reviews.itemChanged):
            signal.connect(self._on_source)
        for signal in (
            self.image.measured,
            self.settings.changed,
            self.class_field.fieldChanged,
            self.checked.layerChanged,
            self.folder.fileChanged,
            self.pixel_size.valueChanged,
            self.as_examples.toggled,
        ):
            signal.connect(self._on_change)

    def fill_from(self, active: QgsMapLayer | None) -> None:
        """List the project's reviews, and offer the active layer's, the first, or else the active layer."""
        shown = [x for x in (active, self.labels.currentLayer()) if x is not None]
        paths = [
            results.package_of(x, DETECTIONS, REVIEW, CHECKED) for x in shown
        ] + results.project_results()
        self.add_reviews(list(filter(None, paths)))
        reviewed = next((path for path in paths if path in self._summaries), None)
        is_other = isinstance(active, QgsVectorLayer) and not results.package_of(active, *results.EDITED)
        if reviewed is not None and not (is_other and active is self.labels.currentLayer()):
            self.labels.setLayer(style.show_review(reviewed, REVIEW))
        elif is_other and self.labels.currentLayer() is None:  # Never a model's own unchecked objects.
            self.labels.setLayer(active)
        self.settings.load()
        self._on_source()

    def add_reviews(self, paths: list[Path]) -> None:
        """Add those of these results that have a review to the list, ticked."""
        unticked = set(self._summaries) - set(self.reviews.ticked())
        described = {path: self._describe(path) for path in [*paths, *self._summaries] if path.exists()}
        self._summaries = {path: summary for path, summary in described.items() if summary.get("is_reviewed")}
        entries = [
            (tr("{0} ({1:,} decisions)").format(path.stem, summary["rows"][REVIEW]), path)
            for path, summary in self._summaries.items()
        ]
        self.reviews.fill(entries, [path for path in self._summaries if path not in unticked])

    def clear(self) -> None:
        """Forget the choices, as when another project is opened."""
        self._summaries = {}
        self.reviews.fill([], [])
        self.folder.setFilePath("")
        self.pixel_size.clear()
        self.as_examples.setChecked(False)
        for combo in (self.kind, self.labels, self.checked):
            combo.setCurrentIndex(0)
        self._on_source()

    def _browse(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self.reviews, tr("Reviews"), "", "GeoPackage (*.gpkg)")
        self.add_reviews([Path(name) for name in names])
        for path in (Path(name) for name in names if Path(name) not in self._summaries):
            messages.warn(self._bar, tr("{0} holds no review.").format(path.name))
        self._on_source()

    def _describe(self, path: Path) -> Summary:
        """Empty until the backend is set up, and for a file that cannot be read."""
        try:
            return results.describe(path) if interpreter.status() is Status.READY else {}
        except PluginError as error:
            messages.warn(self._bar, str(error))
            return {}

    def result(self) -> Path | None:
        """The reviewed result that is trained on, or the first of several."""
        if self.kind.currentData() == REVIEWS:
            return next(iter(self.reviews.ticked()), None)
        return results.package_of(self.labels.currentLayer(), REVIEW) if self.is_layer else None

    @property
    def is_layer(self) -> bool:
        """Whether the labels are one layer, on imagery that is chosen here."""
        return self.kind.currentData() == LAYER

    def _on_source(self) -> None:
        path = self.result()
        summary = self._describe(path) if path else {}
        if self.is_layer:
            self._follow_labels(path, summary)
        elif summary:
            self.pixel_size.setValue(summary["options"].get("pixel_size", 0))
            ticked = (self._summaries[path] for path in self.reviews.ticked())
            self.as_examples.setChecked(not all(summary["rows"][CHECKED] for summary in ticked))
        self.result_changed.emit(path if summary else None, summary)
        self._on_change()

    def _follow_labels(self, path: Path | None, summary: Summary) -> None:
        if self.class_field.layer() is not self.labels.currentLayer():
            self.class_field.setLayer(self.labels.currentLayer())
            self.class_field.setField("class")
        if path is not None and summary:
            has_cells = bool(summary["rows"][CHECKED])
            self.checked.setLayer(style.show_review(path, CHECKED) if has_cells else None)
            self.as_examples.setChecked(not has_cells)
            try:
                self.image.choose(Imagery.of_result(summary) or self.image.imagery())
            except PluginError as error:
                messages.warn(self._bar, str(error))
            if not self.settings.pixel_size.value():
                self.settings.pixel_size.setValue(summary["options"].get("pixel_size", 0))
        elif results.package_of(self.checked.currentLayer(), CHECKED):
            self.checked.setLayer(None)  # It says that the review is complete there, and not other labels.

    def _on_change(self) -> None:
        kind = self.kind.currentData()
        for _, field, kinds in self._rows:
            is_needed = field is not self.settings.pixel_size or self.image.lacks_crs
            widgets.show_row(self._form, field, kind in kinds and is_needed)
        self.changed.emit()

    def parameters(self) -> dict[str, Any] | None:
        """Those of `rsdetector:train`, or None while something is missing."""
        imagery, labels, checked = (
            self.image.imagery(),
            self.labels.currentLayer(),
            self.checked.currentLayer(),
        )
        examples = {"AS_EXAMPLES": self.as_examples.isChecked()}
        pixels = {"BANDS": self.settings.bands.text(), "PIXEL_SIZE": self.pixel_size.value() or None}
        if self.kind.currentData() == FOLDER:
            return {"DATA": self.folder.filePath(), **pixels} if self.folder.filePath() else None
        if self.kind.currentData() == REVIEWS:
            reviews = [results.uri(path, REVIEW) for path in self.reviews.ticked()]
            return {"REVIEWS": reviews, **examples, **pixels} if reviews else None
        if imagery is None or labels is None:
            return None
        return {
            **imagery.parameters(),
            **self.settings.parameters(),
            **examples,
            "LABELS": labels.id(),
            "CLASS_FIELD": self.class_field.currentField(),
            "AREA": checked.id() if checked else None,
        }
