"""Finding a Python on this computer to build the backend's environment on."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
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


def check(python: Path, feedback: QgsProcessingFeedback) -> None:
    """Raise unless a Python starts without QGIS's variables, is whole, and has a version that suits."""
    answer = output_of([python, "-I", "-c", _PROBE], feedback, limit_s=30)
    if answer not in (f"{version} True" for version in VERSIONS):
        raise PluginError(answer)


def working(feedback: QgsProcessingFeedback) -> Iterator[Path]:
    """The candidates that pass `check`."""
    for python in candidates():
        try:
            check(python, feedback)
        except PluginError as error:
            feedback.pushInfo(f"Passed over {python}: {error}")
        else:
            yield python
