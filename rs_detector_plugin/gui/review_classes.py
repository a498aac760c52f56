"""The classes of a review, each with its key, its colour and its count."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QIcon, QPainter, QPixmap
from qgis.PyQt.QtWidgets import QInputDialog, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.review_session import Session
from rs_detector_plugin.translation import tr

_KEYS = 9
_ROWS_SHOWN = 6
_SWATCH_PX = 14


def _swatch(colour: QColor) -> QIcon:
    picture = QPixmap(_SWATCH_PX, _SWATCH_PX)
    picture.fill(QColor("black"))
    with QPainter(picture) as painter:
        painter.fillRect(picture.rect().adjusted(1, 1, -1, -1), colour)
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # Qt would tint it.
    return icon


class ClassList(QWidget):
    """The highlighted class is that of the objects that the user draws."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.list = QListWidget(focusPolicy=Qt.FocusPolicy.NoFocus)  # The keys stay with the map.
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setToolTip(
            tr("New objects get the highlighted class. Its number key reclasses the selection.")
        )
        self.new_button = widgets.button(tr("New class…"), self._add, "/symbologyAdd.svg")
        self.rename_button = widgets.button(tr("Rename…"), self._rename, "/symbologyEdit.svg")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.list)
        layout.addWidget(widgets.row(self.new_button, self.rename_button))
        self.list.clicked.connect(lambda index: session.choose_class(session.classes[index.row()]))
        session.changed.connect(self._show)

    def _ask_name(self, title: str, name: str) -> str:
        text, is_accepted = QInputDialog.getText(self, title, tr("Name"), text=name)
        return text.strip() if is_accepted else ""

    def _add(self) -> None:
        if name := self._ask_name(tr("New class"), ""):
            self._session.choose_class(name)

    def _rename(self) -> None:
        if name := self._ask_name(tr("Rename the class"), self._session.class_name):
            self._session.rename_class(name)

    def _show(self) -> None:
        session, state = self._session, self._session.reviewer.state
        while self.list.count() > len(session.classes):
            self.list.takeItem(0)
        for row, name in enumerate(session.classes):
            item = self.list.item(row) or QListWidgetItem(self.list)
            key = f"{row + 1}   " if row < _KEYS else ""
            tally = widgets.tally(state["counts"].get(name, 0), state["areas"].get(name))
            item.setText(f"{key}{name} ({tally})")
            item.setIcon(_swatch(session.colours.get(name, QColor("white"))))
            if name == session.class_name:
                self.list.setCurrentItem(item)
        rows = min(self.list.count(), _ROWS_SHOWN)
        self.list.setFixedHeight(rows * self.list.sizeHintForRow(0) + 2 * self.list.frameWidth())
