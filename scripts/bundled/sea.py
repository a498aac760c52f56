"""Generated water with ships and clouds. The open imagery has none, so models would take them for trees."""

import numpy as np

from backend.geometry.types import Floats, Pixels
from scripts.bundled.noise import as_pixels, blend, log_uniform, noise, rough_noise
from scripts.bundled.pictures import Picture

_SIDE_PX = 512
_WATERS = (
    (15, 30, 50),
    (25, 60, 70),
    (50, 85, 70),
    (70, 80, 100),
    (95, 100, 75),
    (20, 25, 25),
    (40, 110, 130),
)
_SHIP_LENGTH_PX = (14, 160)


def _water(rng: np.random.Generator) -> Floats:
    shape = (_SIDE_PX, _SIDE_PX)
    waves = noise(shape, log_uniform(1.2, 10, rng), rng, rng.uniform(1, 4))
    light = 1 + log_uniform(0.02, 0.3, rng) * waves + rng.uniform(0, 0.12) * rough_noise(shape, 128, rng)
    water = light[..., None] * rng.choice(_WATERS) * rng.uniform(0.8, 1.25, 3)
    if rng.random() < 0.4:
        blend(
            water, np.full(3, 220.0), (waves + 0.5 * noise(shape, 20, rng) - rng.uniform(1.8, 3)).clip(0, 1)
        )
    return water


def _add_ship(water: Floats, roofs: Pixels, rng: np.random.Generator) -> None:
    """A pointed hull with a shadow and a wake. A patch of a town serves as the clutter on its deck."""
    length, turn = log_uniform(*_SHIP_LENGTH_PX, rng), rng.uniform(0, 2 * np.pi)
    y, x = np.ogrid[:_SIDE_PX, :_SIDE_PX]
    x, y = x - rng.uniform(0, _SIDE_PX), y - rng.uniform(0, _SIDE_PX)
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    beam, bow = length / rng.uniform(6, 13), 2 * along / length
    hull = (beam * (1 - bow.clip(min=0) ** 4) - np.abs(across)).clip(0, 1) * (bow > -1)
    if rng.random() < 0.4:
        wake = (1 - np.abs(across) / beam / (1 + 0.3 * np.abs(bow))).clip(0, 1) * np.exp(-np.abs(bow + 1) / 2)
        blend(
            water, np.full(3, 210.0), (wake * (bow < 0) * (0.7 + 0.3 * noise(water.shape, 3, rng))).clip(0, 1)
        )
    water *= 1 - 0.5 * np.roll(hull, (rng.uniform(-1, 1, 2) * beam).astype(int), (0, 1))[..., None]
    paint = rng.uniform(60, 220) * rng.uniform(0.6, 1.2, 3)
    blend(water, paint + rng.uniform(0.3, 1) * (roofs - paint), hull)


def _add_clouds(water: Floats, rng: np.random.Generator) -> None:
    depth = rough_noise(water.shape, log_uniform(24, 200, rng), rng)
    cover = ((depth - rng.uniform(0.3, 1.8)) * rng.uniform(0.4, 2)).clip(0, 1)
    water *= 1 - rng.uniform(0, 0.6) * np.roll(cover, rng.integers(-40, 40, 2), (0, 1))[..., None]
    relief = rng.uniform(0, 40) * (depth - np.roll(depth, 3, 0))
    blend(water, (rng.uniform(150, 245) + relief)[..., None], cover)


def generate_sea(town: Picture, rng: np.random.Generator) -> Picture:
    water = _water(rng)
    for _ in range(rng.integers(9)):
        _add_ship(water, town.window(_SIDE_PX, rng).pixels, rng)
    if rng.random() < 0.4:
        _add_clouds(water, rng)
    return Picture.treeless(as_pixels(water))
