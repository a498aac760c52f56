"""The cells of the three pyramid levels, laid out in one row: P3 first, each level row by row."""

import torch
from torch import Tensor

from backend.networks.architecture import STRIDES


def cell_centres(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each cell's centre (N, 2), as x and y in input pixels, and its stride (N, 1). Always float32."""
    centres, strides = [], []
    for level, stride in zip(maps, STRIDES, strict=True):
        y, x = (torch.arange(size, device=level.device, dtype=torch.float32) for size in level.shape[2:])
        centres.append((torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).reshape(-1, 2) + 0.5) * stride)
        strides.append(torch.full_like(centres[-1][:, :1], stride))
    return torch.cat(centres), torch.cat(strides)


def flatten_cells(maps: list[Tensor]) -> Tensor:
    """(batch, N, channels), in float32 because half precision cannot hold a pixel coordinate."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in maps], 1).float()
