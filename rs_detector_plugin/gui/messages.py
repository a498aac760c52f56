"""Messages in one of QGIS's message bars, and questions."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import Qgis
from qgis.gui import QgsMessageBar, QgsMessageViewer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QMessageBox, QWidget

from rs_detector_plugin.gui.widgets import button
from rs_detector_plugin.translation import tr

_TITLE = "RS Detector"


def succeed(bar: QgsMessageBar, text: str) -> None:
    """Say briefly that something worked."""
    bar.pushMessage(_TITLE, html.escape(text), Qgis.MessageLevel.Success, 6)


def warn(bar: QgsMessageBar, text: str) -> None:
    """Show a warning for a while."""
    bar.pushMessage(_TITLE, html.escape(text), Qgis.MessageLevel.Warning, 15)


def question(parent: QWidget, text: str, buttons: Any) -> QMessageBox:
    """A box to `exec`, in which a file's name is never read as markup."""
    box = QMessageBox(QMessageBox.Icon.Question, _TITLE, text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def confirm(parent: QWidget, text: str) -> bool:
    """Ask for a yes. Enter and Escape say no."""
    yes, no = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
    box = question(parent, text, yes | no)
    box.setDefaultButton(no)
    box.exec()
    return box.clickedButton() is box.button(yes)


def fail(bar: QgsMessageBar, text: str, log: list[str]) -> None:
    """It stays until it is closed, and has a button for the job's log."""

    def show_log() -> None:
        viewer = QgsMessageViewer(bar.window())
        viewer.setTitle(_TITLE)
        viewer.setMessageAsPlainText("\n".join(log))
        viewer.show()

    is_bug = text.startswith("Traceback")
    item = bar.createMessage(_TITLE, html.escape(text.strip().splitlines()[-1] if is_bug else text))
    item.layout().addWidget(button(tr("Show log"), show_log))
    bar.pushWidget(item, Qgis.MessageLevel.Critical, 0)
