"""Running uv, and saying why it failed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin import settings
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime.environment import certificate_variables
from rs_detector_plugin.runtime.process import Child
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.setup.installation import Installation
from rs_detector_plugin.setup.pythons import VERSIONS
from rs_detector_plugin.setup.uv_wheel import network_remedy, obtain_uv
from rs_detector_plugin.translation import tr

_STARTED = re.compile(r"Downloading (\S+).*\(([\d.]+)([KMG])iB\)")
_FINISHED = re.compile(r"\s*Downloaded (\S+)")
_MEGABYTES = {"K": 0.001, "M": 1.049, "G": 1074.0}
_DISK_FULL = re.compile(r"(?i)no space left|not enough space|quota exceeded|file too large")
_NO_WHEEL = re.compile(r"has no usable wheels|has no wheels with a matching")


class DiskFull(PluginError):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            tr("The disk that holds {0} is full. Free some space, and set up again.").format(folder)
        )


class Uv:
    """uv, confined to an installation's folder."""

    def __init__(self, installation: Installation, feedback: QgsProcessingFeedback) -> None:
        self._installation = installation
        self._feedback = feedback
        self._program = obtain_uv(installation, feedback)

    def create_environment(self, python: Path | None) -> None:
        """With no `python`, uv downloads one. It may not look for one, since ours have been passed over."""
        choice = ["--python", str(python)] if python else ["--python", VERSIONS[0], "--managed-python"]
        self._run(["venv", "--no-project", *choice, str(self._installation.environment)])

    def install(self, pins: str, *options: str, index: str = "") -> None:
        """Install the wheels that a file of pins names. Nothing is ever compiled from source."""
        command = ["pip", "install", "--python", str(self._installation.python), "--only-binary", ":all:"]
        self._run([*command, "--compile-bytecode", "-r", pins, *options], index)

    def _run(self, arguments: Sequence[str], index: str = "") -> None:
        folder = self._installation.folder
        variables = {
            "UV_NO_CONFIG": "1",
            "UV_SYSTEM_CERTS": "1",
            "UV_CACHE_DIR": str(folder / "cache"),
            "UV_PYTHON_INSTALL_DIR": str(folder / "python"),
            # Here and not among the arguments, where other users could read a password in it.
            "UV_DEFAULT_INDEX": index or settings.INDEX.get(),
            "NO_COLOR": "1",
            **certificate_variables(),
        }
        if settings.WHEELS.get():
            wheels = Path(settings.WHEELS.get()).absolute().as_uri()
            arguments = [*arguments, "--offline", "--no-index", "--find-links", wheels]
        # uv splits some paths at spaces, so files of pins are named from inside their folder.
        child = Child([self._program, "--directory", self._installation.pins, *arguments], variables)
        try:
            lines = self._follow(child)
        finally:
            child.end(0)
        if child.status != 0:
            raise self._failure(lines)

    def _follow(self, child: Child) -> list[str]:
        """Log uv's output, and turn its notices of large downloads into progress."""
        lines: list[str] = []
        sizes: dict[str, float] = {}
        done = 0.0
        for _, line in child.lines(self._feedback):
            if not line:
                continue
            lines.append(redact(line))
            self._feedback.pushConsoleInfo(lines[-1])
            if started := _STARTED.match(line):
                sizes[started[1]] = float(started[2]) * _MEGABYTES[started[3]]
            elif finished := _FINISHED.match(line):
                done += sizes.get(finished[1], 0)
            else:
                continue
            total = sum(sizes.values())
            self._feedback.setProgressText(tr("Downloaded {0:.0f} of {1:.0f} MB").format(done, total))
            self._feedback.setProgress(100 * done / total if total else 0)
        return lines

    def _failure(self, lines: Sequence[str]) -> PluginError:
        start = next((n for n, line in enumerate(lines) if re.match(r"error|\s*\W Failed|\s*\W No", line)), 0)
        cause = " ".join(" ".join(lines[start:]).split())[:600]
        if _DISK_FULL.search("\n".join(lines)):
            return DiskFull(self._installation.folder)
        if settings.WHEELS.get():
            remedy = tr("Add the missing file to the folder of wheels.")
        elif _NO_WHEEL.search(cause):
            remedy = tr(
                "This package is not built for this computer. Set-up needs Windows 10, macOS 14 or a Linux "
                'with glibc 2.28, or later. Upgrade the system, or name a Python under "Use this Python".'
            )
        else:
            remedy = network_remedy()
        return PluginError(f"{cause}\n{remedy}")
