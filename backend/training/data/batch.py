"""What the loop learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from backend.networks.dense_head import enclosing_sizes, encode_shapes
from backend.training.data.candidates import LATTICE_PX, Candidates, list_candidates
from backend.training.data.padding import filled_slots, padded

__all__ = ["LATTICE_PX", "Batch"]

_NO_OBJECT = (0, 0, 1, 1, 0, 0)
"""Padding must give finite errors, since it is multiplied by 0 and not left out."""


@dataclass(frozen=True)
class Batch:
    """Crops with their objects, and the parts of them that are labelled. `Batch.of` makes one."""

    images: Tensor
    """uint8 (batch, bands, H, W)."""
    objects: Tensor
    """float32 (batch, M, 6): cx, cy, w, h, angle and class, in the image's pixels, and then padding."""
    shapes: Tensor
    """float32 (batch, M, 7): the size of each object's horizontal box, and the shape values inside it."""
    present: Tensor
    """bool (batch, M): false for padding."""
    labelled: Tensor
    """bool (batch, H / LATTICE_PX, W / LATTICE_PX): whether (x, y) = (4 j, 4 i) adds to the loss."""
    candidates: Candidates
    class_weights: Tensor | None = None
    """By class index: how much an object counts in the loss."""
    outline_samples: Tensor | None = None
    """For outlines, float32 (batch, samples, columns), as `mask_samples.sample_masks` draws them."""
    shift_px: tuple[int, int] = (0, 0)
    """How far right and down the copies are moved, in a recipe that trains for consistency."""

    @classmethod
    def of(
        cls,
        images: Tensor,
        objects: Sequence[ArrayLike],
        labelled: Tensor,
        class_weights: Tensor | None = None,
        outline_samples: Tensor | None = None,
    ) -> Self:
        """Make a batch on the CPU. `objects` has any number of rows for each image, and keeps their order."""
        rows = [np.asarray(each, np.float32).reshape(-1, 6) for each in objects]
        filled = filled_slots(np.array([len(each) for each in rows]))
        table, present = padded(np.concatenate(rows), filled, _NO_OBJECT), torch.from_numpy(filled)
        candidates = list_candidates(table, present, labelled)
        shapes = torch.cat([enclosing_sizes(table), encode_shapes(table)], 2)
        return cls(images, table, shapes, present, labelled, candidates, class_weights, outline_samples)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self.map(lambda tensor: tensor[rows]), class_weights=self.class_weights)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """Return the batch with a change made to each of its tensors."""
        tensors: dict[str, Any] = {name: change(v) for name, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, candidates=Candidates(*map(change, self.candidates)), **tensors)

    def to(self, device: torch.device) -> Self:
        """Return the same batch on another device, which copies it while the host goes on.

        MPS reads this batch's own memory, so keep this batch until the host has next waited for the device.
        """
        if device.type == "cuda":
            return self.map(lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
        return self.map(lambda tensor: tensor.to(device, non_blocking=tensor.is_contiguous()))

    def labelled_at(self, centres: Tensor) -> Tensor:
        """Return which of the cell centres (N, 2) are labelled in each image, as bool (batch, N)."""
        x, y = (centres / LATTICE_PX).long().unbind(1)
        return self.labelled[:, y, x]
