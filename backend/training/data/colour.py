"""Changes to a crop's values that leave its objects in place. Images are float (bands, H, W), 0 to 1."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from backend.training.recipes import Augmentation

_RGB = ("red", "green", "blue")
_GREY = np.full((3, 3), 1 / 3)
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def _mixing_matrix(bands: tuple[str, ...], limits: Augmentation, rng: np.random.Generator) -> Tensor:
    """Hue as a turn about the grey axis, saturation as the distance from it, and a gain for each band."""
    hue, saturation, brightness = rng.uniform(-1, 1, 3) * (limits.hue, limits.saturation, limits.brightness)
    matrix = np.eye(len(bands))
    if set(_RGB) <= set(bands):
        rgb, turn = [bands.index(role) for role in _RGB], 2 * math.pi * hue
        chroma = math.cos(turn) * (np.eye(3) - _GREY) + math.sin(turn) * _AROUND_GREY
        matrix[np.ix_(rgb, rgb)] = _GREY + (1 + saturation) * (rng.random() >= limits.grey) * chroma
    gains = (1 + brightness) * (1 + rng.uniform(-0.4, 0.4, (len(bands), 1)) * limits.stretch)
    return torch.tensor(gains * matrix, dtype=torch.float32)


def jitter_colour(
    image: Tensor, bands: tuple[str, ...], limits: Augmentation, rng: np.random.Generator
) -> Tensor:
    """Return the image with random changes, within `limits`, to its colours, contrast and sharpness."""
    image = (_mixing_matrix(bands, limits, rng) @ image.flatten(1)).view(image.shape)
    if limits.stretch:
        black, white, gamma = rng.uniform(-1, 1, 3) * limits.stretch
        image = image.sub_(black).div_(1 + white / 2 - black).clamp_(1e-6, 1)
        image = image.log_().mul_(math.exp(2 * gamma)).exp_()  # Several times faster than a power.
    if rng.random() < limits.blur:
        shrink = rng.uniform(1.3, 3.0)
        size = [max(round(side / shrink), 1) for side in image.shape[1:]]
        coarse = functional.interpolate(image[None], size, mode="bilinear", antialias=True)
        image = functional.interpolate(coarse, image.shape[1:], mode="bilinear")[0]
    return image.clamp_(0, 1)


def featureless_image(bands: int, width: int, height: int, rng: np.random.Generator) -> Tensor:
    """Return an image of one colour, with faint swells and grain."""
    colour = rng.uniform(0, 1) * rng.uniform(0.5, 1, (bands, 1, 1))
    cells = rng.integers(2, 24, 2)
    swells = torch.tensor(rng.normal(0, rng.uniform(0, 0.03), (1, 1, *cells)))
    grain = rng.normal(0, rng.uniform(0, 0.04), (1, height, width))
    image = functional.interpolate(swells, (height, width), mode="bicubic")[0] + torch.tensor(colour + grain)
    return image.float().clamp(0, 1)
