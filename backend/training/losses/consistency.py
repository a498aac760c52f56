"""A loss for scores that change when the image moves by a few pixels. It needs no labels.

Such changes make objects near the threshold come and go with the tile grid. An object may pass from one cell
or level to the next as it moves, so each score is compared with the highest of those around its new place.
"""

import torch
from torch import Tensor
from torch.nn import functional

from backend.networks.anchor_head import AnchorHead
from backend.networks.architecture import STRIDES
from backend.networks.dense_head import DenseHead

_CELL_PX = STRIDES[0]
_BORDER_CELLS = 2
"""Next to an edge the two images show different things."""


def with_shifted_copies(images: Tensor, shift_px: tuple[int, int]) -> Tensor:
    """The images, and then the first half of them again, moved right and down by `shift_px`.

    Other images fill the gap, since the rest of a tile also changes with the grid, and attention sees it all.
    """
    (dx, dy), (height, width), count = shift_px, images.shape[2:], (len(images) + 1) // 2
    copies = images[-count:].clone()
    copies[..., dy:, dx:] = images[:count, :, : height - dy, : width - dx]
    return torch.cat([images, copies])


def _score_map(head: DenseHead | AnchorHead, maps: list[Tensor]) -> Tensor:
    """(batch, 1, H, W) on the finest level: the highest score of any class, anchor and level."""
    sizes = [level.shape[2:] for level in maps[: len(STRIDES)]]
    counts = [size.numel() for size in sizes]
    scores = head.decode(maps)[:, 4 : 4 + head.class_count].amax(1).unflatten(1, (sum(counts), -1)).amax(2)
    levels = (part.reshape(-1, 1, *size) for part, size in zip(scores.split(counts, 1), sizes, strict=True))
    return torch.stack([functional.interpolate(level, sizes[0]) for level in levels]).amax(0)


def consistency_loss(
    head: DenseHead | AnchorHead, maps: list[Tensor], count: int, shift_px: tuple[int, int]
) -> Tensor:
    """The share of the score at the peaks that the other image lacks.

    Args:
        head: The network's head.
        maps: Its output for `with_shifted_copies`.
        count: How many of those images are not copies.
        shift_px: The copies' shift.
    """
    scores = _score_map(head, maps)
    around = functional.max_pool2d(scores, 3, 1, 1)
    (height, width), (dx, dy) = scores.shape[2:], (round(shift / _CELL_PX) for shift in shift_px)
    edge = _BORDER_CELLS

    def pair(values: Tensor) -> Tensor:
        first = values[: len(scores) - count, :, edge : height - edge - dy, edge : width - edge - dx]
        return torch.stack([first, values[count:, :, edge + dy : height - edge, edge + dx : width - edge]])

    scores, around = pair(scores), pair(around)
    # Faint peaks are many, and lie far under any threshold.
    weights = (scores * (scores == around)).detach()
    lacking = (scores - around.flip(0)).relu()
    return (weights * lacking).sum() / (weights**2).sum().clamp(min=1)
