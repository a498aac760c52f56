"""Muon (Jordan et al. 2024): momentum, with each weight matrix's update made nearly orthogonal.

Every direction of a layer then learns at one pace, which matters most in a run of a few hundred steps.
torch's own Muon takes no convolutions and computes in bfloat16, which most CPUs emulate slowly. This one
also departs in its scale: the rate is a share of the matrix's norm, and that norm is kept, in place of
weight decay. So one rate suits fresh and trained weights of any size.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values, but for the very smallest, moved to about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    # Each iteration multiplies by a polynomial of the Gram matrix, which is the smaller one to work on.
    gram = matrix @ matrix.T
    scale = gram.trace() + 1e-24
    gram, product = gram / scale, torch.eye(len(gram), device=gram.device) / scale.sqrt()
    for left in reversed(range(_ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor @ product
        if left:
            gram = factor @ gram @ factor
    return product @ matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                update, norm = orthogonalise(ahead.flatten(1)), weight.norm()
                weight.sub_(update.reshape(weight.shape) * (group["lr"] * norm / min(update.shape) ** 0.5))
                weight.mul_(norm / weight.norm().clamp(min=1e-12))
