"""The result file that a panel offers for its imagery. Each imagery has its own, and keeps it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qgis.core import QgsProject
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QStandardPaths

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.runtime.folders import is_writable


def _folders(imagery: Imagery | None) -> list[str]:
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    beside = imagery.location() if imagery else ""
    return [folder for folder in (QgsProject.instance().homePath(), beside, documents) if folder]


def default_folder(imagery: Imagery | None) -> Path:
    """The project's folder, or the imagery's, or Documents. Never a temporary one: a review is real work."""
    return Path(next((folder for folder in _folders(imagery) if is_writable(folder)), Path.home()))


def file_stem(name: str) -> str:
    """A layer's name as the start of a file's."""
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:80] or "image"


class GeoPackageField(QgsFileWidget):
    """A file to write. Whoever writes it asks before replacing one."""

    def __init__(self) -> None:
        super().__init__()
        self.setStorageMode(QgsFileWidget.StorageMode.SaveFile)
        self.setFilter("GeoPackage (*.gpkg)")
        self.setConfirmOverwrite(False)

    def typed(self, imagery: Imagery | None) -> Path | None:
        """The file in the field, if any. A bare name is a GeoPackage in the imagery's default folder."""
        if not self.filePath().strip():
            return None
        path = default_folder(imagery) / Path(self.filePath().strip()).expanduser()
        return path if path.suffix else path.with_suffix(".gpkg")


class OutputField(GeoPackageField):
    """It shows the file that belongs to the imagery, until the user names another."""

    def __init__(self) -> None:
        super().__init__()
        self._imagery: Imagery | None = None
        self._offered = ""
        self._request = LatestRequest(self)

    def follow(self, imagery: Imagery | None) -> None:
        """Offer this imagery's file: at once the likely one, and soon the one that the backend confirms."""
        self._imagery = imagery
        self._request.stop()
        self._offer(str(self._last_output() or self._default()) if imagery else "")
        if imagery is not None and self._last_output() is None:
            question = self._question()
            self._request.start(
                lambda feedback: ask("result.for_images", feedback, **question), self._confirm
            )

    def chosen(self, geometry: str | None = None, known: Path | None = None) -> Path:
        """The file to write: what the user typed, or else the imagery's own for objects of this `geometry`.

        `known` is a result to prefer to both, if it belongs to the imagery.
        """
        typed, last = self.typed(self._imagery), self._last_output()
        if known is None and typed is not None and self.filePath().strip() != self._offered:
            return typed
        if known is None and last is not None and (not last.exists() or last.suffix.lower() != ".gpkg"):
            return last
        return Path(ask("result.for_images", **self._question(), geometry=geometry, preferred=known or last))

    def remember(self, imagery: Imagery, path: Path) -> None:
        """Note the file that was written for some imagery."""
        imagery.note("output", str(path))
        if imagery == self._imagery:
            self._offer(str(path))

    def _offer(self, text: str) -> None:
        self._offered = text
        self.setFilePath(text)

    def _confirm(self, path: str) -> None:
        if self.filePath() == self._offered and self._imagery is not None and self._last_output() is None:
            self._offer(path)

    def _last_output(self) -> Path | None:
        """Unless its folder has gone, or the project has moved and shows its own copy."""
        text = self._imagery.recall("output") if self._imagery else ""
        if not text:
            return None
        shown = results.project_results()
        copies = (path for path in shown if path.name == Path(text).name and Path(text) not in shown)
        return next(copies, Path(text) if Path(text).parent.is_dir() else None)

    def _default(self) -> Path:
        stem = file_stem(self._imagery.name if self._imagery else "")
        return default_folder(self._imagery) / f"{stem}_detections.gpkg"

    def _question(self) -> dict[str, Any]:
        default = self._default()
        elsewhere = [Path(folder, default.name) for folder in _folders(self._imagery)]
        images = self._imagery.values() if self._imagery else []
        return {"images": images, "known": [*results.project_results(), *elsewhere], "default": default}
