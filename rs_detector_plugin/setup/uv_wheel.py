"""Getting the uv program out of its wheel. It takes neither pip nor a Python that starts."""

from __future__ import annotations

import hashlib
import html
import io
import platform
import re
import sys
import zipfile
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from qgis.core import QgsNetworkAccessManager, QgsProcessingFeedback
from qgis.PyQt.QtCore import QEventLoop, QTimer, QUrl
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from rs_detector_plugin import settings
from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.setup.installation import Installation
from rs_detector_plugin.translation import tr

PLATFORM_TAGS = {
    ("win32", "amd64"): r"win_amd64",
    ("darwin", "arm64"): r"macosx_\w+_arm64",
    ("linux", "x86_64"): r"manylinux\w+_x86_64",
    ("linux", "aarch64"): r"manylinux\w+_aarch64",
}
"""The computers for which every pinned package has a wheel."""
_POLL_MS = 20
_SAFE_REDIRECTS = 1
"""`NoLessSafeRedirectPolicy`, as the number that Qt expects in an attribute."""


def pinned_wheel(pins: Path, system: str, machine: str) -> tuple[str, str]:
    """The file name and SHA-256 of uv's wheel for a computer."""
    tag = PLATFORM_TAGS.get((system, machine.lower()))
    for line in (pins / "uv.txt").read_text(encoding="utf-8").splitlines():
        if tag and re.search(tag, line):
            digest, name = line.split()
            return name, digest
    raise PluginError(
        tr(
            "There is no one-click set-up for {0} on {1}. Install rs-detector into a Python of your own, "
            'and choose it under "Use this Python".'
        ).format(system, machine)
    )


def _machine() -> str:
    """An Intel build of QGIS on Apple silicon is told "x86_64", but can start native programs."""
    return "arm64" if sys.platform == "darwin" and "ARM64" in platform.version() else platform.machine()


def obtain_uv(installation: Installation, feedback: QgsProcessingFeedback) -> Path:
    name, digest = pinned_wheel(installation.pins, sys.platform, _machine())
    program = installation.folder / f"uv-{digest[:8]}" / ("uv.exe" if sys.platform == "win32" else "uv")
    if program.exists():
        return program
    wheel = _from_folder(name) if settings.WHEELS.get() else _from_index(name, feedback)
    if hashlib.sha256(wheel).hexdigest() != digest:
        raise PluginError(tr("{0} is damaged: its checksum is wrong. Download it again.").format(name))
    program.parent.mkdir(exist_ok=True)
    staged = program.with_suffix(".part")
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        member = next(member for member in archive.namelist() if member.endswith(f"/scripts/{program.name}"))
        staged.write_bytes(archive.read(member))
    staged.chmod(0o700)
    return staged.replace(program)


def _from_folder(name: str) -> bytes:
    path = Path(settings.WHEELS.get(), name)
    if not path.is_file():
        raise PluginError(
            tr("The folder of wheels, {0}, lacks {1}. Add that file.").format(path.parent, name)
        )
    return path.read_bytes()


def _from_index(name: str, feedback: QgsProcessingFeedback) -> bytes:
    page = settings.INDEX.get().rstrip("/") + "/uv/"
    for link in re.findall(r'href="([^"]+)"', _download(page, feedback).decode("utf-8", "replace")):
        url = urljoin(page, html.unescape(link))
        if urlsplit(url).path.endswith(name):
            return _download(url, feedback)
    raise PluginError(tr("The package index {0} lacks {1}. Choose another index.").format(redact(page), name))


def _download(url: str, feedback: QgsProcessingFeedback) -> bytes:
    """Through QGIS's own network stack, which knows the user's proxy and certificate authorities.

    In QGIS 3.22, `QgsBlockingNetworkRequest` may never return from a certificate error.
    """
    request, attribute = QNetworkRequest(QUrl(url)), QNetworkRequest.Attribute
    request.setAttribute(attribute.RedirectPolicyAttribute, _SAFE_REDIRECTS)
    request.setAttribute(attribute.CacheSaveControlAttribute, False)
    manager = QgsNetworkAccessManager.instance()
    manager.clearConnectionCache()  # A failed connection would not learn of an authority imported since.
    reply, waiting = manager.get(request), QEventLoop()
    while not reply.isFinished():
        if feedback.isCanceled():
            reply.abort()
            raise Cancelled
        QTimer.singleShot(_POLL_MS, waiting.quit)
        waiting.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    if reply.error() != QNetworkReply.NetworkError.NoError:
        raise PluginError(redact(f"{url}: {reply.errorString()}. ") + network_remedy())
    return bytes(reply.readAll())


def network_remedy() -> str:
    return tr(
        "Check the connection. A proxy goes in Settings > Options > Network, and a private certificate "
        "authority in Settings > Options > Authentication. With no network, use a folder of wheels."
    )
