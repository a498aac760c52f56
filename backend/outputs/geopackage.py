"""Putting layers into a GeoPackage that already exists, and that QGIS may hold open.

GDAL replaces a layer by deleting it and then writing the new one, so a crash in between loses both. Here
finished layers are copied from a scratch GeoPackage in one SQLite transaction, and nothing else is touched.
"""

import sqlite3
import struct
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from backend.errors import RSDetectorError

_LOCK_WAIT_S = 20
_CATALOGUES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")
_OTHER_MENTIONS = ("gpkg_data_columns", "gpkg_metadata_reference")
_SRS_COLUMNS = "srs_name, organization, organization_coordsys_id, definition, description"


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
                    _create_like(db, "name = ?", catalogue)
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


def _create_like(db: sqlite3.Connection, condition: str, value: str) -> None:
    for (statement,) in db.execute(
        f"SELECT sql FROM staged.sqlite_master WHERE {condition}", [value]
    ).fetchall():
        db.execute(statement)


def _drop(db: sqlite3.Connection, layer: str) -> None:
    query = "SELECT column_name FROM main.gpkg_geometry_columns WHERE lower(table_name) = ?"
    for (column,) in db.execute(query, [layer]).fetchall():
        db.execute(f"DROP TABLE IF EXISTS main.{_quote(f'rtree_{layer}_{column}')}")
    db.execute(f"DROP TABLE IF EXISTS main.{_quote(layer)}")
    for catalogue in (*_OTHER_MENTIONS, *reversed(_CATALOGUES)):
        if _columns(db, catalogue):
            db.execute(f"DELETE FROM main.{catalogue} WHERE lower(table_name) = ?", [layer])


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
            f"INSERT INTO main.{_quote(table)} ({', '.join(map(_quote, names))}) "
            f"SELECT {selection} FROM staged.{_quote(table)} {condition}",
            values,
        )

    for table in (layer, f"rtree_{layer}_geom"):
        _create_like(db, "name = ?", table)
        copy_rows(table)
    for catalogue in _CATALOGUES:
        copy_rows(catalogue, "WHERE table_name = ?", layer)
    # Last, since the index's triggers call functions that only GDAL supplies.
    _create_like(db, "type = 'trigger' AND tbl_name = ?", layer)


def _adopt_srs(db: sqlite3.Connection, layer: str) -> int:
    """The id under which the file knows the staged layer's CRS, added if need be."""
    table = "gpkg_spatial_ref_sys"
    (staged_id,) = db.execute(
        "SELECT srs_id FROM staged.gpkg_contents WHERE table_name = ?", [layer]
    ).fetchone()
    row = db.execute(f"SELECT {_SRS_COLUMNS} FROM staged.{table} WHERE srs_id = ?", [staged_id]).fetchone()
    _, organization, code, definition, _ = row
    if known := db.execute(
        f"SELECT srs_id FROM main.{table} WHERE upper(organization) = upper(?1) AND "
        "CASE upper(?1) WHEN 'NONE' THEN definition = ?3 AND ?3 != 'undefined' ELSE "
        "organization_coordsys_id = ?2 END",
        [organization, code, definition],
    ).fetchone():
        return int(known[0])
    taken = {srs_id for (srs_id,) in db.execute(f"SELECT srs_id FROM main.{table}")}
    srs_id = max(*taken, 99_999) + 1 if staged_id in taken else staged_id
    names, values = f"srs_id, {_SRS_COLUMNS}", [srs_id, *row]
    if "definition_12_063" in _columns(db, table):  # the WKT2 extension's column may not be null
        names, values = f"{names}, definition_12_063", [*values, "undefined"]
    db.execute(f"INSERT INTO main.{table} ({names}) VALUES ({', '.join('?' * len(values))})", values)
    return int(srs_id)
