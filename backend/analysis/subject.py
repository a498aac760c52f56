"""What a count is a count of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import shapely
from pyproj import CRS

from backend.analysis.inventory import Inventory
from backend.analysis.totals import Evidence
from backend.results.record import Record


@dataclass(frozen=True)
class Subject:
    """The objects of a result file or of any layer, each with its length in metres as its value."""

    path: Path
    objects: Inventory
    crs: CRS | None
    evidence: Evidence | None = None
    """None where it is not known what was searched."""
    record: Record | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    """The layers of the result file that the objects came from, each with the SQL condition on its rows."""
    is_corrected: bool = False
    rejected: Sequence[int] = ()
    """The rows of any other layer that were left out, since a review rejected them."""

    @cached_property
    def extent(self) -> shapely.Geometry:
        """The searched area or, failing that, the objects' bounds."""
        if self.evidence:
            return self.evidence.coverage.searched
        xy = self.objects.xy
        return shapely.box(*xy.min(axis=0), *xy.max(axis=0)) if len(xy) else shapely.Polygon()
