"""Results that take seconds to work out, kept in the user's cache folder. It may be emptied at any time."""

import hashlib
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from backend.errors import RSDetectorError
from backend.files import replacing

FOLDER_VARIABLE = "RS_DETECTOR_CACHE"
_KEPT_FILES = 16
_SUFFIX = ".cached"


def _folder() -> Path:
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(chosen)
    if sys.platform == "win32":
        root = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        root = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME")
    return Path(root or "~/.cache", "rs-detector").expanduser()


class CachedBytes:
    """One entry, named by all that it depends on. A cache that cannot be used only costs time."""

    def __init__(self, *key: bytes) -> None:
        self._name = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in key)).hexdigest()[:32]

    def read(self) -> bytes | None:
        """None if the entry is missing or damaged."""
        try:
            return zlib.decompress((_folder() / f"{self._name}{_SUFFIX}").read_bytes())
        except (OSError, RuntimeError, zlib.error):  # RuntimeError: the account has no home folder
            return None

    def write(self, content: bytes) -> None:
        """Store the entry, and remove all but the newest few."""
        with suppress(OSError, RuntimeError, RSDetectorError):
            with replacing(_folder() / f"{self._name}{_SUFFIX}") as staged:
                staged.write_bytes(zlib.compress(content, level=0))  # for its checksum
            entries = sorted(_folder().glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime)
            for old in entries[:-_KEPT_FILES]:
                old.unlink()
