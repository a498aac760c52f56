"""Chooses the instant learner's resolution, pyramid and tiles from a few examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backend.errors import RSDetectorError
from backend.geo.bands import choose_bands
from backend.geo.view import View
from backend.geometry.types import Bools, Floats
from backend.labels.scene import LabelSet, Scene
from backend.training.instant.features import CELL_PX
from backend.training.scale import pixel_factors, zoom_for

ACCEPTED_BOX_WEIGHT = 0.1
"""An accepted box is a model's own guess. Learning sizes from such boxes would repeat and grow its errors."""
_OBJECT_PX = (32.0, 40.0)
"""Small objects are enlarged to the first size, and large ones are shrunk to the second."""
_MAX_ZOOM = 2.5
_MAX_LEVELS = 3
_TILE_PX = 512
_MIN_OVERLAP_PX = 64
_MAX_SPREAD = 25
"""The most that the large examples may be of the small ones, since the pyramid spans no more."""
_ODD_SPREAD = 6
"""An example that differs from its class's median size by this factor is probably a mistake."""
_BLOB_SIZES_PX = 8 * 2 ** np.arange(0, 5, 0.5)
_BLOB_SHARPNESS = 6
_BLOB_MARGIN = 1.3
"""An object's box is larger than its most distinct blob."""
_MAX_BLOBS = 30


@dataclass(frozen=True)
class Scale:
    """How the imagery is resampled and cut. Sizes are in view pixels, on the pyramid's finest level."""

    resolution_m: float | None
    zoom: float
    """View pixels per pixel of the typical raster."""
    object_px: float
    """The size that each example is resampled to, and that points are assumed to have."""
    levels: int
    tile_px: int
    overlap_px: int

    def serves_for(self, ideal: "Scale") -> bool:
        """Whether this scale is near enough to another. One that is too fine splits the large objects."""
        return (0.7 if self.levels > 1 else 0.6) <= ideal.zoom / self.zoom <= 1.4

    def describe(self) -> str:
        """A sentence for the user."""
        scale = f"{self.zoom:.3g} times the images' own scale"
        return (
            f"Working at {self.resolution_m:g} m a pixel ({scale})."
            if self.resolution_m
            else f"Working at {scale}."
        )


def choose_scale(
    labelset: LabelSet,
    roles: Sequence[str],
    bands: Sequence[int] | None = None,
    resolution_m: float | None = None,
    accepted: Sequence[Bools] = (),
) -> Scale:
    """The scale at which the smallest class is 32 to 40 px across, with levels for the larger objects.

    Args:
        labelset: The examples.
        roles: The model's bands.
        bands: The value of `--bands`.
        resolution_m: The value of `--resolution`.
        accepted: For each scene, which examples were accepted and not drawn. By default none was.

    Raises:
        RSDetectorError: The examples differ too much in size, or `resolution_m` cannot be applied.
    """
    scenes = labelset.scenes
    native_m, factors = pixel_factors(scenes)
    if labelset.kind.has_size:
        sizes, names = _sizes(labelset)
        _check_spread(sizes)
        weights = np.where(np.concatenate(accepted), ACCEPTED_BOX_WEIGHT, 1.0) if accepted else 1.0
        medians = [
            math.exp(np.average(np.log(sizes), weights=weights * (names == n))) for n in np.unique(names)
        ]
        small, large = min(medians), max(medians)
    else:
        views = [View(s.surface, choose_bands(s.surface, roles, bands), native_m) for s in scenes]
        small = large = _blob_size(scenes, views)
    zoom = min(
        float(np.clip(small, *_OBJECT_PX)) / small,
        _MAX_ZOOM,
        1.4 * _OBJECT_PX[1] * 2 ** (_MAX_LEVELS - 1) / large,
    )
    zoom = float(f"{zoom:.2g}")
    if resolution_m is not None:
        zoom = zoom_for(resolution_m, native_m, scenes[0].name)
    elif native_m is not None:
        resolution_m = float(f"{native_m / zoom:.4g}")
    object_px = float(np.clip(small * zoom, _OBJECT_PX[0] / 2, _OBJECT_PX[1]))
    levels = _MAX_LEVELS if labelset.kind.has_size else 1
    side = (
        max(max(s.surface.width, s.surface.height) * f for s, f in zip(scenes, factors, strict=True)) * zoom
    )
    unit = CELL_PX << _MAX_LEVELS
    tile = int(np.clip(math.ceil(side / unit) * unit, 2 * _MIN_OVERLAP_PX, _TILE_PX))
    overlap = int(np.clip(math.ceil(1.5 * large * zoom / unit) * unit, _MIN_OVERLAP_PX, tile // 2))
    return Scale(resolution_m, float(f"{zoom:.4g}"), object_px, levels, tile, overlap)


def size_warnings(labelset: LabelSet) -> list[str]:
    """A warning for each class that has examples of a very different size from its others."""
    if not labelset.kind.has_size:
        return []
    sizes, names = _sizes(labelset)
    texts = []
    for name in labelset.classes:
        own = sizes[names == name]
        if len(own) and np.abs(np.log(own) - np.median(np.log(own))).max() > math.log(_ODD_SPREAD):
            texts.append(
                f'The examples of "{name}" differ widely in size, from {own.min():,.0f} to '
                f"{own.max():,.0f} px across. Check that each box holds one whole object."
            )
    return texts


def _sizes(labelset: LabelSet) -> tuple[Floats, NDArray[np.str_]]:
    """Each example's size in pixels of the typical raster, and its class."""
    scenes = labelset.scenes
    sizes = [
        np.sqrt(scene.objects(labelset.geometry, (), scene.square_scale).areas) * factor
        for scene, factor in zip(scenes, pixel_factors(scenes)[1], strict=True)
    ]
    return np.concatenate(sizes).clip(min=1), np.array([name for scene in scenes for name in scene.names])


def _check_spread(sizes: Floats) -> None:
    small, large = np.percentile(sizes, [10, 90], method="nearest")
    if large > _MAX_SPREAD * small:
        raise RSDetectorError(
            f"The examples differ too much in size for one model: some are {small:,.0f} px across, and "
            f"others {large:,.0f} px. Remove those that were drawn by mistake, or train one model for the "
            "small objects and another for the large ones."
        )


def _blob_size(scenes: Sequence[Scene], views: Sequence[View]) -> float:
    """The size of the objects at some points, by the scale selection of Lindeberg (1998).

    It is the mean of the sizes at which the scale-normalised Laplacian of Gaussian is strongest there.
    """
    points = [
        (view, xy)
        for s, view in zip(scenes, views, strict=True)
        for xy in s.objects("point", (), view.scale).centres
    ]
    side = 24
    radii = np.square(np.mgrid[:side, :side] - (side - 1) / 2).sum(axis=0) / (side / 8) ** 2
    kernel = (1 - radii / 2) * np.exp(-radii / 2)
    kernel -= kernel.mean()
    strengths = np.zeros(len(_BLOB_SIZES_PX))
    for view, xy in points[:: math.ceil(len(points) / _MAX_BLOBS)]:
        for n, size in enumerate(_BLOB_SIZES_PX):
            # A disc responds most when its diameter is 2.83 times the Gaussian's deviation.
            factor = 2.83 * side / 8 / size
            x, y = (xy * factor - side / 2).round().astype(int).tolist()
            pixels, valid = view.resized(factor).read(x, y, side, side)
            if valid.any():
                centred = pixels[valid] - pixels[valid].mean(axis=0)
                strengths[n] += np.linalg.norm(kernel[valid] @ centred)
    weights = (strengths + 1e-6) ** _BLOB_SHARPNESS
    return _BLOB_MARGIN * float(np.exp(np.average(np.log(_BLOB_SIZES_PX), weights=weights)))
