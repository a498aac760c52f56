"""A CSV of coordinates, as a spreadsheet or a GPS saves it: points, boxes or WKT, with a header row."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import pyproj
import shapely

from backend.errors import RSDetectorError
from backend.geo.surface import Surface
from backend.geo.vectors import VectorLayer
from backend.geometry.types import Shapes
from backend.labels.formats.vector import LabelLayer, find_field, name_layer
from backend.labels.raw import RawLabels, box, number, read_text, thousands_mark
from backend.labels.scene import centres_of, shape_array

TABLE_SUFFIXES = (".csv", ".tsv")
PIXELS = "pixels"
_DEGREES = "EPSG:4326"
_HEADER_WITHIN_ROWS = 30
_MIN_PIXEL_SPAN = 8
"""Degrees that miss the raster would pass for pixels, but for their tiny spread."""

_COLUMNS: tuple[tuple[tuple[str, ...], str | None], ...] = (
    (("wkt",), None),
    (("xmin", "ymin", "xmax", "ymax"), None),
    (("geometry|geom|wktgeom",), None),
    (("lon|long|lng|longitude", "lat|latitude"), _DEGREES),
    (("x|easting|east|pointx|xcoord", "y|northing|north|pointy|ycoord"), None),
    (("col|column|pixelx", "row|pixely"), PIXELS),
)
"""The headings that give a shape, best first, and the coordinates that they imply."""


@dataclass(frozen=True, eq=False)
class Table:
    labels: LabelLayer
    in_pixels: bool

    def on(self, surface: Surface) -> RawLabels:
        """Place the rows on a raster. Coordinates of no stated kind are read in the way that lands on it."""
        labels, layer = self.labels, self.labels.layer
        if self.in_pixels:
            readings = {"pixels": layer.shapes}
        elif layer.crs is not None:
            return labels.on(surface)
        else:
            readings = {"the raster's map coordinates": surface.georef.shapes_to_px(layer.shapes, None)}
            xy = shapely.get_coordinates(layer.shapes)
            if surface.georef.crs is not None and (np.abs(xy) <= (360, 90)).all():
                degrees = surface.georef.shapes_to_px(layer.shapes, pyproj.CRS(_DEGREES))
                readings["longitude and latitude"] = degrees
            is_spread = len(xy) and np.ptp(xy, axis=0).max() >= _MIN_PIXEL_SPAN
            if surface.georef.crs is None or is_spread or (xy == xy.round()).all():
                readings["pixels"] = layer.shapes
        kind = max(readings, key=lambda kind: _count_on(surface, readings[kind]))
        shapes = readings[kind]
        if kind == "pixels":
            shapes = np.where(self._rows_about(surface), shapes, shapely.Point(-np.inf, -np.inf))
        return labels.with_shapes(shapes, f"Coordinates in CSV files were read as {kind}.")

    def _rows_about(self, surface: Surface) -> list[bool]:
        """One table may hold the pixel coordinates of many images, and name the image in each row."""
        images = self.labels.column("image_path") or self.labels.column("filename")
        if images is None:
            return [True] * len(self.labels.names)
        wanted = PureWindowsPath(str(surface.sources[0])).stem.casefold()
        return [PureWindowsPath(image.strip()).stem.casefold() == wanted for image in images]


def _count_on(surface: Surface, shapes: Shapes) -> int:
    xy = centres_of(shapes)
    return int(((xy >= 0) & (xy <= (surface.width, surface.height))).all(axis=1).sum())


def read_table(path: Path, class_field: str | None, crs: str | None = None) -> Table:
    """`crs` is the CRS of the coordinates, or "pixels"."""
    text = read_text(path)
    delimiter, header_line, header, columns, implied = _find_header(path, text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows, places = [], []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if reader.line_num <= header_line or not any(cells) or cells == header:
                continue
            if any(cells[len(header) :]):
                raise csv.Error("it has more cells than the header, as unquoted decimal commas cause")
            rows.append(cells + [""] * (len(header) - len(cells)))
            places.append(f"line {reader.line_num}")
    except csv.Error as error:
        raise RSDetectorError(
            f"{path}, line {reader.line_num}, cannot be read: {error}. Correct it, or save the file with "
            "semicolons between the cells."
        ) from None
    thousands = thousands_mark(row[column] for row in rows for column in columns)
    shapes = shape_array(_shape([row[column] for column in columns], thousands) for row in rows)
    fields = {name: np.array([row[n] for row in rows], object) for n, name in enumerate(header) if name}
    kind = crs or implied
    in_pixels = kind is not None and kind.casefold() == PIXELS
    try:
        layer = VectorLayer(shapes, fields, None if in_pixels or kind is None else pyproj.CRS(kind))
    except pyproj.exceptions.CRSError:
        raise RSDetectorError(
            f"{path}: {kind!r} is not a known CRS. Write it as in {path.name}|crs=EPSG:32617, or |crs=pixels."
        ) from None
    return Table(name_layer(str(path), layer, class_field, places), in_pixels)


def _find_header(path: Path, text: str) -> tuple[str, int, list[str], list[int], str | None]:
    """The delimiter, the header's line and cells, the columns that give the shape, and their kind."""
    for line_number, line in enumerate(text.splitlines()[:_HEADER_WITHIN_ROWS], 1):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            # "X (m)" and "x_min" are "x" and "xmin".
            keys = [re.sub(r"[(\[].*|[\W_]", "", cell).casefold() for cell in header]
            for headings, kind in _COLUMNS:
                found = [find_field(keys, heading.split("|")) for heading in headings]
                if all(found):
                    return delimiter, line_number, header, [keys.index(key or "") for key in found], kind
    raise RSDetectorError(
        f"{path} has no header row that names its coordinates. Head the columns x and y, lon and lat, "
        "xmin, ymin, xmax and ymax, or wkt."
    )


def _shape(cells: list[str], thousands: str) -> shapely.Geometry | None:
    if len(cells) == 1:
        return shapely.force_2d(shapely.from_wkt(cells[0], on_invalid="ignore"))
    try:
        values = [number(cell.removesuffix("°"), thousands) for cell in cells]
    except ValueError:
        return None
    return shapely.Point(values) if len(values) == 2 else box(*values)
