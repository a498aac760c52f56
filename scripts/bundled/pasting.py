"""Pastes crowns onto other imagery, alone and in touching groups, each with its shadow and an exact box.

The labelled crowns are few, and all grow in woodland. So some pasted crowns are cut from those labels, and
the others are drawn: a lumpy dome that is lit from one side, covered in real broadleaf foliage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from backend.geometry.types import Floats, Pixels
from scripts.bundled.noise import as_pixels, blend, log_uniform, noise
from scripts.bundled.pictures import Picture

Item = TypeVar("Item")

_DRAWN_PX = (16, 40, 150)
"""The least, the likeliest and the greatest width."""
_LEAST_CUT_PX = 14
_MOST_HIDDEN = 0.22
"""The share of a crown that may lie over or under others."""
_LEAVES = ((45, 62, 42), (62, 84, 54), (84, 106, 66), (105, 122, 78), (72, 88, 74), (92, 98, 70))
_MARGIN_PX = 288
"""Around the ground, so that no crown or shadow needs clipping."""


class Crown(NamedTuple):
    colours: Floats
    alpha: Floats


def _any_of(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def _resized(pixels: Pixels, size: Sequence[int], rng: np.random.Generator) -> Floats:
    turned = Image.fromarray(np.rot90(pixels, int(rng.integers(4))))
    return np.asarray(turned.resize((size[0], size[1]), Image.Resampling.BICUBIC), np.float32)


def _dome(size: Sequence[int], lumpiness: float, rng: np.random.Generator) -> Floats:
    """The squared height of a few overlapping balls, with a ragged edge. It is negative outside them."""
    y, x = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    balls = [(0.97 - 0.55 * lumpiness) ** 2 - x**2 - y**2]
    for radius, turn in rng.uniform((0.2, 0), (0.55, 2 * np.pi), (11, 2)):
        reach = (0.97 - radius) * rng.uniform(0.8, 1)
        balls.append(radius**2 - (x - reach * np.cos(turn)) ** 2 - (y - reach * np.sin(turn)) ** 2)
    ragged = rng.uniform(0.03, 0.09) * noise((size[1], size[0]), rng.uniform(1.5, 4), rng)
    return np.asarray(np.max(balls, axis=0) + ragged)


def _alpha(dome: Floats) -> Floats:
    return np.asarray(gaussian_filter((dome > 0).astype(np.float32), 0.7, mode="constant"))


def cut_outs(pictures: Sequence[Picture]) -> list[Pixels]:
    """The labelled crowns that are whole, and neither tiny nor long."""
    return [
        picture.pixels[y1:y2, x1:x2]
        for picture in pictures
        for x1, y1, x2, y2 in picture.boxes.round().astype(int)
        if min(x1, y1, picture.pixels.shape[1] - x2, picture.pixels.shape[0] - y2) > 1
        and min(x2 - x1, y2 - y1) >= max(_LEAST_CUT_PX, 0.65 * max(x2 - x1, y2 - y1))
    ]


@dataclass(frozen=True)
class Nursery:
    """Makes crowns from `cut`, or draws them with the texture of `canopy`."""

    cut: Sequence[Pixels]
    canopy: Sequence[Picture]
    drawn_share: float

    def crown(self, leaves: Floats, sun: Floats, rng: np.random.Generator) -> Crown:
        if rng.random() < self.drawn_share:
            return self._drawn(leaves, sun, rng)
        pixels = _any_of(self.cut, rng)
        size = (np.mean(pixels.shape[:2]) * rng.uniform(0.8, 1.3) * rng.uniform(0.9, 1.1, 2)).astype(int)
        size = size.clip(max=_DRAWN_PX[-1])
        colours = _resized(pixels, size.tolist(), rng)
        if self.drawn_share:  # It has left its own imagery, so it takes on the colours of its new one.
            colours *= (leaves / colours.mean((0, 1))) ** rng.uniform(0.5, 1)
        return Crown(colours, _alpha(_dome(size.tolist(), 0.5, rng)))

    def _drawn(self, leaves: Floats, sun: Floats, rng: np.random.Generator) -> Crown:
        side = rng.triangular(*_DRAWN_PX)
        size = (side * rng.uniform(0.85, 1.15, 2)).astype(int).tolist()
        patch = _any_of(self.canopy, rng).window(int(side * log_uniform(0.8, 2.2, rng)), rng)
        texture = _resized(patch.pixels, size, rng) + 1
        # Blotches of the size of the forest's own crowns would make one crown look like several.
        texture /= gaussian_filter(texture, (side / 7, side / 7, 0))
        dome = _dome(size, rng.uniform(0.2, 1), rng)
        down, across = np.gradient(gaussian_filter(np.sqrt(dome.clip(min=0)), 1 + side / 40) * side / 2)
        lit = np.tanh((across * sun[0] + down * sun[1]) / np.hypot(*sun))
        light = (1 + rng.uniform(0.1, 0.5) * lit) * (1 - rng.uniform(0, 0.35) * np.exp(-8 * dome.clip(min=0)))
        return Crown(leaves * texture ** rng.uniform(0.4, 1.2) * light[..., None], _alpha(dome))


def _leaf_colour(rng: np.random.Generator) -> Floats:
    return np.asarray(rng.choice(_LEAVES) * rng.uniform(0.92, 1.08, 3) * rng.uniform(0.75, 1.25))


def with_lawns(ground: Picture, grass: Sequence[Picture], rng: np.random.Generator) -> Picture:
    """Flat green patches with no shadow, so that not all that is green or pasted is a tree."""
    image = ground.pixels.astype(float)
    for size in rng.integers(20, 150, (14, 2)):
        (width, height), (x, y) = size, rng.integers(np.subtract(image.shape[1::-1], size))
        texture = _resized(_any_of(grass, rng).window(int(size.max()), rng).pixels, size, rng) + 1
        alpha = _alpha(_dome(size, 1, rng) + (rng.random() < 0.6) * 2)
        colours = _leaf_colour(rng) * 1.15 * (texture / texture.mean((0, 1))) ** rng.uniform(0.4, 1)
        blend(image[y : y + height, x : x + width], colours, alpha)
    return replace(ground, pixels=as_pixels(image))


def _under(plane: Floats, corner: Floats, crown: Crown) -> Floats:
    (x, y), (height, width) = corner.astype(int) + _MARGIN_PX, crown.alpha.shape
    return plane[y : y + height, x : x + width]


def paste_crowns(ground: Picture, nursery: Nursery, tries: int, rng: np.random.Generator) -> Picture:
    """Try this many crowns. Half are put against the last one, and look like it."""
    margins = ((_MARGIN_PX, _MARGIN_PX),) * 2
    image = np.pad(ground.pixels, (*margins, (0, 0))).astype(float)
    shade, owners = np.zeros(image.shape[:2]), np.full(image.shape[:2], -1.0)
    areas = [0.8 * float(np.prod(box[2:] - box[:2])) for box in ground.boxes]
    for n, (x1, y1, x2, y2) in enumerate((ground.boxes + _MARGIN_PX).clip(min=0).astype(int)):
        owners[y1:y2, x1:x2] = n
    turn, extent = rng.uniform(0, 2 * np.pi), np.array(ground.pixels.shape[1::-1])
    sun = np.array([np.cos(turn), np.sin(turn)]) * rng.uniform(0.08, 0.6)
    placed: list[tuple[Floats, Crown]] = []
    leaves = _leaf_colour(rng)
    for _ in range(tries):
        joins = bool(placed) and rng.random() < 0.5
        leaves = leaves * rng.uniform(0.97, 1.03, 3) if joins else _leaf_colour(rng)
        crown = nursery.crown(leaves, sun, rng)
        size = np.array(crown.alpha.shape[::-1])
        centre = rng.uniform(0, extent)
        if joins:
            last, turn = np.array(placed[-1][1].alpha.shape[::-1]), rng.uniform(0, 2 * np.pi)
            reach = (last + size) * rng.uniform(0.33, 0.5)
            centre = (placed[-1][0] + last / 2 + reach * (np.cos(turn), np.sin(turn))).clip(0, extent)
        corner, solid = (centre - size / 2).round(), crown.alpha > 0.5
        met, hidden = np.unique(_under(owners, corner, crown)[solid].astype(int), return_counts=True)
        met, hidden = met[met >= 0], hidden[met >= 0]
        if hidden.sum() > _MOST_HIDDEN * solid.sum() or (hidden > _MOST_HIDDEN * np.take(areas, met)).any():
            continue
        _under(owners, corner, crown)[solid] = len(areas)
        areas.append(float(solid.sum()))
        placed.append((corner, crown))
        for share in np.linspace(0.2, 1, 4) * rng.uniform(0.7, 1.3):
            shadow = _under(shade, corner + sun * size * share, crown)
            np.maximum(shadow, crown.alpha, out=shadow)
    darkest = np.percentile(ground.pixels[::4, ::4], 2, axis=(0, 1))
    blend(image, darkest, gaussian_filter(shade, 1) * rng.uniform(0.55, 0.9))
    for corner, crown in placed:
        blend(_under(image, corner, crown), *crown)
    pixels = as_pixels(image[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX])
    boxes = [
        np.tile(corner, 2) + np.array(Image.fromarray(crown.alpha > 0.5).getbbox())
        for corner, crown in placed
    ]
    return replace(ground, pixels=pixels).with_crowns(np.reshape(boxes, (-1, 4)))
