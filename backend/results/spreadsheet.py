"""Features as CSV that is safe to open in a spreadsheet."""

import csv
import re
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyproj import CRS

from backend.geo.georef import parse_crs, reproject
from backend.geo.vectors import pyogrio_path

_BATCH = 20_000
_NOT_LEFT_AS_TEXT = re.compile(
    r"""
      [\t\r].* | \s*[=+\-@].*                          # a formula
    | (?![1-9]\d{0,10}$|0$) [\d\s.,:/%eE+\-]*\d[.%]?   # a date, or a number that would be written another way
    """,
    re.VERBOSE | re.DOTALL,
)


def as_text(value: str) -> str:
    """A leading apostrophe is how spreadsheets mark text."""
    return "'" + value if _NOT_LEFT_AS_TEXT.fullmatch(value) else value


def write_csv(staged: Path, layer: str, path: Path, crs: CRS | None) -> None:
    """The fields, then each centre as x, y and as longitude, latitude, then the geometry as WKT."""
    info = pyogrio.read_info(pyogrio_path(staged), layer=layer)
    places = ["x", "y"] if crs is None else ["x", "y", "longitude", "latitude"]
    # The byte-order mark makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*info["fields"], *places, "WKT"])
        for start in range(0, info["features"], _BATCH):
            where = f"fid > {start} AND fid <= {start + _BATCH}"
            _, _, wkb, fields = pyogrio.raw.read(pyogrio_path(staged), layer=layer, where=where)
            shapes = shapely.from_wkb(wkb)
            centres = shapely.get_coordinates(shapely.centroid(shapes))
            if crs is not None:
                centres = np.hstack([centres, reproject(centres, crs, parse_crs("EPSG:4326"))])
            columns = [
                map(as_text, values) if values.dtype == object else values.tolist() for values in fields
            ]
            writer.writerows(zip(*columns, *centres.T.tolist(), shapely.to_wkt(shapes, 9), strict=True))
