"""The manual that comes with the plugin, in a window of its own. It needs no connection."""

from __future__ import annotations

import re
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices, QImage, QTextBlock, QTextCursor, QTextDocument
from qgis.PyQt.QtWidgets import QApplication, QDialog, QPushButton, QTextBrowser, QVBoxLayout, QWidget

from rs_detector_plugin import settings
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.translation import tr

_FIRST_PAGE = "user-guide.md"
_PICTURE_PX = 720


def _anchor(heading: str) -> str:
    """A heading as a link names it."""
    return re.sub(r"[^\w -]", "", heading).strip().lower().replace(" ", "-")


class _Pages(QTextBrowser):
    """Qt shows Markdown, but neither fits its pictures nor follows a link to a heading."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.document().setDocumentMargin(16)
        self.anchorClicked.connect(self.follow)

    def loadResource(self, kind: int, name: QUrl) -> Any:
        if kind != getattr(QTextDocument.ResourceType.ImageResource, "value", 2):
            return super().loadResource(kind, name)
        picture = QImage(self.source().resolved(name).toLocalFile())
        smooth = Qt.TransformationMode.SmoothTransformation
        return picture.scaledToWidth(_PICTURE_PX, smooth) if picture.width() > _PICTURE_PX else picture

    def follow(self, link: QUrl) -> None:
        """Show a page of the manual, at the first heading that holds the link's fragment."""
        url = self.source().resolved(link)
        if not url.isLocalFile() or not url.path().endswith(".md"):
            QDesktopServices.openUrl(url)
            return
        self.setSource(url.adjusted(QUrl.UrlFormattingOption.RemoveFragment))
        headings = [block for block in self._blocks() if block.blockFormat().headingLevel()]
        exact = [block for block in headings if _anchor(block.text()) == url.fragment()]
        near = [block for block in headings if url.fragment() in _anchor(block.text())]
        for block in (exact or near)[:1]:
            self.setTextCursor(QTextCursor(block))
            top = self.document().documentLayout().blockBoundingRect(block).top()
            self.verticalScrollBar().setValue(round(top) if url.fragment() else 0)

    def _blocks(self) -> list[QTextBlock]:
        return [self.document().findBlockByNumber(number) for number in range(self.document().blockCount())]


class HelpDialog(QDialog):
    """The pages under docs/, with a way back."""

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent, windowTitle=tr("RS Detector help"))
        self.pages = _Pages()
        back = widgets.button(tr("Back"), self.pages.backward, "/mActionArrowLeft.svg")
        self.pages.backwardAvailable.connect(back.setEnabled)
        buttons = widgets.row(back, widgets.button(tr("User guide"), self.present))
        buttons.layout().addStretch()
        layout = QVBoxLayout(self)
        layout.addWidget(buttons)
        layout.addWidget(self.pages)
        self.resize(_PICTURE_PX + 100, 640)

    def present(self, topic: str = "") -> None:
        """Show the user guide, at the first heading that holds `topic`."""
        self.show()
        self.raise_()
        url = QUrl.fromLocalFile(str(settings.shipped("docs") / _FIRST_PAGE))
        url.setFragment(_anchor(topic))
        self.pages.follow(url)


def _dialogs() -> list[HelpDialog]:
    return [window for window in QApplication.topLevelWidgets() if isinstance(window, HelpDialog)]


def show_help(parent: QWidget, topic: str = "") -> HelpDialog:
    """Open the one help window, at the user guide's first heading that holds `topic`."""
    dialog = next(iter(_dialogs()), None) or HelpDialog(parent)
    dialog.present(topic)
    return dialog


def close_help() -> None:
    """Delete the help window, as when the plugin is unloaded."""
    for dialog in _dialogs():
        sip.delete(dialog)


def help_button(topic: str) -> QPushButton:
    """A button that shows the user guide's section on `topic`."""
    button = widgets.button("", lambda: show_help(button.window(), topic))
    button.setIcon(QgsApplication.getThemeIcon("/mActionHelpContents.svg"))
    button.setToolTip(tr("Help"))
    button.setAccessibleName(tr("Help"))
    button.setFixedWidth(2 * button.fontMetrics().height())
    return button
