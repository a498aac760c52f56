"""The loss of YOLOv5: CIoU and class scores at the matched anchors, and objectness everywhere."""

import torch
from torch import Tensor
from torch.nn import functional

from backend.networks.anchor_head import ANCHORS_PER_CELL, AnchorHead
from backend.networks.architecture import STRIDES
from backend.training.data.batch import Batch
from backend.training.losses.anchors import match_anchors
from backend.training.losses.overlaps import complete_iou

_BOX_GAIN = 0.05
_CLASS_GAIN = 0.5
_LEVEL_WEIGHTS = (4.0, 1.0, 0.4)


def anchor_loss(head: AnchorHead, maps: list[Tensor], batch: Batch) -> dict[str, Tensor]:
    """The loss for one image, by part. Cells outside the labelled area add nothing."""
    found = head.predictions(maps)
    labelled = batch.labelled_at(found.centres)
    objects = torch.cat(batch.objects)
    image_of = torch.cat([torch.full((len(o),), i, device=o.device) for i, o in enumerate(batch.objects)])
    box = classes = objectness = found.boxes.new_zeros(())

    start = 0
    for level, stride in enumerate(STRIDES):
        rows, columns = maps[level].shape[2:]
        span = slice(start, start + rows * columns)
        owners, cells, slots = match_anchors(objects, head.anchors[level], stride, rows, columns)
        counted = labelled[image_of[owners], start + cells]
        owners, cells, slots = owners[counted], cells[counted], slots[counted]
        positives = (image_of[owners], start + cells, slots)

        fits = complete_iou(found.boxes[positives], objects[owners])
        box = box + (1 - fits).sum() / max(len(fits), 1)
        if head.class_count > 1 and len(owners):
            true = functional.one_hot(objects[owners, 5].long(), head.class_count).float()
            classes = classes + functional.binary_cross_entropy_with_logits(found.logits[positives], true)

        logits = found.objectness[:, span]
        flat = (image_of[owners] * rows * columns + cells) * ANCHORS_PER_CELL + slots
        targets = logits.new_zeros(logits.numel()).scatter_reduce_(0, flat, fits.detach(), "amax")
        errors = functional.binary_cross_entropy_with_logits(
            logits, targets.view(logits.shape), reduction="none"
        )
        objectness = objectness + _LEVEL_WEIGHTS[level] * (errors * labelled[:, span, None]).mean()
        start = span.stop

    height, width = batch.images.shape[2:]
    return {
        "box": _BOX_GAIN * box,
        "class": _CLASS_GAIN * head.class_count / 80 * classes,
        "objectness": height * width / 640**2 * objectness,
    }
