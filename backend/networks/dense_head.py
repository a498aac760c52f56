"""The anchor-free head of C2PSA-SASAM: each cell scores the classes and gives its distance to four sides.

For oriented boxes, which the publication does not cover, the sides are those of the enclosing horizontal box,
and five more values give the shape inside it. None of them jumps as a box turns, or when w and h swap:

    ln(sqrt(w h) / sqrt(enclosing area)),   ln(w / h) (cos 2a, sin 2a),   (cos 4a, sin 4a)

The middle pair holds the angle of a long object, and the last pair that of a square one.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backend.networks.architecture import STRIDES, SasamVariant
from backend.networks.blocks import ConvNorm, PerLevel, depthwise
from backend.networks.cells import cell_centres, flatten_cells

BINS = 16
SHAPE_VALUES = 5
_MAX_LOG_RATIO = 5.0


class DensePredictions(NamedTuple):
    bins: Tensor
    """(batch, N, 4, BINS): logits of the distance to the left, top, right and bottom, in strides."""
    logits: Tensor
    """(batch, N, classes)."""
    shapes: Tensor
    """(batch, N, SHAPE_VALUES) for oriented boxes, else (batch, N, 0)."""
    boxes: Tensor
    """(batch, N, 4): cx, cy, w, h in input pixels. Oriented boxes add the angle."""
    centres: Tensor
    strides: Tensor


def enclosing_sizes(xywha: Tensor) -> Tensor:
    """(..., 2): the width and height of the horizontal box around each object."""
    w, h, angle = xywha[..., 2:5].unbind(-1)
    cos, sin = angle.cos().abs(), angle.sin().abs()
    return torch.stack([w * cos + h * sin, w * sin + h * cos], -1)


def encode_shapes(xywha: Tensor) -> Tensor:
    """(..., 5) objects to their (..., SHAPE_VALUES)."""
    w, h, angle = xywha[..., 2:5].unbind(-1)
    fill = 0.5 * (w * h / enclosing_sizes(xywha).prod(-1)).log()
    aspect = (w / h).log()
    turns = [aspect * (2 * angle).cos(), aspect * (2 * angle).sin(), (4 * angle).cos(), (4 * angle).sin()]
    return torch.stack([fill, *turns], -1)


def decode_shapes(enclosing: Tensor, shapes: Tensor) -> Tensor:
    """Enclosing boxes (..., 4) and their shapes to (..., 5) objects, with angles within 45 degrees of 0."""
    fill, cos2, sin2, cos4, sin4 = shapes.unbind(-1)
    # Squaring the 2a pair as a complex number makes it a second vote for 4a, as strong as the object is long.
    angle = torch.atan2(sin4 + 2 * cos2 * sin2, cos4 + cos2 * cos2 - sin2 * sin2 + 1e-9).detach() / 4
    aspect = (cos2 * (2 * angle).cos() + sin2 * (2 * angle).sin()).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    side = (enclosing[..., 2] * enclosing[..., 3] + 1e-6).sqrt() * fill.clamp(-_MAX_LOG_RATIO, 1.0).exp()
    stretch = (aspect / 2).exp()
    return torch.cat([enclosing[..., :2], torch.stack([side * stretch, side / stretch, angle], -1)], -1)


def _regression_branch(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(ConvNorm(inputs, width, 3), ConvNorm(width, width, 3), nn.Conv2d(width, outputs, 1))


class DenseHead(nn.Module):
    def __init__(self, variant: SasamVariant, classes: int, oriented: bool) -> None:
        super().__init__()
        self.class_count = classes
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
                # Boxes start three strides wide. Equal biases would start them at fifteen, where small
                # objects overlap them too little to teach much.
                self.get_parameter(f"sides.{level}.2.bias").copy_(-0.5 * torch.arange(BINS).repeat(4))

    def class_rows(self) -> dict[str, Tensor]:
        """The parameters with a row for each class, and those rows as (groups, classes)."""
        rows = torch.arange(self.class_count)[None]
        return {
            f"classes.{level}.4.{part}": rows for level in range(len(STRIDES)) for part in ("weight", "bias")
        }

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        branches = [self.sides(levels), self.classes(levels), *([self.shapes(levels)] if self.shapes else [])]
        return [torch.cat(parts, 1) for parts in zip(*branches, strict=True)]

    def predictions(self, maps: list[Tensor]) -> DensePredictions:
        cells, (centres, strides) = flatten_cells(maps), cell_centres(maps)
        end = 4 * BINS + self.class_count
        bins, logits, shapes = (
            cells[..., : 4 * BINS].unflatten(2, (4, BINS)),
            cells[..., 4 * BINS : end],
            cells[..., end:],
        )
        steps = torch.arange(BINS, device=cells.device, dtype=torch.float32)
        before, after = ((bins.softmax(3) * steps).sum(3) * strides).chunk(2, 2)
        boxes = torch.cat([centres + (after - before) / 2, before + after], 2)
        if self.shapes:
            boxes = decode_shapes(boxes, shapes)
        return DensePredictions(bins, logits, shapes, boxes, centres, strides)

    def decode(self, maps: list[Tensor]) -> Tensor:
        """(batch, 4 + classes, N), with the angle as one more row for oriented boxes."""
        found = self.predictions(maps)
        angle = [found.boxes[..., 4:]] if self.shapes else []
        return torch.cat([found.boxes[..., :4], found.logits.sigmoid(), *angle], 2).transpose(1, 2)
