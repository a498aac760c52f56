"""A picture of the imagery with its detections drawn on."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from backend.errors import RSDetectorError
from backend.files import check_writable, replacing
from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.types import Floats, Ints

_SIDE_PX = 1600
_MAX_PANELS = 16
_MAX_ENLARGEMENT = 2
_COLOURS = ("#ffe119", "#00e5ff", "#ff4fd8", "#ff7a1a", "#7cff4f", "#ffffff", "#ff3b3b", "#8f9bff")


def check_preview(path: Path, overwrite: bool) -> None:
    check_writable(path)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise RSDetectorError(f"The preview {path} must be a .png or .jpg file.")
    if path.exists() and not overwrite:
        raise RSDetectorError(
            f"{path} already exists. Add --overwrite to replace it, or choose another --preview."
        )


class _Panel:
    """One view, or the part of it around an area, at most `side_px` long."""

    def __init__(self, view: View, area_px: shapely.Geometry | None, side_px: int) -> None:
        bounds = np.array([0, 0, view.width, view.height], np.float64)
        if area_px is not None:
            around = shapely.bounds(area_px) * np.tile(view.scale, 2) + np.array([-32, -32, 32, 32])
            bounds = around.clip(0, np.tile(bounds[2:], 2))
        small = view.resized(min(side_px / (bounds[2:] - bounds[:2]).max(), _MAX_ENLARGEMENT))
        self._factor = np.divide(small.scale, view.scale)
        self._origin = np.floor(bounds[:2] * self._factor)
        width, height = np.ceil(bounds[2:] * self._factor - self._origin - 1e-6).astype(int).tolist()
        pixels = small.read(int(self._origin[0]), int(self._origin[1]), width, height).pixels
        self.image = Image.fromarray(pixels[..., [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]])

    def draw(self, objects: Objects) -> None:
        pen = ImageDraw.Draw(self.image)
        for points, index in zip(*_rings(objects), strict=True):
            points, colour = points * self._factor - self._origin, _COLOURS[index % len(_COLOURS)]
            size = np.ptp(points, axis=0).max()
            if size == 0:
                pen.ellipse([*(points[0] - 3), *(points[0] + 3)], fill=colour, outline="black")
            else:
                pen.line([*points.ravel(), *points[0]], fill=colour, width=2 if size > 16 else 1)


def _rings(objects: Objects) -> tuple[Sequence[Floats], Ints]:
    """The corners of each box, or of each ring of an outline, and their classes."""
    if objects.outlines is None:
        return list(objects.corners()), objects.classes
    rings, owners = shapely.get_parts(shapely.boundary(objects.outlines), return_index=True)
    return [shapely.get_coordinates(ring) for ring in rings], objects.classes[owners]


class Preview:
    """The first views of a run, side by side."""

    def __init__(self, views: Sequence[tuple[View, shapely.Geometry | None]]) -> None:
        shown = views[:_MAX_PANELS]
        self._across = math.ceil(math.sqrt(len(shown)))
        self._panels = {view: _Panel(view, area, _SIDE_PX // self._across) for view, area in shown}

    def draw(self, view: View, objects: Objects) -> None:
        if view in self._panels:
            self._panels[view].draw(objects)

    def save(self, path: Path) -> None:
        images = [panel.image for panel in self._panels.values()]
        width, height = np.max([image.size for image in images], axis=0).tolist()
        sheet = Image.new("RGB", (width * self._across, height * math.ceil(len(images) / self._across)))
        for n, image in enumerate(images):
            sheet.paste(image, (n % self._across * width, n // self._across * height))
        with replacing(path) as staged:
            sheet.save(staged)
