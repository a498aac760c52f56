"""ARFCA, adaptive receptive field coordinate attention (Fu et al. 2022, DOI 10.3788/gzxb20225112.1210003).

Dilated branches see different fields, and gates pooled along each axis choose among them at every pixel.
The paper outputs the selection alone; here it is added through a gate, so it can join a trained network.
"""

import math
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.blocks import ConvNorm, Gate, batch_norm

_GROUPS = 32
_REDUCTION = 16
_MIN_INNER_WIDTH = 32
_VECTOR_WIDTH = 16
"""CPU runtimes have fast kernels only for groups of a multiple of this many channels."""
_MAX_DEPTHWISE_WIDTH = 2
"""Groups up to this width run faster in onnxruntime as several depthwise filters."""


def _total(maps: list[Tensor]) -> Tensor:
    return reduce(torch.add, maps)


class NarrowGroups(nn.Conv2d):
    """On a CPU, runs several narrow groups as one, whose filters are zero between them.

    A saved graph has depthwise filters in place of the narrowest groups.
    """

    def forward(self, x: Tensor) -> Tensor:
        group_width = self.in_channels // self.groups
        if torch.jit.is_tracing() and group_width <= _MAX_DEPTHWISE_WIDTH:
            return self._as_depthwise(x, group_width)
        if x.device.type != "cpu" or _VECTOR_WIDTH % group_width or self.in_channels % _VECTOR_WIDTH:
            return super().forward(x)
        slots = torch.arange(self.in_channels) % _VECTOR_WIDTH // group_width
        is_own = (slots[:, None] == slots[:_VECTOR_WIDTH]).float()[:, :, None, None]
        weight = torch.cat([self.weight] * (_VECTOR_WIDTH // group_width), 1) * is_own
        groups = self.in_channels // _VECTOR_WIDTH
        return functional.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, groups)

    def _as_depthwise(self, x: Tensor, group_width: int) -> Tensor:
        """A sum of depthwise filters, each on the channels turned one place further within their groups."""
        own, terms = torch.arange(self.in_channels), []
        for turn in range(group_width):
            slots = (own + turn) % group_width
            turned = x.index_select(1, own - own % group_width + slots) if turn else x
            weight = self.weight.flatten(0, 1).index_select(0, own * group_width + slots)[:, None]
            terms.append(
                functional.conv2d(
                    turned, weight, None, self.stride, self.padding, self.dilation, self.in_channels
                )
            )
        return _total(terms)


class BranchWeights(nn.Module):
    """(batch, width, H, W) in; for each branch, the logits of its weights out, in the same shape."""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        inner = max(width // _REDUCTION, _MIN_INNER_WIDTH)
        self.width = width
        self.squeeze = nn.Sequential(
            nn.Conv2d(width, inner, 1, bias=False), batch_norm(inner), nn.Hardswish()
        )
        self.rows = nn.Conv2d(inner, inner, 1)
        self.columns = nn.Conv2d(inner, inner, 1)
        self.select = nn.Conv2d(inner, branches * width, 1, bias=False)

    def forward(self, x: Tensor) -> list[Tensor]:
        pooled = torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3)
        rows, columns = self.squeeze(pooled).split(list(x.shape[2:]), 2)
        gates = self.rows(rows).sigmoid() * self.columns(columns).sigmoid().transpose(2, 3)
        return [functional.conv2d(gates, part) for part in self.select.weight.split(self.width)]


def softmax_sum(logits: list[Tensor], fields: list[Tensor]) -> Tensor:
    """The sum of the fields, weighted by the softmax over the list of their logits.

    A softmax along an axis of three stacked maps takes several times as long on a CPU.
    """
    top = reduce(torch.maximum, logits).detach()
    shares = [(each - top).exp() for each in logits]
    return _total([share * field for share, field in zip(shares, fields, strict=True)]) / _total(shares)


class Arfca(nn.Module):
    """Dilated branches, weighted at each pixel by attention along the rows and the columns."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        groups = math.gcd(width, _GROUPS)
        branches = [ConvNorm(width, width, 3, groups=groups, dilation=d) for d in dilations]
        for branch in branches:
            branch.conv.__class__ = NarrowGroups
        self.branches = nn.ModuleList(branches)
        # A softmax over one branch is always 1, so there is nothing to learn.
        self.weights = BranchWeights(width, len(dilations)) if len(dilations) > 1 else None
        self.gate = Gate(width)

    def forward(self, x: Tensor) -> Tensor:
        fields = self._fields(x)
        if self.weights is None:
            return self.gate(x, fields[0])
        return self.gate(x, softmax_sum(self.weights(_total(fields)), fields))

    def _fields(self, x: Tensor) -> list[Tensor]:
        if x.device.type != "cpu" or not torch.is_autocast_enabled("cpu"):
            return [branch(x) for branch in self.branches]
        # In bfloat16 on a CPU, torch now and then gives these dilated, grouped filters garbage for gradients.
        with torch.autocast("cpu", enabled=False):
            return [branch(x.float()) for branch in self.branches]
