"""Unload the plugin during a job; then load it again, and close QGIS during another."""

from pathlib import Path

from qgis import utils
from qgis.core import QgsApplication
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar

from tests.plugin import hands
from tests.plugin.scenarios.stage import PLUGIN
from tests.plugin.scenes import backend_processes, endless_image, write_scene
from tests.plugin.waiting import pause, wait_until


def start_job(stage, model):
    stage.click_tool("Detect objects")
    panel, stages = stage.desktop.detect, []
    panel.model.import_file(Path(model))
    wait_until(lambda: "squares" in panel.model.model())
    hands.click(panel.run_button)
    panel.job_bar.job.feedback.received.connect(lambda event: stages.append(event.get("text")))
    wait_until(lambda: "Detecting" in stages)
    return len(backend_processes(stage.folder))


def play(stage, model):
    utils.iface.setActiveLayer(endless_image(stage.folder))
    stage.click_tool("Review")
    stage.click_tool("Fine-tune")
    stage.desktop.finetune.hide()
    result = {"running": start_job(stage, model)}
    assert utils.unloadPlugin(PLUGIN)
    result["after_unloading"] = len(backend_processes(stage.folder))
    write_scene(stage.folder / "later.tif")  # No slot of the unloaded plugin may answer this.
    pause(600)
    widgets = stage.window.findChildren((QDockWidget, QToolBar))
    result["left_in_window"] = [w.objectName() for w in widgets if w.objectName().startswith("RSDetector")]
    result["has_provider"] = QgsApplication.processingRegistry().providerById("rsdetector") is not None

    assert utils.loadPlugin(PLUGIN) and utils.startPlugin(PLUGIN)
    utils.iface.setActiveLayer(endless_image(stage.folder))
    result["running_again"] = start_job(stage, model)
    return result
