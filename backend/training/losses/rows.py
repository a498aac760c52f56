"""Tensor operations for the losses that never make the host wait for the device."""

from functools import lru_cache

import torch
from torch import Tensor


def take_rows(values: Tensor, indexes: Tensor) -> Tensor:
    """(batch, P, ...): for each image, the rows `indexes` (batch, P) of its `values` (batch, X, ...)."""
    rest = values.shape[2:]
    if rest:
        indexes = indexes.view(*indexes.shape, *[1] * len(rest)).expand(-1, -1, *rest)
    return values.gather(1, indexes)


@lru_cache(maxsize=64)
def constant(values: tuple[object, ...], device: torch.device) -> Tensor:
    """These values as a tensor, which is copied to the device only once. Do not change it in place."""
    return torch.tensor(values, device=device)
