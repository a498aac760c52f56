"""A labelled scene at the model's resolution, ready for crops to be cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from backend.geo.view import View
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.objects import Objects
from backend.geometry.types import GeometryName, Shapes
from backend.labels.scene import Scene, scaled

_BOX_FILL = 0.9
"""Labels that fill more of their boxes were drawn as boxes."""


@dataclass(frozen=True, eq=False)
class Source:
    """All in view pixels."""

    view: View
    objects: Objects
    """What the network should find."""
    ignored: Objects
    """Difficult objects, and those that only reach into the labelled ground: neither found nor background."""
    ground: shapely.Geometry
    """The labelled ground, within the raster."""
    is_whole: bool
    """Whether that is the whole raster."""
    outlines: Shapes | None = None
    """Of each of `objects`, where horizontal boxes were fitted to real outlines. They suit any turn."""

    @classmethod
    def of(
        cls, scene: Scene, view: View, geometry: GeometryName, classes: Sequence[str], point_box_px: float
    ) -> Self:
        """A point is taught as a square of side `point_box_px`, of which detection uses only the centre."""
        objects = scene.objects(geometry, classes, view.scale)
        if not GEOMETRIES[geometry].has_size:
            objects.xywha[:, 2:4] = point_box_px
        objects.xywha[:, 2:4] = objects.xywha[:, 2:4].clip(min=1.0)
        taught = scene.inside() & ~scene.difficult & (objects.classes >= 0)
        ground = shapely.transform(
            shapely.intersection(scene.ground, scene.frame), lambda xy: xy * view.scale
        )
        outlines = None
        if not GEOMETRIES[geometry].keeps_size_when_turned and taught.any():
            hulls = shapely.convex_hull(scaled(scene.shapes[taught], view.scale))
            fills = shapely.area(hulls) / objects.areas[taught]
            outlines = hulls if np.median(fills) < _BOX_FILL and fills.min() > 0 else None
        return cls(view, objects[taught], objects[~taught], ground, scene.area is None, outlines)
