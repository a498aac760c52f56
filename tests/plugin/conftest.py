"""A real QGIS application in an empty profile, with the plugin loaded. scripts/test_plugin.sh runs it."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from qgis.core import QgsApplication, QgsProject, QgsSettings
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QCoreApplication, QEvent

from rs_detector_plugin import settings
from rs_detector_plugin.gui import job
from rs_detector_plugin.runtime import process, server
from scripts.build_plugin import build
from tests.plugin.application import kept, leave, running_qgis
from tests.plugin.scenes import ROOT, deepforest_folder, write_models, write_scene
from tests.plugin.waiting import wait_until

_STATUS = pytest.StashKey[int]()


@pytest.fixture(scope="session", autouse=True)
def application():
    with running_qgis() as app:
        yield app


def pytest_sessionfinish(session, exitstatus):
    session.config.stash[_STATUS] = int(exitstatus)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    if kept:
        leave(config.stash[_STATUS])


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch):
    """Fails a test in which a slot raised, and leaves no job, layer, setting or model to the next."""
    uncaught = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: uncaught.append(error))
    yield
    job.abandon_all()
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    for child in process._running - {
        server._server and server._server.child
    }:  # That one serves the next too.
        child.end(3)
    QgsProject.instance().clear()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    QgsSettings().remove("rs_detector")
    shutil.rmtree(settings.data_folder(), ignore_errors=True)
    if uncaught:
        raise uncaught[0]


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """A folder of small real models that find bright rectangles."""
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def model(toys):
    return str(toys / "squares.onnx")


@pytest.fixture
def image(tmp_path):
    return write_scene(tmp_path / "scene.tif")


@pytest.fixture
def canvas():
    canvas = QgsMapCanvas()
    canvas.resize(600, 600)
    canvas.show()
    yield canvas
    canvas.stopRendering()
    canvas.setLayers([])
    canvas.hide()
    kept.append(canvas)  # Deleting a canvas under its cancelled render job crashes.


@pytest.fixture
def bar():
    kept.append(QgsMessageBar())
    return kept[-1]


@pytest.fixture(scope="session")
def plugin_zip(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dist") / "rs_detector_plugin.zip")


@pytest.fixture(scope="session")
def demo_plot():
    """OSBS_029.tif, with its reference crowns beside it."""
    return deepforest_folder() / "OSBS_029.tif"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("RS_DETECTOR_REQUIRE_DATA") == "1" else pytest.skip
        stop(f"No real imagery in {folder}. Set RS_DETECTOR_DATA.")
    return folder.resolve()
