"""Sightings: what single tiles reported, each with the ground that its tile could see."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from backend.geometry.objects import Bools, Floats, Ints, Objects


@dataclass(frozen=True)
class Sightings:
    """N objects in `view_px`, and for each of them facts about its tile."""

    objects: Objects
    tiles: Ints
    """The tile's number."""
    windows: Floats
    """(N, 4): the ground that the tile saw. A side on the image's own border is at infinity."""
    cores: Floats
    """(N, 4): the ground that no other tile saw from further inside."""

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def followed_by(self, other: "Sightings") -> "Sightings":
        return Sightings(
            Objects.concatenate([self.objects, other.objects]),
            np.concatenate([self.tiles, other.tiles]),
            np.concatenate([self.windows, other.windows]),
            np.concatenate([self.cores, other.cores]),
        )

    def margins(self) -> Floats:
        """How far each object is from the nearest inner edge of its tile."""
        return depth_inside(self.objects.bounds(), self.windows)

    def centred_in_core(self, slack: float) -> Bools:
        return depth_inside(np.tile(self.objects.centres, 2), self.cores) >= -slack


def depth_inside(bounds: Floats, frames: Floats) -> Floats:
    """Row by row, the least distance from a box to the sides of a frame; negative where it sticks out."""
    return np.hstack([bounds[:, :2] - frames[:, :2], frames[:, 2:] - bounds[:, 2:]]).min(axis=1)
