"""What a scenario has to work with. This runs inside the QGIS desktop."""

import faulthandler
import importlib
import json
import os
import sys
import traceback
from pathlib import Path

import pyplugin_installer
from qgis.core import Qgis, QgsApplication, QgsProject
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QDockWidget, QToolBar
from qgis.utils import iface, plugins

from tests.plugin import hands
from tests.plugin.waiting import pause, wait_until

PLUGIN = "rs_detector_plugin"
_TOOLBARS = ("mFileToolBar", "mMapNavToolBar")


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.window, self.canvas, self.bar = iface.mainWindow(), iface.mapCanvas(), iface.messageBar()
        self.window.setGeometry(0, 0, 1100, 720)
        self.window.findChild(QDockWidget, "Browser").hide()
        self.window.resizeDocks(
            [self.window.findChild(QDockWidget, "Layers")], [200], Qt.Orientation.Horizontal
        )
        self.window.statusBar().hide()
        for toolbar in self.window.findChildren(QToolBar):  # So that ours fits in a small window.
            if toolbar.parent() is self.window and toolbar.objectName() not in _TOOLBARS:
                toolbar.hide()

    @property
    def desktop(self):
        return plugins[PLUGIN].desktop

    def click_tool(self, text):
        toolbar = self.window.findChild(QToolBar, "RSDetectorToolbar")
        translated = sys.modules[f"{PLUGIN}.translation"].tr(text)
        (action,) = (action for action in toolbar.actions() if action.text() == translated)
        wait_until(toolbar.widgetForAction(action).isVisible)
        hands.click(toolbar.widgetForAction(action))

    def open_raster(self, path):
        layer = iface.addRasterLayer(str(path), Path(path).stem)
        wait_until(lambda: layer in self.canvas.layers())
        return layer

    def wait_for(self, job_bar, limit_s=600):
        """Wait for a panel's job, and fail with its error if it has one."""
        feedback = job_bar.job.feedback
        wait_until(lambda: job_bar.job is None, limit_s)
        assert not feedback.errors, "\n".join(feedback.log)

    def set_up(self):
        """Install the backend if the plugin offers to, and return the offer."""
        setup = self.desktop.setup
        offer = setup.text.text() if setup.isVisible() else None
        if offer:
            self.shoot("setup", setup)
            hands.click(setup.install_button)
            self.shoot("setup-running", setup)
            self.wait_for(setup.job_bar, 1200)
        return offer

    def warnings(self):
        levels = (Qgis.MessageLevel.Warning, Qgis.MessageLevel.Critical)
        return [item.text() for item in self.bar.items() if item.level() in levels]

    def detect(self):
        """Press Run, and return the layer."""
        panel = self.desktop.detect
        hands.click(panel.run_button)
        self.wait_for(panel.job_bar)
        wait_until(lambda: panel.result.summary)
        (layer,) = QgsProject.instance().mapLayersByName(panel.result.path.stem)
        return layer

    def shoot(self, name, widget=None):
        wait_until(lambda: not QgsApplication.taskManager().countActiveTasks() or widget)
        pause(400)
        wait_until(lambda: not self.canvas.isDrawing())
        for item in self.bar.items():  # With no desktop to notify, QGIS announces each long task here.
            if item.level() in (Qgis.MessageLevel.Info, Qgis.MessageLevel.Success):
                self.bar.popWidget(item)
        (widget or self.window).grab().save(str(self.folder / f"{name}.png"))


def begin(order):
    """Play the scenario once QGIS's event loop runs. An uncaught exception would otherwise hang QGIS."""
    order = json.loads(order)
    outcome = Path(order["folder"], "outcome.json")
    faulthandler.enable(sys.__stderr__)

    def fail(*error):
        shown = [
            item.text() for item in iface.messageBar().items() if item.level() != Qgis.MessageLevel.Success
        ]
        outcome.write_text(json.dumps({"error": "".join([*traceback.format_exception(*error), *shown])}))
        iface.mainWindow().grab().save(str(outcome.with_name("failure.png")))
        os._exit(1)

    def play():
        sys.excepthook = fail
        stage = Stage(Path(order["folder"]))
        pyplugin_installer.instance().installFromZipFile(order["zip"])
        assert Path(sys.modules[PLUGIN].__file__).is_relative_to(stage.folder)
        stage.bar.clearWidgets()
        pause(100)
        scenario = importlib.import_module(f"tests.plugin.scenarios.{order['scenario']}")
        outcome.write_text(json.dumps({"result": scenario.play(stage, **order["arguments"])}))
        QgsProject.instance().setDirty(False)
        if QgsApplication.taskManager().countActiveTasks():
            # File > Exit would only offer to cancel the tasks, so do what it does when there are none.
            QgsProject.instance().clear()
            QgsApplication.exit(0)
        else:
            QTimer.singleShot(0, refuse_questions)
            iface.actionExit().trigger()

    def refuse_questions():
        assert QApplication.activeModalWidget() is None, QApplication.activeModalWidget().windowTitle()

    QTimer.singleShot(0, play)
