"""Writing files: checking the path first, keeping other runs out, and leaving the earlier file whole."""

import errno
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath

from backend.errors import RSDetectorError

_FULL = "the disk is full. Free some disk space, or choose a folder on another drive."
_DENIED = "you have no permission to write there. Choose another folder."
_IN_USE = "another program is using the file. Close it there, or choose another name."
_NO_DRIVE = "its drive or network share is not available. Connect it, or choose another folder."
_TOO_LONG = "the name or the whole path is too long for this drive. Choose a shorter one."
_ILLEGAL = (
    'this drive does not allow that name. Leave out < > : " | ? *, dots and spaces at the end, '
    "and device names such as CON."
)
_READ_ONLY = "the file or its drive is read-only. Choose another name or folder."
_NOT_A_FOLDER = "a part of the path is a file, and not a folder. Choose another folder."
_CAUSE_BY_ERRNO = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: "your disk quota is used up. Free some disk space, or choose a folder on another drive.",
    errno.EFBIG: "the file is larger than this drive or system allows. Choose a folder on another drive.",
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
    errno.EROFS: _READ_ONLY,
    errno.EBUSY: _IN_USE,
    errno.ENAMETOOLONG: _TOO_LONG,
    errno.EILSEQ: _ILLEGAL,
    errno.ENOTDIR: _NOT_A_FOLDER,
    errno.ENOENT: "its folder is missing. Check that the drive is connected, or choose another folder.",
    errno.ENODEV: _NO_DRIVE,
    errno.ESTALE: _NO_DRIVE,
}
_CAUSE_BY_WINDOWS_ERROR = {
    **dict.fromkeys((15, 21, 53, 55, 64, 67), _NO_DRIVE),
    **dict.fromkeys((32, 33, 1224), _IN_USE),
    **dict.fromkeys((123, 161), _ILLEGAL),
    19: _READ_ONLY,
    206: _TOO_LONG,
}
_CAUSE_BY_TEXT = {
    "disk is full": _FULL,
    "is locked": _IN_USE,
    "readonly database": _READ_ONLY,
    **{os.strerror(number): cause for number, cause in _CAUSE_BY_ERRNO.items()},
}
"""GDAL and SQLite pass on no error number, but quote the system's words or their own."""
_NEARLY_FULL_BYTES = 2**20
_ILLEGAL_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|[^.]\.+$| $|^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)', re.IGNORECASE
)
_MAX_COMPANION_BYTES = 200
_MAX_WINDOWS_FOLDER = 248
_DRIVE_REMOTE = 4
_NETWORK_FILE_SYSTEM = re.compile(
    r"nfs|cifs|smb|afp|afs|webdav|9p|ceph|lustre|gpfs|beegfs|vboxsf|prl_fs|"
    r"fuse\.(sshfs|gvfs|rclone|glusterfs|ceph|s3fs|gcsfuse|vmhgfs)"
)


def write_failure(path: Path, error: Exception) -> RSDetectorError:
    """The error to raise when writing `path` failed, with the cause and its remedy.

    `error` may come from the system, SQLite or GDAL. Call this before removing scratch files, so that a full
    disk still shows. Where the cause is unknown, the message quotes `error`.
    """
    reason = str(getattr(error, "strerror", None) or error).rstrip(".")
    return _cannot_write(path, _cause(path, error) or f"{reason}. Try another name or folder.")


def _cannot_write(path: Path, cause: str) -> RSDetectorError:
    return RSDetectorError(f"Cannot write {path}: {cause}")


def _cause(path: Path, error: Exception) -> str | None:
    folder = _nearest_existing(path)
    if folder is None:
        return _NO_DRIVE
    windows_error, number = getattr(error, "winerror", 0), getattr(error, "errno", 0)
    if windows_error == 5 and getattr(error, "filename2", None) and os.path.isfile(path):  # noqa: PTH113
        # Windows says "access denied" when a file that is to be replaced is open or marked read-only.
        return _IN_USE if os.access(path, os.W_OK) else _READ_ONLY
    if number == errno.EINVAL and _is_illegal(PureWindowsPath(path)):
        return _ILLEGAL
    if sys.platform == "win32" and number in (errno.ENOENT, errno.EINVAL):
        # Unless long paths are turned on, Windows says of one only that it is missing or invalid.
        refused = Path(getattr(error, "filename", None) or path).absolute()
        if len(str(refused)) >= _MAX_WINDOWS_FOLDER:
            return _TOO_LONG
    if cause := _CAUSE_BY_WINDOWS_ERROR.get(windows_error) or _CAUSE_BY_ERRNO.get(number):
        return cause
    with suppress(OSError):
        if shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
            return _FULL
    text = str(error).replace(str(path), "")
    return next((cause for words, cause in _CAUSE_BY_TEXT.items() if words in text), None)


def _nearest_existing(path: Path) -> Path | None:
    # Unlike `Path.exists`, this never raises for a name that is too long or a folder that is closed to us.
    return next(filter(os.path.exists, path.absolute().parents), None)


def _is_illegal(path: PurePath) -> bool:
    """Windows accepts some of these names without an error, and then writes to a device or another file."""
    names = path.parts[1:] if path.anchor else path.parts
    return isinstance(path, PureWindowsPath) and any(map(_ILLEGAL_ON_WINDOWS.search, names))


def check_writable(path: Path) -> None:
    """Refuse, before any work is done, a path at which no file can be written. Leaves nothing behind.

    It creates a file of the same name in a scratch folder, since only a real trial obeys access control lists
    and the naming rules of the drive.

    Raises:
        RSDetectorError: With the cause and its remedy.
    """
    if "\0" in str(path) or _is_illegal(path):
        raise _cannot_write(path, _ILLEGAL)
    if os.path.isdir(path):  # noqa: PTH112
        raise RSDetectorError(f"{path} is a folder. Give the name of a file to write.")
    folder = _nearest_existing(path)
    if folder is None:
        raise _cannot_write(path, _NO_DRIVE)
    if not folder.is_dir():
        raise _cannot_write(path, f"{folder} is not a writable folder, but a file. Choose another folder.")
    try:
        with scratch_folder(folder) as scratch:
            new_names = (name for name in path.absolute().relative_to(folder).parts if name != "..")
            trial = scratch.joinpath(*new_names)
            trial.parent.mkdir(parents=True, exist_ok=True)
            trial.touch()
    except OSError as error:
        raise write_failure(path, error) from error


def can_change(path: Path) -> bool:
    """Whether a file may be written, and others made beside it."""
    if sys.platform != "win32":
        # No trial here: closing the file would drop the locks that SQLite holds on it in this process.
        return bool(path.stat().st_mode & 0o222) and all(os.access(p, os.W_OK) for p in (path, path.parent))
    try:  # `os.access` ignores access control lists.
        with path.open("rb+"), scratch_folder(path.parent):
            return True
    except OSError as error:
        return not isinstance(error, PermissionError)


def is_on_network_share(path: Path) -> bool:
    """Whether another computer holds `path`. SQLite's write-ahead log is not safe there."""
    if sys.platform == "win32":
        import ctypes

        drives = {full.drive.removeprefix("\\\\?\\") for full in (path.absolute(), path.resolve())}
        kind = ctypes.windll.kernel32.GetDriveTypeW
        return any(not drive.endswith(":") or kind(f"{drive}\\") == _DRIVE_REMOTE for drive in drives)
    import psutil

    systems = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    system = next((systems[folder] for folder in path.resolve().parents if folder in systems), "")
    return bool(_NETWORK_FILE_SYSTEM.match(system))


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and remove it afterwards with all that it holds.

    Files made in it get the permissions of `parent`. On Windows, those made in a folder from `tempfile` would
    stay private to their author after they are moved out.
    """
    folder = parent / f".rs-{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def companion(path: Path, ending: str) -> Path:
    """The hidden path `.NAME.ENDING` beside `path`. A long name is shortened, so that this one is legal."""
    name, encoded = path.name, os.fsencode(path.name)
    if len(encoded) > _MAX_COMPANION_BYTES:
        name = f"{name[:40]}-{zlib.crc32(encoded):08x}"
    return path.with_name(f".{name}.{ending}")


@contextmanager
def output_lock(path: Path) -> Iterator[None]:
    """Keep other runs from writing `path` for the length of the block. A killed run holds no lock.

    Check whether `path` exists inside the block, since another run may have finished just before it. The lock
    file, and any folder that was made for it and stayed empty, are removed afterwards.

    Raises:
        RSDetectorError: Another run holds the lock, or `path` cannot be written.
    """
    from filelock import FileLock, Timeout

    check_writable(path)
    lock_file = companion(path.resolve(), "lock")
    with ExitStack() as cleanup:
        for folder in reversed(lock_file.parents):
            if not folder.exists():
                cleanup.callback(_remove_if_unused, folder)
        try:
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(lock_file, blocking=False)
            lock.acquire()
        except Timeout:
            raise RSDetectorError(
                f"Another run is writing {path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise write_failure(path, error) from error
        cleanup.callback(lock.release)
        # Removed while still held, so that no run can lock a file that is about to go. On Windows an open
        # file cannot be removed, and releasing the lock removes it.
        cleanup.callback(_remove_if_unused, lock_file)
        yield


def _remove_if_unused(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


def publish(staged: Path, path: Path) -> None:
    """Flush a finished file to the disk and move it to `path`, on the same volume, in one step."""
    with staged.open("rb+") as file:
        os.fsync(file.fileno())
    staged.replace(path)


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Move each file to its target on the same volume. After a failure, all are back where they were."""
    made = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            made.append((source, target))
    except BaseException:
        for source, target in reversed(made):
            target.replace(source)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write. It becomes `path` only if the block ends without an error.

    Raises:
        RSDetectorError: In place of an `OSError`, with the cause and its remedy.
    """
    with ExitStack() as cleanup:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = cleanup.enter_context(scratch_folder(path.parent)) / path.name
            yield staged
            publish(staged, path)
        except OSError as error:
            raise write_failure(path, error) from error
