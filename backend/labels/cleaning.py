"""Turns raw labels into usable ones, and accounts for each that is repaired or dropped."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from backend.geo.coverage import has_imagery
from backend.geo.surface import Surface
from backend.geometry.types import Bools, Ints, Shapes
from backend.labels.raw import RawLabels
from backend.labels.scene import Dropped, is_point

OFF_RASTER = "outside the raster"
OFF_AREA = "outside the labelled area"
_WHOLE_SHARE = 0.7
"""A shape with this much of itself on the raster stays whole: cutting a corner off would turn its box."""
_MAX_SPREAD = 3.0
"""Parts that span more than this many times their largest are separate objects, as in a dissolved layer."""


@dataclass(frozen=True, eq=False)
class Cleaned:
    """The labels that are still in use, and the account of the rest."""

    labels: RawLabels
    repaired: int = 0
    multipart: int = 0

    def drop(self, unusable: Bools, reason: str) -> "Cleaned":
        """Without the rows of a mask, which join `dropped`."""
        return replace(self, labels=self.labels.drop(unusable, reason)) if unusable.any() else self

    def with_shapes(self, shapes: Shapes) -> "Cleaned":
        """The same rows with other shapes."""
        return replace(self, labels=self.labels.with_shapes(shapes))

    @property
    def shapes(self) -> Shapes:
        """The shapes that are still in use."""
        return self.labels.shapes

    @property
    def dropped(self) -> tuple[Dropped, ...]:
        """The rows that were dropped, in reading or since."""
        return self.labels.dropped


def clean_shapes(labels: RawLabels, as_outlines: bool = False) -> Cleaned:
    """Leave one point or valid polygon per object.

    Each part of a multi-part feature is an object, unless the format says otherwise, or the parts lie close
    together and are read `as_outlines`.
    """
    missing = shapely.is_missing(labels.shapes) | shapely.is_empty(labels.shapes)
    state = Cleaned(labels).drop(missing, "no geometry, or coordinates that are not numbers")
    xy, owners = shapely.get_coordinates(state.shapes, return_index=True)
    unplaced = np.bincount(owners[~np.isfinite(xy).all(axis=1)], minlength=len(state.shapes)) > 0
    state = state.drop(unplaced, OFF_RASTER)

    has_parts = shapely.get_num_geometries(state.shapes) > 1
    is_one = has_parts & (shapely.get_type_id(state.shapes) == shapely.GeometryType.MULTIPOLYGON)
    if not labels.rows_are_objects:
        is_one[is_one] = _are_compact(state.shapes[is_one]) if as_outlines else False
    multipart = int((has_parts & ~is_one).sum())
    parts, owners = _taken_apart(state.shapes, is_one)
    state = replace(state, labels=state.labels.take(owners).with_shapes(parts))
    state = state.drop(shapely.get_dimensions(parts) == 1, "a line, not a point or a polygon")

    shapes, invalid = state.shapes.copy(), ~shapely.is_valid(state.shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    flat = shapely.is_empty(shapes)
    state = replace(state.with_shapes(shapes), repaired=int((invalid & ~flat).sum()), multipart=multipart)
    return state.drop(flat, "no width or no height")


def _taken_apart(shapes: Shapes, stays_whole: Bools) -> tuple[Shapes, Ints]:
    """The parts, and the row of each. Unlike `shapely.get_parts` alone, this copies no simple shape."""
    is_split = (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT) & ~stays_whole
    owners = np.repeat(np.arange(len(shapes)), np.where(is_split, shapely.get_num_geometries(shapes), 1))
    parts = shapes[owners]
    parts[is_split[owners]] = shapely.get_parts(shapes[is_split])
    return parts, owners


def _are_compact(shapes: Shapes) -> Bools:
    parts, owners = shapely.get_parts(shapes, return_index=True)
    largest = np.zeros(len(shapes))
    np.maximum.at(largest, owners, shapely.minimum_bounding_radius(parts))
    return shapely.minimum_bounding_radius(shapes) <= _MAX_SPREAD * largest


def clip_to_raster(state: Cleaned, width: int, height: int) -> Cleaned:
    """Drop what is off the raster or under a pixel wide on it, and cut what is mostly off it."""
    frame = shapely.box(0, 0, width, height)
    shapely.prepare(frame)
    state = state.drop(~shapely.intersects(frame, state.shapes), OFF_RASTER)
    shapes = state.shapes.copy()
    rows = np.flatnonzero(~shapely.covers(frame, shapes))
    visible = shapely.intersection(shapes[rows], frame)
    is_cut = shapely.area(visible) < _WHOLE_SHARE * shapely.area(shapes[rows])
    shapes[rows[is_cut]] = visible[is_cut]
    bounds = shapely.bounds(shapes)
    thin = ((bounds[:, 2:] - bounds[:, :2]).min(axis=1) < 1 - 1e-6) & ~is_point(state.shapes)
    return state.with_shapes(shapes).drop(thin, "less than a pixel wide on the raster")


def split_rejected(state: Cleaned) -> tuple[Cleaned, Shapes]:
    """The labels that are objects, and the shapes of the counter-examples."""
    rejected = state.labels.rejected
    return replace(state, labels=state.labels.take(~rejected)), state.shapes[rejected]


def keep_in_area(state: Cleaned, area: shapely.Geometry | None) -> Cleaned:
    """Drop the labels that do not reach into the area, if there is one."""
    if area is None:
        return state
    shapely.prepare(area)
    return state.drop(~shapely.intersects(area, state.shapes), OFF_AREA)


def keep_on_imagery(state: Cleaned, surface: Surface) -> Cleaned:
    """Drop the labels on nodata.

    A label's centre and the corners of its bounds must all be, so a stray pixel in a shadow does not lose it.
    """
    bounds = shapely.bounds(state.shapes).reshape(-1, 4)
    blind = ~has_imagery(surface, (bounds[:, :2] + bounds[:, 2:]) / 2)
    around = bounds + np.where(is_point(state.shapes), 2, -0.5)[:, None] * np.array([-1, -1, 1, 1])
    for corner in ([0, 1], [2, 1], [2, 3], [0, 3]):
        blind[blind] = ~has_imagery(surface, around[blind][:, corner])
    return state.drop(blind, "on nodata")


def drop_repeats(state: Cleaned) -> Cleaned:
    """Keep the first of any labels with the same shape and class."""
    # Copies have the same bounds, so only shapes that agree in a sum of those are compared in full.
    sums = (shapely.bounds(state.shapes).reshape(-1, 4) * np.sqrt([2, 3, 5, 7])).sum(axis=1)
    _, groups, sizes = np.unique(sums, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(sizes[groups] > 1)
    first_rows: dict[tuple[bytes, str], int] = {}
    repeats = np.zeros(len(sums), bool)
    for row, wkb in zip(rows.tolist(), shapely.to_wkb(shapely.normalize(state.shapes[rows])), strict=True):
        repeats[row] = first_rows.setdefault((wkb, state.labels.names[row]), row) != row
    return state.drop(repeats, "an exact copy of another label")
