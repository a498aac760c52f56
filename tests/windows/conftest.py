"""The plugin's installer and processes on Windows. `make test-windows` runs these tests under Wine.

No QGIS for Windows can be installed there. Qt is real, and the few classes of QGIS that `setup/` and
`runtime/` use have stand-ins. The tests need a process of their own, since Qt brings an old C++ runtime.
"""

import sys
import tempfile
import urllib.request
from types import SimpleNamespace
from unittest.mock import MagicMock

import PyQt5.QtCore
import PyQt5.QtNetwork
import pytest


class Feedback(PyQt5.QtCore.QObject):
    def __init__(self, *_):
        super().__init__()
        self._is_cancelled = False

    def cancel(self):
        self._is_cancelled = True

    def isCanceled(self):
        return self._is_cancelled

    def setProgress(self, _):
        pass


class Network:
    """PyPI's Qt for Windows has no TLS, so Python makes the request."""

    fallbackProxy = staticmethod(PyQt5.QtNetwork.QNetworkProxy)
    clearConnectionCache = staticmethod(lambda: None)

    def get(self, request):
        with urllib.request.urlopen(request.url().toString(), timeout=180) as reply:
            content = reply.read()
        return SimpleNamespace(isFinished=lambda: True, error=lambda: 0, readAll=lambda: content)


PROFILE = tempfile.mkdtemp(prefix="Zoë O'Brien 的 ")
_core = SimpleNamespace(
    Qgis=MagicMock(),
    QgsApplication=SimpleNamespace(
        qgisSettingsDirPath=lambda: PROFILE,
        authManager=lambda: SimpleNamespace(databaseCAs=list, extraFileCAs=list),
    ),
    QgsCoordinateReferenceSystem=None,
    QgsFeedback=Feedback,
    QgsMessageLog=MagicMock(),
    QgsNetworkAccessManager=SimpleNamespace(instance=Network),
    QgsProcessingFeedback=Feedback,
    QgsSettings=lambda: PyQt5.QtCore.QSettings(f"{PROFILE}/QGIS3.ini", PyQt5.QtCore.QSettings.IniFormat),
)
sys.modules |= {
    "osgeo": SimpleNamespace(gdal=None),
    "qgis.core": _core,
    "qgis.PyQt.QtCore": PyQt5.QtCore,
    "qgis.PyQt.QtNetwork": PyQt5.QtNetwork,
}


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch):
    """Fails a test in which a slot raised, where PyQt would abort, and leaves no process to the next."""
    from rs_detector_plugin.runtime.process import end_all

    uncaught = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: uncaught.append(error))
    yield
    end_all(0)
    if uncaught:
        raise uncaught[0]
