"""A review as it was last applied, so that applying it again costs no more than what has changed since."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely

from backend.geometry.types import Floats
from backend.results.layers import JUDGED, ResultLayers
from backend.results.record import CANDIDATES, CHECKED, DETECTIONS, REVIEW

_MOST_CHANGES = 1000
"""For more rows than this, it is quicker to go through the whole review."""


@dataclass(frozen=True)
class Snapshot:
    """The stored rows that applying a review reads. It leaves out the objects that nobody has judged."""

    basis: tuple[Any, ...]
    """The run, the layers' structure, and the judged objects."""
    marks: dict[str, list[tuple[Any, ...]]]
    """The rows of `review` and of `checked`."""

    @classmethod
    def of(cls, file: ResultLayers) -> Self:
        judged = [file.table(layer).stored(JUDGED) for layer in (DETECTIONS, CANDIDATES) if file.has(layer)]
        basis = (file.path, file.record.date, file.record.spacing, file.package.schema_version, judged)
        return cls(
            basis, {layer: file.table(layer).stored() for layer in (REVIEW, CHECKED) if file.has(layer)}
        )

    def changes(self, file: ResultLayers) -> Floats | None:
        """The bounds (N, 4) of each row of `review` and `checked` that has changed since, then and now.

        None if anything else has changed, or too much.
        """
        now = self.of(file)
        if now.basis != self.basis:
            return None
        changed = {
            layer: list(set(rows) ^ set(self.marks[layer]))
            for layer, rows in now.marks.items()
            if rows != self.marks[layer]
        }
        if sum(map(len, changed.values())) > _MOST_CHANGES:
            return None
        bounds = [shapely.bounds(file.table(layer).shapes_of(rows)) for layer, rows in changed.items()]
        found = np.vstack([np.empty((0, 4)), *bounds])
        return found[~np.isnan(found).any(axis=1)]
