"""YOLOv5's anchors: fitting them to the labels by k-means, and matching objects to them."""

import numpy as np
import torch
from torch import Tensor

from backend.geometry.types import Floats
from backend.networks.anchor_head import ANCHORS_PER_CELL
from backend.networks.architecture import STRIDES, Anchors

_MAX_RATIO = 4.0
_MAX_FITTED = 20_000


def fit_anchors(sizes_px: Floats) -> Anchors:
    """Nine anchors, smallest first, for objects' (N, 2) widths and heights. The distance is 1 - IoU."""
    count = len(STRIDES) * ANCHORS_PER_CELL
    sizes = np.maximum(sizes_px[:: len(sizes_px) // _MAX_FITTED + 1], 2.0)
    # Training turns and rescales its crops. It also keeps equal labels from giving nine equal anchors.
    sizes = np.concatenate(
        [turned * zoom for turned in (sizes, sizes[:, ::-1]) for zoom in (0.8, 0.9, 1, 1.1, 1.25)]
    )
    sizes = sizes[np.argsort(sizes.prod(1), kind="stable")]
    anchors = sizes[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)]
    for _ in range(50):
        shared = np.minimum(sizes[:, None], anchors).prod(2)
        nearest = (shared / (sizes.prod(1)[:, None] + anchors.prod(1) - shared)).argmax(1)
        moved = np.array(
            [sizes[nearest == k].mean(0) if (nearest == k).any() else anchors[k] for k in range(count)]
        )
        if np.allclose(moved, anchors, atol=0.01):
            break
        anchors = moved
    return tuple((round(float(w), 1), round(float(h), 1)) for w, h in anchors[np.argsort(anchors.prod(1))])


def match_anchors(
    objects: Tensor, anchors: Tensor, stride: int, rows: int, columns: int
) -> tuple[Tensor, ...]:
    """The positives of one level: indexes of their objects, cells and anchors.

    An object (M, 6) takes each anchor (3, 2) within a factor of 4 of its sides, in its own cell and in the
    two neighbours that its centre is nearest to.
    """
    ratios = objects[:, None, 2:4] / anchors
    owners, slots = (ratios.maximum(1 / ratios).amax(2) < _MAX_RATIO).nonzero(as_tuple=True)
    positions = objects[owners, :2] / stride
    own = positions.floor()
    toward = torch.where(positions - own < 0.5, -1.0, 1.0)
    steps = positions.new_tensor([[0, 0], [1, 0], [0, 1]])[:, None]
    x, y = (own + steps * toward).long().flatten(0, 1).unbind(1)
    on_grid = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    return owners.repeat(3)[on_grid], (y * columns + x)[on_grid], slots.repeat(3)[on_grid]
