"""Opens a label file of any format, to be placed on one raster or several."""

from collections.abc import Callable, Sequence
from pathlib import Path

from backend.geo.surface import Surface
from backend.geo.vectors import read_vector
from backend.labels.formats.lines import read_lines
from backend.labels.formats.table import TABLE_SUFFIXES, Table, read_table
from backend.labels.formats.vector import LabelLayer, name_layer
from backend.labels.formats.voc import read_voc
from backend.labels.raw import RawLabels

VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".kml", ".gml", ".json")
PIXEL_SUFFIXES = (".xml", ".txt")
LABEL_SUFFIXES = (*VECTOR_SUFFIXES[:-1], *PIXEL_SUFFIXES, *TABLE_SUFFIXES, ".json")
"""Surest first, since an XML or JSON file beside a raster may be its metadata."""


def _table(spec: str, class_field: str | None) -> Table | None:
    file, _, crs = spec.partition("|crs=")
    is_table = Path(file).suffix.lower() in TABLE_SUFFIXES
    return read_table(Path(file), class_field, crs or None) if is_table else None


def read_layer(spec: str, class_field: str | None, default_layer: str | None = None) -> LabelLayer:
    """A vector layer or a CSV, in its own coordinates, without its rejected rows."""
    table = _table(spec, class_field)
    labels = table.labels if table else name_layer(spec, read_vector(spec, default_layer), class_field)
    return labels.without(labels.rejected())


def open_labels(
    spec: str, class_field: str | None = None, classes: Sequence[str] = (), default_layer: str | None = None
) -> Callable[[Surface], RawLabels]:
    """`spec` is FILE, FILE|layername=NAME or, for a CSV, FILE|crs=CRS. `classes` names YOLO's numbers."""
    path = Path(spec)
    if path.suffix.lower() == ".xml":
        return lambda surface: read_voc(path, (surface.width, surface.height))
    if path.suffix.lower() == ".txt":
        return lambda surface: read_lines(path, (surface.width, surface.height), classes)
    return (_table(spec, class_field) or name_layer(spec, read_vector(spec, default_layer), class_field)).on
