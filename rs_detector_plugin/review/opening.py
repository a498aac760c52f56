"""Starting a review of an image, with or without detections."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsPointXY, QgsProcessingFeedback

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.measuring import metres_per_unit
from rs_detector_plugin.layers.results import Summary
from rs_detector_plugin.layers.vectors import bounds_of
from rs_detector_plugin.review.cells import Cell, Grid

_CELL_PX = 256
_WEB_CELL_M = 50
_OBJECTS_ACROSS = 4
_MIN_CELL_PX = 16


@dataclass(frozen=True)
class Opened:
    """A result that is ready for review, and its cells in the order in which to show them."""

    summary: Summary
    grid: Grid
    order: Iterator[Cell]


def open_review(
    path: Path, image: Image, geometry: str, cell_m: float, near: QgsPointXY, feedback: QgsProcessingFeedback
) -> Opened:
    """`geometry` serves only a new file. A `cell_m` of 0 leaves the size to the image and its objects."""
    place = {"crs": image.crs_text(), "extent": bounds_of(image.extent)}
    summary = ask("review.start", feedback, path=path, images=[image.value()], geometry=geometry, **place)
    grid = Grid(image.extent, _cell_size(image, cell_m, summary["object_size"], near))
    cells = ask(
        "review.order", feedback, path=path, corner=(grid.west, grid.north), size=(grid.width, grid.height)
    )
    doubtful = filter(grid.holds, ((column, row) for column, row in cells))
    return Opened(summary, grid, itertools.chain(doubtful, grid.outwards_from(near)))


def _cell_size(image: Image, cell_m: float, object_size: float, near: QgsPointXY) -> tuple[float, float]:
    centre = near if image.extent.contains(near) else image.extent.center()
    along_x, along_y = metres_per_unit(image.crs, centre)
    pixel_m = image.pixel_size[0] * along_x if image.pixel_size else _WEB_CELL_M / _CELL_PX
    metres = cell_m or max(_CELL_PX * pixel_m, _OBJECTS_ACROSS * object_size * along_x)
    metres = max(metres, _MIN_CELL_PX * pixel_m)
    return metres / along_x, metres / along_y
