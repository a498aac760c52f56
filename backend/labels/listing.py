"""Finds a data set's files whatever the letter case of their names."""

import unicodedata
from pathlib import Path

from backend.errors import RSDetectorError


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Listing:
    """Lists each folder once, so that pairing thousands of images with their labels takes linear time."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, Path]] = {}

    def children(self, folder: Path) -> list[Path]:
        """In order, without hidden files and the resource forks that macOS adds to archives."""
        try:
            paths = sorted(folder.iterdir()) if folder.is_dir() else []
        except OSError as error:
            raise RSDetectorError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
        return [path for path in paths if not path.name.startswith((".", "__MACOSX"))]

    def find(self, path: Path) -> Path | None:
        """The existing path that differs from `path` at most in case."""
        if path.exists():
            return path
        if path.parent == path or (folder := self.find(path.parent)) is None:
            return None
        if folder not in self._folders:
            self._folders[folder] = {_key(child.name): child for child in self.children(folder)}
        return self._folders[folder].get(_key(path.name))
