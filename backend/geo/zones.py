"""Splitting a surface that is too large for one scale or one tile grid into zones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.georef import Georef
from backend.geo.grid import MAX_TILES, check_tile_count
from backend.geo.surface import Surface
from backend.geo.view import NATIVE_TOLERANCE
from backend.geometry.types import Floats

_ZONE_TILES = 1_000_000
_MARGIN_TILES = 3
_PROBES = np.array([(x, y) for y in (0, 0.5, 1) for x in (0, 0.5, 1)])


class Zone(NamedTuple):
    """Objects count if they are centred in `area_px`, which is in the `raster_px` of this `surface`."""

    surface: Surface
    area_px: shapely.Geometry | None


def split_into_zones(
    surface: Surface, area_px: shapely.Geometry | None, stride_px: Floats, by_scale: bool
) -> list[Zone]:
    """The surface itself or, if need be, parts of it. Their areas do not overlap, but their imagery does.

    Args:
        surface: What is to be searched.
        area_px: The part of it that is wanted, or None for all.
        stride_px: The step from one tile to the next, across and down, in `raster_px`.
        by_scale: Whether the size of a pixel in metres must be about the same throughout a zone. In Web
            Mercator and in degrees it changes with the latitude.

    Raises:
        RSDetectorError: The surface holds no imagery, or needs more tiles than the limit.
    """
    frame = np.array([0, 0, surface.width, surface.height], np.float64)
    tiles = np.prod(frame[2:] / stride_px + 3)
    if not len(surface.footprints):
        check_tile_count(int(tiles), surface.name)
        raise RSDetectorError(
            f"{surface.name} holds no imagery: it is a VRT with no sources. Build it again."
        )
    by_scale = by_scale and surface.georef.crs is not None and max(frame[2:] / stride_px) > 2 * _MARGIN_TILES
    if type(surface.georef) is not Georef or (tiles <= MAX_TILES and not by_scale):
        return [Zone(surface, area_px)]
    wanted = _wanted(surface.footprints, frame, area_px)
    if not len(wanted):
        return []
    if tiles <= MAX_TILES and _scale_error(surface.georef, _bounds(wanted), frame).max() <= NATIVE_TOLERANCE:
        return [Zone(surface, area_px)]
    needed = min(tiles, np.maximum((wanted[:, 2:] - wanted[:, :2]) / stride_px, 1).prod(axis=1).sum())
    check_tile_count(
        int(needed if area_px is None else min(needed, area_px.area / stride_px.prod())), surface.name
    )

    def split(cell: Floats, boxes: Floats) -> Iterator[Zone]:
        boxes = _wanted(boxes, cell, area_px)
        if not len(boxes):
            return
        bounds = _bounds(boxes)
        spans = (bounds[2:] - bounds[:2]) / stride_px
        crop = _bounds(_wanted(surface.footprints, bounds + np.r_[-stride_px, stride_px] * _MARGIN_TILES))
        errors = _scale_error(surface.georef, bounds, crop) * by_scale
        axis = int(np.argmax(errors if errors.max() > NATIVE_TOLERANCE else spans))
        is_uneven = errors.max() > NATIVE_TOLERANCE and spans[axis] > 2 * _MARGIN_TILES
        if is_uneven or np.prod(spans + 2 * _MARGIN_TILES) > _ZONE_TILES:
            axis = axis if is_uneven else int(np.argmax(spans))
            before, after = cell.copy(), cell.copy()
            before[axis + 2] = after[axis] = _cut(boxes[:, [axis, axis + 2]], stride_px[axis])
            yield from split(before, boxes)
            yield from split(after, boxes)
            return
        crop = np.r_[np.floor(crop[:2] + 1e-3), np.ceil(crop[2:] - 1e-3)].clip(0, np.tile(frame[2:], 2))
        own = shapely.box(*cell) & shapely.box(*crop)
        own = shapely.transform(own if area_px is None else own & area_px, lambda xy: xy - crop[:2])
        yield Zone(surface.cropped(crop.astype(int).tolist()), own)

    return list(split(frame, wanted))


def _bounds(boxes: Floats) -> Floats:
    return np.asarray(np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _wanted(boxes: Floats, cell: Floats, area_px: shapely.Geometry | None = None) -> Floats:
    """The boxes that meet the cell and the area, cut to their bounds."""
    if area_px is not None:
        area_px = area_px & shapely.box(*cell)
        if not area_px.area:
            return boxes[:0]
        cell = shapely.bounds(area_px)
        shapely.prepare(area_px)
    boxes = boxes.clip(np.tile(cell[:2], 2), np.tile(cell[2:], 2))
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    return boxes if area_px is None else boxes[shapely.intersects(area_px, shapely.box(*boxes.T))]


def _scale_error(georef: Georef, bounds: Floats, frame: Floats) -> Floats:
    """How far the pixel size in `bounds` is from that at the centre of `frame`, along x or along y."""
    points = np.vstack([bounds[:2] + _PROBES * (bounds[2:] - bounds[:2]), (frame[:2] + frame[2:]) / 2])
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes = georef.pixel_sizes_m(points)
        errors = np.nan_to_num(sizes[:-1] / sizes[-1] - 1, posinf=0).reshape(3, 3, 2)
    changes_across = np.ptp(errors, axis=1).max() > np.ptp(errors, axis=0).max()
    return np.abs(errors).max() * np.array([changes_across, not changes_across])


def _cut(spans: Floats, stride_px: float) -> float:
    """The middle of the widest gap between spans (N, 2) or, if there is none, of them all."""
    spans = spans[np.argsort(spans[:, 0])]
    ends = np.maximum.accumulate(spans[:, 1])
    gaps = spans[1:, 0] - ends[:-1]
    if gaps.max(initial=0) > stride_px:
        return float(ends[gaps.argmax()] + gaps.max() / 2)
    # Off the pixel lattice, so that no object is centred exactly on the border of two zones.
    return float((spans[0, 0] + ends[-1]) / 2 + np.pi / 10)
