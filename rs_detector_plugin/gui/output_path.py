"""The GeoPackage that a panel offers for an image's results."""

from __future__ import annotations

import os
import re
from pathlib import Path

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QStandardPaths


def default_folder(image: QgsRasterLayer) -> Path:
    """The project's folder, or the image's, or Documents. Never a temporary one: a review is real work."""
    folders = [
        QgsProject.instance().homePath(),
        str(Path(image.source()).parent) if os.path.isfile(image.source()) else "",  # noqa: PTH113
        QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation),
    ]
    return Path(next((folder for folder in folders if folder and os.access(folder, os.W_OK)), Path.home()))


def default_output(image: QgsRasterLayer) -> Path:
    stem = re.sub(r"[^\w-]+", "_", image.name()).strip("_")[:80] or "image"
    return default_folder(image) / f"{stem}_detections.gpkg"


def chosen_output(text: str, image: QgsRasterLayer) -> Path:
    """What the user typed, made absolute, and a GeoPackage unless it says otherwise."""
    path = default_folder(image) / Path(text.strip()).expanduser() if text.strip() else default_output(image)
    return path if path.suffix else path.with_suffix(".gpkg")
