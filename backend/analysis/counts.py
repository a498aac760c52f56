"""What a count finds, as Python values, as JSON and as the columns of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from backend.analysis.outputs import whole_numbers
from backend.analysis.totals import SampleState
from backend.analysis.zones import Columns, free_name

Basis = Literal["model's raw count", "estimate", "fully checked", "not searched", "features of the layer"]
"""What the best figure for an area rests on."""


@dataclass(frozen=True)
class Count:
    """Objects of one class, or of all, in one area."""

    objects: int | None
    """Those on the map. None where there are none because nothing was searched."""
    total: int | None = None
    """The estimate of how many there really are. None until enough of the sample is checked."""
    low: int | None = None
    high: int | None = None
    """With `low`, the estimate's 95% interval."""
    per_ha: float | None = None
    """Objects on the map for each searched hectare."""
    cover_m2: float | None = None
    """The total area of the objects on the map, if they are outlines and have a CRS."""

    def describe(self) -> str:
        """Such as "2,140 (1,930 to 2,350)", or the objects on the map where there is no estimate."""
        if self.total is None:
            return "" if self.objects is None else f"{self.objects:,}"
        return f"{self.total:,}" + (f" ({self.low:,} to {self.high:,})" if self.low != self.high else "")


@dataclass(frozen=True, kw_only=True)
class AreaCount(Count):
    """All the objects in one zone, or in the whole result."""

    name: str
    basis: Basis
    classes: dict[str, Count]
    area_ha: float | None
    searched_ha: float | None
    searched_share: float | None
    checked_share: float | None
    """Of the searched part."""
    cells: int
    """The checked cells of the random sample that lie in the area."""


@dataclass(frozen=True, kw_only=True)
class CountResult(AreaCount):
    """The whole result, and its zones."""

    zones: list[AreaCount] = field(default_factory=list)
    sample: SampleState = field(default_factory=SampleState)
    is_corrected: bool = False
    """Whether a review has changed or confirmed the objects on the map."""
    added_cells: int = 0
    """By this run."""


def columns_of(areas: Sequence[AreaCount]) -> Columns:
    """The fields that a zone table adds, which docs/counting.md lists."""

    def numbers(items: Sequence[Any], name: str) -> Any:
        return np.array([getattr(item, name) for item in items], np.float64)

    groups: dict[str, Sequence[Count]] = {"all": areas}
    for name in areas[0].classes:
        groups[free_name(re.sub(r"\W+", "_", name).strip("_"), groups)] = [a.classes[name] for a in areas]
    columns = {"area_ha": numbers(areas, "area_ha")}
    for word, counts in groups.items():
        columns[f"n_{word}"] = whole_numbers(numbers(counts, "objects"))
        columns[f"per_ha_{word}"] = numbers(counts, "per_ha")
        if any(area.cover_m2 is not None for area in areas):
            columns[f"m2_{word}"] = numbers(counts, "cover_m2")
    columns |= {name: numbers(areas, name) for name in ("searched_ha", "searched_share", "checked_share")}
    columns["basis"] = np.array([area.basis for area in areas], object)
    columns["cells"] = whole_numbers(numbers(areas, "cells"))
    for word, counts in groups.items():
        columns |= {f"{end}_{word}": whole_numbers(numbers(counts, end)) for end in ("total", "low", "high")}
    return columns
