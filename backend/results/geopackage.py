"""A GeoPackage that QGIS may hold open, changed in one SQLite transaction.

GDAL replaces a layer by deleting it and then writing the new one, so a crash in between loses both. Here GDAL
writes new layers to a scratch file, from which they are copied, and nothing else is touched.
Where Bandit is told to pass a statement, only our own constants and quoted names are written into it.
"""

import io
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405 (these only write)

import numpy as np
import pyogrio
import shapely
from defusedxml.ElementTree import fromstring
from numpy.typing import NDArray
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.files import is_on_network_share, write_failure
from backend.geo.georef import parse_crs
from backend.geo.vectors import pyogrio_path
from backend.geometry.polygons import as_multipolygons
from backend.geometry.types import Shapes
from backend.results.blobs import add_spatial_functions
from backend.results.tables import Table, quote

CREATION: dict[str, Any] = {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}}
"""For pyogrio. QGIS 3.22 warns about GeoPackage versions after 1.3."""
_LOCK_WAIT_S = 20
_READER_WAIT_MS = 200
_CATALOGUES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")
_OTHER_MENTIONS = ("gpkg_data_columns", "gpkg_metadata_reference")
_SRS_TABLE = "gpkg_spatial_ref_sys"
_WKT2 = "definition_12_063"
"""An extension's column, for a CRS that the older WKT cannot express."""
_GDAL_METADATA = (
    "SELECT id, metadata FROM gpkg_metadata JOIN gpkg_metadata_reference ON id = md_file_id "
    "WHERE md_standard_uri = 'http://gdal.org' AND reference_scope = 'geopackage'"
)


def to_wkb_as(shapes: Shapes, vector_type: str) -> NDArray[Any]:
    """The shapes as a layer of this type stores them."""
    return shapely.to_wkb(as_multipolygons(shapes) if vector_type == "MultiPolygon" else shapes)


def write_layer(
    path: Path | io.BytesIO,
    layer: str,
    shapes: Shapes,
    fields: Mapping[str, NDArray[Any]],
    vector_type: str,
    crs: CRS | None,
    **options: Any,
) -> None:
    """Write a layer with GDAL, into a GeoPackage that no other program has open. A masked value is NULL."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            path if isinstance(path, io.BytesIO) else pyogrio_path(path),
            to_wkb_as(shapes, vector_type),
            [np.ma.getdata(values) for values in fields.values()],
            list(fields),
            [np.ma.getmaskarray(values) if np.ma.is_masked(values) else None for values in fields.values()],
            layer=layer,
            geometry_type=vector_type,
            crs=crs.to_wkt() if crs else None,
            **CREATION,
            **options,
        )


@contextmanager
def open_geopackage(
    path: Path, write: bool = False, large: bool = False, name: Path | None = None
) -> Iterator["GeoPackage"]:
    """One transaction: all of it is on the disk when the block ends, or none.

    A `large` one uses a write-ahead log, since a killed writer's rollback journal would lock out
    read-only programs until the next write. On a network share, where that log is not safe, it uses the
    rollback journal. Messages call a scratch file by the `name` that it stands for.
    """
    if not path.is_file():
        raise RSDetectorError(f"{path} does not exist. Check the path.")
    large = large and not is_on_network_share(path)
    try:
        with (
            ExitStack() as scratch,
            closing(sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None)) as db,
        ):
            add_spatial_functions(db)
            was_logged = db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'gpkg_contents'").fetchone():
                raise sqlite3.DatabaseError("it has no table gpkg_contents")
            if large:
                db.execute("PRAGMA journal_mode = WAL")
            try:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield GeoPackage(name or path, db, scratch)
                db.execute("COMMIT")
                if (
                    db.total_changes
                ):  # While QGIS holds the file open, a copy of it would lack what is in the log.
                    db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}")
                    db.execute("PRAGMA main.wal_checkpoint(FULL)")
            finally:
                db.rollback()
                if large and not was_logged:
                    with suppress(sqlite3.OperationalError):  # A reader has it open. Either mode is valid.
                        db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}")
                        db.execute("PRAGMA main.journal_mode = DELETE")
    except (sqlite3.OperationalError, sqlite3.IntegrityError) as error:
        raise write_failure(name or path, error) from error
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        raise RSDetectorError(
            f"{name or path} cannot be read as a GeoPackage ({error}). Move it away, or choose another file."
        ) from error


class GeoPackage:
    """An open transaction. Get one from `open_geopackage`. Layers go by their lower-case names."""

    def __init__(self, path: Path, db: sqlite3.Connection, scratch: ExitStack) -> None:
        self.path, self.db = path, db
        self._scratch = scratch
        self._attached = 0
        self._first_version = self.schema_version

    @property
    def schema_version(self) -> int:
        """A number that changes whenever a table, a field or an index is added or removed."""
        return int(self.db.execute("PRAGMA schema_version").fetchone()[0])

    def changes(self) -> dict[str, bool]:
        """What a program that shows the file must read again: its rows, or its layers and fields too."""
        is_restructured = self.schema_version != self._first_version
        return {"rows_changed": self.db.total_changes > 0, "fields_changed": is_restructured}

    def discard_changes(self) -> None:
        """Undo all that the transaction has done."""
        self.db.execute("ROLLBACK")
        self.db.execute("BEGIN")

    def kinds(self) -> dict[str, str]:
        """Each table's name, and what it holds: "features", "tiles", "attributes" or "other"."""
        kinds = dict(self.db.execute("SELECT lower(name), 'other' FROM sqlite_master"))
        return kinds | dict(self.db.execute("SELECT lower(table_name), data_type FROM gpkg_contents"))

    def has_layer(self, name: str) -> bool:
        query = "SELECT 1 FROM main.gpkg_contents WHERE lower(table_name) = ? AND data_type = 'features'"
        return bool(self.db.execute(query, [name]).fetchone())

    def table(self, name: str, crs: CRS | None = None) -> Table:
        """A layer of features, whose shapes are read and written in `crs`, or else in its own."""
        own = self.crs_of(name)
        return Table(self.db, name, own, own if crs is None else crs)

    def crs_of(self, layer: str) -> CRS | None:
        """None where the layer's CRS is undefined."""
        srs = self._srs("main", layer)
        text = srs.get(_WKT2, "undefined") if srs["definition"] == "undefined" else srs["definition"]
        if text == "undefined" or srs["srs_name"].lower().startswith("undefined"):
            return None
        if srs["organization"].upper() == "EPSG":
            return parse_crs(f"EPSG:{srs['organization_coordsys_id']}")
        return parse_crs(text)

    def metadata(self, key: str) -> str | None:
        """An item of the file's own metadata, as GDAL keeps it."""
        item = self._metadata_tree()[1].find(f"Metadata/MDI[@key='{key}']")
        return None if item is None else item.text

    def set_metadata(self, key: str, text: str) -> None:
        """Set one item, and keep the others."""
        row, tree = self._metadata_tree()
        item = tree.find(f"Metadata/MDI[@key='{key}']")
        if item is None:
            item = SubElement(SubElement(tree, "Metadata"), "MDI", key=key)
        item.text = text
        if row is None:
            self._add_metadata_tables()
            row = self.db.execute(
                "INSERT INTO gpkg_metadata (md_standard_uri) VALUES ('http://gdal.org')"
            ).lastrowid
            self.db.execute(
                "INSERT INTO gpkg_metadata_reference (reference_scope, md_file_id) VALUES ('geopackage', ?)",
                [row],
            )
        self.db.execute(
            "UPDATE gpkg_metadata SET metadata = ? WHERE id = ?", [tostring(tree, "unicode"), row]
        )

    def _metadata_tree(self) -> tuple[int | None, Element]:
        found = self.db.execute(_GDAL_METADATA).fetchone() if "gpkg_metadata" in self.kinds() else None
        return (found[0], fromstring(found[1])) if found else (None, Element("GDALMultiDomainMetadata"))

    def _add_metadata_tables(self) -> None:
        if "gpkg_metadata" not in self.kinds():
            empty = shapely.points([[0, 0]])[:0]
            staged = self._stage("any", empty, {}, "Point", None, dataset_metadata={"any": "any"})
            for table in ("gpkg_metadata", "gpkg_metadata_reference"):
                self._create_like(staged, "table", table)
                self._copy_rows(staged, "gpkg_extensions", {}, table)

    def create_layer(
        self, name: str, shapes: Shapes, fields: Mapping[str, NDArray[Any]], vector_type: str, crs: CRS | None
    ) -> None:
        """Add a layer, in place of any of that name."""
        self._copy(self._stage(name, shapes, fields, vector_type, crs), name)

    def copy_layers(self, source: Path, names: Sequence[str]) -> None:
        """Take these layers from a GeoPackage that GDAL wrote, in place of any of the same names."""
        staged = self._attach(source)
        for name in names:
            self._copy(staged, name)

    def drop_layer(self, name: str) -> None:
        """Remove a layer, if there is one."""
        query = "SELECT column_name FROM main.gpkg_geometry_columns WHERE lower(table_name) = ?"
        for (column,) in self.db.execute(query, [name]).fetchall():
            self.db.execute(f"DROP TABLE IF EXISTS main.{quote(f'rtree_{name}_{column}')}")
        self.db.execute(f"DROP TABLE IF EXISTS main.{quote(name)}")
        for catalogue in (*_OTHER_MENTIONS, *reversed(_CATALOGUES)):
            if self._columns("main", catalogue):
                self.db.execute(f"DELETE FROM main.{catalogue} WHERE lower(table_name) = ?", [name])  # nosec B608

    def _stage(self, *layer: Any, **options: Any) -> str:
        path = Path(self._scratch.enter_context(tempfile.TemporaryDirectory()), "layer.gpkg")
        write_layer(path, *layer, **options)
        return self._attach(path)

    def _attach(self, path: Path) -> str:
        """Returns the name under which SQL knows the file."""
        self._attached += 1
        staged = f"staged{self._attached}"
        self.db.execute(f"ATTACH DATABASE ? AS {staged}", [str(path)])
        for catalogue in _CATALOGUES:
            if not self._columns("main", catalogue):
                self._create_like(staged, "table", catalogue)
        return staged

    def _columns(self, schema: str, table: str) -> list[str]:
        return [
            name for (name,) in self.db.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])
        ]

    def _create_like(self, staged: str, kind: str, table: str) -> None:
        """Repeat the statements that made a staged table, or its triggers."""
        query = f"SELECT sql FROM {staged}.sqlite_master WHERE type = ? AND tbl_name = ?"  # nosec B608
        for (statement,) in self.db.execute(query, [kind, table]).fetchall():
            self.db.execute(statement)

    def _copy_rows(self, staged: str, table: str, substitutes: Mapping[str, str], about: str = "") -> None:
        """All the rows or, from a catalogue, those `about` one table. `substitutes` are SQL, by column."""
        columns = {name: quote(name) for name in self._columns(staged, table)}
        columns |= {name: sql for name, sql in substitutes.items() if name in columns or name == "rowid"}
        self.db.execute(
            f"INSERT INTO main.{quote(table)} ({', '.join(map(quote, columns))}) "  # nosec B608
            f"SELECT {', '.join(columns.values())} FROM {staged}.{quote(table)}"
            + (" WHERE table_name = ?" if about else ""),
            [about] if about else [],
        )

    def _copy(self, staged: str, layer: str) -> None:
        # A replaced layer keeps its place in the catalogues, since many programs open a file's first layer.
        query = "SELECT rowid FROM main.{} WHERE lower(table_name) = ?"
        places = {name: self.db.execute(query.format(name), [layer]).fetchone() for name in _CATALOGUES[:2]}
        self.drop_layer(layer)
        srs_id = self._adopt_srs(staged, layer)
        substitutes = {"geom": f"with_srs(geom, {srs_id})", "srs_id": str(srs_id)}
        for table in (layer, f"rtree_{layer}_geom"):
            self._create_like(staged, "table", table)
            self._copy_rows(staged, table, substitutes)
        for catalogue in _CATALOGUES:
            place = {"rowid": str(found[0])} if (found := places.get(catalogue)) else {}
            self._copy_rows(staged, catalogue, substitutes | place, layer)
        self._create_like(staged, "trigger", layer)  # Last, or each row would be indexed twice.

    def _srs(self, schema: str, layer: str) -> dict[str, Any]:
        query = (
            f"SELECT srs.* FROM {schema}.{_SRS_TABLE} AS srs "  # nosec B608
            f"JOIN {schema}.gpkg_geometry_columns USING (srs_id) WHERE lower(table_name) = ?"
        )
        return _records(self.db.execute(query, [layer]))[0]

    def _adopt_srs(self, staged: str, layer: str) -> int:
        """The id under which the file knows the staged layer's CRS, added if need be."""
        db, row = self.db, self._srs(staged, layer)
        known = _records(db.execute("SELECT * FROM main.gpkg_spatial_ref_sys"))
        for other in known:
            if _srs_identity(other) == _srs_identity(row):
                return int(other["srs_id"])
        taken = {other["srs_id"] for other in known}
        if row["srs_id"] in taken:
            row["srs_id"] = max(*taken, 99_999) + 1
        if _WKT2 in self._columns("main", _SRS_TABLE):
            row.setdefault(_WKT2, "undefined")
        elif _WKT2 in row:
            db.execute(f"ALTER TABLE main.{_SRS_TABLE} ADD COLUMN {_WKT2} TEXT NOT NULL DEFAULT 'undefined'")
            self._copy_rows(staged, "gpkg_extensions", {}, _SRS_TABLE)
        names = [name for name in self._columns("main", _SRS_TABLE) if name in row]
        statement = f"INSERT INTO main.{_SRS_TABLE} ({', '.join(names)}) VALUES (:{', :'.join(names)})"  # nosec B608
        db.execute(statement, row)
        return int(row["srs_id"])


def _records(cursor: sqlite3.Cursor) -> list[dict[str, Any]]:
    return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]


def _srs_identity(row: dict[str, Any]) -> tuple[Any, ...]:
    if row["organization"].upper() != "NONE":
        return row["organization"].upper(), row["organization_coordsys_id"]
    return row["srs_name"], row["definition"], row.get(_WKT2) if row["definition"] == "undefined" else None
