"""Sets a scene's labels beside detections, in pixels that are square in metres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely

from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.labels.inferred_area import neighbour_distances
from backend.labels.scene import Scene, centres_of
from backend.scoring.comparison import Comparison

_DEFAULT_RANGE_PX = (3.0, 30.0)


def _pixel_m(scene: Scene) -> float | None:
    size = scene.surface.georef.pixel_size_m
    return None if size is None else size[0]


@dataclass(frozen=True)
class MatchDistance:
    """How near a point must be to its label: in metres, or in pixels where images have no scale."""

    value: float
    in_metres: bool

    @classmethod
    def choose(cls, scenes: Sequence[Scene], given: float | None) -> Self:
        """Take the `given` distance, or else half the usual distance between neighbouring labels."""
        sizes = [_pixel_m(scene) for scene in scenes]
        in_metres = all(sizes)
        if given is not None:
            return cls(given, any(sizes))
        units = [size if size and in_metres else 1.0 for size in sizes]
        gaps = [
            neighbour_distances(centres_of(scene.shapes) * scene.square_scale) * unit
            for scene, unit in zip(scenes, units, strict=True)
        ]
        spacing = np.concatenate([np.empty(0), *gaps])
        least, most = np.multiply(_DEFAULT_RANGE_PX, np.median(units or [1.0]))
        value = np.clip(np.median(spacing) / 2, least, most) if len(spacing) else most
        return cls(float(f"{value:.2g}"), in_metres)

    def px(self, scene: Scene) -> float:
        """Return the distance in the scene's pixels."""
        return self.value / ((self.in_metres and _pixel_m(scene)) or 1.0)

    def __str__(self) -> str:
        return f"{self.value:g} {'m' if self.in_metres else 'px'}"


def compare_scene(
    scene: Scene,
    detections: Objects,
    classes: Sequence[str],
    kind: Geometry,
    distance: MatchDistance | None,
) -> Comparison:
    """Set a scene's labels beside its detections.

    Args:
        scene: The labelled scene.
        detections: Objects at the scene's `square_scale`, whose class indexes refer to `classes`.
        classes: The classes to score. They include all those of the scene.
        kind: The geometry as which both are compared.
        distance: The match distance, for a geometry with no size.
    """
    scale = scene.square_scale
    if detections.outlines is not None and not kind.has_outline:
        detections = replace(detections, xywha=kind.fit(detections.outlines), outlines=None)
    return Comparison(
        name=scene.name,
        kind=kind,
        labels=scene.objects(kind.name, classes, scale),
        difficult=scene.difficult,
        detections=kind.convert(detections),
        area=None if scene.area is None else shapely.transform(scene.area, lambda xy: xy * scale),
        match_distance=0.0 if distance is None else distance.px(scene),
        scene=scene,
        unit_m=_pixel_m(scene),
    )
