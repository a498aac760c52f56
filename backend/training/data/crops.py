"""Cuts one turned and rescaled crop from a scene, with its objects and its labelled area."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
import torch
from torch import Tensor
from torch.nn import functional

from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.polygons import only_polygons
from backend.geometry.types import Bools, Floats
from backend.training.data.batch import LATTICE_PX
from backend.training.data.cache import BlockCache
from backend.training.data.sources import Source

_MIN_VISIBLE_SHARE = 0.15
_MIN_VISIBLE_PX = 2.0


@dataclass(frozen=True)
class Placement:
    """Where a crop lies: it is mirrored, turned clockwise and zoomed about `centre`, in view pixels."""

    centre: tuple[float, float]
    width: int
    height: int
    zoom: float = 1.0
    turn: float = 0.0
    mirrored: bool = False
    limits: tuple[float, float, float, float] | None = None
    """If set, the crop shows nothing of the view beyond these x1, y1, x2, y2."""

    @cached_property
    def _matrix(self) -> Floats:
        cos, sin = math.cos(self.turn), math.sin(self.turn)
        return self.zoom * np.array([[cos, -sin], [sin, cos]]).round(12) * [-1 if self.mirrored else 1, 1]

    def to_crop(self, view_px: Floats) -> Floats:
        """Convert points from view pixels to crop pixels."""
        return (view_px - self.centre) @ self._matrix.T + (self.width / 2, self.height / 2)

    def to_view(self, crop_px: Floats) -> Floats:
        """Convert points from crop pixels to view pixels."""
        return (crop_px - (self.width / 2, self.height / 2)) @ (self._matrix / self.zoom**2) + self.centre

    def move(self, objects: Objects) -> Objects:
        """Convert objects from view pixels to crop pixels. Horizontal boxes come out turned."""
        angles = objects.xywha[:, 4] * (-1 if self.mirrored else 1) + self.turn
        rows = np.column_stack([self.to_crop(objects.centres), objects.xywha[:, 2:4] * self.zoom, angles])
        outlines = None if objects.outlines is None else shapely.transform(objects.outlines, self.to_crop)
        return replace(objects, xywha=rows, outlines=outlines)


@dataclass(frozen=True)
class Crop:
    """One training image with its objects, in its own pixels."""

    image: Tensor
    """float (bands, H, W), from 0 to 1."""
    valid: Tensor
    """bool (H, W): where there is image."""
    objects: Objects
    labelled: Bools
    """On the lattice of `Batch.labelled`."""


def cut_crop(source: Source, placement: Placement, kind: Geometry, cache: BlockCache) -> Crop:
    """Cut one crop from a source.

    Objects that cross its edge are clipped, so that the network learns what it meets at a tile's edge.
    """
    frame = np.array(
        [[0, 0], [placement.width, 0], [placement.width, placement.height], [0, placement.height]], float
    )
    corners = placement.to_view(frame)
    reach = np.array([*corners.min(0), *corners.max(0)])
    visible = shapely.Polygon(frame)
    if placement.limits is not None:
        visible = shapely.intersection(
            visible, shapely.transform(shapely.box(*placement.limits), placement.to_crop)
        )
    moved = placement.move(source.objects[_near(source.objects, reach)])
    objects, slivers = _clip(moved, visible, kind, placement)
    image, valid = _resample(source, placement, reach, cache)

    lattice = _lattice(placement.width, placement.height)
    labelled = np.ones(lattice.shape[:2], bool)
    if not source.is_whole:
        # Where there is no image there is nothing to find, labelled or not.
        area = shapely.clip_by_rect(source.area, *(reach + np.array([-1, -1, 1, 1])))
        shapely.prepare(area)
        labelled = shapely.intersects_xy(area, *placement.to_view(lattice).transpose(2, 0, 1))
        labelled |= ~valid[::LATTICE_PX, ::LATTICE_PX].numpy()
    ignored = Objects.concatenate([slivers, placement.move(source.ignored[_near(source.ignored, reach)])])
    if len(ignored):
        doubtful = labelled & _covers(ignored, lattice, margin=1.5)
        labelled[doubtful] = _covers(objects, lattice[doubtful])
    return Crop(image, valid, objects, labelled)


def _lattice(width: int, height: int) -> Floats:
    """(rows, columns, 2): the x and y of the points of `Batch.labelled`."""
    lattice = np.empty((height // LATTICE_PX, width // LATTICE_PX, 2))
    lattice[..., 0], lattice[..., 1] = np.arange(0, width, LATTICE_PX), np.c_[:height:LATTICE_PX]
    return lattice


def _near(objects: Objects, reach: Floats) -> Bools:
    radii = np.hypot(objects.xywha[:, 2:3], objects.xywha[:, 3:4]) / 2
    return np.all((objects.centres + radii > reach[:2]) & (objects.centres - radii < reach[2:]), axis=1)


def _covers(objects: Objects, points: Floats, margin: float = 0.0) -> Bools:
    cx, cy, w, h, angle = objects.xywha.T
    dx, dy = points[..., :1] - cx, points[..., 1:] - cy
    along, across = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    return ((np.abs(along) <= w / 2 + margin) & (np.abs(across) <= h / 2 + margin)).any(-1)


def _clip(
    objects: Objects, visible: shapely.Geometry, kind: Geometry, placement: Placement
) -> tuple[Objects, Objects]:
    """The objects as far as they show, and those of which too little shows to learn from."""
    if not len(objects):
        return objects, objects
    if not kind.has_size:
        # The square says nothing of the object's size, so it is neither zoomed nor turned nor clipped.
        objects = replace(objects, xywha=objects.xywha * [1, 1, 1 / placement.zoom, 1 / placement.zoom, 0])
        kept = shapely.intersects_xy(visible, objects.centres)
        return objects[kept], objects[~kept]
    outlines, is_traced = shapely.polygons(objects.corners()), np.zeros(len(objects), bool)
    if objects.outlines is not None:
        is_traced = shapely.is_geometry(objects.outlines)
        outlines[is_traced] = objects.outlines[is_traced]
        objects = replace(objects, outlines=None)
    shapely.prepare(visible)
    parts, crosses = outlines.copy(), ~shapely.contains(visible, outlines)
    parts[crosses] = shapely.intersection(outlines[crosses], visible)
    shares = shapely.area(parts) / shapely.area(outlines)
    # A large object is worth learning from even where the crop holds a small share of it.
    kept = (shares >= _MIN_VISIBLE_SHARE) | (shapely.area(parts) > 0.05 * visible.area)
    kept &= shares > 0
    is_cut = shares[kept] < 0.999
    rows = kind.fit_parts(objects[kept], parts[kept], is_cut)
    is_thick = ~is_cut | (rows[:, 2:4].min(1) >= _MIN_VISIBLE_PX)
    clipped = replace(objects[kept], xywha=rows)
    slivers = Objects.concatenate([objects[~kept & (shares > 0)], clipped[~is_thick]])
    if kind.has_outline:
        parts = only_polygons(parts)
        parts[~is_traced] = None
        clipped = replace(clipped, outlines=parts[kept])
    return clipped[is_thick], slivers


def _resample(
    source: Source, placement: Placement, reach: Floats, cache: BlockCache
) -> tuple[Tensor, Tensor]:
    origin = np.floor(reach[:2]).astype(int) - 1
    size = np.ceil(reach[2:]).astype(int) + 1 - origin
    window = cache.read(source.view, int(origin[0]), int(origin[1]), int(size[0]), int(size[1]))
    if placement.limits is not None:
        x, y = (np.arange(size[axis]) + origin[axis] for axis in (0, 1))
        x1, y1, x2, y2 = placement.limits
        window[(y < y1) | (y >= y2)] = 0
        window[:, (x < x1) | (x >= x2)] = 0

    # grid_sample's coordinates run from -1 to 1 over the window. affine_grid would take longer than it does.
    first, right, down = (
        placement.to_view(np.array([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5]])) - origin
    ) / size * 2 - 1
    row = (first + np.arange(placement.width)[:, None] * (right - first)).astype(np.float32)
    column = (np.arange(placement.height)[:, None] * (down - first)).astype(np.float32)
    # As complex numbers, x and y are added in one pass.
    grid = torch.view_as_real(torch.from_numpy(row.view(np.complex64).T + column.view(np.complex64)))
    pixels = torch.from_numpy(window).permute(2, 0, 1)[None].float()
    sampled = functional.grid_sample(pixels, grid[None], align_corners=False)[0]
    # Dividing by the share of real image keeps the padding from bleeding into it.
    return sampled[:-1] / sampled[-1].clamp(min=1), sampled[-1] > 127
