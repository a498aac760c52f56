"""Muon (Jordan et al. 2024): momentum, with each weight matrix's update made nearly orthogonal.

Every direction of a layer then learns at one pace, which matters most in a run of a few hundred steps.
torch's own Muon takes no convolutions and always computes in bfloat16, which many CPUs emulate slowly. This
one also departs in its scale: the rate is a share of the matrix's norm, and that norm is kept, in place of
weight decay. So one rate suits fresh and trained weights of any size.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_A, _B, _C = 3.4445, -4.775, 2.0315
"""The polynomial of the Newton-Schulz iteration."""
_ITERATIONS = 4


def _factor(grams: Tensor) -> Tensor:
    factors = torch.baddbmm(grams, grams, grams, beta=_B, alpha=_C)
    factors.diagonal(dim1=1, dim2=2).add_(_A)
    return factors


def orthogonalise(matrices: Tensor, bfloat16: bool = False) -> Tensor:
    """Matrices (count, rows, columns), with their singular values, but for the very smallest, near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, bfloat16).mT
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    if bfloat16:
        matrices = matrices.bfloat16()
        for _ in range(_ITERATIONS):
            matrices = _factor(matrices @ matrices.mT) @ matrices
        return matrices.float()
    # Iterating on the Gram matrix alone is less work, but would magnify bfloat16's rounding.
    grams = matrices @ matrices.mT
    products = factors = _factor(grams)
    for _ in range(_ITERATIONS - 1):
        grams = factors @ grams @ factors
        factors = _factor(grams)
        products = factors @ products
    return products @ matrices


def _as_matrix(weight: Tensor) -> Tensor:
    """A row for each filter. For a weight that is stored channels last, this copies nothing."""
    return weight.movedim(1, -1).flatten(1)


class Muon(torch.optim.Optimizer):
    """The optimiser for hidden weight matrices. With `bfloat16` it orthogonalises in that type."""

    def __init__(self, groups: Iterable[dict[str, Any]], bfloat16: bool = False) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._bfloat16 = bfloat16

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every weight that has a gradient."""
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._turn(weights, group["lr"])

    def _turn(self, weights: list[Tensor], rate: float) -> None:
        """Weights of one shape go together, since one small product cannot keep several cores busy."""
        ahead = torch.stack([_as_matrix(self._look_ahead(weight)) for weight in weights])
        step = rate / min(ahead.shape[1:]) ** 0.5
        for weight, update in zip(weights, orthogonalise(ahead, self._bfloat16), strict=True):
            filters, norm = weight.movedim(1, -1), weight.norm()
            filters.addcmul_(update.reshape(filters.shape), norm, value=-step)
            weight.mul_(norm / weight.norm().clamp(min=1e-12))

    def _look_ahead(self, weight: Any) -> Tensor:
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
