"""The prediction layer of YOLOv5: three anchors a cell, each with a box, an objectness and class scores."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backend.networks.architecture import STRIDES, Anchors
from backend.networks.blocks import PerLevel
from backend.networks.cells import cell_centres, flatten_cells

ANCHORS_PER_CELL = 3


class AnchorPredictions(NamedTuple):
    """The decoded outputs for the N cells of all levels."""

    boxes: Tensor
    """(batch, cells, anchors, 4): cx, cy, w, h in input pixels."""
    objectness: Tensor
    """(batch, cells, anchors) logits."""
    logits: Tensor
    """(batch, cells, anchors, classes)."""
    centres: Tensor


class AnchorHead(nn.Module):
    """One 1x1 convolution for each level, which predicts a box, an objectness and classes for each anchor."""

    anchors: Tensor
    """(levels, ANCHORS_PER_CELL, 2), in input pixels."""

    def __init__(self, widths: tuple[int, int, int], classes: int, anchors: Anchors) -> None:
        super().__init__()
        self.class_count = classes
        self.outputs = PerLevel(nn.Conv2d(width, ANCHORS_PER_CELL * (5 + classes), 1) for width in widths)
        sizes = torch.tensor(anchors, dtype=torch.float32).view(len(STRIDES), ANCHORS_PER_CELL, 2)
        self.register_buffer("anchors", sizes, persistent=False)
        with torch.no_grad():
            for level, stride in enumerate(STRIDES):
                bias = self.get_parameter(f"outputs.{level}.bias").view(ANCHORS_PER_CELL, -1)
                bias[:, 4] += math.log(8 / (640 / stride) ** 2)
                # A single class is never scored, and the formula's +11 would hurt once a second joins it.
                bias[:, 5:] += math.log(0.6 / (classes - 0.99999)) if classes > 1 else 0.0

    def class_rows(self) -> dict[str, Tensor]:
        """The parameters with rows for each class, and those rows as (anchors, classes)."""
        rows = torch.arange(ANCHORS_PER_CELL * (5 + self.class_count)).view(ANCHORS_PER_CELL, -1)[:, 5:]
        return {
            f"outputs.{level}.{part}": rows for level in range(len(STRIDES)) for part in ("weight", "bias")
        }

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return self.outputs(levels)

    def predictions(self, maps: list[Tensor]) -> AnchorPredictions:
        """Decode the raw maps into boxes and logits."""
        cells = flatten_cells(maps).unflatten(2, (ANCHORS_PER_CELL, -1))
        centres, strides = cell_centres(maps)
        anchors = torch.cat(
            [self.anchors[i].expand(m.shape[2] * m.shape[3], -1, -1) for i, m in enumerate(maps)]
        )
        xy = centres[:, None] + (2 * cells[..., :2].sigmoid() - 1) * strides[:, None]
        wh = (2 * cells[..., 2:4].sigmoid()) ** 2 * anchors
        return AnchorPredictions(torch.cat([xy, wh], 3), cells[..., 4], cells[..., 5:], centres)

    def decode(self, maps: list[Tensor]) -> Tensor:
        """(batch, 4 + classes, N), with the objectness multiplied in."""
        found = self.predictions(maps)
        scores = found.objectness.sigmoid().unsqueeze(3)
        if self.class_count > 1:
            scores = scores * found.logits.sigmoid()
        return torch.cat([found.boxes, scores], 3).flatten(1, 2).transpose(1, 2)
