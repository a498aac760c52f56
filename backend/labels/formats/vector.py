"""Labels from a vector layer: its shapes in any CRS, and the field that holds their class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.georef import UNREFERENCED
from backend.geo.surface import Surface
from backend.geo.vectors import VectorLayer
from backend.geometry.types import Bools, Shapes
from backend.labels.raw import RawLabels, is_yes

_CLASS_FIELDS = ("class", "class_name", "classname", "class name", "category", "label")


@dataclass(frozen=True, eq=False)
class LabelLayer:
    """A layer with one class name per feature."""

    source: str
    layer: VectorLayer
    names: list[str]
    places: list[str]
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> list[str] | None:
        """A field's values as text, or None if there is no such field."""
        field = find_field(self.layer.fields, [name])
        return None if field is None else _texts(self.layer.fields[field])

    def with_shapes(self, shapes: Shapes, *notes: str) -> RawLabels:
        """These labels, with the layer's shapes as moved into other coordinates."""
        flags = self.column("difficult") or [""] * len(self.names)
        difficult = np.array([is_yes(flag) for flag in flags], bool)
        notes = (*self.notes, *notes)
        return RawLabels(
            self.source, shapes, self.names, self.places, difficult, self.rejected(), notes=notes
        )

    def _is(self, field: str, *values: str) -> Bools:
        texts = self.column(field) or [""] * len(self.names)
        return np.array([text.strip().casefold() in values for text in texts], bool)

    def rejected(self) -> Bools:
        """The rows that a person rejected."""
        return self._is("decision", "rejected") | self._is("status", "rejected")

    def superseded(self) -> Bools:
        """The candidates of a result that its review put aside without rejecting them."""
        return self._is("status", "replaced", "excluded") & (self.column("score") is not None)

    def without(self, unwanted: Bools) -> "LabelLayer":
        rows = np.flatnonzero(~unwanted)
        fields = {name: values[rows] for name, values in self.layer.fields.items()}
        layer = VectorLayer(self.layer.shapes[rows], fields, self.layer.crs)
        names, places = ([values[row] for row in rows] for values in (self.names, self.places))
        return LabelLayer(self.source, layer, names, places, self.notes)

    def on(self, surface: Surface) -> RawLabels:
        shapes, crs, georef = self.layer.shapes, self.layer.crs, surface.georef
        xy = shapely.get_coordinates(shapes)
        # QGIS draws an image with no georeferencing below y = 0, so labels above it can only mean pixels.
        if georef.transform == UNREFERENCED and len(xy) and np.median(xy[:, 1]) > 0:
            return self.with_shapes(shapes, "Coordinates with a positive y were read as pixels.")
        # GeoJSON that names no CRS is declared to be in degrees, whatever it holds.
        if crs is not None and crs.is_geographic and len(xy) and np.median(np.abs(xy)) > 360:
            note = "Coordinates too large for degrees were read in the raster's CRS."
            return self.with_shapes(georef.shapes_to_px(shapes, None), note)
        return self.with_shapes(georef.shapes_to_px(shapes, crs))


def find_field(fields: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The first of the `wanted` fields that exists, ignoring case and outer spaces."""
    by_key = {field.strip().casefold(): field for field in fields}
    return next((by_key[key] for name in wanted if (key := name.strip().casefold()) in by_key), None)


def name_layer(
    source: str, layer: VectorLayer, class_field: str | None, places: list[str] | None = None
) -> LabelLayer:
    """Take each feature's class from `class_field`, or else from a field with a usual name."""
    count = len(layer.shapes)
    places = places or [f"feature {n}" for n in range(1, count + 1)]
    field = find_field(layer.fields, [class_field] if class_field else _CLASS_FIELDS)
    if field is None and class_field and count:
        raise RSDetectorError(
            f"{source} has no field {class_field!r}. Its fields are: {', '.join(layer.fields) or 'none'}. "
            "Name one of them with --class-field, or leave that out."
        )
    names = [""] * count if field is None else _texts(layer.fields[field])
    # Segmentation data often carries a constant `label` of 1, which names nothing.
    if not class_field and field is not None and field.casefold() == "label" and set(names) == {"1"}:
        field, names = None, [""] * count
    notes = (f"Classes come from the field {field!r}.",) if field and not class_field else ()
    labels = LabelLayer(source, layer, names, places, notes)
    return labels.without(labels.superseded())


def _texts(values: Any) -> list[str]:
    """A column of whole numbers is read as floats if it has a null, and 3.0 must still be the class 3."""
    return [
        "" if value is None or value != value else f"{value:.15g}" if isinstance(value, float) else str(value)
        for value in np.asarray(values).tolist()
    ]
