"""The loss of the anchor-free head: box overlap, class scores, and the distribution of each side."""

import torch
from torch import Tensor
from torch.nn import functional

from backend.networks.dense_head import BINS, DenseHead, enclosing_sizes, encode_shapes
from backend.training.data.batch import Batch
from backend.training.losses.dense_assigner import assign_cells
from backend.training.losses.overlaps import box_overlap
from backend.training.recipes import Emphasis

_BOX_GAIN = 7.5
_SIDES_GAIN = 1.5
_SHAPE_GAINS = (2.0, 2.0, 2.0, 0.5, 0.5)


def distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """(P,): cross-entropy of bins (P, 4, BINS) on the two bins around each distance (P, 4), in strides."""
    distances = distances.clamp(0, BINS - 1.01)
    steps = torch.arange(BINS, device=bins.device)
    shares = (1 - (distances[..., None] - steps).abs()).clamp(min=0)
    return -(shares * bins.log_softmax(2)).sum(2).mean(1)


def dense_loss(head: DenseHead, maps: list[Tensor], batch: Batch, emphasis: Emphasis) -> dict[str, Tensor]:
    """The loss for one image, by part. Cells outside the labelled area add nothing."""
    found = head.predictions(maps)
    labelled = batch.labelled_at(found.centres)
    assignments = [
        assign_cells(objects, found.boxes[i], found.logits[i], found.centres, found.strides, labelled[i])
        for i, objects in enumerate(batch.objects)
    ]
    images = torch.cat([torch.full_like(a.cells, i) for i, a in enumerate(assignments)])
    cells = torch.cat([a.cells for a in assignments])
    quality = torch.cat([a.quality for a in assignments]) ** emphasis.quality_power
    true = torch.cat([objects[a.objects] for objects, a in zip(batch.objects, assignments, strict=True)])
    classes = true[:, 5].long()
    weights = torch.ones_like(quality) if batch.class_weights is None else batch.class_weights[classes]
    total = (weights * quality).sum().clamp(min=1)

    targets = torch.zeros_like(found.logits).index_put_((images, cells, classes), quality)
    class_errors = functional.binary_cross_entropy_with_logits(found.logits, targets, reduction="none")
    cell_weights = labelled.float().index_put_((images, cells), weights)

    box_errors = _BOX_GAIN * (1 - box_overlap(found.boxes[images, cells], true))
    if head.is_oriented:
        misses = functional.smooth_l1_loss(
            found.shapes[images, cells], encode_shapes(true), reduction="none", beta=0.1
        )
        box_errors = box_errors + (misses * misses.new_tensor(_SHAPE_GAINS)).sum(1)

    offsets, halves = true[:, :2] - found.centres[cells], enclosing_sizes(true) / 2
    distances = torch.cat([halves - offsets, halves + offsets], 1) / found.strides[cells]
    side_errors = distribution_focal_loss(found.bins[images, cells], distances)
    return {
        "box": (weights * quality * box_errors).sum() / total,
        "class": emphasis.class_gain * (class_errors.sum(2) * cell_weights).sum() / total,
        "sides": _SIDES_GAIN * (weights * quality * side_errors).sum() / total,
    }
