"""Sightings, which are what single tiles reported, and which of them are one object."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from backend.geometry.objects import Objects
from backend.geometry.overlap import intersect_bounds, overlapping_pairs
from backend.geometry.types import Bools, Floats, Ints

if TYPE_CHECKING:
    from backend.geometry.kinds import Geometry

LEAST_AGREEMENT = 0.3
"""Low, because links are one to one: a weak link is made only where neither side has a better partner."""
_LEAST_AGREEMENT_ACROSS_CLASSES = 0.7
"""Two tiles may give one object different classes, which must not count it twice."""


@dataclass(frozen=True)
class Sightings:
    """N objects in `view_px`, and for each of them facts about its tile."""

    objects: Objects
    tiles: Ints
    """The tile's number."""
    windows: Floats
    """(N, 4): the area that the tile saw. A side on the image's own border is at infinity."""
    cores: Floats
    """(N, 4): the area that no other tile saw from further inside."""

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


def new_pairs(seen: Sightings, first_new: int, reach: float = 0.0) -> tuple[Ints, Ints]:
    """Pairs from two tiles whose bounds come within `reach`, one of them at or after the row `first_new`."""
    i, j = overlapping_pairs(seen.objects[first_new:], seen.objects, reach)
    i = i + first_new
    apart = (j < i) & (seen.tiles[i] != seen.tiles[j])
    return i[apart], j[apart]


def find_links(
    seen: Sightings, first_new: int, geometry: "Geometry", spacing_px: float, tolerance_px: float
) -> tuple[Ints, Ints]:
    """Likely pairs (i, j), strongest first, of which at least one is at or after the row `first_new`."""
    i, j = new_pairs(seen, first_new, spacing_px)
    a, b = seen[i], seen[j]
    common = intersect_bounds(a.windows, b.windows)
    agreement = geometry.seam_agreement(a.objects, b.objects, common, spacing_px)
    same_class = a.objects.classes == b.objects.classes
    one_is_whole = np.maximum(a.margins(), b.margins()) > tolerance_px
    likely = np.where(
        same_class,
        agreement > LEAST_AGREEMENT,
        one_is_whole & (agreement >= _LEAST_AGREEMENT_ACROSS_CLASSES),
    )
    # Any two boxes that fill the shared area agree there, so such links wait for all that say more.
    detail = np.maximum(_shortfall(a, b), _shortfall(b, a))
    order = np.lexsort((j, i, -detail, -agreement.round(9), detail <= tolerance_px, ~same_class))
    order = order[likely[order]]
    return i[order], j[order]


def _shortfall(own: Sightings, other: Sightings) -> Floats:
    """How far a box falls short of filling the area that both tiles saw."""
    return -depth_inside(intersect_bounds(own.windows, other.windows), own.objects.bounds())


def join_groups(
    groups: Ints,
    tiles: Ints,
    links: tuple[Ints, Ints],
    can_be_one: Callable[[int, int], bool] = lambda i, j: False,
) -> Ints:
    """Apply links between tiles in order, and return each sighting's new group, named by one member's row.

    A group takes no two sightings from one tile, unless they `can_be_one`: that tile saw them side by side,
    so they are two objects.
    """
    # Most links join two sightings that have no other link and no group yet, which needs no order.
    first, second = links
    is_lone = (np.bincount(groups)[groups] == 1) & (
        np.bincount(np.append(*links), minlength=len(groups)) == 1
    )
    is_simple = is_lone[first] & is_lone[second]
    groups = groups.copy()
    groups[second[is_simple]] = first[is_simple]
    first, second = first[~is_simple], second[~is_simple]

    linked = np.flatnonzero(np.isin(groups, groups[np.append(first, second)]))
    parent = groups.tolist()
    members: dict[int, dict[int, list[int]]] = {}
    for row, tile in zip(linked.tolist(), tiles[linked].tolist(), strict=True):
        members.setdefault(parent[row], {}).setdefault(tile, []).append(row)

    def root(row: int) -> int:
        while parent[row] != row:
            row = parent[row]
        return row

    for i, j in zip(first.tolist(), second.tolist(), strict=True):
        large, small = root(i), root(j)
        if len(members[large]) < len(members[small]):
            large, small = small, large
        by_tile = members[large]
        if large != small and all(
            can_be_one(a, b)
            for tile, rows in members[small].items()
            for a in by_tile.get(tile, ())
            for b in rows
        ):
            parent[small] = large
            for tile, rows in members.pop(small).items():
                by_tile.setdefault(tile, []).extend(rows)
    groups[linked] = [root(row) for row in linked.tolist()]
    return groups
