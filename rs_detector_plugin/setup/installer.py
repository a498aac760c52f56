"""Bringing an installation up to date, from whatever state it is in."""

from __future__ import annotations

import errno
import itertools
import shutil
import sys
import time
from pathlib import Path

from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile

from rs_detector_plugin import settings
from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime import server
from rs_detector_plugin.runtime.process import output_of
from rs_detector_plugin.setup import pythons, torch_build
from rs_detector_plugin.setup.installation import Installation
from rs_detector_plugin.setup.trial import try_backend
from rs_detector_plugin.setup.uv import DiskFull, Uv
from rs_detector_plugin.translation import tr

DOWNLOAD_MB, DISK_MB = 200, 800
"""The rough size of the backend without PyTorch."""


def install(
    installation: Installation, training: bool, feedback: QgsProcessingFeedback, afresh: bool = False
) -> str:
    """Install what is missing, broken or out of date, try it out, and return a sentence on the trial."""
    lock = QLockFile(str(installation.folder / "install.lock"))
    lock.setStaleLockTime(0)  # Stale only once its owner has died, however long a download takes.
    try:
        installation.folder.mkdir(parents=True, exist_ok=True)
        _acquire(lock, installation.folder, feedback)
        return _update(installation, training, feedback, afresh)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise DiskFull(installation.folder) from error
        raise PluginError(
            tr("Cannot write {0}: {1}.").format(
                error.filename or installation.folder, error.strerror or error
            )
        ) from error
    finally:
        lock.unlock()


def _acquire(lock: QLockFile, folder: Path, feedback: QgsProcessingFeedback) -> None:
    while not lock.tryLock(0):
        if lock.error() != QLockFile.LockError.LockFailedError:
            _require_space(folder, 1)
            raise OSError(errno.EACCES, tr("the folder is not writable"), str(folder))
        if feedback.isCanceled():
            raise Cancelled
        feedback.setProgressText(tr("Waiting for another set-up to finish"))
        time.sleep(0.1)


def _update(installation: Installation, training: bool, feedback: QgsProcessingFeedback, afresh: bool) -> str:
    server.stop()  # It would go on with the old code, and on Windows it locks its files.
    if afresh or not installation.record().get("detect") or not installation.can_start():
        _build_environment(installation, feedback)
    elif not installation.is_current("detect"):
        _add_dll_paths(installation)
        # In place, so that PyTorch stays. If this fails part-way, the part is still out of date.
        _install_detection(installation, Uv(installation, feedback), feedback)
    if not installation.is_current("source"):
        _copy_source(installation, feedback)
    if training and not installation.is_current("train"):
        _install_training(installation, feedback)
    feedback.setProgressText(tr("Running a first detection"))
    outcome = try_backend(installation.python, training, feedback)
    installation.note(checked=outcome)
    shutil.rmtree(installation.folder / "cache", ignore_errors=True)  # Kept until now, for a second attempt.
    return outcome


def _build_environment(installation: Installation, feedback: QgsProcessingFeedback) -> None:
    _require_space(installation.folder, DISK_MB)
    feedback.setProgressText(tr("Getting the installer"))
    uv = Uv(installation, feedback)
    (installation.folder / "installed.json").unlink(missing_ok=True)
    installation.note(detect="")
    for python in itertools.chain(pythons.working(feedback), [None]):
        if installation.environment.exists():
            shutil.rmtree(installation.environment)
        try:
            uv.create_environment(python)
            _add_dll_paths(installation)
            pythons.check(installation.python, feedback)  # Some Pythons work, but their environments do not.
            break
        except DiskFull:
            raise
        except PluginError as error:
            feedback.pushInfo(f"Passed over {python or 'a download of Python'}: {error}")
    else:
        raise PluginError(
            tr(
                "This computer has no working Python from 3.11 to 3.14, and one could not be downloaded. "
                "Install Python, and set up again."
            )
        )
    _install_detection(installation, uv, feedback)


def _add_dll_paths(installation: Installation) -> None:
    if sys.platform == "win32":
        target = installation.environment / "Lib" / "site-packages" / "sitecustomize.py"
        shutil.copyfile(Path(__file__).with_name("windows_site.py"), target)


def _install_detection(installation: Installation, uv: Uv, feedback: QgsProcessingFeedback) -> None:
    feedback.setProgressText(tr("Installing the packages for detection"))
    uv.install("detect.txt", "--no-deps")
    installation.note(detect=installation.digest("detect"))


def _copy_source(installation: Installation, feedback: QgsProcessingFeedback) -> None:
    """The backend is pure Python, so copying installs it, with no build tool to download."""
    probe = "import sysconfig; print(sysconfig.get_path('purelib'))"
    target = Path(output_of([installation.python, "-I", "-X", "utf8", "-c", probe], feedback), "backend")
    installation.note(source="")
    if target.exists():
        shutil.rmtree(target)
    shutil.copytree(installation.source, target, ignore=shutil.ignore_patterns("__pycache__"))
    installation.note(source=installation.digest("source"))


def _install_training(installation: Installation, feedback: QgsProcessingFeedback) -> None:
    build = torch_build.choose_build(sys.platform, torch_build.find_gpu(feedback))
    _require_space(installation.folder, build.disk_mb)
    uv = Uv(installation, feedback)
    # An interrupted install may have left part of a package.
    again = ["--reinstall"] if installation.record().get("train") == "" else []
    installation.note(train="")
    feedback.setProgressText(tr("Installing PyTorch"))
    uv.install("train.txt", "--no-deps", *again)
    options = ["-c", "detect.txt", "-c", "train.txt"]
    options += ["--reinstall-package", "torch", "--reinstall-package", "torchvision"] if again else []
    origin = "PyPI"
    if settings.WHEELS.get():
        origin = "wheels"
    elif build.variant is not None:
        try:
            uv.install(
                "torch.txt", *options, index=f"{settings.TORCH_INDEX.get().rstrip('/')}/{build.variant}"
            )
            origin = build.variant
        except DiskFull:
            raise
        except PluginError:
            size = torch_build.pypi_build(sys.platform).download_mb
            warning = tr("PyTorch's own index cannot be reached, so PyTorch comes from PyPI (about {0} MB).")
            feedback.pushWarning(warning.format(size))
    if origin != build.variant:
        uv.install("torch.txt", *options)
    installation.note(train=installation.digest("train"), torch=origin)


def _require_space(folder: Path, megabytes: int) -> None:
    free = shutil.disk_usage(folder).free // 10**6
    if free < megabytes:
        raise PluginError(
            tr(
                "This needs about {0} MB, and the disk that holds {1} has {2} MB free. Free some space."
            ).format(megabytes, folder, free)
        )
