"""Which of a model's objects a detection keeps."""

from __future__ import annotations

from typing import Any

from qgis.gui import QgsCheckableComboBox
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QFormLayout

from rs_detector_plugin.client.models import Card
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.options import geometries
from rs_detector_plugin.translation import tr


class ObjectFilter(QObject):
    """Adds its rows to a form. Those that mean nothing for the model are disabled."""

    changed = pyqtSignal()

    def __init__(self, form: QFormLayout) -> None:
        super().__init__(form)
        self._objects: tuple[list[str], str] | None = None
        self.classes = widgets.narrow(QgsCheckableComboBox())
        self.classes.setDefaultText(tr("All"))
        self.best_class = QCheckBox(tr("One class for each object"))
        self.best_class.setToolTip(tr("An object that is found as several classes keeps the most confident."))
        self.min_size, self.max_size = (
            widgets.optional_number(100_000, 2, " m", tr("No limit")) for _ in "ab"
        )
        form.addRow(tr("Classes"), self.classes)
        form.addRow(self.best_class)
        for title, box in ((tr("Minimum size"), self.min_size), (tr("Maximum size"), self.max_size)):
            box.setToolTip(tr("The length of an object's longer side"))
            box.valueChanged.connect(self.changed)
            form.addRow(title, box)
        self.classes.checkedItemsChanged.connect(self.changed)

    def follow(self, card: Card | None) -> None:
        """Start afresh if this model finds other objects than the last one."""
        objects = (card["classes"], card["geometry"]) if card else None
        if objects is not None and objects != self._objects:
            self._objects = names, geometry = objects
            self.classes.clear()
            self.classes.addItems(names)
            self.clear()
            for widget in (self.classes, self.best_class):
                widget.setEnabled(len(names) > 1)
            for widget in (self.min_size, self.max_size):
                widget.setEnabled(geometries()[geometry].has_size)

    def clear(self) -> None:
        """Keep every object."""
        self.classes.deselectAllOptions()
        self.best_class.setChecked(False)
        self.min_size.clear()
        self.max_size.clear()

    def parameters(self) -> dict[str, Any]:
        """Those of `rsdetector:detect`."""
        return {
            "CLASSES": ",".join(self.classes.checkedItems()),
            "BEST_CLASS": self.best_class.isChecked(),
            "MIN_SIZE": self.min_size.value() or None,
            "MAX_SIZE": self.max_size.value() or None,
        }
