"""Opening and closing Processing's dialog: this QGIS's own, and a model of QGIS 4.2's."""

import sys
from types import SimpleNamespace

from qgis.core import QgsApplication
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QWidget

from rs_detector_plugin.gui.algorithm_dialog import close_dialog, open_dialog


class FramedWidget(QWidget):
    """As QGIS 4.2's `QgsProcessingAlgorithmWidgetBase` is wired: only its own methods reach its frame."""

    def __init__(self, frame):
        super().__init__(frame)
        self.showWidget = frame.show
        QDialogButtonBox(self).rejected.connect(frame.reject)


def offer(monkeypatch, dialog):
    monkeypatch.setitem(sys.modules, "processing", SimpleNamespace(createAlgorithmDialog=lambda *_: dialog))


def test_a_dialog_that_is_a_window_opens_and_closes(monkeypatch):
    class Dialog(QgsProcessingAlgorithmDialogBase):
        """Processing's dialog is such a subclass, but needs the whole desktop."""

    dialog = Dialog()
    dialog.setAlgorithm(QgsApplication.processingRegistry().createAlgorithmById("rsdetector:count"))
    offer(monkeypatch, dialog)

    assert open_dialog("count", {}).isVisible()
    close_dialog(dialog)
    assert not dialog.isVisible()
    sip.delete(dialog)
    close_dialog(dialog)


def test_a_dialog_inside_a_frame_leaves_no_frame_behind(monkeypatch):
    frame = QDialog()
    offer(monkeypatch, FramedWidget(frame))

    dialog = open_dialog("count", {})
    assert frame.isVisible()
    close_dialog(dialog)
    assert not frame.isVisible()
