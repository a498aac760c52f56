"""Necks: a pass down the pyramid and, as published, one back up. P3, P4 and P5 keep their widths."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.architecture import SasamVariant, YoloVariant
from backend.networks.blocks import C2f, ConvNorm, bottleneck_c3


def _up(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class C2fNeck(nn.Module):
    """A pass down the pyramid and one back up, with C2f blocks."""

    def __init__(self, variant: SasamVariant) -> None:
        super().__init__()
        w3, w4, w5 = variant.widths
        self.top4 = C2f(w5 + w4, w4, 1, False)
        self.out3 = C2f(w4 + w3, w3, 1, False)
        self.down3 = ConvNorm(w3, w3, 3, 2)
        self.out4 = C2f(w3 + w4, w4, 1, False)
        self.down4 = ConvNorm(w4, w4, 3, 2)
        self.out5 = C2f(w4 + w5, w5, 1, False)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        b3, b4, b5 = levels
        t4 = self.top4(torch.cat([_up(b5), b4], 1))  # stride 16
        n3 = self.out3(torch.cat([_up(t4), b3], 1))  # stride 8
        n4 = self.out4(torch.cat([self.down3(n3), t4], 1))  # stride 16
        n5 = self.out5(torch.cat([self.down4(n4), b5], 1))  # stride 32
        return [n3, n4, n5]


class TopDownNeck(nn.Module):
    """For levels of one width. Each is added to the one below, so trained features reach the head at once."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out3, self.out4, self.out5 = (ConvNorm(width, width, 3) for _ in range(3))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        b3, b4, b5 = levels
        n5 = self.out5(b5)  # stride 32
        n4 = self.out4(b4 + _up(n5))  # stride 16
        return [self.out3(b3 + _up(n4)), n4, n5]


class CspNeck(nn.Module):
    """A pass down the pyramid and one back up, with YOLOv5's C3 blocks."""

    def __init__(self, variant: YoloVariant) -> None:
        super().__init__()
        (w3, w4, w5), repeats = variant.widths, variant.repeats(3)
        self.lateral5 = ConvNorm(w5, w4)
        self.lateral4 = nn.Sequential(bottleneck_c3(2 * w4, w4, repeats, False), ConvNorm(w4, w3))
        self.out3 = bottleneck_c3(2 * w3, w3, repeats, False)
        self.down3 = ConvNorm(w3, w3, 3, 2)
        self.out4 = bottleneck_c3(2 * w3, w4, repeats, False)
        self.down4 = ConvNorm(w4, w4, 3, 2)
        self.out5 = bottleneck_c3(2 * w4, w5, repeats, False)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        b3, b4, b5 = levels
        l5 = self.lateral5(b5)  # stride 32, the width of P4
        l4 = self.lateral4(torch.cat([_up(l5), b4], 1))  # stride 16, the width of P3
        n3 = self.out3(torch.cat([_up(l4), b3], 1))  # stride 8
        n4 = self.out4(torch.cat([self.down3(n3), l4], 1))  # stride 16
        n5 = self.out5(torch.cat([self.down4(n4), l5], 1))  # stride 32
        return [n3, n4, n5]
