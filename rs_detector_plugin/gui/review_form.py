"""What to review, or in which imagery to find objects by example."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

from qgis.core import QgsMapLayer, QgsProcessingUtils, QgsProject
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QLineEdit, QWidget

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.gui.output_path import OutputField, default_folder, file_stem
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW
from rs_detector_plugin.translation import tr

_UNNAMED = "object"


class ReviewForm(QWidget):
    """For finding by example it shows only the imagery, the class and the shape."""

    def __init__(self) -> None:
        super().__init__()
        self.is_finding = False
        self.image = ImagePicker()
        self.objects = widgets.layers(widgets.Filter.HasGeometry, empty=tr("None: label from nothing"))
        self.name = QLineEdit(placeholderText=tr("such as building"))
        self.shape = widgets.shapes()
        self.output = OutputField()
        self.cell_size = widgets.optional_number(100_000, 0, " m")
        self._form = widgets.form(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        for title, field in (
            (tr("Image"), self.image),
            (tr("Detections"), self.objects),
            (tr("Class"), self.name),
            (tr("Shape"), self.shape),
            (tr("Output"), self.output),
            (tr("Cell size"), self.cell_size),
        ):
            self._form.addRow(title, field)
        self.image.changed.connect(self._on_image)
        self.objects.layerChanged.connect(self._show_rows)
        QgsProject.instance().layersAdded.connect(self._offer_results)
        self._offer_results()
        self._on_image()

    def set_finding(self, is_finding: bool) -> None:
        """Show the fields of Find by example, or those of Review."""
        self.is_finding = is_finding
        self._show_rows()

    def suggest(self, layer: QgsMapLayer | None) -> None:
        """Offer a layer of results, with its imagery. Raises `PluginError` if its file cannot be read."""
        path = results.package_of(layer, DETECTIONS, REVIEW)
        if path is not None:
            self.objects.setLayer(layer)
            if imagery := Imagery.of_result(results.describe(path)):
                self.image.choose(imagery)

    def class_name(self) -> str:
        """The class of the first objects in a new file."""
        return self.name.text().strip() or _UNNAMED

    def imagery(self) -> Imagery:
        """Raises `PluginError` if there is none."""
        imagery = self.image.imagery()
        if imagery is None:
            raise PluginError(tr("Add an image to the project to begin."))
        return imagery

    def path(self) -> Path:
        """The result to review, or a new file for a search. Raises `PluginError` for a temporary file."""
        if self.is_finding:
            return next(path for path in self._search_files() if not path.exists())
        path = results.package_of(self.objects.currentLayer(), DETECTIONS, REVIEW)
        path = path or self.output.chosen(self.shape.currentData()).with_suffix(".gpkg")
        if path.is_relative_to(QgsProcessingUtils.tempFolder()):
            raise PluginError(
                tr("This layer is temporary, and a review of it would be lost. Detect into a file.")
            )
        return path

    def last_search(self) -> Path | None:
        """The file of the latest search by example in the chosen imagery, if there has been one."""
        first = next(self._search_files())
        known = sorted(first.parent.glob(f"{first.stem}*.gpkg"), key=lambda path: -path.stat().st_mtime)
        if not known:
            return None
        path = Path(ask("result.for_images", images=self.imagery().values(), known=known, default=first))
        return path if path.exists() else None

    def _search_files(self) -> Iterator[Path]:
        """Apart from the imagery's own result, so that Find all never replaces what Detect found."""
        imagery = self.imagery()
        stem = file_stem(imagery.name)
        names = (f"{stem}_found_{number}" if number > 1 else f"{stem}_found" for number in itertools.count(1))
        return (default_folder(imagery) / f"{name}.gpkg" for name in names)

    @pyqtSlot()
    def _offer_results(self) -> None:
        layers = QgsProject.instance().mapLayers().values()
        self.objects.setExceptedLayerList(
            [x for x in layers if not results.package_of(x, DETECTIONS, REVIEW)]
        )

    def _on_image(self) -> None:
        self.output.follow(self.image.imagery())
        self._show_rows()

    def _show_rows(self) -> None:
        is_new = self.is_finding or self.objects.currentLayer() is None
        for field, is_shown in (
            (self.objects, not self.is_finding),
            (self.name, is_new),
            (self.shape, is_new),
            (self.output, is_new and not self.is_finding),
            (self.cell_size, not self.is_finding),
        ):
            widgets.show_row(self._form, field, is_shown)
