"""Finds a data set's files whatever the letter case of their names."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

from backend.archives import MAX_FILES
from backend.errors import RSDetectorError


def name_key(name: str) -> str:
    """Equal for file names that Windows or macOS would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


class Listing:
    """Lists each folder once, so that pairing thousands of images with their labels takes linear time."""

    def __init__(self) -> None:
        self._children: dict[Path, tuple[list[Path], list[Path]]] = {}
        self._names: dict[Path, dict[str, Path]] = {}
        self._stems: dict[Path, dict[str, list[Path]]] = {}

    def _list(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """In order, without hidden files and the resource forks that macOS adds to archives."""
        if folder not in self._children:
            try:
                with os.scandir(folder) as entries:
                    found = sorted(
                        (e.name, e.is_dir())
                        for e in entries
                        if not e.name.startswith((".", "__MACOSX", "~$"))
                    )
            except (FileNotFoundError, NotADirectoryError):
                found = []
            except OSError as error:
                raise RSDetectorError(
                    f"Cannot list {folder}: {error.strerror}. Check its permissions."
                ) from None
            files = [folder / name for name, is_folder in found if not is_folder]
            self._children[folder] = (files, [folder / name for name, is_folder in found if is_folder])
        return self._children[folder]

    def files(self, folder: Path) -> list[Path]:
        """The files in a folder, in order."""
        return self._list(folder)[0]

    def folders(self, folder: Path) -> list[Path]:
        """The folders in a folder, in order."""
        return self._list(folder)[1]

    def with_stem(self, folder: Path, stem: str) -> list[Path]:
        """The files in a folder that have this name before their extension."""
        if folder not in self._stems:
            self._stems[folder] = defaultdict(list)
            for file in self.files(folder):
                self._stems[folder][name_key(file.stem)].append(file)
        return self._stems[folder].get(name_key(stem), [])

    def walk(self, root: Path) -> list[Path]:
        """Every file below a folder, in order. A link to a folder that was already seen is not followed."""
        found: list[Path] = []
        waiting, seen = [root], set()
        while waiting:
            folder = waiting.pop()
            if (real := folder.resolve()) not in seen:
                seen.add(real)
                found += self.files(folder)
                waiting += reversed(self.folders(folder))
            if len(found) + len(seen) > MAX_FILES:
                raise RSDetectorError(
                    f"{root} holds more than the limit of {MAX_FILES:,} files. Give a folder in it."
                )
        return sorted(found, key=lambda path: path.parts)

    def find(self, path: Path) -> Path | None:
        """The existing path that differs from `path` at most in case."""
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long
            return path
        for known in path.parents:
            if os.path.exists(known):  # noqa: PTH110
                break
        else:
            return None
        for name in path.parts[len(known.parts) :]:
            if known not in self._names:
                children = (*self.files(known), *self.folders(known))
                self._names[known] = {name_key(child.name): child for child in children}
            if (child := self._names[known].get(name_key(name))) is None:
                return None
            known = child
        return known
