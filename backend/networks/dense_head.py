"""The anchor-free head of C2PSA-SASAM: each cell scores the classes and gives its distance to four sides.

For oriented boxes, which the publication does not cover, the sides are those of the enclosing horizontal box,
and five more values give the shape inside it. None of them jumps as a box turns, or when w and h swap:

    ln(sqrt(w h) / sqrt(enclosing area)),   ln(w / h) (cos 2a, sin 2a),   (cos 4a, sin 4a)

The middle pair holds the angle of a long object, and the last pair that of a square one.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backend.networks.architecture import STRIDES
from backend.networks.cells import cell_centres, flatten_cells

BINS = 16
SHAPE_VALUES = 5
_MAX_LOG_RATIO = 5.0


class DensePredictions(NamedTuple):
    """The decoded outputs for the N cells of all levels."""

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


class DenseHead(nn.Module, ABC):
    """Gives a map for each level, whose channels are the sides' bins, the classes and the shape values."""

    def __init__(self, classes: int, oriented: bool) -> None:
        super().__init__()
        self.class_count, self.is_oriented = classes, oriented

    @abstractmethod
    def class_rows(self) -> dict[str, Tensor]:
        """The parameters with a row for each class, and those rows as (groups, classes)."""

    def predictions(self, maps: list[Tensor]) -> DensePredictions:
        """Decode the raw maps into boxes and logits."""
        maps = maps[: len(STRIDES)]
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
        if self.is_oriented:
            boxes = decode_shapes(boxes, shapes)
        return DensePredictions(bins, logits, shapes, boxes, centres, strides)

    def decode(self, maps: list[Tensor]) -> Tensor:
        """(batch, 4 + classes, N), with the angle as one more row for oriented boxes."""
        found = self.predictions(maps)
        angle = [found.boxes[..., 4:]] if self.is_oriented else []
        return torch.cat([found.boxes[..., :4], found.logits.sigmoid(), *angle], 2).transpose(1, 2)
