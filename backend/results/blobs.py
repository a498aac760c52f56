"""Geometries as a GeoPackage stores them: a header, which may hold their bounds, and then WKB."""

import sqlite3
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely

from backend.geometry.types import Floats

_HEADER_BYTES = (8, 40, 56, 56, 72)
"""Of a geometry, by the kind of envelope that its flags name."""
_EMPTY_FLAG = 0x10
_PLAIN_KINDS = (
    (8, struct.pack("<BI", 1, 1), 1),
    (40, struct.pack("<B3I", 1, 3, 1, 5), 5),
)
"""A point and a quadrilateral as GDAL writes them: the header's size, the start of the WKB, the vertices."""


def wkb_of(blob: bytes | None) -> bytes | None:
    """The geometry without its header."""
    return None if blob is None else blob[_HEADER_BYTES[blob[3] >> 1 & 7] :]


def _is_empty(blob: bytes | None) -> bool:
    return blob is None or bool(blob[3] & _EMPTY_FLAG)


@lru_cache(maxsize=1)
def _envelope(blob: bytes) -> tuple[float, ...]:
    """Min x, max x, min y and max y."""
    if blob[3] >> 1 & 7:
        return struct.unpack_from("<4d" if blob[3] & 1 else ">4d", blob, 8)
    x1, y1, x2, y2 = shapely.from_wkb(blob[8:]).bounds
    return x1, x2, y1, y2


def add_spatial_functions(db: sqlite3.Connection) -> None:
    """Supply the functions that the triggers of a GeoPackage's spatial index call."""
    db.create_function("ST_IsEmpty", 1, _is_empty)
    for n, name in enumerate(("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")):
        db.create_function(name, 1, lambda blob, n=n: _envelope(blob)[n])
    # Every geometry repeats its layer's SRS id in bytes 4 to 8, in the byte order that its flags give.
    db.create_function(
        "with_srs",
        2,
        lambda blob, srs: blob and blob[:4] + struct.pack("><"[blob[3] & 1] + "i", srs) + blob[8:],
    )


def plain_centres(blobs: Sequence[bytes | None]) -> Floats:
    """(N, 2): the centroid of each point and each parallelogram, and NaN for any other geometry."""
    xy = np.full((len(blobs), 2), np.nan)
    sizes = np.array([len(blob) if blob else 0 for blob in blobs])
    for header, start, count in _PLAIN_KINDS:
        layout = np.dtype([("header", f"V{header}"), ("start", f"V{len(start)}"), ("xy", "<f8", (count, 2))])
        rows = np.flatnonzero(sizes == layout.itemsize)
        stored = np.frombuffer(b"".join([blobs[n] or b"" for n in rows.tolist()]), layout)
        is_plain = stored["start"] == np.void(start)
        rows, corners = rows[is_plain], stored["xy"][is_plain]
        # The middles of a parallelogram's two diagonals are one point.
        one, other = ((corners[:, n % count] + corners[:, (n + 2) % count]) / 2 for n in (0, 1))
        is_centred = (np.abs(one - other) <= 1e-6 * np.abs(corners[:, 0] - one)).all(axis=1)
        xy[rows[is_centred]] = one[is_centred]
    return xy
