"""Random fields, from which crowns, lawns, waves and clouds take their shapes."""

import numpy as np
from PIL import Image

from backend.geometry.types import Floats, Pixels


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(shape: tuple[int, ...], cell_px: float, rng: np.random.Generator, stretch: float = 1) -> Floats:
    """A smooth field with a deviation near 1. Its bumps are `cell_px` tall, and `stretch` times as wide."""
    height, width = shape[:2]
    cells = rng.normal(size=(int(height / cell_px) + 2, int(width / cell_px / stretch) + 2))
    return np.asarray(
        Image.fromarray(cells.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)
    )


def rough_noise(shape: tuple[int, ...], cell_px: float, rng: np.random.Generator) -> Floats:
    """The same, with ever finer and fainter bumps on it."""
    return np.sum([0.6**n * noise(shape, cell_px / 2**n, rng) for n in range(int(np.log2(cell_px)))], axis=0)


def blend(ground: Floats, over: Floats, alpha: Floats) -> None:
    """In place."""
    ground += alpha[..., None] * (over - ground)


def as_pixels(image: Floats) -> Pixels:
    return image.clip(0, 255).round().astype(np.uint8)
