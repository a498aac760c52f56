"""A real QGIS application in an empty profile, with the plugin's algorithms and no desktop."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from qgis.core import QgsApplication
from qgis.gui import QgsGui
from qgis.PyQt.QtCore import QCoreApplication, QSettings, QThreadPool

from rs_detector_plugin import classFactory

kept = []
"""Python and an embedded QGIS free each other's objects in no safe order, so these are never freed."""


@contextmanager
def running_qgis():
    """Once in a process, which must then end with `leave`."""
    from qgis.analysis import QgsNativeAlgorithms

    profile = tempfile.mkdtemp(prefix="rs-detector-tests-")
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = profile
    QCoreApplication.setOrganizationName("QGIS")
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, profile)
    app = QgsApplication([], True, profile)
    app.initQgis()
    assert app.qgisSettingsDirPath().startswith(profile)
    QgsGui.editorWidgetRegistry().initEditors()
    sys.path.append(str(Path(app.pkgDataPath(), "python", "plugins")))
    native, plugin = QgsNativeAlgorithms(), classFactory(None)
    app.processingRegistry().addProvider(native)
    plugin.initProcessing()
    kept.extend([app, native])
    try:
        yield app
    finally:
        plugin.unload()
        QThreadPool.globalInstance().waitForDone()
        shutil.rmtree(profile, ignore_errors=True)


def leave(status):
    """End the process before anything is freed. The desktop tests check that the real QGIS exits cleanly."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
