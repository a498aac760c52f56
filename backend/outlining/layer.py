"""The user's boxes or points, and which of their fields the outlines keep."""

import json
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from backend.analysis.zones import free_name
from backend.errors import RSDetectorError
from backend.geo.vectors import read_vector
from backend.geometry.types import Ints, Shapes
from backend.labels.formats.vector import from_columns
from backend.labels.parsing import as_text
from backend.labels.raw import Reading
from backend.reporting import Reporter
from backend.results.reading import result_layer, result_record
from backend.results.record import STATE_FIELDS, Record

Columns = dict[str, NDArray[Any]]
OUTLINED, QUALITY = "outlined", "quality"
SIZE_FIELDS = ("length_m", "width_m", "area_m2", "perim_m")

_UNNAMED = "object"
_RESERVED = ("fid", "geom", *STATE_FIELDS)
"""What a result file uses for itself."""
_OUTDATED = (*SIZE_FIELDS, "azimuth", OUTLINED, QUALITY, *STATE_FIELDS)
"""The fields of a result file that describe the shapes which the outlines replace."""


@dataclass(frozen=True)
class ObjectLayer:
    """The features to outline. `numbers` counts them from 1 in the layer, for messages."""

    spec: str
    shapes: Shapes
    crs: CRS | None
    names: NDArray[Any]
    numbers: Ints
    fields: Columns
    record: Record | None
    """That of the result file which they come from, if they do."""

    def __len__(self) -> int:
        return len(self.shapes)

    def with_own_fields(self, ours: Columns) -> Columns:
        """`ours`, and then the rows' own fields. One whose name is taken gets the prefix `in_`.

        The rows' own `score` and `model` stand for ours where they have them, since the detector that found
        an object says how sure it is, and not the model that outlined it.
        """
        columns = dict(ours)
        for name, values in self.fields.items():
            key = name.lower()
            if self.record is not None and key in _OUTDATED:
                continue
            if key == "score" and values.dtype.kind == "f" and not ((values < 0) | (values > 1)).any():
                columns[key] = np.where(np.isnan(values), 1.0, values)  # A person's own object has none.
            elif key == "model" and self.record is not None:
                columns[key] = np.where(np.equal(values, None), ours[key], values)  # type: ignore[call-overload]
            elif key != "class" or values.tolist() != self.names.tolist():
                taken = [*columns, *_RESERVED]
                is_free = free_name(name, taken) == name
                columns[name if is_free else free_name(f"in_{name}", [*taken, *self.fields])] = values
        return columns


def read_objects(spec: str | PathLike[str], class_field: str | None, reporter: Reporter) -> ObjectLayer:
    """Read a layer, or the reviewed objects of a result file. Rejected rows are left out.

    Raises:
        RSDetectorError: The layer cannot be read, or has nothing to outline.
    """
    spec = fspath(spec)
    layer = read_vector(result_layer(spec))
    texts = {name: [as_text(value) for value in values.tolist()] for name, values in layer.fields.items()}
    positions = [str(row) for row in range(len(layer.shapes))]
    labels = from_columns(spec, layer.shapes, texts, positions, Reading(class_field)).labels
    rows = np.array(labels.positions, np.int64)[~labels.rejected]
    names = np.array([name or _UNNAMED for name in labels.names], object)[~labels.rejected]
    if rejected := len(layer.shapes) - len(rows):
        reporter.info(f"Left out {rejected:,} rejected {'object' if rejected == 1 else 'objects'}.")
    shapes = layer.shapes[rows]
    is_usable = np.isin(shapely.get_dimensions(shapes), (0, 2)) & ~shapely.is_empty(shapes)
    if not is_usable.any():
        raise RSDetectorError(
            f"{spec} holds no boxes or points to outline. Give a layer of polygons or points."
        )
    if not is_usable.all():
        reporter.warn(f"Left out {listed(rows[~is_usable] + 1)}: only polygons and points can be outlined.")
    rows = rows[is_usable]
    dtypes = layer.dtypes or {}
    fields = {name: _writable(values[rows], dtypes.get(name, "")) for name, values in layer.fields.items()}
    return ObjectLayer(
        spec, shapes[is_usable], layer.crs, names[is_usable], rows + 1, fields, result_record(spec)
    )


def _writable(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """A field in its stored type. One of lists or of bytes becomes text, which every format can hold."""
    if values.dtype.kind == "f" and dtype.startswith(("int", "bool")):
        return np.ma.array(np.nan_to_num(values).astype(dtype), mask=np.isnan(values))
    for row, value in enumerate(values if values.dtype == object else ()):
        if isinstance(value, np.ndarray):
            values[row] = json.dumps(value.tolist(), ensure_ascii=False)
        elif isinstance(value, bytes):
            values[row] = value.hex()
    return values


def listed(numbers: Ints) -> str:
    """As in "3 objects (rows 4, 8, 15)"."""
    if len(numbers) == 1:
        return f"1 object (row {numbers[0]})"
    shown = ", ".join(map(str, numbers[:5].tolist())) + ("..." if len(numbers) > 5 else "")
    return f"{len(numbers):,} objects (rows {shown})"
