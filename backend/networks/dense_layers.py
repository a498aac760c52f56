"""The layers of the anchor-free head, in two forms. `dense_head` says what their outputs mean."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.architecture import STRIDES, SasamVariant
from backend.networks.blocks import ConvNorm, PerLevel, batch_norm, depthwise
from backend.networks.dense_head import BINS, SHAPE_VALUES, DenseHead

_INITIAL_SCORE = 0.01
"""The published initial score is a hundred times lower, and a few hundred steps do not climb out of it."""


def _regression_branch(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(ConvNorm(inputs, width, 3), ConvNorm(width, width, 3), nn.Conv2d(width, outputs, 1))


def _initial_sides() -> Tensor:
    """Boxes start three strides wide. Equal biases would start them at fifteen, where small objects overlap
    them too little to give a useful gradient."""
    return -0.5 * torch.arange(BINS).repeat(4)


class BranchedHead(DenseHead):
    """As published: a branch for the sides and one for the classes, on each level."""

    def __init__(self, variant: SasamVariant, classes: int, oriented: bool) -> None:
        super().__init__(classes, oriented)
        inner = max(64, min(classes, 100))
        self.sides = PerLevel(_regression_branch(w, variant.box_width, 4 * BINS) for w in variant.widths)
        self.classes = PerLevel(
            nn.Sequential(
                depthwise(w),
                ConvNorm(w, inner),
                depthwise(inner),
                ConvNorm(inner, inner),
                nn.Conv2d(inner, classes, 1),
            )
            for w in variant.widths
        )
        self.shapes = (
            PerLevel(_regression_branch(w, 32, SHAPE_VALUES) for w in variant.widths) if oriented else None
        )
        with torch.no_grad():
            for level, stride in enumerate(STRIDES):
                self.get_parameter(f"classes.{level}.4.bias").fill_(
                    math.log(5 / classes / (640 / stride) ** 2)
                )
                self.get_parameter(f"sides.{level}.2.bias").copy_(_initial_sides())

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.arange(self.class_count)[None]
        return {
            f"classes.{level}.4.{part}": rows for level in range(len(STRIDES)) for part in ("weight", "bias")
        }

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        branches = [self.sides(levels), self.classes(levels), *([self.shapes(levels)] if self.shapes else [])]
        return [torch.cat(parts, 1) for parts in zip(*branches, strict=True)]


class SharedHead(DenseHead):
    """One set of filters for all levels, so that every object trains them. Each level has its own norm."""

    def __init__(self, variant: SasamVariant, classes: int, oriented: bool) -> None:
        super().__init__(classes, oriented)
        inner = variant.widths[0] + variant.box_width
        self.trunk = nn.Conv2d(variant.widths[0], inner, 3, padding=1, bias=False)
        self.norms = nn.ModuleList(batch_norm(inner) for _ in STRIDES)
        sizes = {"sides": 4 * BINS, "classes": classes} | ({"shapes": SHAPE_VALUES} if oriented else {})
        self.outputs = nn.ModuleDict({name: nn.Conv2d(inner, size, 1) for name, size in sizes.items()})
        with torch.no_grad():
            for parameter in self.outputs.parameters():
                parameter.mul_(0.3)
            self.get_parameter("outputs.sides.bias").copy_(_initial_sides())
            self.get_parameter("outputs.classes.bias").fill_(math.log(_INITIAL_SCORE))

    def class_rows(self) -> dict[str, Tensor]:
        return {
            f"outputs.classes.{part}": torch.arange(self.class_count)[None] for part in ("weight", "bias")
        }

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        hidden = [functional.silu(norm(self.trunk(x))) for norm, x in zip(self.norms, levels, strict=True)]
        if not self.training:
            return [torch.cat([output(x) for output in self.outputs.values()], 1) for x in hidden]
        # One convolution has a far shorter backward pass. A saved graph must read each weight by its name.
        parts = zip(*(output.parameters() for output in self.outputs.values()), strict=True)
        weight, bias = (torch.cat(part).to(hidden[0].dtype) for part in parts)
        return [functional.conv2d(x, weight, bias) for x in hidden]
