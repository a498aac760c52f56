"""Stock C2PSA: self-attention over all positions, on half of the channels. The baseline for SASAM."""

import torch
from torch import Tensor, nn

from backend.networks.blocks import ConvNorm, PerLevel

_KEY_WIDTH = 32
_VALUE_WIDTH = 64


class PsaBlock(nn.Module):
    """Self-attention over the positions of a map, and a feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // _VALUE_WIDTH
        self.qkv = ConvNorm(width, self.heads * (2 * _KEY_WIDTH + _VALUE_WIDTH), linear=True)
        self.position = ConvNorm(width, width, 3, groups=width, linear=True)
        self.project = ConvNorm(width, width, linear=True)
        self.feed_forward = nn.Sequential(ConvNorm(width, 2 * width), ConvNorm(2 * width, width, linear=True))

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(x).flatten(2).unflatten(1, (self.heads, -1))
        query, key, value = qkv.split([_KEY_WIDTH, _KEY_WIDTH, _VALUE_WIDTH], 2)
        weights = (query.transpose(2, 3) @ key * _KEY_WIDTH**-0.5).softmax(-1)
        attended = (value @ weights.transpose(2, 3)).reshape(x.shape)
        x = x + self.project(attended + self.position(value.reshape(x.shape)))
        return x + self.feed_forward(x)


class C2PSA(nn.Module):
    """Splits the channels, and gives one half position-sensitive attention."""

    def __init__(self, width: int, repeats: int) -> None:
        super().__init__()
        self.entry = ConvNorm(width, width)
        self.blocks = nn.Sequential(*(PsaBlock(width // 2) for _ in range(repeats)))
        self.exit = ConvNorm(width, width)

    def forward(self, x: Tensor) -> Tensor:
        kept, attended = self.entry(x).chunk(2, 1)
        return self.exit(torch.cat([kept, self.blocks(attended)], 1))


def baseline_stage(widths: tuple[int, int, int]) -> PerLevel:
    """Nothing on P3, one block on P4 and two on P5."""
    return PerLevel([nn.Identity(), C2PSA(widths[1], 1), C2PSA(widths[2], 2)])
