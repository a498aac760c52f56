"""Task-aligned assignment (Feng et al. 2021): an object trains the cells that already suit it best."""

from typing import NamedTuple

from torch import Tensor

from backend.training.data.batch import Batch
from backend.training.losses.overlaps import box_overlap
from backend.training.losses.rows import take_rows

_SCORE_POWER = 0.5
_OVERLAP_POWER = 6


class Assignment(NamedTuple):
    """Each field is (batch, P): every object's best cell, then every object's second best, and so on."""

    cells: Tensor
    objects: Tensor
    """Rows of `Batch.objects`."""
    is_positive: Tensor
    """False for padding, and for a cell that another object won. The indexes are valid all the same."""
    quality: Tensor
    """The target for the object's class, and the weight of the cell's box loss. It is 0 if not positive."""
    overlap: Tensor
    """Of the cell's box with its object. This alone has a gradient, so the box loss need not repeat it."""


def _group_maxima(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each of `values` (batch, P), none of them negative: the highest in its group, of `count` groups."""
    return values.new_zeros(len(values), count).scatter_reduce_(1, groups, values, "amax").gather(1, groups)


def assign_cells(batch: Batch, boxes: Tensor, logits: Tensor) -> Assignment:
    """Choose the positive cells, from the boxes (batch, N, 4 or 5) and class logits of the N cells."""
    objects, cells, is_pair, shortlist, is_listed = batch.candidates
    true = take_rows(batch.objects, objects)
    overlap = box_overlap(take_rows(boxes, cells), true)
    # The floor keeps an order among the cells of an object that no box overlaps yet.
    fits = overlap.detach().clamp(min=1e-3)
    scores = logits.detach().flatten(1).gather(1, true[..., 5].long().add_(cells, alpha=logits.shape[2]))
    alignment = scores.sigmoid().clamp(min=1e-9) ** _SCORE_POWER * fits**_OVERLAP_POWER * is_pair

    # Each object's group keeps its places, with its best cells first.
    order = alignment.argsort(dim=1, descending=True, stable=True)
    chosen = order.gather(1, objects.gather(1, order).argsort(dim=1, stable=True).gather(1, shortlist))
    objects, cells, fits, alignment = (each.gather(1, chosen) for each in (objects, cells, fits, alignment))

    # A cell that several objects chose goes to the one that its box overlaps most, or else to the first.
    cell_count, object_count = boxes.shape[1], batch.objects.shape[1]
    fits = fits * is_listed
    priority = (object_count - objects.float()) * (fits == _group_maxima(fits, cells, cell_count))
    priority = priority * is_listed
    is_positive = is_listed & (priority == _group_maxima(priority, cells, cell_count))

    fits, alignment = fits * is_positive, alignment * is_positive
    best_fit, best_aligned = (_group_maxima(each, objects, object_count) for each in (fits, alignment))
    quality = alignment / best_aligned.clamp(min=1e-30) * best_fit
    return Assignment(cells, objects, is_positive, quality, overlap.gather(1, chosen))
