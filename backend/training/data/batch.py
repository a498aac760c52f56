"""What the loop learns from."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

LATTICE_PX = 4
"""The spacing of `Batch.labelled`. The centre of every cell, at every level, is one of its points."""


@dataclass(frozen=True)
class Batch:
    """Crops with their objects, and the parts of them that are labelled."""

    images: Tensor
    """uint8 (batch, bands, H, W)."""
    objects: list[Tensor]
    """For each image, float32 (M, 6): cx, cy, w, h, angle and class, in the image's pixels."""
    labelled: Tensor
    """bool (batch, H / LATTICE_PX, W / LATTICE_PX): whether (x, y) = (4 j, 4 i) adds to the loss."""
    class_weights: Tensor | None = None
    """By class index: how much an object counts in the loss."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.images[rows], self.objects[rows], self.labelled[rows], self.class_weights)

    def to(self, device: torch.device) -> Self:
        """Return the same batch on another device."""
        weights = None if self.class_weights is None else self.class_weights.to(device)
        return type(self)(
            self.images.to(device), [o.to(device) for o in self.objects], self.labelled.to(device), weights
        )

    def labelled_at(self, centres: Tensor) -> Tensor:
        """Return which of the cell centres (N, 2) are labelled in each image, as bool (batch, N)."""
        x, y = (centres / LATTICE_PX).long().unbind(1)
        return self.labelled[:, y, x]
