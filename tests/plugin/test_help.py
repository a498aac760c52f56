"""The manual inside QGIS."""

import re
import zipfile

from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtWidgets import QApplication

from rs_detector_plugin.gui.help import HelpDialog, close_help, show_help


def test_help_opens_at_a_topic_and_follows_links_to_other_pages():
    pages = show_help(None, "fine-tune").pages
    assert "Fine-tune" in pages.textCursor().block().text()
    assert pages.verticalScrollBar().value() > 0
    pages.anchorClicked.emit(QUrl("processing.md#copy-as-command"))
    assert pages.textCursor().block().text() == "Copy as command"
    assert show_help(None).pages is pages
    close_help()
    assert not any(isinstance(window, HelpDialog) for window in QApplication.topLevelWidgets())


def test_the_zip_holds_every_page_and_picture_that_the_manual_links_to(plugin_zip):
    archive, docs = zipfile.ZipFile(plugin_zip), "rs_detector_plugin/docs/"
    pages = [
        archive.read(name).decode() for name in archive.namelist() if re.fullmatch(rf"{docs}.*\.md", name)
    ]
    links = {link for page in pages for link in re.findall(r"\]\((\w[\w/-]*\.\w+)[)#]", page)}
    assert "processing.md" in links
    assert {docs + link for link in links} <= set(archive.namelist())
