"""Generated scenes for `benchmarks.gpu`, and the scoring of boxes on them. Needs no GIS library."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert, box_iou

from backend.training.data.batch import LATTICE_PX, Batch

CLASSES = 2
_SPACING_PX = 42
_SIZES_PX = (14, 30)


class Found(NamedTuple):
    """The objects of one scene, with boxes as x1, y1, x2, y2."""

    boxes: Tensor
    classes: Tensor
    scores: Tensor


def _scene(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rectangles and ellipses on a noisy background. Colours are random, so the shape tells the class."""
    image = rng.uniform(20, 90, (3, 1, 1)) + rng.uniform(-20, 20, (side, side))
    count = side // _SPACING_PX
    cells = np.argwhere(rng.random((count, count)) < 0.6)
    sizes = rng.integers(*_SIZES_PX, (len(cells), 2))
    corners = cells * _SPACING_PX + rng.integers(1, _SPACING_PX - sizes)
    classes = rng.integers(CLASSES, size=len(cells))
    for (x, y), (w, h), is_round in zip(corners, sizes, classes, strict=True):
        u, v = ((2 * np.arange(length) + 1) / length - 1 for length in (w, h))
        inside = (u**2 + v[:, None] ** 2 <= 1) | (not is_round)
        image[:, y : y + h, x : x + w][:, inside] = rng.uniform(130, 255, (3, 1))
    return image.astype(np.uint8), np.column_stack([corners + sizes / 2, sizes, 0 * classes, classes])


def make_batch(seed: int, size: int, side: int) -> Batch:
    """`size` scenes of `side` px, wholly labelled."""
    rng = np.random.default_rng(seed)
    images, objects = zip(*(_scene(side, rng) for _ in range(size)), strict=True)
    labelled = torch.ones(size, side // LATTICE_PX, side // LATTICE_PX, dtype=torch.bool)
    return Batch.of(torch.from_numpy(np.stack(images)), objects, labelled)


def labels_of(batch: Batch) -> list[Found]:
    """The true objects of each scene."""
    scenes = (rows[present] for rows, present in zip(batch.objects, batch.present, strict=True))
    return [
        Found(box_convert(s[:, :4], "cxcywh", "xyxy"), s[:, 5].long(), torch.ones(len(s))) for s in scenes
    ]


def decode(table: np.ndarray, min_score: float) -> Found:
    """An engine's output for one tile to its objects, after non-maximum suppression."""
    rows = torch.tensor(table).T
    scores, classes = rows[:, 4:].max(1)
    likely = scores >= min_score
    found = Found(box_convert(rows[likely, :4], "cxcywh", "xyxy"), classes[likely], scores[likely])
    kept = batched_nms(found.boxes, found.scores, torch.zeros_like(found.classes), 0.4)
    return Found(*(column[kept] for column in found))


def f1_score(found: list[Found], true: list[Found], min_iou: float) -> float:
    """True objects never touch, so above an IoU of 0.5 no box can match two of them."""
    hits = sum(
        int(((box_iou(a.boxes, b.boxes) > min_iou) & (a.classes[:, None] == b.classes)).any(0).sum())
        for a, b in zip(found, true, strict=True)
    )
    return 2 * hits / max(sum(len(scene.boxes) for scene in (*found, *true)), 1)
