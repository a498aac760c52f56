"""ConvNeXt's layers, arranged for torch's CPU kernels. The weights and the function stay the same."""

from typing import Any

import torch
from timm.layers import LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn
from torch.nn import functional

_BFLOAT16_LANES = 16


def _is_live_on_cpu(x: Tensor) -> bool:
    """A saved graph and a GPU keep timm's own layers."""
    return x.device.type == "cpu" and not torch.jit.is_tracing()


def _onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Float32Linear(torch.autograd.Function):
    """torch gives float32 products to MKL, which is slower than oneDNN on AMD's processors."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return _onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (for_rows, for_weight, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            _onednn_linear(gradient, weight.T) if for_rows else None,
            gradient.T @ rows if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _linear(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    linear = (
        _Float32Linear.apply if has_onednn and not torch.is_autocast_enabled("cpu") else functional.linear
    )
    return linear(rows, weight.flatten(1), bias)


class _Block(ConvNeXtBlock):
    """The MLP works on a table with a row for each pixel, and the layer scale is folded into its weights."""

    def forward(self, x: Tensor) -> Tensor:
        if not _is_live_on_cpu(x):
            return super().forward(x)
        mlp: Any = self.mlp
        gamma: Any = self.gamma
        pixels = self.norm(self.conv_dw(x)).permute(0, 2, 3, 1)
        hidden = mlp.act(_linear(pixels.flatten(0, 2), mlp.fc1.weight, mlp.fc1.bias))
        rows = _linear(hidden, gamma[:, None] * mlp.fc2.weight.flatten(1), gamma * mlp.fc2.bias)
        return self.shortcut(x) + self.drop_path(rows.view(pixels.shape).permute(0, 3, 1, 2))


class _NarrowNorm(LayerNorm2d):
    """The bfloat16 kernel takes twice as long as the float32 one on channels that do not fill its vectors."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.float()).to(x.dtype) if _is_live_on_cpu(x) else super().forward(x)


def _is_plain_block(module: Any) -> bool:
    has_mlp = type(module) is ConvNeXtBlock and type(module.mlp) is Mlp
    return has_mlp and module.use_conv_mlp and module.gamma is not None


def use_cpu_layers(network: nn.Module) -> None:
    """In place, since a timm backbone builds its own layers."""
    for module in network.modules():
        if _is_plain_block(module):
            module.__class__ = _Block
        elif type(module) is LayerNorm2d and module.normalized_shape[0] % _BFLOAT16_LANES:
            module.__class__ = _NarrowNorm
