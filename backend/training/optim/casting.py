"""Casting all of a network's filters to 16 bits at once. Autocast launches two kernels a step for each."""

from typing import Any

import torch
from torch import Tensor, nn


def _copies(tensors: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    copies = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    torch._foreach_copy_(copies, tensors)
    return copies


class _CastAll(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        copies = _copies(list(weights), dtype)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(
            *(c for c, w in zip(copies, weights, strict=True) if not w.requires_grad)
        )
        return tuple(copies)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        widened = iter(_copies([g for g in gradients if g is not None], torch.float32))
        return None, *(None if gradient is None else next(widened) for gradient in gradients)


class CastFilters:
    """Calls a network, under autocast, with the weights that autocast would cast already in `dtype`."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self._network, self._dtype = network, dtype
        self._weights = {
            name: weight
            for prefix, module in network.named_modules()
            if isinstance(module, nn.Conv2d | nn.Linear)
            for name, weight in module.named_parameters(prefix, recurse=False)
        }

    def __call__(self, images: Tensor) -> list[Tensor]:
        """As `Network.forward`. The gradients reach the network's own float32 weights."""
        cast = dict(zip(self._weights, _CastAll.apply(self._dtype, *self._weights.values()), strict=True))
        return torch.func.functional_call(self._network, cast, (images,), tie_weights=False)
