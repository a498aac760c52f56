"""Zip archives, which are read as the folders that they hold."""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

from backend.errors import RSDetectorError

MAX_FILES = 500_000
"""In an archive, or in a data set's folder."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def check_archive(path: Path, max_bytes: int) -> int:
    """The unpacked size of a zip archive, from its index alone.

    Raises:
        RSDetectorError: If it is damaged, or holds more than `max_bytes` or `MAX_FILES`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (*_DAMAGE, OSError) as error:
        raise RSDetectorError(f"Cannot open {path} ({error}). Download or save it again.") from None
    size = sum(member.file_size for member in members)
    if size > max_bytes or len(members) > MAX_FILES:
        raise RSDetectorError(
            f"{path} unpacks to {size / 1e6:,.0f} MB in {len(members):,} files, over the limit of "
            f"{max_bytes / 1e6:,.0f} MB and {MAX_FILES:,} files. Unpack or split it, and give what is needed."
        )
    return size


def unpacked(path: Path, max_bytes: int) -> Path:
    """A temporary folder with the archive's files, which lasts as long as this process.

    Raises:
        RSDetectorError: If the archive is damaged or too large, or the temporary folder has no room.
    """
    size = check_archive(path, max_bytes)
    return _unpack(path.resolve(), size, path.stat().st_mtime_ns)


@cache
def _unpack(path: Path, size: int, modified_ns: int) -> Path:
    """`modified_ns` makes the cache notice a changed archive."""
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise RSDetectorError(
            f"There is no room to unpack {path} in {tempfile.gettempdir()}. Unpack it elsewhere."
        )
    folder = Path(tempfile.mkdtemp(prefix="rs-detector-"), path.stem)
    atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    try:
        folder.mkdir()
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)  # zipfile keeps every member inside the folder.
    except (*_DAMAGE, OSError) as error:
        raise RSDetectorError(
            f"Cannot unpack {path} ({error}). Unpack it yourself, and give the folder."
        ) from None
    return folder
