"""What every geometry can do, and what all those with an area do alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import shapely
from numpy.typing import ArrayLike

from backend.geometry import matching
from backend.geometry.matching import Pairs
from backend.geometry.nms import suppress_boxes
from backend.geometry.objects import Objects
from backend.geometry.overlap import polygons
from backend.geometry.types import Bools, Floats, GeometryName, Ints, Shapes

Measure = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From the starts and ends of N segments to their lengths in metres and their azimuths in degrees."""

_MAX_SEAM_TOLERANCE_PX = 8.0


class Geometry(ABC):
    """The rules for one kind of object. Coordinates may be in any units that are square on the ground."""

    name: ClassVar[GeometryName]
    plural: ClassVar[str]
    """For messages, as in "12 oriented boxes"."""
    vector_type: ClassVar[str]
    """The geometry type of a layer that holds such objects."""
    has_size: ClassVar[bool]
    """Objects with a size are matched by overlap, and those without by distance."""
    has_angle: ClassVar[bool]
    has_outline: ClassVar[bool] = False
    """Whether `Objects.outlines` holds the objects, and `xywha` only their horizontal bounding boxes."""
    keeps_size_when_turned: ClassVar[bool]
    """Whether an object can be turned by any angle and fitted again without growing."""

    @abstractmethod
    def fit(self, shapes: Shapes) -> Floats:
        """(N, 5): the row of `Objects.xywha` that stands for each shapely shape."""

    @abstractmethod
    def convert(self, objects: Objects) -> Objects:
        """Objects of any geometry, as this one."""

    @abstractmethod
    def shapes(self, objects: Objects) -> Shapes:
        """One shapely shape for each object."""

    @abstractmethod
    def suppress(self, objects: Objects, iou: float, spacing: float) -> Objects:
        """Non-maximum suppression within each class, by overlap or by spacing. The best come first."""

    @abstractmethod
    def pairs(self, a: Objects, b: Objects, distance: float, regions: Bools | None = None) -> Pairs:
        """The pairs, of any classes, that overlap or, having no size, lie within `distance`.

        A row of `b` that `regions` marks is a crowd: the closeness is the share of `a` that lies in it.
        """

    @abstractmethod
    def close_enough(self, pairs: Pairs, iou: float) -> Pairs:
        """Those of `pairs` that can be one object."""

    @abstractmethod
    def match(self, pairs: Pairs, count: int, wanted: Bools, regions: Bools) -> Ints:
        """For scoring: the label of each of `count` detections, given `pairs` in order of preference."""

    @abstractmethod
    def matching_rule(self, iou: float, distance: str | None) -> str:
        """A sentence, with no full stop, on what counts as a match."""

    @abstractmethod
    def sizes(self, objects: Objects, measure: Measure) -> dict[str, Floats]:
        """The fields that give each object's size on the ground."""

    @abstractmethod
    def seam_tolerance(self, overlap_px: int) -> float:
        """How near to a tile's edge an object counts as cut."""

    @abstractmethod
    def seam_agreement(self, a: Objects, b: Objects, common: Floats, spacing: float) -> Floats:
        """Row by row, from 0 to 1, how well two tiles agree within the box `common` that both saw."""

    @abstractmethod
    def join(self, pieces: Objects, windows: Floats, starts: Ints) -> Objects:
        """One object for each run of cut pieces. Runs begin at `starts`, each with its best piece."""

    @abstractmethod
    def fit_parts(self, objects: Objects, parts: Shapes, is_cut: Bools) -> Floats:
        """The `xywha` rows of the visible `parts` of objects, as a network is trained to report them."""

    def from_shapes(self, shapes: Shapes, classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Objects:
        """One object of this geometry for each shapely shape. One class or score serves every row."""
        return Objects.of(self.fit(shapes), classes, scores)

    def areas(self, objects: Objects) -> Floats:
        """The area that each object covers."""
        return objects.areas

    def clip_to_frame(self, objects: Objects, size: Ints) -> Objects:
        """What shows in an image of this width and height."""
        bounds = objects.bounds()
        return objects[((bounds[:, 2:] >= 0) & (bounds[:, :2] <= size)).all(axis=1)]

    def fit_in_frame(self, shapes: Shapes, frame: shapely.Polygon) -> Shapes:
        """The labels to fit, where some may overhang an image's `frame`."""
        return shapes


class Region(Geometry):
    """What boxes and outlines share: they cover an area, and are compared by overlap."""

    has_size = True

    def close_enough(self, pairs: Pairs, iou: float) -> Pairs:
        return pairs[pairs.closeness >= iou - 1e-9]

    def match(self, pairs: Pairs, count: int, wanted: Bools, regions: Bools) -> Ints:
        return matching.match_greedily(pairs, count, regions)

    def seam_tolerance(self, overlap_px: int) -> float:
        return min(overlap_px / 4, _MAX_SEAM_TOLERANCE_PX)


class Rectangle(Region):
    """What horizontal and oriented boxes share."""

    vector_type = "Polygon"

    def shapes(self, objects: Objects) -> Shapes:
        return polygons(objects)

    def suppress(self, objects: Objects, iou: float, spacing: float) -> Objects:
        return suppress_boxes(objects, iou)

    def pairs(self, a: Objects, b: Objects, distance: float, regions: Bools | None = None) -> Pairs:
        return matching.overlaps(a, b, np.zeros(len(b), bool) if regions is None else regions)

    def sizes(self, objects: Objects, measure: Measure) -> dict[str, Floats]:
        """Measured along the two lines that halve each box."""
        corners = objects.corners()
        middles = (corners + np.roll(corners, -1, axis=1)) / 2
        across, across_azimuth = measure(middles[:, 3], middles[:, 1])
        down, down_azimuth = measure(middles[:, 0], middles[:, 2])
        sizes = {
            "length_m": np.maximum(across, down).round(4),
            "width_m": np.minimum(across, down).round(4),
            "area_m2": (across * down * np.abs(np.sin(np.radians(across_azimuth - down_azimuth)))).round(6),
        }
        if self.has_angle:
            sizes["azimuth"] = np.where(across >= down, across_azimuth, down_azimuth).round(2) % 180
        return sizes

    def convert(self, objects: Objects) -> Objects:
        return replace(objects, outlines=None)
