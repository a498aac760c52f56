"""The loss of YOLOv5: CIoU and class scores at the matched anchors, and objectness everywhere."""

import torch
from torch import Tensor
from torch.nn import functional

from backend.networks.anchor_head import ANCHORS_PER_CELL, AnchorHead
from backend.training.data.batch import Batch
from backend.training.losses.anchors import match_anchors
from backend.training.losses.overlaps import complete_iou
from backend.training.losses.rows import constant, take_rows

_BOX_GAIN = 0.05
_CLASS_GAIN = 0.5
_LEVEL_WEIGHTS = (4.0, 1.0, 0.4)


def anchor_loss(head: AnchorHead, maps: list[Tensor], batch: Batch) -> dict[str, Tensor]:
    """The loss for one image, by part. Cells outside the labelled area add nothing."""
    found = head.predictions(maps)
    labelled = batch.labelled_at(found.centres)
    grids = tuple((level.shape[3], level.shape[2]) for level in maps)
    matches = match_anchors(batch.objects, head.anchors, grids)
    shape, slots = matches.slots.shape, matches.slots.flatten(1)
    is_labelled = labelled.gather(1, slots // ANCHORS_PER_CELL).view(shape)
    positives = (matches.is_positive & is_labelled & batch.present[:, :, None, None, None]).float()
    # Each level gives the mean over its own positives.
    shares = positives / positives.sum((0, 1, 3, 4), keepdim=True).clamp(min=1)
    true = batch.objects[:, :, None, None, None]

    fits = complete_iou(take_rows(found.boxes.flatten(1, 2), slots).view(*shape, 4), true)
    classes = fits.new_zeros(())
    if head.class_count > 1:
        logits = take_rows(found.logits.flatten(1, 2), slots).view(*shape, -1)
        is_class = true[..., 5:] == torch.arange(head.class_count, device=true.device)
        errors = functional.binary_cross_entropy_with_logits(
            logits, is_class.float().expand_as(logits), reduction="none"
        )
        classes = (errors.mean(-1) * shares).sum()

    targets = fits.new_zeros(len(batch), labelled.shape[1] * ANCHORS_PER_CELL)
    targets.scatter_reduce_(1, slots, (fits.detach() * positives).flatten(1), "amax")
    errors = functional.binary_cross_entropy_with_logits(
        found.objectness, targets.view(found.objectness.shape), reduction="none"
    )
    by_level = (errors.mean(2) * labelled).split([columns * rows for columns, rows in grids], 1)
    objectness = torch.stack([level.mean() for level in by_level]) @ constant(_LEVEL_WEIGHTS, errors.device)

    height, width = batch.images.shape[2:]
    return {
        "box": _BOX_GAIN * ((1 - fits) * shares).sum(),
        "class": _CLASS_GAIN * head.class_count / 80 * classes,
        "objectness": height * width / 640**2 * objectness,
    }
