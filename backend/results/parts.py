"""Parts of a layer: small GeoPackages that any process can make, and whose rows one process joins quickly.

Where Bandit is told to pass a statement, only our own constants and quoted names are written into it.
"""

import io
import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from backend.geometry.types import Floats
from backend.results.features import Features
from backend.results.geopackage import write_layer
from backend.results.record import CANDIDATE, CANDIDATES, DETECTED, DETECTIONS, SEARCHED
from backend.results.spatial_index import Level, SpatialIndex
from backend.results.tables import Table, quote

_STATUSES = {DETECTIONS: DETECTED, CANDIDATES: CANDIDATE}


@dataclass(frozen=True)
class Part:
    layer: str
    geopackage: bytes
    classes: Counter[str]
    """Its rows, counted by class."""
    extent: Floats
    leaves: Level


@dataclass(frozen=True)
class LayerWriter:
    """How a run's layers are stored. `vector_type` is that of its objects."""

    vector_type: str
    crs: CRS | None
    has_status: bool

    def type_of(self, layer: str) -> str:
        return "Polygon" if layer == SEARCHED else self.vector_type

    def write(self, target: Path | io.BytesIO, layer: str, features: Features, **options: Any) -> None:
        """Add a whole layer to a GeoPackage of our own."""
        fields = features.fields
        if self.has_status and layer in _STATUSES:
            fields = fields | {"status": np.full(len(features), _STATUSES[layer], object)}
        write_layer(target, layer, features.shapes, fields, self.type_of(layer), self.crs, **options)

    def part(self, layer: str, features: Features) -> Part:
        file = io.BytesIO()
        self.write(file, layer, features, layer_options={"SPATIAL_INDEX": "NO"})
        classes = Counter(features.fields["class"].tolist())
        bounds = shapely.bounds(features.shapes)
        return Part(layer, file.getvalue(), classes, _around(bounds), Level.of_rows(bounds))


def _around(bounds: Floats) -> Floats:
    """The bounds of (N, 4) bounds, of which some may be NaN."""
    return np.append(np.fmin.reduce(bounds[:, :2]), np.fmax.reduce(bounds[:, 2:]))


def append_parts(path: Path, parts: Iterable[Part]) -> Counter[str]:
    """Append parts to the empty layers of a scratch GeoPackage. Returns how many rows each layer got.

    After a failure, the file is of no use.
    """
    layers: dict[str, _GrowingLayer] = {}
    attached = path.with_name("part.gpkg")
    with closing(sqlite3.connect(path)) as db, attached.open("wb") as file:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for part in parts:
            if part.layer not in layers:
                layers[part.layer] = _GrowingLayer(db, part.layer)
                db.commit()
            file.seek(0)  # Writing over the last part is much faster than making a new file.
            file.write(part.geopackage)
            file.truncate()
            db.execute("ATTACH DATABASE ? AS part", [str(attached)])
            layers[part.layer].append(part)
            db.commit()
            db.execute("DETACH DATABASE part")
        for layer in layers.values():
            layer.finish()
        db.commit()
    attached.unlink()
    return Counter({name: layer.count for name, layer in layers.items()})


class _GrowingLayer:
    """A layer whose triggers are set aside, since they would index and count its rows one at a time."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self._name, self.count = db, name, 0
        self._extent, table = np.full(4, np.nan), Table(db, name, None, None)
        self._columns = ", ".join(map(quote, [table.geometry_column, *table.fields]))
        self._index = SpatialIndex(db, f"rtree_{name}_{table.geometry_column}")
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
        self._triggers = dict(db.execute(query, [name]))
        for trigger in self._triggers:
            db.execute(f"DROP TRIGGER {quote(trigger)}")

    def append(self, part: Part) -> None:
        """Take the rows of a part, whose file is attached."""
        layer, columns = quote(self._name), self._columns
        self._db.execute(f"INSERT INTO main.{layer} ({columns}) SELECT {columns} FROM part.{layer}")  # nosec B608
        self._extent = _around(np.stack([self._extent, part.extent]))
        self._index.add(self.count + 1, part.leaves)
        self.count += part.classes.total()

    def finish(self) -> None:
        self._index.finish()
        statement = "UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?"
        self._db.execute(statement, (self.count, self._name))
        statement = (
            "UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) = (?, ?, ?, ?) WHERE table_name = ?"
        )
        self._db.execute(statement, (*self._extent.tolist(), self._name))
        for statement in self._triggers.values():
            self._db.execute(statement)
