"""The folder of an export. A manifest lists the files that the export wrote, and only those are replaced."""

import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from backend.errors import RSDetectorError
from backend.files import check_writable, move_all

MANIFEST = ".rs-detector-tiles"
_EXPORTED_NAME = re.compile(
    r"data\.yaml|(train|val)\.json"
    r"|((images|labels)/(train|val)|(train|val)/(images|labelTxt))/[\w-]+_\d+_\d+_\d+\.(png|txt)"
)


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


class ExportFolder:
    """A destination. Making one checks it, and changes nothing on disk."""

    def __init__(self, path: Path, overwrite: bool, inputs: Sequence[str]) -> None:
        self._path, self._manifest = path, path / MANIFEST
        self._inputs = {Path(file).resolve() for file in inputs}
        check_writable(self._manifest)
        if path.exists() and any(path.iterdir()):
            if not self._manifest.exists():
                raise RSDetectorError(
                    f"{path} holds files that are not an earlier export. Choose a new folder."
                )
            if not overwrite:
                raise RSDetectorError(
                    f"{path} holds an earlier export. Add --overwrite, or choose a new folder."
                )

    def _replaceable(self) -> set[Path]:
        """The earlier export's files that nobody has changed, and that this export does not read."""
        if not self._manifest.exists():
            return set()
        files = _files(self._path)
        try:
            listed = dict(json.loads(self._manifest.read_bytes()))
            ours = [
                path for name, path in files.items() if name in listed and _checksum(path) == listed[name]
            ]
        except (ValueError, TypeError):  # Version 0.1 wrote the manifest last, and left it empty.
            written = self._manifest.stat().st_mtime_ns
            named = (path for name, path in files.items() if _EXPORTED_NAME.fullmatch(name))
            ours = [path for path in named if path.stat().st_mtime_ns <= written]
        return {self._manifest, *(path for path in ours if path.resolve() not in self._inputs)}

    def publish(self, staged: Path, bin_folder: Path) -> None:
        """Put the files of `staged` in place of the earlier export's, which move to `bin_folder`."""
        checksums = {name: _checksum(path) for name, path in _files(staged).items()}
        (staged / MANIFEST).write_text(json.dumps(checksums), encoding="utf-8")
        old = self._replaceable()
        new = [(staged / name, self._path / name) for name in (MANIFEST, *checksums)]
        for _, target in new:
            if target.exists() and target not in old:
                raise RSDetectorError(
                    f"{target} would be replaced, and it is an input, or was added or edited after the last "
                    "export. Move it away, or choose a new folder."
                )
        move_all([*((path, bin_folder / path.relative_to(self._path)) for path in old), *new])
        for folder in sorted({parent for path in old for parent in path.parents[:2]}, reverse=True):
            if self._path in folder.parents:
                with suppress(OSError):  # It still holds something.
                    folder.rmdir()
