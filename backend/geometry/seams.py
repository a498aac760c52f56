"""Merging the objects of overlapping tiles into one set, by what each tile could see.

1. A sighting is *cut* if it comes within a small tolerance of an inner edge of its tile.
2. Sightings from different tiles are linked, one to one, where they agree on the area that both saw.
3. A linked group becomes its best whole sighting or, if all are cut, their union.
4. A group of cut sightings that all lie outside their tiles' cores is dropped: the tiles that had a better
   view of that place found nothing there.

One tile can see a concave outline as several pieces. `seam_parts` links those after step 2.

Tiles arrive a row at a time, and only groups that the next row can still reach are kept in memory.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.seam_links import Sightings, depth_inside, find_links, join_groups
from backend.geometry.seam_parts import join_parts, lacks_a_part
from backend.geometry.types import Floats, Ints

Held = tuple[Objects, NDArray[Any]]
"""All that a step of merging carries from one row of tiles to the next: objects, and numbers about them."""


class _Axis:
    """The columns or the rows of a grid. Each array is (N, 2), with infinity at the image's border."""

    def __init__(self, spans: Floats) -> None:
        starts, ends = spans[1:, 0], spans[:-1, 1]
        middles = (starts + ends) / 2
        self.windows, self.cores, self.unshared = (
            np.column_stack([np.append(-np.inf, low), np.append(high, np.inf)])
            for low, high in ((starts, ends), (middles, middles), (ends, starts))
        )


def _frames(columns: Floats, row: Floats) -> Floats:
    """(N, 4) boxes from N horizontal spans and one vertical span."""
    top, bottom = np.broadcast_to(row, columns.shape).T
    return np.column_stack([columns[:, 0], top, columns[:, 1], bottom])


class SeamMerger:
    """`spans` holds where the grid's columns and rows start and end. Points pair up within `spacing_px`."""

    def __init__(
        self, spans: tuple[Floats, Floats], overlap_px: int, geometry: Geometry, spacing_px: float = 0.0
    ) -> None:
        self._columns, self._rows = map(_Axis, spans)
        self._overlap_px, self._geometry, self._spacing_px = overlap_px, geometry, spacing_px
        self._waiting = Sightings(Objects.empty(), np.empty(0, np.int64), np.empty((0, 4)), np.empty((0, 4)))
        self._groups = np.empty(0, np.int64)

    def held(self) -> Held:
        return self._waiting.objects, np.stack([self._waiting.tiles, self._groups])

    def add(self, row: int, tiles: Sequence[tuple[int, Objects]]) -> tuple[Objects, float]:
        """Take the grid's next row: the (column, objects in `view_px`) of its tiles that found something.

        Returns the objects that are now complete, and a y that all later outlines lie beyond. After the last
        row, that is infinite.
        """
        columns, rows, waiting = self._columns, self._rows, self._waiting
        if not tiles and not len(waiting):
            return Objects.empty(), float(rows.unshared[row, 1])
        geometry, spacing_px = self._geometry, self._spacing_px
        tolerance = geometry.seam_tolerance(self._overlap_px)
        objects = Objects.concatenate(found for _, found in tiles)
        column = np.repeat([column for column, _ in tiles], [len(found) for _, found in tiles]).astype(
            np.int64
        )
        unshared = _frames(columns.unshared[column], rows.unshared[row])
        inland = depth_inside(objects.bounds(), unshared) > spacing_px
        column = column[~inland]
        seen = waiting.followed_by(
            Sightings(
                objects[~inland],
                row * len(columns.windows) + column,
                _frames(columns.windows[column], rows.windows[row]),
                _frames(columns.cores[column], rows.cores[row]),
            )
        )
        links = find_links(seen, len(waiting), geometry, spacing_px, tolerance)
        groups = join_groups(np.append(self._groups, np.arange(len(waiting), len(seen))), seen.tiles, links)
        if geometry.has_outline:
            groups = join_parts(seen, groups, links, len(waiting), tolerance)

        reaches_next_row = seen.objects.bounds()[:, 3] + spacing_px >= rows.unshared[row, 1]
        still_open = np.isin(groups, groups[reaches_next_row])
        settled = _resolve(seen[~still_open], groups[~still_open], geometry, tolerance, self._overlap_px)
        _, first_rows, members = np.unique(groups[still_open], return_index=True, return_inverse=True)
        self._waiting, self._groups = seen[still_open], first_rows[members]
        frontier = self._waiting.objects.bounds()[:, 1].min(initial=rows.unshared[row, 1])
        return Objects.concatenate([objects[inland], settled]), float(frontier)


def _resolve(seen: Sightings, groups: Ints, geometry: Geometry, tolerance: float, overlap_px: int) -> Objects:
    """One object, or none, for each group."""
    if not len(seen):
        return Objects.empty()
    margins = seen.margins()
    whole = margins > tolerance
    if geometry.has_outline:
        whole &= ~lacks_a_part(seen, groups)
    # A tile sees an object better the further it is from the tile's edge.
    trust = np.where(whole, margins.clip(max=overlap_px), 0.0)
    order = np.lexsort((-seen.objects.scores, -trust * seen.objects.scores, groups))
    seen, whole, trust = seen[order], whole[order], trust[order]
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    ends = np.append(starts[1:], len(seen))

    merged = seen.objects[starts]
    # The mean over the whole sightings. Their maximum would lift more objects over a threshold where tiles
    # overlap, and so make a count depend on the grid.
    offsets = seen.objects.scores - np.repeat(merged.scores, ends - starts)
    merged.scores[:] += np.add.reduceat(trust * offsets, starts) / np.add.reduceat(trust, starts).clip(min=1)
    kept = whole[starts] | np.logical_or.reduceat(seen.centred_in_core(tolerance), starts)
    pieced = kept & ~whole[starts] & (ends - starts > 1)
    if pieced.any():
        counts = ends - starts
        pieces = seen[np.repeat(pieced, counts)]
        firsts = np.cumsum(counts[pieced]) - counts[pieced]
        joined = geometry.join(pieces.objects, pieces.windows, firsts)
        merged.xywha[pieced] = joined.xywha
        if merged.outlines is not None and joined.outlines is not None:
            merged.outlines[pieced] = joined.outlines
    return merged[kept]
