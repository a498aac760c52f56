"""What polygons show within horizontal frames, found many times faster than by cutting them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from backend.geometry.rings import Rings
from backend.geometry.types import Bools, Floats, Shapes


@dataclass(frozen=True)
class Framed:
    """For each polygon, its area within its frame, and whether that may be in several parts."""

    areas: Floats
    may_have_parts: Bools

    @classmethod
    def of(cls, shapes: Shapes, frames: Floats) -> Self:
        """`frames` are (N, 4) bounds, whose sides may be at infinity.

        Clamping a ring into a frame leaves a closed path whose area is the one inside. The path bends only
        where an edge crosses one of the frame's four lines.
        """
        bounds, areas = shapely.bounds(shapes), shapely.area(shapes)
        may_have_parts = shapely.get_num_geometries(shapes) > 1
        cut = np.flatnonzero(((bounds[:, :2] < frames[:, :2]) | (bounds[:, 2:] > frames[:, 2:])).any(axis=1))
        rings = Rings.of(shapes[cut])
        owner = rings.owner[rings.ring]
        origin = bounds[cut, :2][owner].T
        low, high = frames[cut, :2][owner].T - origin, frames[cut, 2:][owner].T - origin
        start = np.array([rings.points.real, rings.points.imag]) - origin
        step = np.array([rings.steps.real, rings.steps.imag])
        run = np.where(step == 0, 1e-30, step)
        enters, leaves = np.sort([(low - start) / run, (high - start) / run], axis=0)
        bends = np.sort(
            np.vstack([np.zeros(len(owner)), *enters, *leaves, np.ones(len(owner))]).clip(0, 1), axis=0
        )
        x, y = (start[:, None] + bends * step[:, None]).clip(low[:, None], high[:, None])
        areas[cut] = np.bincount(owner, ((x[1:] + x[:-1]) * np.diff(y, axis=0)).sum(axis=0) / 2, len(cut))
        is_outside = ((start < low) | (start > high)).any(axis=0)
        comes_in = is_outside & (enters.max(axis=0).clip(min=0) <= leaves.min(axis=0).clip(max=1))
        may_have_parts[cut] |= np.bincount(owner, comes_in, len(cut)) > 1
        return cls(areas.clip(min=0), may_have_parts)
