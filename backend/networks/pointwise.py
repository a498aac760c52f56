"""1 x 1 convolutions as matrix products, which torch's CPU kernels run and differentiate faster."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Pointwise(nn.Conv2d):
    """The same weights and the same function. A saved graph, a GPU and bfloat16 keep the convolution."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or torch.is_autocast_enabled("cpu") or torch.jit.is_tracing():
            return super().forward(x)
        return functional.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def use_pointwise(network: nn.Module) -> None:
    """In place, since a timm backbone builds its own layers."""
    for module in network.modules():
        if type(module) is nn.Conv2d:
            shape = (module.kernel_size, module.stride, module.padding, module.groups)
            if shape == ((1, 1), (1, 1), (0, 0), 1):
                module.__class__ = Pointwise
