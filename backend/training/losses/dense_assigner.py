"""Task-aligned assignment (Feng et al. 2021): an object trains the cells that already suit it best."""

from typing import NamedTuple

import torch
from torch import Tensor

from backend.networks.architecture import STRIDES
from backend.training.losses.overlaps import box_overlap

_CELLS_PER_OBJECT = 10
_SCORE_POWER = 0.5
_OVERLAP_POWER = 6


class Assignment(NamedTuple):
    """One row for each positive cell of one image."""

    cells: Tensor
    objects: Tensor
    quality: Tensor
    """The target for the object's class, and the weight of the cell's box loss."""


def _candidates(objects: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """bool (M, N): the cells whose centres lie in each object."""
    dx, dy = (centres - objects[:, None, :2]).unbind(2)
    cos, sin = objects[:, 4:5].cos(), objects[:, 4:5].sin()
    inside = ((dx * cos + dy * sin).abs() < objects[:, 2:3] / 2) & (
        (dy * cos - dx * sin).abs() < objects[:, 3:4] / 2
    )
    # An object thinner than a cell may hold no centre, so each also has its nearest P3 cell.
    nearest = (dx**2 + dy**2).masked_fill(strides[:, 0] != STRIDES[0], torch.inf).argmin(1)
    return inside.scatter_(1, nearest[:, None], True)


@torch.no_grad()
def assign_cells(
    objects: Tensor, boxes: Tensor, logits: Tensor, centres: Tensor, strides: Tensor, labelled: Tensor
) -> Assignment:
    """For one image: objects (M, 6), and the boxes, class logits and `labelled` flags of its N cells."""
    if not len(objects):
        nothing = torch.zeros(0, dtype=torch.long, device=boxes.device)
        return Assignment(nothing, nothing, nothing.float())
    owners, cells = (_candidates(objects, centres, strides) & labelled).nonzero(as_tuple=True)
    # The floor keeps an order among the cells of an object that no box overlaps yet.
    fits = box_overlap(boxes[cells], objects[owners]).clamp(min=1e-3)
    scores = logits[cells, objects[owners, 5].long()].sigmoid().clamp(min=1e-9)

    overlap = boxes.new_zeros(len(objects), len(boxes)).index_put_((owners, cells), fits)
    alignment = torch.zeros_like(overlap).index_put_(
        (owners, cells), scores**_SCORE_POWER * fits**_OVERLAP_POWER
    )
    top = alignment.topk(min(_CELLS_PER_OBJECT, len(boxes)), 1)
    chosen = torch.zeros_like(overlap, dtype=torch.bool).scatter_(1, top.indices, top.values > 0)

    cells = chosen.any(0).nonzero()[:, 0]
    owners = (overlap * chosen)[:, cells].argmax(0)
    fits, aligned = overlap[owners, cells], alignment[owners, cells]
    best_fit, best_aligned = (
        values.new_zeros(len(objects)).scatter_reduce_(0, owners, values, "amax")
        for values in (fits, aligned)
    )
    return Assignment(cells, owners, aligned / best_aligned[owners] * best_fit[owners])
