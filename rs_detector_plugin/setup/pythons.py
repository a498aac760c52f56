"""Finding a Python on this computer to build the backend's environment on."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime.process import output_of

VERSIONS = ("3.12", "3.13", "3.11", "3.14")
"""Those that the pins have wheels for, best first. uv downloads the first if none is found."""

_PROBE = "import ctypes, sqlite3, ssl, sys; print('%d.%d' % sys.version_info[:2], sys.maxsize > 2**32)"


def candidates() -> list[Path]:
    """QGIS's own Python, then those on the PATH. Never `sys.executable`, which is often QGIS itself."""
    prefix = Path(sys.base_prefix)
    own = [prefix / "python.exe", prefix / "bin" / f"python3.{sys.version_info.minor}"]
    found = (
        shutil.which(name) for name in [*(f"python{version}" for version in VERSIONS), "python3", "python"]
    )
    paths = dict.fromkeys([*own, *(Path(path) for path in found if path)])
    return [path for path in paths if path.is_file() and not _opens_an_installer(path)]


def _opens_an_installer(path: Path) -> bool:
    """Windows and macOS ship stubs of this name that open a store or a download dialog."""
    return "WindowsApps" in path.parts or (sys.platform == "darwin" and path.parent == Path("/usr/bin"))


def find_python(feedback: QgsProcessingFeedback) -> Path | None:
    """The first candidate that starts without QGIS's variables and has a version that suits."""
    for python in candidates():
        try:
            answer = output_of([python, "-I", "-c", _PROBE], feedback, limit_s=30)
        except PluginError as error:
            answer = str(error)
        if answer in (f"{version} True" for version in VERSIONS):
            return python
        feedback.pushInfo(f"Passed over {python}: {answer}")
    return None
