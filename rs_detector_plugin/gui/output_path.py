"""The result file that a panel offers for an image. Each imagery has its own, and keeps it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QStandardPaths

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr

_LAST_OUTPUT = "rs_detector/output"
"""A property of the image's layer, so that it is saved with the project."""


def _folders(image: QgsRasterLayer) -> list[str]:
    beside = str(Path(image.source()).parent) if os.path.isfile(image.source()) else ""  # noqa: PTH113
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return [folder for folder in (QgsProject.instance().homePath(), beside, documents) if folder]


def default_folder(image: QgsRasterLayer) -> Path:
    """The project's folder, or the image's, or Documents. Never a temporary one: a review is real work."""
    return Path(next((folder for folder in _folders(image) if os.access(folder, os.W_OK)), Path.home()))


class OutputField(QgsFileWidget):
    """It shows the file that belongs to the image, until the user names another."""

    def __init__(self) -> None:
        super().__init__()
        self.setStorageMode(QgsFileWidget.StorageMode.SaveFile)
        self.setFilter("GeoPackage (*.gpkg)")
        self.setConfirmOverwrite(False)
        self._image: QgsRasterLayer | None = None
        self._offered = ""
        self._job: Job | None = None

    def follow(self, image: QgsRasterLayer | None) -> None:
        """Offer this image's file: at once the likely one, and soon the one that the backend confirms."""
        self._image = image
        if self._job is not None:
            self._job.blockSignals(True)
        self._job = None
        self._offer(str(self._last_output() or self._default()) if image else "")
        if image is not None and self._last_output() is None and interpreter.status() is Status.READY:
            question = self._question()
            self._job = job = Job(quiet=True)
            job.succeeded.connect(self._confirm)
            job.run_function(tr("Output"), lambda feedback: self._ask(question, feedback))

    def chosen(self, geometry: str | None = None, known: Path | None = None) -> Path:
        """The file to write: what the user typed, or else the image's own for objects of this `geometry`.

        `known` is a result to prefer to both, if it belongs to the image.
        """
        text, last = self.filePath().strip(), self._last_output()
        if known is None and text and text != self._offered:
            path = default_folder(self._image) / Path(text).expanduser()
            return path if path.suffix else path.with_suffix(".gpkg")
        if known is None and last is not None and (not last.exists() or last.suffix.lower() != ".gpkg"):
            return last
        return Path(self._ask({**self._question(known), "geometry": geometry}, JobFeedback()))

    def remember(self, image: QgsRasterLayer, path: Path) -> None:
        """Note the file that was written for an image."""
        image.setCustomProperty(_LAST_OUTPUT, str(path))
        if image is self._image:
            self._offer(str(path))

    def _offer(self, text: str) -> None:
        self._offered = text
        self.setFilePath(text)

    def _confirm(self, path: str) -> None:
        if self.filePath() == self._offered and self._image is not None and self._last_output() is None:
            self._offer(path)

    def _last_output(self) -> Path | None:
        """Unless its folder has gone, or the project has moved and shows its own copy."""
        text = self._image.customProperty(_LAST_OUTPUT, "") if self._image else ""
        if not text or not Path(text).parent.is_dir():
            return None
        shown = results.project_results()
        copies = (path for path in shown if path.name == Path(text).name and Path(text) not in shown)
        return next(copies, Path(text))

    def _default(self) -> Path:
        name = self._image.name() if self._image else ""
        stem = re.sub(r"[^\w-]+", "_", name).strip("_")[:80] or "image"
        return default_folder(self._image) / f"{stem}_detections.gpkg"

    def _question(self, first: Path | None = None) -> dict[str, Any]:
        default = self._default()
        elsewhere = [Path(folder, default.name) for folder in _folders(self._image)]
        known = filter(None, [first, self._last_output(), *results.project_results(), *elsewhere])
        return {"image": Image(self._image), "known": list(known), "default": default}

    @staticmethod
    def _ask(question: dict[str, Any], feedback: JobFeedback) -> str:
        others = {name: value for name, value in question.items() if name != "image"}
        return ask("result.for_images", feedback, images=[question["image"].value()], **others)
