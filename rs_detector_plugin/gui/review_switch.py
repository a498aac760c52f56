"""A part of the Review panel that the user ticks on or off."""

from __future__ import annotations

from qgis.PyQt.QtWidgets import QWIDGETSIZE_MAX, QGroupBox, QVBoxLayout, QWidget


class Switch(QGroupBox):
    """While it is off, only its title shows."""

    def __init__(self, title: str, *contents: QWidget) -> None:
        super().__init__(title, checkable=True, checked=False)
        self._body = QWidget()
        inner, outer = QVBoxLayout(self._body), QVBoxLayout(self)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addWidget(self._body)
        for widget in contents:
            inner.addWidget(widget)
        self.toggled.connect(self._unfold)
        self._unfold(False)

    def _unfold(self, is_on: bool) -> None:
        self._body.setVisible(is_on)
        self.setMaximumHeight(QWIDGETSIZE_MAX if is_on else self.fontMetrics().height() + 3)
