"""ARFCA, adaptive receptive field coordinate attention (Fu et al. 2022, DOI 10.3788/gzxb20225112.1210003).

Dilated branches see different fields, and gates pooled along each axis choose among them at every pixel.
The paper outputs the selection alone; here it is added through a gate, so it can join a trained network.
"""

import math

import torch
from torch import Tensor, nn

from backend.networks.blocks import ConvNorm, Gate, batch_norm

_GROUPS = 32
_REDUCTION = 16
_MIN_INNER_WIDTH = 32


class BranchWeights(nn.Module):
    """(batch, width, H, W) in; (batch, branches, width, H, W) out, summing to 1 over the branches."""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        inner = max(width // _REDUCTION, _MIN_INNER_WIDTH)
        self.branches = branches
        self.squeeze = nn.Sequential(
            nn.Conv2d(width, inner, 1, bias=False), batch_norm(inner), nn.Hardswish()
        )
        self.rows = nn.Conv2d(inner, inner, 1)
        self.columns = nn.Conv2d(inner, inner, 1)
        self.select = nn.Conv2d(inner, branches * width, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3)
        rows, columns = self.squeeze(pooled).split(list(x.shape[2:]), 2)
        gates = self.rows(rows).sigmoid() * self.columns(columns).sigmoid().transpose(2, 3)
        return self.select(gates).unflatten(1, (self.branches, -1)).softmax(1)


class Arfca(nn.Module):
    """Dilated branches, weighted at each pixel by attention along the rows and the columns."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        groups = math.gcd(width, _GROUPS)
        self.branches = nn.ModuleList(ConvNorm(width, width, 3, groups=groups, dilation=d) for d in dilations)
        # A softmax over one branch is always 1, so there is nothing to learn.
        self.weights = BranchWeights(width, len(dilations)) if len(dilations) > 1 else None
        self.gate = Gate(width)

    def forward(self, x: Tensor) -> Tensor:
        if self.weights is None:
            return self.gate(x, self._fields(x)[0])
        fields = torch.stack(self._fields(x), 1)
        return self.gate(x, (self.weights(fields.sum(1)) * fields).sum(1))

    def _fields(self, x: Tensor) -> list[Tensor]:
        if not torch.is_autocast_enabled("cpu"):
            return [branch(x) for branch in self.branches]
        # In bfloat16 on a CPU, torch now and then gives these dilated, grouped filters garbage for gradients.
        with torch.autocast("cpu", enabled=False):
            return [branch(x.float()) for branch in self.branches]
