"""A labelled scene at the model's resolution, ready for crops to be cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely

from backend.geo.view import View
from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.labels.scene import Scene, scaled

_BOX_FILL = 0.9
"""Labels that fill more of their boxes were drawn as boxes."""
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class Source:
    """A view with its labels, all in view pixels."""

    view: View
    objects: Objects
    """What the network should find. Where labels are real outlines it has those, and None for a mere box."""
    ignored: Objects
    """Difficult objects, and those that only reach into the labelled area: neither found nor background."""
    area: shapely.Geometry
    """The labelled area, within the raster."""
    is_whole: bool
    """Whether that is the whole raster."""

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
        found, ignored = objects[wanted], replace(objects[~wanted], outlines=None)
        if kind.has_outline:
            is_box = scene.is_plain_box()[wanted] | (kind.areas(found) == 0)
            outlines = kind.shapes(found).copy()
            outlines[is_box] = None
            found = replace(found, outlines=outlines)
        elif not kind.keeps_size_when_turned and wanted.any():
            hulls = shapely.convex_hull(scaled(scene.shapes[wanted], view.scale))
            fills = shapely.area(hulls) / found.areas
            found = replace(
                found, outlines=hulls if np.median(fills) < _BOX_FILL and fills.min() > 0 else None
            )
        return cls(view, found, ignored, area, scene.area is None)

    def turns_freely(self, kind: Geometry) -> bool:
        """Whether its objects can be turned by any angle. Horizontal boxes with no outlines would grow."""
        if self.objects.outlines is None or not len(self.objects):
            return kind.keeps_size_when_turned or not len(self.objects)
        return bool(shapely.is_geometry(self.objects.outlines).mean() >= _MOSTLY)
