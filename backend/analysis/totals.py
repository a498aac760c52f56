"""Totals for any areas and every class, from the checked areas and the random sample of a result file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from backend.analysis.estimator import (
    MIN_CELLS_OF_A_ROUND,
    Interval,
    Sample,
    clump_size,
    combine,
    estimate,
)
from backend.analysis.inventory import Inventory
from backend.analysis.sampling import Coverage, Round, read_rounds
from backend.analysis.shapes import cut
from backend.geometry.types import Shapes
from backend.results.layers import ResultLayers
from backend.results.record import DETECTIONS


@dataclass(frozen=True)
class SampleState:
    """How far the user has come with the cells that count towards the total."""

    drawn: int = 0
    checked: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Evidence:
    """All that an estimate rests on. It grows with the review, and needs no pass over the detections."""

    coverage: Coverage
    known: Inventory
    """The objects in the checked area."""
    rounds: Sequence[Round]

    @classmethod
    def read(cls, file: ResultLayers, class_field: str = "class") -> "Evidence":
        """From an open result."""
        coverage = Coverage.of(file)
        rows = file.read(DETECTIONS, [class_field], near=shapely.bounds(shapely.get_parts(coverage.checked)))
        known = Inventory.gather([(rows.shapes, rows.fields[class_field], np.nan)])
        return cls(coverage, known[known.points.inside(coverage.checked)], read_rounds(file, coverage))

    def without_review(self) -> "Evidence":
        """The same searched area, as if none of it had been checked."""
        searched = self.coverage.searched
        return Evidence(Coverage(searched, shapely.MultiPolygon(), searched), self.known[:0], [])

    def current_rounds(self) -> list[Round]:
        """Those that could have drawn any part of what is now unchecked."""
        return [each for each in self.rounds if each.represents(np.array([self.coverage.unchecked]))[0]]

    def state(self) -> SampleState:
        """Cells that a later run left out of the searched area do not count."""
        sums = np.zeros(3, int)
        for each in self.current_rounds():
            matters = shapely.area(cut(each.cells, self.coverage.searched)) > 0
            sums += (np.array([matters, each.checked, each.reached & ~each.checked]) & matters).sum(axis=1)
        return SampleState(*sums.tolist())

    def pending(self) -> dict[int, shapely.Polygon]:
        """The cells that are still to be checked, by their ids in `sample`, in their order of drawing."""
        rounds = self.current_rounds()
        return {int(each.ids[n]): each.cells[n] for each in rounds for n in np.flatnonzero(~each.checked)}

    def totals(self, areas: Shapes, names: Sequence[str]) -> Interval:
        """Arrays of (areas, 1 + classes), in whole objects. `areas` lie within the searched area."""
        known = self.known.renamed(names)
        least = known.tally(areas)
        found = Interval(*np.full((4, *least.shape), np.nan))._replace(cells=np.zeros(least.shape))
        if self.rounds:
            unchecked = cut(areas, self.coverage.unchecked)
            found = combine([_from_round(each, known, areas, unchecked) for each in self.rounds])
        is_exact = (self.coverage.is_checked(areas) & (shapely.area(areas) > 0))[:, None]
        # The user may since have found more objects than the sample led one to expect, and more may remain.
        low, total = np.maximum(np.floor(found.low), least), np.maximum(np.round(found.total), least)
        high = np.maximum(np.ceil(found.high + np.maximum(least - found.total, 0)), low + 1)
        total, low, high = np.where(is_exact, least, [total, low, high])
        return Interval(total, low, high, found.cells)


def _from_round(each: Round, known: Inventory, areas: Shapes, unchecked: Shapes) -> Interval:
    """What was checked before the round is exact, and the round's cells stand for all the rest.

    Areas that the user chose to check later are left out of this on purpose: the cells may have led to them.
    """
    found = np.full((4, len(areas), len(known.names) + 1), np.nan)
    found[3] = 0
    cells, checked = each.cells[each.reached], each.checked[each.reached]
    owners, touching = shapely.STRtree(cells).query(areas, "intersects")
    usable = each.represents(unchecked)
    found[3] = (np.bincount(owners, checked[touching], len(areas)) * usable)[:, None]
    expected = each.expected.renamed(known.names)
    in_frame = known.points.inside(each.frame)
    later, before = known[in_frame], known[~in_frame].tally(areas)
    for n in np.flatnonzero(found[3, :, 0] >= MIN_CELLS_OF_A_ROUND):
        rows = touching[owners == n]
        parts, frame = cut(cells[rows], areas[n]), cut(areas[n : n + 1], each.frame)
        inside = expected.points.within(frame)[1]
        columns, lines = each.grid.locate(expected.xy[inside]).T
        filled, cell_of = np.unique(columns << 32 | lines, return_inverse=True)
        by_cell = expected.tally_pairs(cell_of, inside, len(filled), expected.values).T
        sample = Sample(
            found=later.tally(parts).T,
            predicted=expected.tally(parts, expected.values).T,
            area=shapely.area(parts),
            checked=checked[rows],
            total_predicted=by_cell.sum(axis=1),
            total_area=frame[0].area + (unchecked[n] - each.frame).area,
            predicted_clump=clump_size(by_cell),
        )
        total, low, high, count = estimate(sample)
        found[:3, n], found[3, n] = np.array([total, low, high]) + before[n], count
    return Interval(*found)


def cells_to_go(checked: int, share: float, factor: float) -> int:
    """About how many more cells make the interval `factor` times narrower.

    `share` is that of the area which the `checked` cells cover.
    """
    # The variance goes with 1 / n - 1 / N, for n of N cells.
    return math.ceil(checked / ((1 - share) / factor**2 + share) - checked)
