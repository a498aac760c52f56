"""The result file that a panel offers for its imagery. Each imagery has its own, and keeps it."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QStandardPaths

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery

_LAST_OUTPUT = "rs_detector/output"
"""A property of a single layer, or else of the layer tree, so that it is saved with the project."""


def _folders(imagery: Imagery | None) -> list[str]:
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    beside = imagery.location() if imagery else ""
    return [folder for folder in (QgsProject.instance().homePath(), beside, documents) if folder]


def default_folder(imagery: Imagery | None) -> Path:
    """The project's folder, or the imagery's, or Documents. Never a temporary one: a review is real work."""
    return Path(next((folder for folder in _folders(imagery) if os.access(folder, os.W_OK)), Path.home()))


def _note_of(imagery: Imagery) -> tuple[Any, str]:
    """The object and the name of the property that holds the imagery's last output."""
    layers = imagery.layers()
    if len(layers) == 1:
        return layers[0], _LAST_OUTPUT
    key = hashlib.sha256(ascii([imagery.folder, sorted(imagery.layer_ids)]).encode()).hexdigest()[:16]
    return QgsProject.instance().layerTreeRoot(), f"{_LAST_OUTPUT}-{key}"


def _as_imagery(imagery: Imagery | QgsRasterLayer) -> Imagery:
    return Imagery.of_layers([imagery]) if isinstance(imagery, QgsRasterLayer) else imagery


class OutputField(QgsFileWidget):
    """It shows the file that belongs to the imagery, until the user names another."""

    def __init__(self) -> None:
        super().__init__()
        self.setStorageMode(QgsFileWidget.StorageMode.SaveFile)
        self.setFilter("GeoPackage (*.gpkg)")
        self.setConfirmOverwrite(False)
        self._imagery: Imagery | None = None
        self._offered = ""
        self._request = LatestRequest(self)

    def follow(self, imagery: Imagery | QgsRasterLayer | None) -> None:
        """Offer this imagery's file: at once the likely one, and soon the one that the backend confirms."""
        self._imagery = _as_imagery(imagery) if imagery else None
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
        text, last = self.filePath().strip(), self._last_output()
        if known is None and text and text != self._offered:
            path = default_folder(self._imagery) / Path(text).expanduser()
            return path if path.suffix else path.with_suffix(".gpkg")
        if known is None and last is not None and (not last.exists() or last.suffix.lower() != ".gpkg"):
            return last
        return Path(ask("result.for_images", **self._question(), geometry=geometry, preferred=known or last))

    def remember(self, imagery: Imagery | QgsRasterLayer, path: Path) -> None:
        """Note the file that was written for some imagery."""
        imagery = _as_imagery(imagery)
        holder, name = _note_of(imagery)
        holder.setCustomProperty(name, str(path))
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
        if self._imagery is None:
            return None
        holder, name = _note_of(self._imagery)
        text = holder.customProperty(name, "")
        if not text:
            return None
        shown = results.project_results()
        copies = (path for path in shown if path.name == Path(text).name and Path(text) not in shown)
        return next(copies, Path(text) if Path(text).parent.is_dir() else None)

    def _default(self) -> Path:
        name = self._imagery.name if self._imagery else ""
        stem = re.sub(r"[^\w-]+", "_", name).strip("_")[:80] or "image"
        return default_folder(self._imagery) / f"{stem}_detections.gpkg"

    def _question(self) -> dict[str, Any]:
        default = self._default()
        elsewhere = [Path(folder, default.name) for folder in _folders(self._imagery)]
        images = self._imagery.values() if self._imagery else []
        return {"images": images, "known": [*results.project_results(), *elsewhere], "default": default}
