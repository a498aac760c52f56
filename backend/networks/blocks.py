"""The convolutional blocks that both families are made of. Tensors are (batch, channels, height, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def batch_norm(width: int) -> nn.BatchNorm2d:
    """Return the batch norm that all the networks use."""
    return nn.BatchNorm2d(width, eps=0.001, momentum=0.03)


class ConvNorm(nn.Module):
    """A bias-free convolution with "same" padding, batch norm and, unless `linear`, SiLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        linear: bool = False,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel - 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
        self.norm = batch_norm(outputs)
        self.linear = linear

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x if self.linear else functional.silu(x)


def depthwise(width: int) -> ConvNorm:
    """Return a depthwise convolution with its norm."""
    return ConvNorm(width, width, 3, groups=width)


class Bottleneck(nn.Module):
    """Two convolutions, with or without a residual connection."""

    def __init__(self, width: int, first_kernel: int, residual: bool) -> None:
        super().__init__()
        self.first = ConvNorm(width, width, first_kernel)
        self.second = ConvNorm(width, width, 3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        return x + y if self.residual else y


class C3(nn.Module):
    """Two half-width paths, one of them through `inner`, joined again."""

    def __init__(self, inputs: int, outputs: int, inner: nn.Module) -> None:
        super().__init__()
        self.entry = ConvNorm(inputs, outputs // 2)
        self.inner = inner
        self.skip = ConvNorm(inputs, outputs // 2)
        self.exit = ConvNorm(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.exit(torch.cat([self.inner(self.entry(x)), self.skip(x)], 1))


def bottleneck_c3(inputs: int, outputs: int, repeats: int, residual: bool) -> C3:
    """Return a C3 block that holds `repeats` bottlenecks."""
    return C3(
        inputs, outputs, nn.Sequential(*(Bottleneck(outputs // 2, 1, residual) for _ in range(repeats)))
    )


class C2f(nn.Module):
    """A chain of bottlenecks on half of the channels, with every link's output kept."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.entry = ConvNorm(inputs, outputs)
        self.chain = nn.ModuleList(Bottleneck(half, 3, residual) for _ in range(repeats))
        self.exit = ConvNorm((2 + repeats) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.entry(x)]
        x = parts[0][:, parts[0].shape[1] // 2 :]
        for link in self.chain:
            x = link(x)
            parts.append(x)
        return self.exit(torch.cat(parts, 1))


class SPPF(nn.Module):
    """Three successive 5 x 5 max-pools, side by side with their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = ConvNorm(width, width // 2)
        self.exit = ConvNorm(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.entry(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.exit(torch.cat(parts, 1))


class Gate(nn.Module):
    """x + gamma * update, with a learned gamma for each channel. At gamma 0 the update changes nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return x + self.gamma.view(1, -1, 1, 1).to(update.dtype) * update


class PerLevel(nn.ModuleList):
    """One module for each pyramid level."""

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return [module(level) for module, level in zip(self, levels, strict=True)]
