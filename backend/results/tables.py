"""The rows of one GeoPackage layer, read and written through SQLite.

Where Bandit is told to pass a statement, only our own constants and quoted names are written into it.
"""

import json
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from backend.geo.georef import reproject
from backend.geometry.polygons import as_multipolygons, without_lone_multipolygons
from backend.geometry.types import Floats, Ints, Shapes
from backend.results.blobs import plain_centres, wkb_of

_BATCH = 20_000


def quote(name: str) -> str:
    """A name as SQL writes it."""
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Rows:
    """Features that have a geometry. Each field is an array of Python values, with None for NULL."""

    ids: Ints
    shapes: Shapes
    fields: Mapping[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.ids[rows], self.shapes[rows], {name: v[rows] for name, v in self.fields.items()})

    @classmethod
    def none(cls, fields: Iterable[str]) -> "Rows":
        """What a layer that does not exist holds."""
        return cls(np.empty(0, np.int64), np.empty(0, object), {name: np.empty(0, object) for name in fields})

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """The parts must have the same fields."""
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
        return cls(np.concatenate([p.ids for p in parts]), np.concatenate([p.shapes for p in parts]), fields)

    def numbers(self, name: str) -> Floats:
        """A field as floats, with NaN for NULL."""
        return self.fields[name].astype(np.float64)


class Table:
    """A layer of features. Shapes go in and come out in `crs`, whichever CRS the layer is stored in.

    A shape of one part comes out as a Polygon, also from a layer of MultiPolygons.
    """

    def __init__(self, db: sqlite3.Connection, name: str, own_crs: CRS | None, crs: CRS | None) -> None:
        self.db, self.name = db, name
        self._own_crs, self._crs = own_crs, crs
        self._is_in_crs = own_crs is crs or own_crs == crs
        self.geometry_column, self.vector_type, self.srs_id = db.execute(
            "SELECT column_name, geometry_type_name, srs_id FROM gpkg_geometry_columns "
            "WHERE lower(table_name) = ?",
            [name],
        ).fetchone()
        self._sql, self._geom = f"main.{quote(name)}", quote(self.geometry_column)

    @property
    def fields(self) -> dict[str, str]:
        """The SQL type of each field, without the id and the geometry."""
        columns = self.db.execute(
            "SELECT name, type FROM pragma_table_info(?, 'main') WHERE NOT pk", [self.name]
        )
        return {name: kind for name, kind in columns if name != self.geometry_column}

    @property
    def is_multipart(self) -> bool:
        """Whether the layer is declared to hold MultiPolygons."""
        return bool(self.vector_type.upper() == "MULTIPOLYGON")

    @property
    def index(self) -> str | None:
        """The name of its spatial index, if it has one."""
        name = f"rtree_{self.name}_{self.geometry_column}"
        query = "SELECT 1 FROM sqlite_master WHERE lower(name) = lower(?)"
        return name if self.db.execute(query, [name]).fetchone() else None

    def has_field(self, name: str) -> bool:
        """Letter case does not count, as in SQL."""
        return name.lower() in map(str.lower, self.fields)

    def add_fields(self, fields: Mapping[str, str]) -> None:
        """Add those that are missing."""
        for name, kind in fields.items():
            if not self.has_field(name):
                self.db.execute(f"ALTER TABLE {self._sql} ADD COLUMN {quote(name)} {kind}")

    def count(self) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {self._sql}").fetchone()[0])  # nosec B608

    def read(
        self,
        fields: Sequence[str] = (),
        where: str = "1",
        values: Sequence[Any] = (),
        near: Floats | None = None,
        limit: int = -1,
    ) -> Rows:
        """The rows that meet the SQL condition `where`, in the order of their ids. A missing field is NULL.

        With `near`, (N, 4) bounds, rows that touch none of them may be left out.
        """
        condition = f"({where}) AND {self._near(near)} LIMIT {limit:d}"
        found = sorted(self._select(fields, condition, values), key=itemgetter(0))
        table, shapes = np.array(found, object).reshape(len(found), len(fields) + 2), self.shapes_of(found)
        rows = Rows(table[:, 0].astype(np.int64), shapes, dict(zip(fields, table.T[2:], strict=True)))
        return rows[~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)]

    def stored(self, where: str = "1") -> list[tuple[Any, ...]]:
        """Each row's id, geometry and fields as SQLite gives them, which is far quicker than `read`."""
        return self._select(list(self.fields), where).fetchall()

    def shapes_of(self, stored: Sequence[tuple[Any, ...]]) -> Shapes:
        """The shapes of `stored` rows, with None where there is none."""
        shapes = shapely.from_wkb(np.array([wkb_of(row[1]) for row in stored], object), on_invalid="fix")
        shapes = without_lone_multipolygons(shapes)
        if not self._is_in_crs:
            shapes = shapely.transform(shapes, lambda xy: reproject(xy, self._own_crs, self._crs))
        return shapes

    def ids(self, where: str, values: Sequence[Any]) -> Ints:
        """Those of the rows that meet an SQL condition, in order."""
        rows = self.db.execute(f"SELECT rowid FROM {self._sql} WHERE {where} ORDER BY 1", values)  # nosec B608
        return np.fromiter((row[0] for row in rows), np.int64)

    def centres(
        self, fields: Sequence[str], where: str = "1", values: Sequence[Any] = ()
    ) -> Iterator[tuple[Floats, list[NDArray[Any]]]]:
        """Batches of centroids (N, 2) with their fields, for going through a whole layer.

        It builds no shape for a point or a box, and leaves out the rows that have none.
        """
        cursor = self._select(fields, where, values)
        while rows := cursor.fetchmany(_BATCH):
            _, blobs, *columns = zip(*rows, strict=True)
            xy = plain_centres(blobs) if self._is_in_crs else np.full((len(rows), 2), np.nan)
            others = np.flatnonzero(np.isnan(xy[:, 0]))
            xy[others] = shapely.bounds(shapely.centroid(self.shapes_of([rows[n] for n in others])))[:, :2]
            kept = ~np.isnan(xy[:, 0])
            yield xy[kept], [np.array(column, object)[kept] for column in columns]

    def _select(self, fields: Sequence[str], where: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """Each row's id, geometry and these fields. A missing field is NULL."""
        present = set(map(str.lower, self.fields))
        columns = "".join(f", {quote(name) if name.lower() in present else 'NULL'}" for name in fields)
        return self.db.execute(f"SELECT rowid, {self._geom}{columns} FROM {self._sql} WHERE {where}", values)  # nosec B608

    def _near(self, bounds: Floats | None) -> str:
        if bounds is None or not self._is_in_crs or not (index := self.index):
            return "1"
        boxes = json.dumps(np.reshape(bounds, (-1, 4)).tolist(), allow_nan=False)
        x1, y1, x2, y2 = (f"json_extract(value, '$[{n}]')" for n in range(4))
        return (
            f"rowid IN (SELECT tree.id FROM json_each('{boxes}') CROSS JOIN main.{quote(index)} AS tree "  # nosec B608
            f"WHERE maxx >= {x1} AND minx <= {x2} AND maxy >= {y1} AND miny <= {y2})"
        )

    def _blob(self, shape: shapely.Geometry) -> bytes:
        shape = shapely.transform(shape, lambda xy: reproject(xy, self._crs, self._own_crs))
        (shape,) = (as_multipolygons if self.is_multipart else without_lone_multipolygons)(np.array([shape]))
        x1, y1, x2, y2 = shape.bounds
        self._grow(x1, y1, x2, y2)
        return struct.pack("<2sBBi4d", b"GP", 0, 0b11, self.srs_id, x1, x2, y1, y2) + shapely.to_wkb(shape)

    def _grow(self, *bounds: float) -> None:
        """Programs take a layer's extent from the catalogue."""
        self.db.execute(
            "UPDATE gpkg_contents SET min_x = min(ifnull(min_x, :x1), :x1), "
            "min_y = min(ifnull(min_y, :y1), :y1), max_x = max(ifnull(max_x, :x2), :x2), "
            "max_y = max(ifnull(max_y, :y2), :y2) WHERE lower(table_name) = :name",
            {**dict(zip(("x1", "y1", "x2", "y2"), bounds, strict=True)), "name": self.name},
        )

    def insert(self, shape: shapely.Geometry, values: Mapping[str, Any], row_id: int | None = None) -> int:
        """Add a row, and return its id."""
        names = "".join(f", {quote(name)}" for name in values)
        marks = ", ?" * len(values)
        statement = f"INSERT INTO {self._sql} (rowid, {self._geom}{names}) VALUES (?, ?{marks})"  # nosec B608
        return int(self.db.execute(statement, [row_id, self._blob(shape), *values.values()]).lastrowid or 0)

    def update(self, row_id: int, values: Mapping[str, Any], shape: shapely.Geometry | None = None) -> None:
        """Change some of a row's fields and, if one is given, its shape."""
        values = {**values, **({} if shape is None else {self.geometry_column: self._blob(shape)})}
        if values:
            settings = ", ".join(f"{quote(name)} = ?" for name in values)
            statement = f"UPDATE {self._sql} SET {settings} WHERE rowid = ?"  # nosec B608
            self.db.execute(statement, [*values.values(), int(row_id)])

    def set_field(self, name: str, value: Any, where: str = "1") -> None:
        """Give a field one value in all the rows that meet an SQL condition."""
        self.db.execute(f"UPDATE {self._sql} SET {quote(name)} = ? WHERE {where}", [value])  # nosec B608

    def delete(self, row_id: int) -> None:
        self.db.execute(f"DELETE FROM {self._sql} WHERE rowid = ?", [int(row_id)])  # nosec B608

    def move(self, target: "Table", where: str, values: Sequence[Any], changes: Mapping[str, Any]) -> int:
        """Move rows to a layer in the same CRS, with all their fields but for the `changes`.

        They keep their order, and get consecutive ids. This returns the last of those.
        """
        rows = f"FROM {self._sql} WHERE {where}"
        if not self.db.execute(f"SELECT 1 {rows} LIMIT 1", values).fetchone():
            return 0
        query = "SELECT min_x, min_y, max_x, max_y FROM gpkg_contents WHERE lower(table_name) = ?"
        target._grow(*self.db.execute(query, [self.name]).fetchone())
        target.add_fields(self.fields)
        geometry = (
            self._geom if target.srs_id == self.srs_id else f"with_srs({self._geom}, {target.srs_id:d})"
        )
        kept = [quote(name) for name in self.fields if name not in changes]
        names = ", ".join([target._geom, *kept, *map(quote, changes)])
        selection = ", ".join([geometry, *kept, *"?" * len(changes)])
        statement = f"INSERT INTO {target._sql} ({names}) SELECT {selection} {rows} ORDER BY rowid"  # nosec B608
        last_id = self.db.execute(statement, [*changes.values(), *values]).lastrowid
        self.db.execute(f"DELETE {rows}", values)
        return int(last_id or 0)
