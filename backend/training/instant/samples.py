"""What one example gives to the fit: the descriptors of turned, flipped and rescaled copies of it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from PIL import Image

from backend.geo.view import View
from backend.geometry.kinds import Geometry
from backend.geometry.types import PAD_VALUE, Floats, Pixels
from backend.training.instant.features import CELL_PX, Descriptors, cell_centres, describe, extract

COPIES_PER_SHEET = 16
_CROP_PX = 112
"""Copies lie side by side on a sheet, so each sees little of its surroundings and the fit ignores them."""
_SHEET_SIDE = math.isqrt(COPIES_PER_SHEET)
_LOG_ZOOM = 0.35
"""Copies vary in size by as much as objects do on one level of the pyramid."""
_LOG_ASPECT = 0.15
_EDGE = (0.42, 0.75)
"""Between these distances from an object's centre, as shares of its sides, no other object is centred."""
_NEAR = 0.3
_EDGE_CELLS = 2
_NEAR_CELLS = 4


@dataclass(frozen=True)
class Samples:
    """Descriptors from the copies of one example."""

    centres: Descriptors
    edges: Descriptors
    near: Descriptors
    """Cells near the centre, from which the box is predicted."""
    boxes: Floats
    """For each of `near`: the offset to the centre in cells, the logarithms of the sides, and a direction."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The samples of several sheets as one. A single sheet's are not copied."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))


def sample_example(view: View, xywha: Floats, kind: Geometry, object_px: float, sheet: int) -> Samples:
    """The samples from one sheet of copies of an object, which are the same each time.

    Args:
        view: The imagery.
        xywha: The object in view pixels. A point comes with the size that is assumed for it.
        kind: The model's geometry.
        object_px: The size that the copies vary around.
        sheet: The number of the sheet. Each has other copies.
    """
    rng = np.random.default_rng([sheet, *np.abs(xywha[:2]).astype(int)])
    zoom = object_px / math.sqrt(xywha[2] * xywha[3])
    planes, centre, source_zoom = _surroundings(view, xywha[:2], zoom)
    cos, sin = math.cos(xywha[4]), math.sin(xywha[4])
    sides = np.array([[cos, -sin], [sin, cos]]) * xywha[2:4]
    side_px = _SHEET_SIDE * _CROP_PX
    pixels = np.zeros((side_px, side_px, len(planes)), np.uint8)
    cells = cell_centres(side_px, side_px)
    centres, edges, near, boxes = [], [], [], []
    for n in range(COPIES_PER_SHEET):
        # A horizontal box is known only after quarter turns.
        is_square_on = n < COPIES_PER_SHEET // 2
        angle = n * math.pi / 2 + (0 if is_square_on else rng.uniform(0, math.pi / 2))
        cos, sin = math.cos(angle), math.sin(angle)
        stretch = np.exp(rng.uniform(-_LOG_ZOOM, _LOG_ZOOM) + rng.uniform(-_LOG_ASPECT, _LOG_ASPECT, 2))
        to_copy = np.array([[cos, -sin], [sin, cos]]) * (zoom * stretch * ((-1) ** (n // 4), 1))
        middle = _CROP_PX / 2 + rng.uniform(-CELL_PX, CELL_PX, 2)
        y, x = (_CROP_PX * index for index in divmod(n, _SHEET_SIDE))
        to_source = source_zoom[:, None] * np.linalg.inv(to_copy)
        pixels[y : y + _CROP_PX, x : x + _CROP_PX] = _copy(
            planes, to_source, centre - to_source @ middle, rng
        )

        axes, offsets = to_copy @ sides, np.add(middle, (x, y)) - cells
        lengths = np.hypot(*axes)
        distances = np.hypot(*(offsets @ (axes / lengths) / lengths.clip(min=2 * CELL_PX)).T)
        order = np.argsort(distances)
        inner, start, stop = np.searchsorted(distances[order], [_NEAR, *_EDGE])
        centres.append(np.hypot(*offsets.T).argmin())
        edges += list(rng.choice(order[max(start, 1) : max(stop, start + 2)], _EDGE_CELLS))
        if is_square_on or kind.keeps_size_when_turned:
            chosen = rng.choice(order[: max(inner, 2)], _NEAR_CELLS)
            near += list(chosen)
            boxes += [[*offset / CELL_PX, *_shape(axes, kind)] for offset in offsets[chosen]]
    descriptors = describe(extract(pixels)[0], np.array([*centres, *edges, *near]))
    at_centres, at_edges, nearby = np.split(descriptors, [len(centres), len(centres) + len(edges)])
    return Samples(at_centres, at_edges, nearby, np.array(boxes))


@cache
def blank_descriptors(bands: int) -> Descriptors:
    """Those of padding, and of black and white fill, which are never objects."""
    sheets = (np.full((_CROP_PX, _CROP_PX, bands), value, np.uint8) for value in (0, PAD_VALUE, 255))
    diagonal = np.arange(_CROP_PX // CELL_PX) * (_CROP_PX // CELL_PX + 1)
    return np.concatenate([describe(extract(sheet)[0], diagonal) for sheet in sheets])


def _surroundings(view: View, view_px: Floats, zoom: float) -> tuple[list[Image.Image], Floats, Floats]:
    """Each band around a point, finer than the copies to keep them sharp. Then the point and the zoom."""
    finer = view.resized(1.5 * zoom)
    factor = np.divide(finer.scale, view.scale)
    reach = round(1.9 * _CROP_PX)
    x, y = (view_px * factor).astype(int) - reach
    pixels = finer.read(int(x), int(y), 2 * reach, 2 * reach).pixels
    return [Image.fromarray(plane) for plane in pixels.transpose(2, 0, 1)], view_px * factor - (x, y), factor


def _copy(planes: list[Image.Image], matrix: Floats, shift: Floats, rng: np.random.Generator) -> Pixels:
    """One resampled crop, with a little more or less brightness, contrast and colour."""
    affine = np.column_stack([matrix, shift]).ravel().tolist()
    size, how = (_CROP_PX, _CROP_PX), Image.Resampling.BILINEAR
    crop = np.dstack(
        [np.asarray(plane.transform(size, Image.Transform.AFFINE, affine, how)) for plane in planes]
    )
    contrast, brightness = np.exp(rng.normal(0, 0.12, 2))
    level = crop.mean() * (brightness * np.exp(rng.normal(0, 0.03, len(planes))) - contrast)
    return (crop * np.float32(contrast) + level.astype(np.float32) + 0.5).clip(0, 255).astype(np.uint8)


def _shape(axes: Floats, kind: Geometry) -> list[float]:
    """The logarithms of the sides in cells, then the direction of the longer side, as a doubled angle."""
    lengths = np.hypot(*axes) / CELL_PX
    if not kind.has_angle:
        return [*np.log(np.hypot(*axes.T) / CELL_PX), 1.0, 0.0]
    x, y = axes[:, lengths.argmax()]
    angle, certainty = 2 * math.atan2(y, x), math.log(lengths.max() / lengths.min()) + 0.05
    return [*np.log(np.sort(lengths)[::-1]), certainty * math.cos(angle), certainty * math.sin(angle)]
