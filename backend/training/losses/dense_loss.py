"""The loss of the anchor-free head: box overlap, class scores, and the distribution of each side."""

import torch
from torch import Tensor
from torch.nn import functional

from backend.networks.dense_head import BINS, SHAPE_VALUES, DenseHead
from backend.training.data.batch import Batch
from backend.training.losses.dense_assigner import assign_cells
from backend.training.losses.mask_loss import mask_loss
from backend.training.losses.rows import constant, take_rows
from backend.training.recipes import Emphasis

_BOX_GAIN = 7.5
_SIDES_GAIN = 1.5
_SHAPE_GAINS = (2.0, 2.0, 2.0, 0.5, 0.5)


def distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy of bins (..., 4, BINS) on the two bins around each distance (..., 4), in strides."""
    distances = distances.clamp(0, BINS - 1.01).unsqueeze(-1)
    around = distances.long() + constant((0, 1), bins.device)
    lower, upper = bins.log_softmax(-1).gather(-1, around).split(1, -1)
    return -lower.lerp(upper, distances.frac()).mean((-2, -1))


def dense_loss(head: DenseHead, maps: list[Tensor], batch: Batch, emphasis: Emphasis) -> dict[str, Tensor]:
    """The loss for one image, by part. Cells outside the labelled area add nothing."""
    found = head.predictions(maps)
    assigned = assign_cells(batch, found.boxes, found.logits)
    cells, true = assigned.cells, take_rows(batch.objects, assigned.objects)
    classes, quality = true[..., 5].long(), assigned.quality**emphasis.quality_power
    class_weights = torch.ones_like(quality) if batch.class_weights is None else batch.class_weights[classes]
    weights = class_weights * quality
    total = weights.sum().clamp(min=1)

    # A cell is positive in one slot at most, and its other slots add 0.
    targets = quality.new_zeros(len(batch), found.logits.shape[1] * head.class_count)
    targets = targets.scatter_add_(1, classes.add(cells, alpha=head.class_count), quality)
    class_errors = functional.binary_cross_entropy_with_logits(
        found.logits, targets.view(found.logits.shape), reduction="none"
    )
    cell_weights = batch.labelled_at(found.centres).float()
    cell_weights = cell_weights.scatter_add_(1, cells, (class_weights - 1) * assigned.is_positive)

    sizes, shapes = take_rows(batch.shapes, assigned.objects).split([2, SHAPE_VALUES], 2)
    box_errors = _BOX_GAIN * (1 - assigned.overlap)
    if head.is_oriented:
        misses = functional.smooth_l1_loss(take_rows(found.shapes, cells), shapes, reduction="none", beta=0.1)
        box_errors = box_errors + (misses * constant(_SHAPE_GAINS, misses.device)).sum(2)

    offsets, halves = true[..., :2] - found.centres[cells], sizes / 2
    distances = torch.cat([halves - offsets, halves + offsets], 2) / found.strides[cells]
    side_errors = distribution_focal_loss(take_rows(found.bins, cells), distances)
    parts = {
        "box": (weights * box_errors).sum() / total,
        "class": emphasis.class_gain * (class_errors.sum(2) * cell_weights).sum() / total,
        "sides": _SIDES_GAIN * (weights * side_errors).sum() / total,
    }
    if batch.outline_samples is not None:
        parts["mask"] = mask_loss(maps[-1], batch.outline_samples)
    return parts
