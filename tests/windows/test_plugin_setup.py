"""The real installer and pins on OSGeo4W's kind of Python, and the life of the backend that it installs."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime import commands, process, server
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.process import output_of
from rs_detector_plugin.setup import installer, trial
from rs_detector_plugin.setup.installation import Installation, Status

OSGEO4W = Path(r"C:\OSGeo4W")
WRITE_SCENE = """
import sys
from tests.backend.rasters import backdrop, write_raster
write_raster(sys.argv[1], backdrop(int(sys.argv[2]), int(sys.argv[2])))
"""


def write_scene(path, side_px=64):
    """In place of QGIS's own GDAL."""
    subprocess.run([sys.executable, "-I", "-c", WRITE_SCENE, path, str(side_px)], check=True)
    return path


@pytest.fixture(scope="module")
def installation():
    """As QGIS's launcher leaves things."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "_write_scene", write_scene)
        patch.setattr(sys, "base_prefix", str(OSGEO4W / "apps" / "Python312"))
        patch.setenv("OSGEO4W_ROOT", str(OSGEO4W))
        patch.setenv("PATH", rf"{OSGEO4W}\bin;{os.environ['SYSTEMROOT']}\system32")
        patch.setenv("PYTHONHOME", sys.base_prefix)
        patch.setenv("SSL_CERT_DIR", str(OSGEO4W / "apps" / "openssl" / "certs"))
        installation, feedback = Installation.of_profile(), JobFeedback()
        try:
            installer.install(installation, False, feedback)
        finally:
            print(*feedback.log, sep="\n")
        yield installation


def backend_processes():
    """A venv's python.exe is a launcher, so the backend is two processes: that one, and then Python."""
    (child,) = (child for child in process._running if child.status is None)
    launcher = psutil.Process(child._process.pid)
    return [
        launcher,
        max(launcher.children(), key=psutil.Process.create_time),
    ]  # The console's host is older.


def test_set_up_builds_on_osgeo4ws_python_and_detects(installation):
    assert installation.status() is Status.READY
    assert installation.record()["checked"].startswith("Ready. A test detection ran on CPU")
    assert str(OSGEO4W) in (installation.environment / "pyvenv.cfg").read_text(encoding="utf-8")


def test_the_environment_would_lack_dlls_but_for_its_sitecustomize(installation):
    def load(module, *options):
        code = f"import sys; sys.path.append(sys.argv[1]); import {module}"
        packages = installation.environment / "Lib" / "site-packages"
        return output_of([installation.python, "-I", *options, "-c", code, packages], JobFeedback())

    for module in ("sqlite3", "onnxruntime"):
        load(module)
        with pytest.raises(PluginError, match="DLL load failed"):
            load(module, "-S")


def test_the_long_lived_process_survives_a_kill_and_lets_an_upgrade_replace_its_files(installation):
    def names():
        return [
            c["name"]
            for c in server.ask(installation.python, "models.cards", {}, JobFeedback())["reply"]["value"]
        ]

    assert "tree-crowns" in names()
    server._server.child.end(0)
    assert "tree-crowns" in names()
    installation.note(source="an earlier version")
    installer.install(installation, False, JobFeedback())
    assert installation.status() is Status.READY
    assert server._server.child.status is not None


@pytest.mark.parametrize("how", ["stop", "cancel", "crash"])
def test_a_detection_that_is_stopped_cancelled_or_killed_leaves_no_process(installation, tmp_path, how):
    image, out = write_scene(tmp_path / "plot[1] 树.tif", 1000), tmp_path / "trees.gpkg"
    feedback, running = JobFeedback(), []

    def interfere(event):
        if event.get("stage") == "Detecting" and not running:
            running.extend(backend_processes())
            if how == "stop":
                feedback.stop_requested = True
            elif how == "cancel":
                feedback.cancel()
            else:
                running[1].kill()

    feedback.received.connect(interfere)
    ending = (
        pytest.raises(PluginError, match="stopped unexpectedly")
        if how == "crash"
        else pytest.raises(Cancelled)
    )
    with ending:
        commands.run(
            installation.python, "detect", [str(image), "--model", "tree-crowns", "--out", str(out)], feedback
        )

    assert running
    assert psutil.wait_procs(running, timeout=60)[1] == []
    assert not process._running
    assert not out.exists()
    image.unlink()
