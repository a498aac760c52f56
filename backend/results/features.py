"""Objects in pixels become features on the map, with their sizes in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from backend.geo.georef import Georef, reproject
from backend.geo.surface import Surface
from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Shapes
from backend.modelfile.card import Card


@dataclass(frozen=True)
class Features:
    shapes: Shapes
    fields: dict[str, NDArray[Any]]
    """A masked value is NULL."""

    def __len__(self) -> int:
        return len(self.shapes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        fields = {name: _joined([part.fields[name] for part in parts]) for name in parts[0].fields}
        return cls(np.concatenate([part.shapes for part in parts]), fields)


class Schema:
    """The one layer that holds a model's objects from these surfaces, in `crs` or the first one's CRS."""

    def __init__(self, card: Card, surfaces: Sequence[Surface], crs: CRS | None = None) -> None:
        self._card = card
        self._rasters = [raster for surface in surfaces for raster in surface.rasters]
        self.crs: CRS | None = crs or surfaces[0].georef.crs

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
        kind, scale = self._card.kind, view.scale
        if georef.pixel_size_m is not None:
            fields |= kind.sizes(objects, lambda start, end: georef.measure(start / scale, end / scale))
        fields |= objects.extras
        shapes = kind.shapes(objects) if objects.outlines is None else objects.outlines
        shapes = shapes_on_map(shapes, georef, scale, self.crs)
        if kind.has_outline:  # Where two rings touch, rounding can make them cross.
            shapes = shapely.orient_polygons(valid_polygons(shapes))
        if len(self._rasters) > 1:
            used, which = np.unique(view.surface.raster_at(objects.centres / view.scale), return_inverse=True)
            rasters = [view.surface.rasters[index] for index in used]
            names = [raster.name if self._names_are_unique else raster.label for raster in rasters]
            fields["source"] = np.array(names, object)[which]
        return Features(shapes, fields)

    def searched(self, area_px: shapely.Geometry, surface: Surface) -> Features:
        """The polygons of an area in this surface's `raster_px`."""
        parts = shapely.get_parts(area_px)
        if (
            type(surface.georef) is not Georef or surface.georef.crs != self.crs
        ):  # A straight edge becomes a curve.
            parts = shapely.segmentize(parts, max(surface.georef.size) / 50)
        return Features(shapes_on_map(parts, surface.georef, (1.0, 1.0), self.crs), {})

    def spacing(self, view: View) -> float:
        """The model's least distance between two points, in the layer's units along x."""
        middle = np.array([view.width, view.height]) / 2
        steps = shapely.points(middle + np.array([[0, 0], [1, 0], [0, 1]]))
        xy = shapely.get_coordinates(shapes_on_map(steps, view.surface.georef, view.scale, self.crs))
        return float(np.hypot(*(xy[1:, 0] - xy[0, 0]))) * self._card.spacing_px


def shapes_on_map(shapes: Shapes, georef: Georef, scale: tuple[float, float], crs: CRS | None) -> Shapes:
    """Shapes in `crs`, from pixels that are `scale` times those of the raster."""
    shapes = shapely.transform(shapes, lambda xy: reproject(georef.to_map(xy / scale), georef.crs, crs))
    if crs is not None and crs.is_geographic and georef.crs != crs:
        shapes = _in_one_piece(shapes)
    return shapely.orient_polygons(shapes)


def _joined(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return np.ma.concatenate(columns) if any(map(np.ma.isMaskedArray, columns)) else np.concatenate(columns)


def _in_one_piece(shapes: Shapes) -> Shapes:
    """Keep a shape on the antimeridian whole, by writing its longitudes near its first one."""
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    xy[:, 0] -= 360 * np.round((xy[:, 0] - xy[np.searchsorted(owners, owners), 0]) / 360)
    return shapely.set_coordinates(shapes, xy)
