"""The mask head, which turns the detector's boxes into outlines. `mask_terms` says what its maps mean."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.blocks import ConvNorm
from backend.networks.mask_terms import MASK_STRIDE, POSITION_MAPS

_WIDTH = 32
_WORKING_STRIDE = 4
_SUBCELLS = _WORKING_STRIDE // MASK_STRIDE
_INITIAL_POSITION_MAPS = (0.0, 0.0, -2.0, -2.0, 0.0)
_INITIAL_CLASS_MAP = 2.0
"""Together these start each mask as the ellipse in its box."""


class MaskHead(nn.Module):
    """P3, after attention, says what is where. One filter bank on the pixels adds where exactly edges lie."""

    def __init__(self, bands: int, width: int, classes: int) -> None:
        super().__init__()
        self.context = ConvNorm(width, _WIDTH, 3)
        self.detail = ConvNorm(bands, _WIDTH, 6, _WORKING_STRIDE)
        self.blend = ConvNorm(_WIDTH, _WIDTH, 3)
        self.output = nn.Conv2d(_WIDTH, (POSITION_MAPS + classes) * _SUBCELLS**2, 1)
        initial = torch.tensor([*_INITIAL_POSITION_MAPS, *[_INITIAL_CLASS_MAP] * classes])
        self.output.bias = nn.Parameter(initial.repeat_interleave(_SUBCELLS**2))

    def forward(self, images: Tensor, p3: Tensor) -> Tensor:
        """(batch, POSITION_MAPS + classes, H / MASK_STRIDE, W / MASK_STRIDE)."""
        context = functional.interpolate(self.context(p3), scale_factor=2.0)
        hidden = self.blend(context + self.detail(images))
        return functional.pixel_shuffle(self.output(hidden), _SUBCELLS)
