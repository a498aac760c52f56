"""What the user has said about some imagery. It is saved with the project, for that imagery alone."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QLineEdit

from rs_detector_plugin import options
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.translation import tr


class ImageSettings(QObject):
    """Lay out `pixel_size`, `bands` and `overlapping`. They follow the picker's imagery."""

    changed = pyqtSignal()

    def __init__(self, picker: ImagePicker) -> None:
        super().__init__(picker)
        self._picker, self._is_loading = picker, False
        self.pixel_size = widgets.optional_number(10_000, 4, " m", tr("Unknown"))
        self.pixel_size.setSingleStep(0.01)
        self.pixel_size.setToolTip(tr("This image has no CRS. How many metres does one of its pixels cover?"))
        self.bands = QLineEdit(placeholderText=tr("Automatic"), toolTip=tr("Bands, as in 3,2,1"))
        self.overlapping = widgets.choices(*((title, name) for name, title in options.overlapping().items()))
        self.overlapping.setToolTip(tr("What images are that cover the same place, but differ"))
        for signal in (
            self.pixel_size.valueChanged,
            self.bands.textChanged,
            self.overlapping.currentIndexChanged,
        ):
            signal.connect(self._save)
        picker.changed.connect(self.load)
        self.load()

    def load(self) -> None:
        """Show what is noted for the imagery, perhaps by another panel."""
        imagery = self._picker.imagery()
        size, bands, overlapping = (
            imagery.recall(name) if imagery else "" for name in ("pixel_size", "bands", "overlapping")
        )
        self._is_loading = True
        self.pixel_size.setValue(float(size or 0))
        self.bands.setText(bands)
        self.overlapping.setCurrentIndex(max(0, self.overlapping.findData(overlapping)))
        self._is_loading = False
        self.changed.emit()

    def _save(self) -> None:
        if self._is_loading:
            return
        imagery = self._picker.imagery()
        if imagery is not None:
            imagery.note("pixel_size", str(self.pixel_size.value()))
            imagery.note("bands", self.bands.text())
            imagery.note("overlapping", self.overlapping.currentData())
        self.changed.emit()

    def pixel_m(self) -> float | None:
        """The size of a pixel, from the image's CRS or else from the user."""
        return self._picker.pixel_m or self.parameters()["PIXEL_SIZE"]

    def parameters(self) -> dict[str, Any]:
        """The algorithms' BANDS and PIXEL_SIZE."""
        size = self.pixel_size.value() if self._picker.lacks_crs else 0
        return {"BANDS": self.bands.text(), "PIXEL_SIZE": size or None}
