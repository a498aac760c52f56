"""A labelled scene at the model's resolution, ready for crops to be cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import shapely

from backend.boxes.objects import Geometry, Objects
from backend.geo.view import View
from backend.labels.scene import Scene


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

    @classmethod
    def of(
        cls, scene: Scene, view: View, geometry: Geometry, classes: Sequence[str], point_box_px: float
    ) -> Self:
        """A point is taught as a square of side `point_box_px`, of which detection uses only the centre."""
        objects = scene.objects(geometry, classes, view.scale)
        if geometry == "point":
            objects.xywha[:, 2:4] = point_box_px
        objects.xywha[:, 2:4] = objects.xywha[:, 2:4].clip(min=1.0)
        taught = scene.inside() & ~scene.difficult & (objects.classes >= 0)
        ground = shapely.transform(
            shapely.intersection(scene.ground, scene.frame), lambda xy: xy * view.scale
        )
        return cls(view, objects[taught], objects[~taught], ground, scene.area is None)
