"""SASAM, channel attention that three pyramid levels share, and the two stages that hold it.

After a Chinese-language blog post on C2PSA-SASAM. The post returns one fused map and leaves open how it goes
back to the levels: here it is average-pooled and added. docs/detectors.md lists the other choices.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.architecture import SasamVariant, Upsampling
from backend.networks.blocks import ConvNorm, Gate, PerLevel, depthwise

_REDUCTION = 4
_LEVELS = 3


class ChannelMlp(nn.Module):
    """From the mean of each channel to the logit of its weight."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(width, width // _REDUCTION)
        self.expand = nn.Linear(width // _REDUCTION, width)
        nn.init.zeros_(self.squeeze.bias)
        nn.init.zeros_(self.expand.bias)

    def forward(self, means: Tensor) -> Tensor:
        return self.expand(functional.silu(self.squeeze(means)))


def _shuffle_up(width: int) -> nn.Sequential:
    conv = nn.Conv2d(width, 4 * width, 1, bias=False)
    with torch.no_grad():
        # Equal sub-pixel filters start as nearest upsampling, with no checkerboard.
        conv.weight.copy_(conv.weight[:width].repeat_interleave(4, 0))
    return nn.Sequential(conv, nn.PixelShuffle(2))


class Sasam(nn.Module):
    """P3, P4 and P5 of one width in; one map of that width out, at the resolution of P3."""

    def __init__(self, width: int, upsampling: Upsampling, shares_mlp: bool = True) -> None:
        super().__init__()
        self.mlps = nn.ModuleList(ChannelMlp(width) for _ in range(1 if shares_mlp else _LEVELS))
        self.level_bias = nn.Parameter(torch.zeros(_LEVELS, width))
        self.upsampling = upsampling
        if upsampling == "pixel-shuffle":
            self.up4 = _shuffle_up(width)
            self.up5 = _shuffle_up(width)
        self.fuse = PerLevel(depthwise(width) for _ in range(_LEVELS))

    def channel_weights(self, x: Tensor, level: int) -> Tensor:
        """(batch, width), from 0 to 1."""
        mlp = self.mlps[level % len(self.mlps)]
        return (mlp(x.mean((2, 3))) + self.level_bias[level]).sigmoid().to(x.dtype)

    def forward(self, levels: list[Tensor]) -> Tensor:
        y3, y4, y5 = (x * self.channel_weights(x, i)[:, :, None, None] for i, x in enumerate(levels))
        if self.upsampling == "pixel-shuffle":
            y4, y5 = self.up4(y4), self.up4(self.up5(y5))
        else:
            y4, y5 = (functional.interpolate(y, y3.shape[2:], mode=self.upsampling) for y in (y4, y5))
        f3, f4, f5 = self.fuse([y3, y4, y5])
        return f3 + f4 + f5


def _to_each_level(fused: Tensor) -> list[Tensor]:
    half = functional.avg_pool2d(fused, 2)
    return [fused, half, functional.avg_pool2d(half, 2)]


class C2psaSasam(nn.Module):
    """C2PSA with SASAM in place of its attention branch, on three levels at once."""

    def __init__(self, variant: SasamVariant) -> None:
        super().__init__()
        shared = self.shared_width = variant.shared_width
        halves = [width // 2 for width in variant.widths]
        self.entries = PerLevel(ConvNorm(2 * half, half + shared) for half in halves)
        self.mains = nn.ModuleList(
            nn.Sequential(ConvNorm(half, half), ConvNorm(half, half, 3), ConvNorm(half, half))
            for half in halves
        )
        self.sasam = Sasam(shared, variant.upsampling, variant.shares_mlp)
        self.exits = nn.ModuleList(ConvNorm(half + shared, 2 * half) for half in halves)
        self.gates = nn.ModuleList(Gate(width) for width in variant.widths)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        parts = [
            x.split([x.shape[1] - self.shared_width, self.shared_width], 1) for x in self.entries(levels)
        ]
        contexts = _to_each_level(self.sasam([shared for _, shared in parts]))
        outputs = []
        for i, (main, shared) in enumerate(parts):
            joined = torch.cat([main + self.mains[i](main), shared + contexts[i]], 1)
            outputs.append(self.gates[i](levels[i], self.exits[i](joined)))
        return outputs


class SasamBypass(nn.Module):
    """The ablation in which SASAM runs beside the neck's output, outside any C2PSA."""

    def __init__(self, variant: SasamVariant) -> None:
        super().__init__()
        self.entries = PerLevel(ConvNorm(width, variant.shared_width) for width in variant.widths)
        self.sasam = Sasam(variant.shared_width, variant.upsampling, variant.shares_mlp)
        self.exits = PerLevel(ConvNorm(variant.shared_width, width) for width in variant.widths)
        self.gates = nn.ModuleList(Gate(width) for width in variant.widths)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        updates = self.exits(_to_each_level(self.sasam(self.entries(levels))))
        return [gate(x, update) for gate, x, update in zip(self.gates, levels, updates, strict=True)]
