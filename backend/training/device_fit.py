"""Fitting the batch, the crop and the learning rate to a GPU, which a CPU's batch would leave mostly idle."""

import math
from dataclasses import replace

import torch

from backend.training.recipes import Recipe

_PIXELS_PER_GIB = 2**17
"""A GPU's memory is the only guide to its speed that costs no time. The default network fills a twentieth."""
_MAX_BATCH = 64
_CROPS_PER_SECOND = 250
_FEWEST_STEPS = 1000
"""At `_CROPS_PER_SECOND`, which is meant to be low, a larger batch must leave this many steps."""
_LARGER_CROP_PX = 256
_RATE_POWER = 0.25
"""The square root would keep the gradient's noise as it was, but a GPU's longer run needs a lower rate."""
_PIXELS_PER_WORKER = 8 * 192**2
"""One core makes about this many in the time that it takes to issue a step to a GPU."""
_MAX_WORKERS = 12


def memory_gib(device: torch.device) -> float:
    """The memory that training can count on. An Apple GPU shares its own with every other program."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 2**30
    return torch.mps.recommended_max_memory() / 2**31


def fit_recipe(recipe: Recipe, crop_px: int, tile_px: int, memory: float, seconds: float | None) -> Recipe:
    """The recipe for a GPU.

    A published recipe stays as it is. So does a run of fixed steps or epochs, which then means the same
    training on every device.

    Args:
        recipe: The recipe as the CPU uses it.
        crop_px: The side of the CPU's crops.
        tile_px: The side of the model's tiles, which no crop exceeds.
        memory: From `memory_gib`.
        seconds: The time budget, if the run has one.
    """
    if seconds is None or recipe.nominal_batch is not None:
        return recipe
    pixels = memory * _PIXELS_PER_GIB
    most = min(pixels / crop_px**2, _MAX_BATCH, seconds * _CROPS_PER_SECOND / _FEWEST_STEPS)
    factor = 2 ** int(math.log2(max(most / recipe.batch, 1)))
    larger = min(_LARGER_CROP_PX, tile_px)
    has_room = larger > crop_px and _MAX_BATCH * larger**2 <= pixels and recipe.batch * factor == _MAX_BATCH
    return replace(
        recipe,
        batch=recipe.batch * factor,
        crop_px=larger if has_room else recipe.crop_px,
        rate=recipe.rate * factor**_RATE_POWER,
        matrix_rate=recipe.matrix_rate * factor**_RATE_POWER,
    )


def count_workers(batch: int, crop_px: int, cores: int) -> int:
    """The worker processes that keep a GPU supplied with such batches. One of `cores` is left to the loop."""
    return min(math.ceil(batch * crop_px**2 / _PIXELS_PER_WORKER) + 1, cores - 1, _MAX_WORKERS)
