"""The cells of the three pyramid levels, laid out in one row: P3 first, each level row by row."""

from functools import lru_cache

import torch
from torch import Tensor

from backend.networks.architecture import STRIDES


def _lay_out(shapes: tuple[torch.Size, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    centres, strides = [], []
    for shape, stride in zip(shapes, STRIDES, strict=True):
        y, x = (torch.arange(size, device=device, dtype=torch.float32) for size in shape)
        centres.append((torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).reshape(-1, 2) + 0.5) * stride)
        strides.append(torch.full_like(centres[-1][:, :1], stride))
    return torch.cat(centres), torch.cat(strides)


_remembered = lru_cache(maxsize=8)(_lay_out)


def cell_centres(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each cell's centre (N, 2), as x and y in input pixels, and its stride (N, 1). Always float32.

    Calls share their results, so do not change them in place.
    """
    # A saved graph computes them, which takes less room than storing them.
    lay_out = _lay_out if torch.jit.is_tracing() else _remembered
    return lay_out(tuple(level.shape[2:] for level in maps), maps[0].device)


def flatten_cells(maps: list[Tensor]) -> Tensor:
    """(batch, N, channels), in float32 because half precision cannot hold a pixel coordinate."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in maps], 1).float()
