"""Writing zone tables and layers, so that only finished files appear and no input is lost."""

import csv
import datetime
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from backend.analysis.zones import Columns, free_name, plain_values
from backend.errors import RSDetectorError
from backend.files import check_writable, replacing, scratch_folder, write_failure
from backend.geo.vectors import pyogrio_path, split_spec
from backend.geometry.types import Shapes
from backend.results.geopackage import open_geopackage, to_wkb_as, write_layer
from backend.results.spreadsheet import as_text
from backend.results.vector_file import is_geopackage

_DRIVERS = {".geojson": "GeoJSON", ".fgb": "FlatGeobuf"}
LAYER_FORMATS = (".gpkg", *_DRIVERS)
TABLE_FORMATS = (".csv", ".xlsx")
_WIDEST_COLUMN_PX = 500


@dataclass(frozen=True)
class Layer:
    """Features to write. A masked value is NULL."""

    name: str
    shapes: Shapes
    columns: Columns
    vector_type: str
    crs: CRS | None


@dataclass(frozen=True)
class Destination:
    """A file that an option names, with the extensions that it may have and, for a GeoPackage, its layers."""

    option: str
    path: Path
    suffixes: Sequence[str] = ()
    layers: Sequence[str] = ()


def whole_numbers(values: Any) -> np.ma.MaskedArray:
    """A column of integers, which is NULL where `values` are NaN."""
    return np.ma.array(np.nan_to_num(values).astype(np.int32), mask=np.isnan(values))


def check_destinations(destinations: Sequence[Destination], inputs: Iterable[Any], overwrite: bool) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace too much."""
    sources = [split_spec(spec) for spec in inputs if spec]
    for n, each in enumerate(destinations):
        path, other = each.path, f"choose another {each.option}"
        check_writable(path)
        if each.suffixes and path.suffix.lower() not in each.suffixes:
            raise RSDetectorError(f"{each.option} cannot write {path}. Use {', '.join(each.suffixes)}.")
        if any(path.resolve() == earlier.path.resolve() for earlier in destinations[:n]):
            raise RSDetectorError(f"{path} is named for two outputs. Give each a file of its own.")
        if not path.exists() or not path.stat().st_size:
            continue
        read = [layer for source, layer in sources if source.exists() and path.samefile(source)]
        clash, is_input = f"{path} already exists", bool(read)
        if each.layers and is_geopackage(path):
            with open_geopackage(path) as package:
                kinds = package.kinds()
            taken = [name for name in each.layers if name in kinds]
            if not taken:
                continue
            is_alone = sum(kind == "features" for kind in kinds.values()) == 1
            is_input = any(layer.lower() in taken if layer else is_alone for layer in read)
            clash = f"{path} already has the layer {taken[0]}"
        if is_input:
            raise RSDetectorError(f"{path} is an input of this run, and would be replaced, so {other}.")
        if not overwrite:
            raise RSDetectorError(f"{clash}. Add --overwrite to replace it, or {other}.")


def write_layers(path: Path, layers: Sequence[Layer]) -> None:
    """A GeoPackage takes all the layers and keeps its others. Any other format takes the first."""
    try:
        if is_geopackage(path) and path.exists() and path.stat().st_size:
            with scratch_folder(path.parent) as scratch:
                _write(scratch / path.name, layers)
                with open_geopackage(path, write=True) as package:
                    package.copy_layers(scratch / path.name, [layer.name for layer in layers])
        else:
            with replacing(path) as staged:
                _write(staged, layers)
    except (OSError, DataSourceError, DataLayerError) as error:
        raise write_failure(path, error) from error


def _write(path: Path, layers: Sequence[Layer]) -> None:
    for layer in layers if is_geopackage(path) else layers[:1]:
        # A zone's field may have the name that a GeoPackage gives to its ids or its shapes.
        columns: dict[str, Any] = {}
        for name, values in layer.columns.items():
            columns[free_name(name, ["geom", *columns])] = values
        if is_geopackage(path):
            options = {"layer_options": {"FID": free_name("fid", columns)}}
            write_layer(path, layer.name, layer.shapes, columns, layer.vector_type, layer.crs, **options)
            continue
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(
                pyogrio_path(path),
                to_wkb_as(layer.shapes, layer.vector_type),
                [np.ma.getdata(values) for values in columns.values()],
                list(columns),
                [np.ma.getmaskarray(values) for values in columns.values()],
                layer=layer.name,
                driver=_DRIVERS[path.suffix.lower()],
                geometry_type=layer.vector_type,
                crs=layer.crs.to_wkt() if layer.crs else None,
            )


def write_table(path: Path, columns: Columns, about: Mapping[str, str]) -> None:
    """A CSV or an Excel workbook, in which text stays text. A workbook's second sheet holds `about`."""
    rows = [list(columns), *zip(*map(plain_values, columns.values()), strict=True)]
    cells = [[_cell(value) for value in row] for row in rows]
    with replacing(path) as staged:
        if path.suffix.lower() == ".csv":
            # The byte-order mark makes Excel read UTF-8.
            with staged.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(
                    [as_text(v) if isinstance(v, str) else v for v in row] for row in cells
                )
        else:
            staged.write_bytes(_workbook({"Counts": cells, "About": [list(pair) for pair in about.items()]}))


def _cell(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()
    is_number = isinstance(value, int | float) and np.isfinite(float(value))
    return value if value is None or is_number else str(value)


def _workbook(sheets: Mapping[str, list[list[Any]]]) -> bytes:
    from xlsxwriter import Workbook

    data = io.BytesIO()
    with Workbook(data, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            # Left to itself, the library would turn some text into formulas and links.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            sheet.autofit(_WIDEST_COLUMN_PX)
        book.worksheets()[0].set_row(0, None, book.add_format({"bold": True}))
        book.worksheets()[0].freeze_panes(1, 0)
    return data.getvalue()
