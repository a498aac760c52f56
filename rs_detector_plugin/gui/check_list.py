"""A list of things to tick, in a form or in a dialog of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from rs_detector_plugin.gui import widgets
from rs_detector_plugin.translation import tr


def _state(is_ticked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked


class CheckList(QListWidget):
    """It emits `itemChanged` when a tick changes."""

    def __init__(self) -> None:
        super().__init__()
        self._values: list[Any] = []

    def fill(self, entries: Sequence[tuple[str, Any]], ticked: Sequence[Any]) -> None:
        """List each entry's text, and tick those whose value is among `ticked`."""
        self.clear()
        self._values = [value for _, value in entries]
        for text, value in entries:
            item = QListWidgetItem(text)
            item.setCheckState(_state(value in ticked))
            self.addItem(item)

    def tick_all(self, is_ticked: bool) -> None:
        """Tick every entry, or none."""
        for row in range(self.count()):
            self.item(row).setCheckState(_state(is_ticked))

    def ticked(self) -> list[Any]:
        """The values of the ticked entries."""
        return [
            value for row, value in enumerate(self._values) if self.item(row).checkState() == _state(True)
        ]


def choose_several(
    parent: QWidget, title: str, entries: Sequence[tuple[str, Any]], ticked: Sequence[Any]
) -> list[Any]:
    """Ask which of the `entries` the user wants, and return their values. Cancel gives none."""
    dialog, choices = QDialog(parent, windowTitle=title), CheckList()
    choices.fill(entries, ticked)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    every = widgets.button(tr("Select all"), lambda: choices.tick_all(True))
    none = widgets.button(tr("Clear selection"), lambda: choices.tick_all(False))
    layout = QVBoxLayout(dialog)
    for widget in (choices, widgets.row(every, none), buttons):
        layout.addWidget(widget)
    values = choices.ticked() if dialog.exec() else []
    dialog.deleteLater()
    return values
