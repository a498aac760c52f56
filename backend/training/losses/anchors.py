"""YOLOv5's anchors: fitting them to the labels by k-means, and matching objects to them."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backend.geometry.types import Floats
from backend.networks.anchor_head import ANCHORS_PER_CELL
from backend.networks.architecture import STRIDES, Anchors
from backend.training.losses.rows import constant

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


class Matches(NamedTuple):
    """Each field is (batch, M, levels, 3 cells, ANCHORS_PER_CELL)."""

    slots: Tensor
    """A cell's index among all levels, times ANCHORS_PER_CELL, plus the anchor's. It is always in range."""
    is_positive: Tensor


def match_anchors(objects: Tensor, anchors: Tensor, grids: tuple[tuple[int, int], ...]) -> Matches:
    """Match objects (batch, M, 6) to anchors (levels, 3, 2), on levels of these columns and rows.

    An object takes each anchor within a factor of 4 of its sides, in its own cell and in the two neighbours
    that its centre is nearest to.
    """
    device = objects.device
    ratios = objects[:, :, None, None, None, 2:4] / anchors[:, None]
    suits = ratios.maximum(1 / ratios).amax(-1) < _MAX_RATIO
    positions = objects[:, :, None, None, :2] / constant(tuple(((s,),) for s in STRIDES), device)
    own = positions.floor()
    toward = torch.where(positions - own < 0.5, -1.0, 1.0)
    xy = (own + toward * constant(((0, 0), (1, 0), (0, 1)), device)).long()
    sizes = constant(tuple((grid,) for grid in grids), device)
    on_grid = ((xy >= 0) & (xy < sizes)).all(-1, keepdim=True)
    starts = itertools.accumulate((columns * rows for columns, rows in grids[:-1]), initial=0)
    cells = (
        constant(tuple(((start,),) for start in starts), device) + xy[..., 1:] * sizes[..., :1] + xy[..., :1]
    )
    slots = torch.arange(ANCHORS_PER_CELL, device=device).add(cells * on_grid, alpha=ANCHORS_PER_CELL)
    return Matches(slots, suits & on_grid)
