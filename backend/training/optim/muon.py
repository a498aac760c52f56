"""Muon (Jordan et al. 2024): momentum, with each weight matrix's update made nearly orthogonal.

Every direction of a layer then learns at one pace, which matters most in a run of a few hundred steps.
torch's own Muon takes no convolutions and always computes in bfloat16, which many CPUs emulate slowly. This
one also departs in its scale: the rate is a share of the matrix's norm, and that norm is kept, in place of
weight decay. So one rate suits fresh and trained weights of any size.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MOMENTUM = 0.9
_A, _B, _C = 3.4445, -4.775, 2.0315
"""The polynomial of the Newton-Schulz iteration."""
_ITERATIONS = 4
_SMALL_SIDE = 256
"""On a GPU, padding every smaller matrix to one size costs less than a kernel launch for each size."""


def _factor(grams: Tensor) -> Tensor:
    factors = torch.baddbmm(grams, grams, grams, beta=_B, alpha=_C)
    factors.diagonal(dim1=1, dim2=2).add_(_A)
    return factors


def _is_tall(matrices: Tensor) -> bool:
    return matrices.shape[1] > matrices.shape[2]


def _grams(stacks: list[Tensor]) -> Tensor:
    """The smaller Gram matrices, in one stack. Zeros around one do not change its result."""
    each = [stack.mT @ stack if _is_tall(stack) else stack @ stack.mT for stack in stacks]
    gaps = (max(grams.shape[1] for grams in each) - grams.shape[1] for grams in each)
    return torch.cat([functional.pad(g, (0, n, 0, n)) if n else g for g, n in zip(each, gaps, strict=True)])


def _iterate(grams: Tensor, count: int) -> Tensor:
    """The product of the factors of `count` iterations. The Gram matrices alone give it, with less work."""
    products = factors = _factor(grams)
    for _ in range(count - 1):
        grams = factors @ grams @ factors
        factors = _factor(grams)
        products = factors @ products
    return products


def _multiply(stacks: list[Tensor], products: Tensor) -> list[Tensor]:
    parts = products.split([len(stack) for stack in stacks])
    parts = tuple(p[:, : min(s.shape[1:]), : min(s.shape[1:])] for p, s in zip(parts, stacks, strict=True))
    return [s @ part.mT if _is_tall(s) else part @ s for s, part in zip(stacks, parts, strict=True)]


def _orthogonalise_pool(stacks: list[Tensor], gains: Tensor) -> list[Tensor]:
    grams, count = _grams(stacks), _ITERATIONS
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    grams, scales = grams / squared_norms, squared_norms.rsqrt()
    if grams.dtype == torch.bfloat16:
        # Each iteration magnifies the rounding of the Gram matrices, so they are computed afresh half-way.
        count //= 2
        stacks = _multiply(stacks, _iterate(grams, count).mul_(scales))
        return _multiply(stacks, _iterate(_grams(stacks), count).mul_(gains.bfloat16()))
    return _multiply(stacks, _iterate(grams, count).mul_(gains * scales))


def orthogonalise(stacks: Sequence[Tensor], gains: Sequence[Tensor], bfloat16: bool = False) -> list[Tensor]:
    """Each stack (count, rows, columns), with all but its smallest singular values near its gains (count,).

    `bfloat16` allows a CPU to compute in that type, and to return it.
    """
    on_cpu = stacks[0].device.type == "cpu"
    if bfloat16 and on_cpu:
        stacks = [stack.bfloat16() for stack in stacks]
    pools = defaultdict[int, dict[Tensor, Tensor]](dict)
    for stack, gain in zip(stacks, gains, strict=True):
        side = min(stack.shape[1:])
        pools[side if on_cpu else (side - 1) // _SMALL_SIDE][stack] = gain
    results: dict[Tensor, Tensor] = {}
    for pool in pools.values():
        pooled_gains = torch.cat(list(pool.values()))[:, None, None]
        results.update(zip(pool, _orthogonalise_pool(list(pool), pooled_gains), strict=True))
    return [results[stack] for stack in stacks]


def _as_matrix(weight: Tensor) -> Tensor:
    """A row for each filter. For a weight that is stored channels last, this copies nothing."""
    return weight.movedim(1, -1).flatten(1)


def _stack_each(groups: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """A stack of each group of matrices, made in one copy for all the groups."""
    joined = torch.cat([matrix.flatten() for group in groups for matrix in group])
    parts = joined.split([len(group) * group[0].numel() for group in groups])
    return [part.view(-1, *group[0].shape) for part, group in zip(parts, groups, strict=True)]


class Muon(torch.optim.Optimizer):
    """The optimiser for hidden weight matrices. With `bfloat16` a CPU orthogonalises in that type."""

    def __init__(self, groups: Iterable[dict[str, Any]], bfloat16: bool = False) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._bfloat16 = bfloat16
        self._owners: dict[tuple[int, ...], Tensor] = {}

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every weight that has a gradient."""
        rates = {w: group["lr"] for group in self.param_groups for w in group["params"] if w.grad is not None}
        if not rates:
            return
        # Weights of one shape go together, since one small product cannot keep several cores busy.
        alike = defaultdict[torch.Size, dict[Tensor, Tensor]](dict)
        for weight, ahead in zip(rates, map(_as_matrix, self._look_ahead(list(rates))), strict=True):
            alike[ahead.shape][weight] = ahead
        weights = [weight for same in alike.values() for weight in same]
        steps = [rates[weight] / min(shape) ** 0.5 for shape, same in alike.items() for weight in same]
        norms = torch._foreach_norm(weights)
        gains = torch.stack(torch._foreach_mul(norms, steps)).split([len(same) for same in alike.values()])
        stacks = orthogonalise(
            _stack_each([[*same.values()] for same in alike.values()]), gains, self._bfloat16
        )

        filters = [weight.movedim(1, -1) for weight in weights]
        updates = itertools.chain.from_iterable(stacks)
        torch._foreach_sub_(filters, [u.reshape(f.shape) for u, f in zip(updates, filters, strict=True)])
        ratios = torch.stack(norms) / torch.stack(torch._foreach_norm(weights)).clamp(min=1e-12)
        self._scale_each(filters, ratios)

    def _scale_each(self, filters: list[Tensor], ratios: Tensor) -> None:
        """A GPU does this in one kernel only if it is given a factor for every value."""
        if ratios.device.type == "cpu":
            torch._foreach_mul_(filters, ratios.tolist())
            return
        sizes = tuple(each.numel() for each in filters)
        if sizes not in self._owners:
            owners = torch.arange(len(sizes), dtype=torch.int32).repeat_interleave(torch.tensor(sizes))
            self._owners = {sizes: owners.to(ratios.device)}
        factors = ratios.index_select(0, self._owners[sizes]).split(sizes)
        torch._foreach_mul_(filters, [part.view_as(f) for part, f in zip(factors, filters, strict=True)])

    def _look_ahead(self, weights: list[Any]) -> Sequence[Tensor]:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return torch._foreach_lerp(gradients, momenta, _MOMENTUM)
