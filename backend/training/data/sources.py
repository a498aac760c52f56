"""A labelled scene at the model's resolution, ready for crops to be cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from backend.geo.view import View
from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import Shapes
from backend.labels.scene import Scene, scaled

_BOX_FILL = 0.9
"""Labels that fill more of their boxes were drawn as boxes."""


@dataclass(frozen=True, eq=False)
class Source:
    """A view with its labels, all in view pixels."""

    view: View
    objects: Objects
    """What the network should find."""
    ignored: Objects
    """Difficult objects, and those that only reach into the labelled area: neither found nor background."""
    area: shapely.Geometry
    """The labelled area, within the raster."""
    is_whole: bool
    """Whether that is the whole raster."""
    outlines: Shapes | None = None
    """Of each of `objects`, where horizontal boxes were fitted to real outlines. They suit any turn."""

    @classmethod
    def of(
        cls, scene: Scene, view: View, kind: Geometry, classes: Sequence[str], point_box_px: float
    ) -> Self:
        """Bring a scene's labels to the scale of `view`.

        A point becomes a square of side `point_box_px`, of which detection uses only the centre.
        """
        objects = scene.objects(kind.name, classes, view.scale)
        if not kind.has_size:
            objects.xywha[:, 2:4] = point_box_px
        objects.xywha[:, 2:4] = objects.xywha[:, 2:4].clip(min=1.0)
        wanted = scene.inside() & ~scene.difficult & (objects.classes >= 0)
        area = shapely.transform(
            shapely.intersection(scene.labelled_area, scene.frame), lambda xy: xy * view.scale
        )
        outlines = None
        if not kind.keeps_size_when_turned and wanted.any():
            hulls = shapely.convex_hull(scaled(scene.shapes[wanted], view.scale))
            fills = shapely.area(hulls) / objects.areas[wanted]
            outlines = hulls if np.median(fills) < _BOX_FILL and fills.min() > 0 else None
        return cls(view, objects[wanted], objects[~wanted], area, scene.area is None, outlines)
