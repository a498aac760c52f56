"""Objects in pixels become features on the map, with their sizes on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from backend.geometry.objects import Floats, Objects
from backend.errors import RSDetectorError
from backend.geo.georef import Georef, Shapes, reproject
from backend.geo.surface import Surface
from backend.geo.view import View
from backend.modelfile.card import Card


@dataclass(frozen=True)
class Features:
    shapes: Shapes
    fields: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.shapes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
        return cls(np.concatenate([part.shapes for part in parts]), fields)


class Schema:
    """The one layer that holds a model's objects from these surfaces. It takes the first surface's CRS."""

    def __init__(self, card: Card, surfaces: Sequence[Surface]) -> None:
        self._card = card
        self._rasters = [raster for surface in surfaces for raster in surface.rasters]
        self.crs: CRS | None = surfaces[0].georef.crs
        self.geometry_type = "Point" if card.geometry == "point" else "Polygon"
        if len({surface.georef.crs is None for surface in surfaces}) > 1:
            loose = next(surface for surface in surfaces if surface.georef.crs is None)
            raise RSDetectorError(
                f"{loose.name} has no CRS and other rasters have one, so their objects cannot share a layer. "
                "Detect it in a run of its own."
            )

    @cached_property
    def _names_are_unique(self) -> bool:
        return len({raster.name for raster in self._rasters}) == len(self._rasters)

    def features(self, objects: Objects, view: View) -> Features:
        """`objects` are in this view's `view_px`."""
        georef = view.surface.georef
        fields: dict[str, NDArray[Any]] = {
            "class": np.array(self._card.classes, object)[objects.classes],
            "score": objects.scores,
            "model": np.full(len(objects), self._card.name, object),
        }
        if self._card.geometry == "point":
            shapes = shapely.points(
                reproject(georef.to_map(objects.centres / view.scale), georef.crs, self.crs)
            )
        else:
            corners_px = objects.corners() / view.scale
            corners = reproject(georef.to_map(corners_px), georef.crs, self.crs)
            if self.crs is not None:
                fields |= _sizes(corners_px, georef, self._card.geometry == "oriented")
                if self.crs.is_geographic:  # keep a box on the antimeridian in one piece
                    corners[..., 0] = np.unwrap(corners[..., 0], period=360)
            shapes = shapely.orient_polygons(shapely.polygons(corners))
        if len(self._rasters) > 1:
            names = [r.name if self._names_are_unique else r.label for r in view.surface.rasters]
            fields["source"] = np.array(names, object)[view.surface.raster_at(objects.centres / view.scale)]
        return Features(shapes, fields)


def _sizes(corners_px: Floats, georef: Georef, oriented: bool) -> dict[str, Floats]:
    """Measured on the ellipsoid, along the two lines that halve each box."""
    middles = (corners_px + np.roll(corners_px, -1, axis=1)) / 2
    across, across_azimuth = georef.measure(middles[:, 3], middles[:, 1])
    down, down_azimuth = georef.measure(middles[:, 0], middles[:, 2])
    sizes = {
        "length_m": np.maximum(across, down).round(4),
        "width_m": np.minimum(across, down).round(4),
        "area_m2": (across * down * np.abs(np.sin(np.radians(across_azimuth - down_azimuth)))).round(6),
    }
    if oriented:
        sizes["azimuth"] = np.where(across >= down, across_azimuth, down_azimuth).round(2) % 180
    return sizes
