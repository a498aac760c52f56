"""Chooses the resolution, the crop, the tile and the overlap from the sizes of the labelled objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backend.errors import RSDetectorError
from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou
from backend.geometry.types import Floats
from backend.labels.inferred_area import neighbour_distances
from backend.labels.scene import Scene
from backend.modelfile.card import Card
from backend.networks.architecture import STRIDES

_TYPICAL_PX = (36.0, 56.0)
"""The median object is shrunk to the first size. Finer costs steps, which only a longer run can spare."""
_EFFORT_POWER = 0.2
"""That size grows as the time budget to this power, up to the second."""
_SMALL_PX = 14.0
"""The smallest tenth of the objects is not left smaller than this, by upsampling up to `_MAX_ZOOM`."""
_MAX_ZOOM = 2.0
_INHERITED_PX = (14.0, 64.0)
_POINT_SPACING_PX = 20.0
_POINT_BOX_PX = (16.0, 40.0)
_CROP_PX = (192, 512)
_MAX_TILE_PX = 640
_MIN_OVERLAP_PX = 32
_OVERLAP_OBJECTS = 1.8
"""Tiles overlap by at most this many typical horizontal boxes. More would cost time for a few long ones."""
_NMS_IOU = (0.35, 0.7)


@dataclass(frozen=True)
class Scale:
    """The pixel size at which a model works, and the sizes that follow from it, in model pixels."""

    resolution_m: float | None
    zoom: float
    """Model pixels per pixel of the typical training raster."""
    crop_px: int
    tile_px: int
    overlap_px: int
    object_px: float
    """The median size of the objects or, for points, of the gaps between them, in model pixels."""

    @property
    def point_box_px(self) -> float:
        """The side of the square that stands for a point in training."""
        return float(np.clip(self.object_px, *_POINT_BOX_PX))

    @property
    def point_spacing_px(self) -> float:
        """The distance within which two detected points are one object."""
        return round(max(0.6 * min(self.object_px, self.point_box_px), 1.0), 1)

    def describe(self, kind: Geometry) -> str:
        """Say in two sentences what was chosen."""
        scale = f"{self.zoom:.3g} times the images' own scale"
        if self.resolution_m is not None:
            scale = f"{self.resolution_m:g} m a pixel ({scale})"
        what = "the typical object" if kind.has_size else "the typical gap between points"
        return (
            f"Working at {scale}, where {what} is {self.object_px:.0f} px. "
            f"Crops are {self.crop_px} px, and detection tiles {self.tile_px} px."
        )


def choose_scale(
    scenes: Sequence[Scene],
    kind: Geometry,
    resolution_m: float | None = None,
    base_card: Card | None = None,
    crop_px: int | None = None,
    effort: float = 1.0,
) -> Scale:
    """Choose the scale from the sizes of the labelled objects.

    Args:
        scenes: The labelled scenes.
        kind: The geometry to train.
        resolution_m: The model's pixel size, if the user gave one.
        base_card: The card of a model that already knows these objects. Its scale is kept if it suits them.
        crop_px: A fixed side for crops and tiles. The imagery then keeps its own scale by default.
        effort: The time budget divided by the default one.

    Raises:
        RSDetectorError: If `resolution_m` is given for imagery of unknown pixel size.
    """
    native_m, factors = pixel_factors(scenes)
    measured = [_measure(scene, kind) * factor for scene, factor in zip(scenes, factors, strict=True)]
    sizes, lengths = (
        np.concatenate(measured).T if any(map(len, measured)) else np.full((2, 1), _POINT_BOX_PX[1])
    )
    typical = float(np.median(sizes))

    if resolution_m is not None:
        zoom = zoom_for(resolution_m, native_m, scenes[0].name)
    elif crop_px is None and base_card and _suits(_zoom_of(base_card, native_m), typical):
        zoom = _zoom_of(base_card, native_m)
    else:
        zoom = 1.0 if crop_px else float(f"{_best_zoom(sizes, kind, effort):.2g}")
    if resolution_m is None and native_m is not None:
        resolution_m = float(f"{native_m / zoom:.4g}")

    long = float(np.percentile(lengths, 95)) * zoom if kind.has_size else _POINT_BOX_PX[1]
    crop = crop_px or _whole_cells(float(np.clip(1.25 * long, *_CROP_PX)))
    # A tile that is larger than most of the imagery would be mostly padding.
    sides = np.array([max(scene.surface.width, scene.surface.height) for scene in scenes]) * factors * zoom
    usual_side = float(np.percentile(sides, 90, weights=sides**2, method="inverted_cdf"))
    tile = crop_px or max(crop, min(_whole_cells(usual_side), _MAX_TILE_PX))
    # Seam merging restores a box or an outline of any length, but an oriented box best within the overlap.
    most = tile // (2 if kind.has_angle else 4)
    is_restored = kind.has_size and not kind.has_angle
    needed = min(long, _OVERLAP_OBJECTS * typical * zoom) if is_restored else long
    overlap = max(min(math.ceil(needed), most), _MIN_OVERLAP_PX)
    return Scale(resolution_m, float(f"{zoom:.4g}"), crop, tile, overlap, typical * zoom)


def pixel_factors(scenes: Sequence[Scene]) -> tuple[float | None, list[float]]:
    """Return the typical raster's pixel size in metres, if known, and each scene's pixel size over it."""
    pixels_m = [size[0] if (size := scene.surface.georef.pixel_size_m) else None for scene in scenes]
    known_m = [pixel for pixel in pixels_m if pixel]
    native_m = float(np.median(known_m)) if known_m else None
    return native_m, [pixel / native_m if pixel and native_m else 1.0 for pixel in pixels_m]


def zoom_for(resolution_m: float, native_m: float | None, name: str) -> float:
    """Return the zoom that `--resolution` asks for, or raise `RSDetectorError` if the image has no scale."""
    if native_m is None:
        raise RSDetectorError(
            f"--resolution {resolution_m:g} cannot be applied: {name} has no georeferencing. Give its pixel "
            "size with --pixel-size, or leave out --resolution."
        )
    return native_m / resolution_m


def choose_nms_iou(scenes: Sequence[Objects]) -> float:
    """Return the IoU for non-maximum suppression: a little more than labelled neighbours overlap."""
    closest = []
    for objects in scenes:
        i, j = overlapping_pairs(objects, objects)
        rivals = (i != j) & (objects.classes[i] == objects.classes[j])
        ious = paired_iou(objects[i[rivals]], objects[j[rivals]])
        closest.append(np.zeros(len(objects)))
        # Labels that all but coincide were drawn twice, and say nothing of neighbours.
        np.maximum.at(closest[-1], i[rivals], ious * (ious < 0.9))
    return round(float(np.clip(np.percentile(np.concatenate(closest), 99) + 0.1, *_NMS_IOU)), 2)


def _measure(scene: Scene, kind: Geometry) -> Floats:
    """(N, 2): each object's size and length. For points, both are the gap to the nearest other."""
    objects = scene.objects(kind.name, (), scene.square_scale)
    if not kind.has_size:
        gaps = neighbour_distances(objects.centres)
        return np.column_stack([gaps, gaps])[gaps > 0]
    return np.column_stack([np.sqrt(objects.areas), objects.xywha[:, 2:4].max(1)]).clip(min=1e-3)


def _zoom_of(card: Card, native_m: float | None) -> float:
    return native_m / card.resolution_m if native_m and card.resolution_m else card.zoom


def _suits(zoom: float, typical: float) -> bool:
    return zoom <= 1.25 * _MAX_ZOOM and _INHERITED_PX[0] <= zoom * typical <= _INHERITED_PX[1]


def _best_zoom(sizes: Floats, kind: Geometry, effort: float) -> float:
    small, typical = map(float, np.percentile(sizes, [10, 50]))
    if kind.has_size:
        wanted = float(np.clip(_TYPICAL_PX[0] * effort**_EFFORT_POWER, *_TYPICAL_PX))
        return max(min(wanted / typical, 1.0), min(_SMALL_PX / small, _MAX_ZOOM))
    # Close points prove that objects are small, but distant ones do not prove them large: shrink little.
    if small > 96:
        return max(96 / small, 0.5)
    return float(np.clip(_POINT_SPACING_PX / typical, 1.0, _MAX_ZOOM))


def _whole_cells(length_px: float) -> int:
    return math.ceil(round(length_px) / STRIDES[-1]) * STRIDES[-1]
