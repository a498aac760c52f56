"""Putting layers into a GeoPackage that already exists, and that QGIS may hold open.

GDAL replaces a layer by deleting it and then writing the new one, so a crash in between loses both. Here
finished layers are copied from a scratch GeoPackage in one SQLite transaction, and nothing else is touched.

Where Bandit is told to pass a statement, only our own constants and quoted names are written into it.
"""

import sqlite3
import struct
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError

_LOCK_WAIT_S = 20
_CATALOGUES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")
_SRS_TABLE = "gpkg_spatial_ref_sys"
_WKT2 = "definition_12_063"
"""An extension's column, for a CRS that the older WKT cannot express."""
_OTHER_MENTIONS = ("gpkg_data_columns", "gpkg_metadata_reference")


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None)


def table_kinds(path: Path) -> dict[str, str]:
    """Each table's lower-case name, and what it holds: "features", "tiles", "attributes" or "other"."""
    try:
        with closing(_connect(path)) as db:
            kinds = dict(db.execute("SELECT lower(name), 'other' FROM sqlite_master"))
            return kinds | dict(db.execute("SELECT lower(table_name), data_type FROM gpkg_contents"))
    except sqlite3.Error as error:
        raise RSDetectorError(
            f"{path} exists but cannot be read as a GeoPackage ({error}). "
            "Move it away, or choose another --out."
        ) from error


def replace_layers(path: Path, staged: Path, layers: Sequence[str]) -> None:
    """Make `layers` in `path` those of `staged`: all of them or, on any failure, none."""
    with closing(_connect(path)) as db:
        (mode,) = db.execute("PRAGMA journal_mode").fetchone()
        # A killed writer's rollback journal would lock out read-only programs; its write-ahead log does not.
        db.execute("PRAGMA journal_mode = WAL")
        try:
            db.execute("ATTACH DATABASE ? AS staged", [str(staged)])
            db.execute("BEGIN IMMEDIATE")
            for catalogue in _CATALOGUES:
                if not _columns(db, catalogue):
                    _create_like(db, "table", catalogue)
            for layer in layers:
                _drop(db, layer)
                _copy(db, layer)
            db.execute("COMMIT")
        finally:
            db.rollback()
            if mode != "wal":
                with suppress(
                    sqlite3.OperationalError
                ):  # a reader has the file open, and either mode is valid
                    db.execute("PRAGMA busy_timeout = 200")
                    db.execute("PRAGMA main.journal_mode = DELETE")


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _columns(db: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])]


def _create_like(db: sqlite3.Connection, kind: str, table: str) -> None:
    """Repeat the statements that made a staged table, or its triggers."""
    query = "SELECT sql FROM staged.sqlite_master WHERE type = ? AND tbl_name = ?"
    for (statement,) in db.execute(query, [kind, table]).fetchall():
        db.execute(statement)


def _drop(db: sqlite3.Connection, layer: str) -> None:
    query = "SELECT column_name FROM main.gpkg_geometry_columns WHERE lower(table_name) = ?"
    for (column,) in db.execute(query, [layer]).fetchall():
        db.execute(f"DROP TABLE IF EXISTS main.{_quote(f'rtree_{layer}_{column}')}")
    db.execute(f"DROP TABLE IF EXISTS main.{_quote(layer)}")
    for catalogue in (*_OTHER_MENTIONS, *reversed(_CATALOGUES)):
        if _columns(db, catalogue):
            db.execute(f"DELETE FROM main.{catalogue} WHERE lower(table_name) = ?", [layer])  # nosec B608


def _copy(db: sqlite3.Connection, layer: str) -> None:
    srs_id = _adopt_srs(db, layer)
    # Every geometry repeats the SRS id in bytes 4 to 8, in the byte order that its flags give.
    db.create_function(
        "with_srs", 1, lambda blob: blob[:4] + struct.pack("<i" if blob[3] & 1 else ">i", srs_id) + blob[8:]
    )
    substitutes = {"geom": "with_srs(geom)", "srs_id": str(srs_id)}

    def copy_rows(table: str, condition: str = "", *values: str) -> None:
        names = _columns(db, table, "staged")
        selection = ", ".join(substitutes.get(name, _quote(name)) for name in names)
        db.execute(
            f"INSERT INTO main.{_quote(table)} ({', '.join(map(_quote, names))}) "  # nosec B608
            f"SELECT {selection} FROM staged.{_quote(table)} {condition}",
            values,
        )

    for table in (layer, f"rtree_{layer}_geom"):
        _create_like(db, "table", table)
        copy_rows(table)
    for catalogue in _CATALOGUES:
        copy_rows(catalogue, "WHERE table_name = ?", layer)
    # Last, since the index's triggers call functions that only GDAL supplies.
    _create_like(db, "trigger", layer)


def _adopt_srs(db: sqlite3.Connection, layer: str) -> int:
    """The id under which the file knows the staged layer's CRS, added if need be."""
    query = (
        "SELECT srs.* FROM staged.gpkg_spatial_ref_sys AS srs JOIN staged.gpkg_contents USING (srs_id) "
        "WHERE table_name = ?"
    )
    (row,) = _records(db.execute(query, [layer]))
    known = _records(db.execute("SELECT * FROM main.gpkg_spatial_ref_sys"))
    for other in known:
        if _srs_identity(other) == _srs_identity(row):
            return int(other["srs_id"])
    taken = {other["srs_id"] for other in known}
    if row["srs_id"] in taken:
        row["srs_id"] = max(*taken, 99_999) + 1
    if _WKT2 in _columns(db, _SRS_TABLE):
        row.setdefault(_WKT2, "undefined")
    elif _WKT2 in row:
        db.execute(f"ALTER TABLE main.{_SRS_TABLE} ADD COLUMN {_WKT2} TEXT NOT NULL DEFAULT 'undefined'")
        db.execute(
            "INSERT INTO main.gpkg_extensions SELECT * FROM staged.gpkg_extensions WHERE column_name = ?",
            [_WKT2],
        )
    names = [name for name in _columns(db, _SRS_TABLE) if name in row]
    statement = f"INSERT INTO main.{_SRS_TABLE} ({', '.join(names)}) VALUES (:{', :'.join(names)})"  # nosec B608
    db.execute(statement, row)
    return int(row["srs_id"])


def _records(cursor: sqlite3.Cursor) -> list[dict[str, Any]]:
    return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]


def _srs_identity(row: dict[str, Any]) -> tuple[Any, ...]:
    if row["organization"].upper() != "NONE":
        return row["organization"].upper(), row["organization_coordsys_id"]
    return row["srs_name"], row["definition"], row.get(_WKT2) if row["definition"] == "undefined" else None
