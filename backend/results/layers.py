"""The layers of a result file, as its record describes them. The rules that change them build on this."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.geometry.kinds import GEOMETRIES, Geometry
from backend.geometry.types import Floats, GeometryName, Shapes
from backend.results.geopackage import GeoPackage
from backend.results.map_frame import MapFrame
from backend.results.record import (
    CANDIDATES,
    CHECKED,
    DETECTIONS,
    RECORD_KEY,
    REVIEW,
    REVIEW_FIELDS,
    STATE_FIELDS,
    Record,
)
from backend.results.tables import Rows, Table

if TYPE_CHECKING:
    from backend.results.snapshot import Snapshot

JUDGED = "status IS NOT 'detected' AND status IS NOT 'candidate'"
"""The rows of `detections` and `candidates` that a review has touched. An index finds them."""
_QUICKLY_COUNTED = 10_000


def has_review_layer(package: GeoPackage) -> bool:
    """A layer that is named `review` but has no decisions is the user's own."""
    return package.has_layer(REVIEW) and package.table(REVIEW).has_field("decision")


@lru_cache(maxsize=8)
def _size_fields(geometry: GeometryName, crs: CRS | None) -> tuple[str, ...]:
    return tuple(MapFrame(GEOMETRIES[geometry], crs, 0, np.empty(0, object)).sizes(shapely.box([0], 0, 1, 1)))


class ResultLayers:
    """All shapes are in `crs`, which is that of `detections`."""

    def __init__(self, package: GeoPackage, record: Record) -> None:
        self.package, self.record = package, record
        self.path = package.path
        self.crs: CRS | None = package.crs_of(DETECTIONS if package.has_layer(DETECTIONS) else REVIEW)
        self.applied: Snapshot | None = None
        """The review as it was when it was last applied, if that is known."""

    @property
    def kind(self) -> Geometry:
        return GEOMETRIES[self.record.geometry]

    @property
    def has_areas(self) -> bool:
        """Whether the objects' areas are worth adding up: they are outlines, and have a CRS."""
        return self.kind.has_outline and self.table(DETECTIONS).has_field("area_m2")

    def note(self, **values: Any) -> None:
        """Change fields of the record, and store it."""
        self.record = self.record.model_copy(update=values)
        self.package.set_metadata(RECORD_KEY, json.dumps(self.record.model_dump(mode="json")))

    def has(self, layer: str) -> bool:
        """Whether the file has one of our layers."""
        is_ours = layer not in (REVIEW, CHECKED) or has_review_layer(self.package)
        return is_ours and self.package.has_layer(layer)

    def table(self, layer: str) -> Table:
        """One of the layers, which must exist."""
        if not self.has(layer):
            raise RSDetectorError(
                f"{self.path} has a table named {layer} or {REVIEW} that RS Detector did not make. "
                "Rename it, or use another file."
            )
        return self.package.table(layer, self.crs)

    def read(
        self,
        layer: str,
        fields: Sequence[str] = (),
        where: str = "1",
        values: Sequence[Any] = (),
        near: Floats | None = None,
        limit: int = -1,
    ) -> Rows:
        """As `Table.read`. A layer that the file lacks has no rows."""
        return (
            self.table(layer).read(fields, where, values, near, limit)
            if self.has(layer)
            else Rows.none(fields)
        )

    def area(self, layer: str, near: Floats | None = None) -> shapely.Geometry:
        """The union of the polygons of `checked` or `searched`, or of those `near` some bounds."""
        area = shapely.union_all(shapely.make_valid(self.read(layer, near=near).shapes))
        shapely.prepare(area)
        return area

    def frame(self, near: Shapes) -> MapFrame:
        """For matching and measuring these shapes and their neighbours."""
        return MapFrame(self.kind, self.crs, self.record.spacing, near)

    def users_fields(self) -> dict[str, str]:
        """The fields that the user added to `detections` or `candidates`, with their SQL types."""
        tables = [self.table(layer) for layer in (CANDIDATES, DETECTIONS) if self.has(layer)]
        ours = {*self.record.fields, *STATE_FIELDS}
        return {name: kind for table in tables for name, kind in table.fields.items() if name not in ours}

    def ensure(self, layer: str, fields: Mapping[str, str], vector_type: str = "Polygon") -> None:
        """Make a layer if its name is free, and give it those of `fields` (name: SQL type) that it lacks."""
        if layer not in self.package.kinds():
            self.package.create_layer(layer, np.empty(0, object), {}, vector_type, self.crs)
            self.package.table(layer).add_fields(fields)
        elif self.has(layer):
            self.table(layer).add_fields(fields)

    def ensure_objects(self, layer: str) -> Table:
        """`detections` or `candidates`, made if need be."""
        sizes = _size_fields(self.record.geometry, self.crs)
        usual = {"class": "TEXT", "score": "REAL", "model": "TEXT", **dict.fromkeys(sizes, "REAL")}
        self.ensure(layer, usual | STATE_FIELDS, self.kind.vector_type)
        self.package.db.execute(
            f"CREATE INDEX IF NOT EXISTS {layer}_judged ON {layer} (status) WHERE {JUDGED}"
        )
        return self.table(layer)

    def complete(self) -> None:
        """Add whatever layers and fields every result file has."""
        self.ensure_objects(DETECTIONS)
        if self.has(CANDIDATES):
            self.ensure_objects(CANDIDATES)
        self.ensure(REVIEW, REVIEW_FIELDS, self.kind.vector_type)
        if self.has(REVIEW):
            self.ensure(CHECKED, {})

    def index_classes(self) -> None:
        """Prepare a large result for being counted after every edit."""
        db, fields = self.package.db, "class, area_m2" if self.has_areas else "class"
        if db.execute("SELECT max(rowid) > ? FROM detections", [_QUICKLY_COUNTED]).fetchone()[0]:
            db.execute(f"CREATE INDEX IF NOT EXISTS detections_counted ON detections ({fields})")
