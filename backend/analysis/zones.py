"""The user's zones, and how much of each was searched."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from backend.analysis.shapes import convert_areas, cut, hectares, polygonal, repaired
from backend.errors import RSDetectorError
from backend.geo.vectors import read_vector
from backend.geometry.types import Floats, Shapes

Columns = Mapping[str, NDArray[Any]]
_NAME_FIELDS = ("name", "zone", "label", "title")


@dataclass(frozen=True)
class Zones:
    """Polygons with their fields, as the user's layer has them."""

    shapes: Shapes
    fields: Columns
    crs: CRS | None

    @classmethod
    def read(cls, spec: str | PathLike[str]) -> Self:
        """Every feature stays, even one with no shape. Raises `RSDetectorError` if none is a polygon."""
        layer = read_vector(spec)
        zones = cls(repaired(layer.shapes), layer.fields, layer.crs)
        if shapely.is_empty(zones.shapes).all():
            raise RSDetectorError(f"The zones {fspath(spec)} hold no polygons. Give a layer of polygons.")
        return zones

    @classmethod
    def single(cls, area: shapely.Geometry, name: str, crs: CRS | None) -> Self:
        """One zone, for a table that the user gave no zones for."""
        return cls(polygonal(area), {"name": np.array([name], object)}, crs)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def names(self) -> list[str]:
        """From a field such as `name`, or else the first field of text, or else the first of any kind."""
        ranked = sorted(
            self.fields,
            key=lambda name: (name.lower() not in _NAME_FIELDS, self.fields[name].dtype != object),
        )
        values = plain_values(self.fields[ranked[0]]) if ranked else [None] * len(self)
        return [f"Zone {n}" if value in (None, "") else str(value) for n, value in enumerate(values, 1)]

    def placed(self, crs: CRS | None, near: shapely.Geometry) -> Shapes:
        """The shapes in the objects' CRS, as far as they lie around `near`."""
        return convert_areas(self.shapes, self.crs, crs, near)

    def searched(self, area: shapely.Geometry, crs: CRS | None, what: str) -> Shapes:
        """Each zone's part of `area`, in its CRS. Raises `RSDetectorError` if no zone has any."""
        placed = self.placed(crs, area)
        parts = cut(placed, area)
        # Converting a zone that only touches the area leaves a sliver of it inside.
        parts[shapely.area(parts) < 1e-6 * np.minimum(shapely.area(placed), area.area)] = (
            shapely.MultiPolygon()
        )
        if shapely.is_empty(parts).all():
            raise RSDetectorError(
                f"None of the zones overlaps {what}. Choose zones that lie on the imagery, and check that "
                "their layer has the right CRS."
            )
        return parts

    def hectares(self, crs: CRS | None) -> Floats:
        """Zones with no CRS of their own are taken to be in the objects' `crs`."""
        return hectares(self.shapes, self.crs or crs)

    def with_columns(self, ours: Columns) -> dict[str, NDArray[Any]]:
        """The zones' own fields and then ours. A name that is taken gets a number, so no column is lost."""
        columns = dict(self.fields)
        for name, values in ours.items():
            columns[free_name(name, columns)] = values
        return columns


def free_name(name: str, taken: Any) -> str:
    """`name`, or else `name_2` and so on. As in SQL, letter case does not tell names apart."""
    lower = {other.lower() for other in taken}
    names = (name, *(f"{name}_{n}" for n in range(2, len(lower) + 2)))
    return next(each for each in names if each.lower() not in lower)


def plain_values(column: NDArray[Any]) -> list[Any]:
    """Python values, with None for NULL. GDAL gives whole numbers as floats where their field has a NULL."""
    if column.dtype.kind != "f":
        return list(column.tolist())
    return [None if np.isnan(v) else int(v) if v.is_integer() else v for v in column.tolist()]
