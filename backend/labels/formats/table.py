"""A table of points, boxes or WKT, in text or in a workbook."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from pyproj.aoi import AreaOfInterest
from pyproj.database import query_crs_info
from pyproj.enums import PJType

from backend.errors import RSDetectorError
from backend.geo.georef import reproject
from backend.geo.vectors import MAX_FEATURES, check_count, reading_with_gdal
from backend.geometry.types import Floats, Shapes
from backend.labels.formats.vector import field_key, find_field, from_columns
from backend.labels.image_names import is_image_name
from backend.labels.parsing import (
    MAX_BYTES,
    NotLabelsError,
    as_text,
    check_structure,
    numbers,
    thousands_mark,
)
from backend.labels.raw import LabelFile, Reading, Space
from backend.results import spreadsheet

TEXT_SUFFIXES = (".csv", ".tsv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
_HEADER_WITHIN_ROWS = 30
_MAX_CELLS = 30_000_000
_MIN_PIXEL_SPAN = 8
"""Degrees that miss the raster would pass for pixels, but for their tiny spread."""
_WGS84 = pyproj.CRS("EPSG:4326")
_ANY = (Space.MAP, Space.DEGREES, Space.PIXELS, Space.FRACTIONS)
_SIZE = ("width|w|bboxwidth|boxwidth", "height|h|bboxheight|boxheight")
_LON_LAT = (
    "lon|long|lng|longitude|decimallongitude|londd|longdd|gpslongitude",
    "lat|latitude|decimallatitude|latdd|gpslatitude",
)
_RETINANET_HEADER = ["image", "xmin", "ymin", "xmax", "ymax", "class"]

csv.field_size_limit(MAX_BYTES)  # An outline in WKT is often longer than the default.


class _Layout(NamedTuple):
    headings: tuple[str, ...]
    """Each is a list of alternatives."""
    form: str
    spaces: tuple[Space, ...] = _ANY


_LAYOUTS = (
    _Layout(("wkt",), "wkt"),
    _Layout(("polygonwktpix|wktpix",), "wkt", (Space.PIXELS,)),
    _Layout(("polygonwktgeo",), "wkt", (Space.DEGREES,)),
    _Layout(("xmin|minx", "ymin|miny", "xmax|maxx", "ymax|maxy"), "corners"),
    _Layout(("geometry|geom|wktgeom|thegeom|geometrywkt",), "wkt"),
    _Layout(_LON_LAT, "corners", (Space.DEGREES,)),
    _Layout(tuple(f"{axis}{n}" for n in "1234" for axis in "xy"), "corners"),
    _Layout(("x1", "y1", "x2", "y2"), "corners"),
    _Layout(("left", "top", "right", "bottom"), "corners"),
    _Layout(
        ("cx|xc|xcenter|xcentre|centerx|centrex", "cy|yc|ycenter|ycentre|centery|centrey", *_SIZE), "centre"
    ),
    _Layout(("xmin|left|bboxx|x1", "ymin|top|bboxy|y1", *_SIZE), "corner", (Space.PIXELS, Space.FRACTIONS)),
    _Layout(("x", "y", *_SIZE), "loose corner"),
    _Layout(("easting|east", "northing|north"), "corners", (Space.MAP, Space.DEGREES)),
    _Layout(("x|pointx|xcoord|cx|centerx|centrex", "y|pointy|ycoord|cy|centery|centrey"), "corners"),
    _Layout(("col|column|pixelx", "row|pixely"), "corners", (Space.PIXELS,)),
)
"""The headings that give a shape, best first."""


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    layout: _Layout
    columns: list[int]
    """Those that give the shape, in the layout's order."""
    decimal_mark: str = ""
    """The mark that the file's delimiter makes likely."""


def _header(row: Sequence[str]) -> _Header | None:
    cells = [cell.strip() for cell in row]
    keys = [field_key(cell) for cell in cells]
    for layout in _LAYOUTS:
        found = [next((key for key in heading.split("|") if key in keys), "") for heading in layout.headings]
        if all(found):
            return _Header(cells, layout, [keys.index(key) for key in found])
    return None


def _no_header(path: Path) -> NotLabelsError:
    return NotLabelsError(
        f"{path} has no header row that names its coordinates. Head the columns x and y, lon and lat, "
        "xmin, ymin, xmax and ymax, or wkt."
    )


def _find_header(text: str) -> tuple[_Header, str, int] | None:
    """The header, the delimiter and the header's line, which is 0 for Keras RetinaNet's table with none."""
    for n, line in enumerate(text[:100_000].splitlines()[:_HEADER_WITHIN_ROWS], 1):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if re.match(r"\s*-?[\d.]+[\s,;]", line):
                break
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if header := _header(cells):
                return replace(header, decimal_mark="," if delimiter == ";" else ""), delimiter, n
            is_retinanet = n == 1 and len(cells) == 6 and is_image_name(cells[0])
            if (
                is_retinanet
                and np.isfinite(numbers(cells[1:5])).all()
                and (header := _header(_RETINANET_HEADER))
            ):
                return header, delimiter, 0
    return None


def has_header(text: str) -> bool:
    """Whether a text starts as a table of coordinates does."""
    return _find_header(text) is not None


def read_delimited(path: Path, text: str, reading: Reading, crs: str | None = None) -> LabelFile:
    """Read a table with commas, semicolons, tabs or bars between its cells.

    Args:
        path: The file, for messages.
        text: Its contents.
        reading: The class field, among other things.
        crs: The CRS of the coordinates, "pixels" or "map"; None to go by the headings and the rasters.
    """
    if (found := _find_header(text)) is None:
        raise _no_header(path)
    header, delimiter, header_line = found
    _check_cells(path, text.count(delimiter))
    lines = itertools.islice(io.StringIO(text, newline=None), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[tuple[str, list[str]]]:
        for row in reader:
            if any(map(str.strip, row[len(header.cells) :])):
                raise csv.Error("it has more cells than the header, as unquoted decimal commas cause")
            yield f"line {header_line + reader.line_num}", row

    try:
        return _read_rows(path, header, rows(), reading, crs)
    except csv.Error as error:
        raise RSDetectorError(
            f"{path}, line {header_line + reader.line_num}, cannot be read: {error}. Correct it, or save the "
            "file with semicolons between the cells."
        ) from None


def _check_cells(path: Path, cells: int) -> None:
    if cells > _MAX_CELLS:
        raise RSDetectorError(
            f"{path} has more than the limit of {_MAX_CELLS:,} cells. Remove columns, or split it."
        )


def read_workbook(path: Path, sheet: str | None, reading: Reading, crs: str | None = None) -> LabelFile:
    """Read the named sheet, or the only one that has coordinates. `crs` is as for `read_delimited`."""
    tables = {}
    with reading_with_gdal(path) as name:
        sheets = [str(each) for each, _ in pyogrio.list_layers(name)]
        if sheet is not None and sheet not in sheets:
            raise RSDetectorError(f"{path} has no sheet {sheet}. Its sheets are: {', '.join(sheets)}.")
        for each in [sheet] if sheet else sheets:
            meta, ids, _, columns = pyogrio.raw.read(
                name,
                layer=each,
                return_fids=True,
                max_features=MAX_FEATURES + 1,
                HEADERS="DISABLE",
                FIELD_TYPES="STRING",
            )
            check_count(path, len(ids))
            # After the first sheet, GDAL takes a first row of text for the fields' names in any case.
            rows = [("row 1", list(meta["fields"]))]
            rows += [(f"row {n}", list(map(as_text, row))) for n, *row in zip(ids, *columns, strict=True)]
            for n, (_, row) in enumerate(rows[:_HEADER_WITHIN_ROWS]):
                if header := _header(row):
                    tables[each] = (header, rows[n + 1 :])
                    break
    if not tables:
        raise _no_header(path)
    if len(tables) > 1:
        raise RSDetectorError(
            f"{path} has coordinates on several sheets. Choose from {', '.join(tables)}, as in "
            f'"{path}|layername={next(iter(tables))}".'
        )
    return _read_rows(path, *next(iter(tables.values())), reading, crs)


def _read_rows(
    path: Path, header: _Header, rows: Iterable[tuple[str, list[str]]], reading: Reading, crs: str | None
) -> LabelFile:
    width = len(header.cells)
    table, positions = [], []
    for position, row in rows:
        cells = [cell.strip() for cell in row[:width]]
        if any(cells) and cells != header.cells:
            table.append(cells + [""] * (width - len(cells)))
            positions.append(position)
    columns: list[Sequence[str]] = list(zip(*table, strict=True)) or [()] * width
    fields = {
        name or f"column {n + 1}": [_unescaped(cell) if cell[:1] == "'" else cell for cell in columns[n]]
        for n, name in enumerate(header.cells)
        if n not in header.columns
    }
    layout = header.layout
    notes: list[str] = []
    if layout.form == "wkt":
        shapes = _from_wkt(path, columns[header.columns[0]])
    else:
        values = _numbers(path, [columns[n] for n in header.columns], header.decimal_mark)
        if layout.form == "loose corner":
            layout, values, notes = _settle_loose_corner(values, crs)
        shapes = _from_numbers(values, layout.form)
    file = from_columns(str(path), shapes, fields, positions, reading)
    file = replace(
        file,
        labels=replace(file.labels, notes=(*file.labels.notes, *notes)),
        loose_corner=layout.form == "loose corner",
    )
    if crs is not None and crs.casefold() in ("pixels", "map"):
        return replace(file, spaces=(Space[crs.upper()],))
    stated = _stated_crs(path, crs, fields) or (_implied_crs(fields) if layout.spaces == _ANY else None)
    if stated is not None:
        return replace(file, spaces=(Space.LAYER,), crs=stated)
    spaces = _possible_spaces(layout.spaces, shapes)
    return replace(file, spaces=spaces, crs=_WGS84 if spaces == (Space.DEGREES,) else None)


def _unescaped(cell: str) -> str:
    """Without the apostrophe by which our own CSV files keep a spreadsheet from changing a text."""
    return cell[1:] if spreadsheet.as_text(cell[1:]) == cell else cell


def _from_wkt(path: Path, cells: Sequence[str]) -> Shapes:
    check_structure(path, max((cell.upper().count("COLLECTION") for cell in cells), default=0))
    return shapely.force_2d(shapely.from_wkt(np.array(cells, object), on_invalid="ignore"))


def _numbers(path: Path, columns: Sequence[Sequence[str]], decimal_mark: str) -> Floats:
    """(rows, columns), with NaN for a cell that is not a number."""
    try:
        thousands = thousands_mark((cell for column in columns for cell in column), decimal_mark)
    except ValueError as error:
        raise RSDetectorError(
            f"In {path}, the separator in {error} may mark decimals or thousands. Save the numbers without "
            "thousands separators, and with a decimal point."
        ) from None
    return np.array([numbers((cell.removesuffix("°") for cell in column), thousands) for column in columns]).T


def _settle_loose_corner(values: Floats, crs: str | None) -> tuple[_Layout, Floats, list[str]]:
    """Beside pixels, a width and a height are a box's. Beside map coordinates they describe the object."""
    x, y, width, _ = values[np.isfinite(values).all(axis=1)].T
    if crs is None:
        is_far = len(x) and (np.median(y) < -90 or np.median(np.abs([x, y]), axis=1).max() > 100_000)
        is_degrees = (
            len(x) > 1 and max(np.ptp(x), np.ptp(y)) < min(1, np.median(width) / 10) and (x % 1).any()
        )
        on_map = bool(is_far or is_degrees)
    else:
        on_map = crs.casefold() != "pixels"
    if on_map:
        note = "x and y were read as points. For boxes, head the columns cx, cy, width and height."
        return _Layout((), "corners", (Space.MAP, Space.DEGREES)), values[:, :2], [note]
    note = "x and y were read as each box's top left corner. If they are its centre, head them cx and cy."
    return _Layout((), "loose corner", (Space.PIXELS, Space.FRACTIONS)), values, [note]


def _from_numbers(values: Floats, form: str) -> Shapes:
    shapes = np.full(len(values), None)
    usable = np.isfinite(values).all(axis=1)
    values = values[usable]
    first, second = values[:, :2], values[:, 2:]
    if values.shape[1] == 2:
        shapes[usable] = shapely.points(values)
    elif values.shape[1] == 8:
        shapes[usable] = shapely.polygons(values.reshape(-1, 4, 2))
    elif form == "corners":
        shapes[usable] = shapely.box(*values.T)
    else:
        corner = first - second / 2 if form == "centre" else first
        shapes[usable] = shapely.box(*corner.T, *(corner + second).T)
    return shapes


def _possible_spaces(spaces: tuple[Space, ...], shapes: Shapes) -> tuple[Space, ...]:
    """Those of `spaces` that the size and spread of the coordinates allow."""
    xy = shapely.get_coordinates(shapes)
    if len(spaces) == 1 or not len(xy):
        return spaces[:1]
    are_fractions = bool(((xy > -0.5) & (xy < 1.5)).all() and np.nanmax(shapely.area(shapes)) > 0)
    is_spread = np.ptp(xy, axis=0).max() >= _MIN_PIXEL_SPAN or (xy == xy.round()).all()
    allowed = {
        Space.MAP: True,
        Space.DEGREES: (np.median(np.abs(xy), axis=0) <= (360, 90)).all(),
        Space.PIXELS: not are_fractions and (is_spread or Space.MAP not in spaces),
        Space.FRACTIONS: are_fractions and (np.ptp(xy, axis=0).max() > 0.02 or Space.MAP not in spaces),
    }
    return tuple(space for space in spaces if allowed[space])


def _stated_crs(path: Path, crs: str | None, fields: dict[str, list[str]]) -> pyproj.CRS | None:
    """The CRS that follows the file's name, or else the one in a column named `crs` or `epsg`."""
    texts = {crs} if crs else set(fields.get(find_field(fields, ["crs", "epsg"]) or "", ())) - {""}
    if len(texts) > 1:
        raise RSDetectorError(
            f"The rows of {path} are in {len(texts)} different CRSs. Give one table for each."
        )
    try:
        return pyproj.CRS(*texts) if texts else None
    except pyproj.exceptions.CRSError:
        raise RSDetectorError(
            f"{path}: {texts.pop()!r} is not a known CRS. Write it as in {path.name}|crs=EPSG:32617, or "
            "|crs=pixels."
        ) from None


def _implied_crs(fields: dict[str, list[str]]) -> pyproj.CRS | None:
    """Our own CSV files give each centre both as x, y and in degrees, which shows the CRS of their WKT."""
    names = [find_field(fields, [name]) for name in ("x", "y", "longitude", "latitude")]
    if not all(names):
        return None
    values = np.array([numbers(fields[str(name)][:: 1 + len(fields[str(name)]) // 20]) for name in names]).T
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        return None
    xy, degrees = values[:, :2], values[:, 2:]
    lon, lat = degrees[0].tolist()
    zone = (32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60

    def others() -> Iterator[int]:
        around = AreaOfInterest(lon - 1, max(lat - 1, -90), lon + 1, min(lat + 1, 90))
        yield from (int(info.code) for info in query_crs_info("EPSG", PJType.PROJECTED_CRS, around))

    for code in itertools.chain([4326, zone, 3857], others()):
        crs = pyproj.CRS.from_epsg(code)
        with suppress(RSDetectorError):  # PROJ cannot convert to every CRS that it lists.
            if np.abs(reproject(xy, crs, _WGS84) - degrees).max() < 1e-8:
                return crs
    return None
