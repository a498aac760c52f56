"""The backend's folder in the profile, and what is known to be whole in it."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from rs_detector_plugin import settings


class Status(Enum):
    MISSING = auto()
    BROKEN = auto()
    """An install was interrupted, or the Python that it was built on has gone."""
    OUTDATED = auto()
    READY = auto()


@dataclass(frozen=True)
class Installation:
    """An environment at `folder`, built from the backend's `source` and the `pins` folder.

    Its record maps each part ("detect", "source", "train") to a digest of what the part was built from.
    A part is blanked before work on it starts and recorded once it is done, so no crash can pass for success.
    """

    folder: Path
    source: Path
    pins: Path

    @classmethod
    def of_profile(cls) -> Installation:
        return cls(
            settings.data_folder() / "backend", settings.shipped("backend"), Path(__file__).parent / "pins"
        )

    @property
    def environment(self) -> Path:
        return self.folder / "env"

    @property
    def python(self) -> Path:
        return self.environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def status(self, training: bool = False) -> Status:
        record = self.record()
        parts = ["detect", "source", *(["train"] if training else [])]
        if "detect" not in record or (training and "train" not in record):
            return Status.MISSING
        if not all(record.get(part) for part in [*parts, "checked"]) or not self.can_start():
            return Status.BROKEN
        return Status.READY if all(self.is_current(part) for part in parts) else Status.OUTDATED

    def can_start(self) -> bool:
        """False once the base Python has gone, as after an upgrade of QGIS."""
        try:
            lines = (self.environment / "pyvenv.cfg").read_text(encoding="utf-8").splitlines()
        except OSError:
            return False
        homes = [line.partition("=")[2].strip() for line in lines if line.startswith("home")]
        return self.python.exists() and all(Path(home).is_dir() for home in homes)

    def is_current(self, part: str) -> bool:
        return self.record().get(part) == self.digest(part)

    def digest(self, part: str) -> str:
        if part == "source":
            # Names, sizes and times: reading the bundled models at each job would be slow.
            files = sorted(path for path in self.source.rglob("*") if "__pycache__" not in path.parts)
            stats = ((path, path.stat()) for path in files if path.is_file())
            return _digest(f"{path.name} {stat.st_size} {stat.st_mtime_ns}" for path, stat in stats)
        names = ["train.txt", "torch.txt"] if part == "train" else ["detect.txt"]
        return _digest((self.pins / name).read_text(encoding="utf-8") for name in names)

    def record(self) -> dict[str, str]:
        try:
            return json.loads((self.folder / "installed.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return {}

    def note(self, **values: str) -> None:
        staged = self.folder / "installed.part"
        staged.write_text(json.dumps({**self.record(), **values}, indent=1), encoding="utf-8")
        staged.replace(self.folder / "installed.json")


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
