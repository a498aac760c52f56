"""Messages in one of QGIS's message bars."""

from __future__ import annotations

import html

from qgis.core import Qgis
from qgis.gui import QgsMessageBar, QgsMessageViewer

from rs_detector_plugin.gui.widgets import button
from rs_detector_plugin.translation import tr

_TITLE = "RS Detector"


def succeed(bar: QgsMessageBar, text: str) -> None:
    bar.pushMessage(_TITLE, html.escape(text), Qgis.MessageLevel.Success, 6)


def warn(bar: QgsMessageBar, text: str) -> None:
    bar.pushMessage(_TITLE, html.escape(text), Qgis.MessageLevel.Warning, 15)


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
