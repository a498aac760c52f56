"""The one type that every label format becomes: a raster, its labels and the area that they cover."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import shapely

from backend.geo.surface import Surface
from backend.geometry.kinds import GEOMETRIES, Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import Bools, Floats, GeometryName, Shapes
from backend.labels.drawn_as import is_plain_box
from backend.labels.names import class_indexes


def shape_array(shapes: Iterable[shapely.Geometry | None]) -> Shapes:
    """An array of shapes, which NumPy would otherwise try to unpack."""
    return np.fromiter(shapes, dtype=object)


def is_point(shapes: Shapes) -> Bools:
    """Which shapes are single points."""
    return shapely.get_type_id(shapes) == shapely.GeometryType.POINT


def centres_of(shapes: Shapes) -> Floats:
    """(N, 2): the middle of each shape's bounds."""
    bounds = shapely.bounds(shapes).reshape(-1, 4)
    return (bounds[:, :2] + bounds[:, 2:]) / 2


def scaled(shapes: Shapes, scale: tuple[float, float]) -> Shapes:
    """Shapes with their x and y multiplied by `scale`."""
    return shapely.transform(shapes, lambda xy: xy * scale)


@dataclass(frozen=True, eq=False)
class Scene:
    """A raster with its labels, all in raster pixels."""

    name: str
    surface: Surface
    shapes: Shapes
    """Points or polygons. A polygon may overhang the raster's edge a little."""
    names: tuple[str, ...]
    """The class of each shape."""
    difficult: Bools
    """Shapes marked as difficult, or as a crowd. Scoring neither asks for them nor counts them as false."""
    area: shapely.Geometry | None = None
    """The fully labelled area; None for the whole raster. A shape belongs to it if its centre does, but
    shapes that only reach into it are kept too."""
    area_is_inferred: bool = False
    counter_examples: Shapes = field(default_factory=lambda: shape_array([]))
    """Shapes that a person rejected. They are known not to be objects, and may lie outside `area`."""
    boxes_are_outlines: bool = False
    """Outlines were asked of labels that are all boxes, so those are taken as the objects' true shapes."""

    @property
    def frame(self) -> shapely.Polygon:
        """The whole raster."""
        return shapely.box(0, 0, self.surface.width, self.surface.height)

    @property
    def labelled_area(self) -> shapely.Geometry:
        """The area, or the whole raster."""
        return self.frame if self.area is None else self.area

    @property
    def square_scale(self) -> tuple[float, float]:
        """The scale at which the pixels, as wide as before, are square on the ground."""
        size = self.surface.georef.pixel_size_m
        return (1.0, 1.0 if size is None else size[1] / size[0])

    def inside(self) -> Bools:
        """Which shapes have their centre in the labelled area."""
        if self.area is None:
            return np.ones(len(self.shapes), bool)
        shapely.prepare(self.area)
        return shapely.intersects_xy(self.area, centres_of(self.shapes))

    def is_plain_box(self) -> Bools:
        """Which shapes say where an object is, but not what its outline is. No mask is trained on them."""
        return is_plain_box(self.shapes, self.surface.georef) & (not self.boxes_are_outlines)

    def sizes_px(self) -> Floats:
        """The square root of each shape's area; 0 for a point."""
        return np.sqrt(shapely.area(self.shapes))

    def select(self, keep: Bools) -> Self:
        """This scene with only the labels of a mask."""
        names = tuple(name for name, kept in zip(self.names, keep, strict=True) if kept)
        return replace(self, shapes=self.shapes[keep], names=names, difficult=self.difficult[keep])

    def within(self, area: shapely.Geometry) -> Self:
        """This scene with its labelled area cut down to `area`."""
        parts = shapely.get_parts(shapely.intersection(self.labelled_area, area))
        kept = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
        shapely.prepare(kept)
        return replace(self.select(shapely.intersects(kept, self.shapes)), area=kept)

    def objects(
        self, geometry: GeometryName, classes: Sequence[str], scale: tuple[float, float] = (1.0, 1.0)
    ) -> Objects:
        """One row per shape, in view pixels; `scale` is the view's (x, y) pixels per raster pixel.

        A name that is not among `classes` gets the index -1.
        """
        kind = GEOMETRIES[geometry]
        shapes = scaled(kind.fit_in_frame(self.shapes, self.frame), scale)
        return kind.from_shapes(shapes, class_indexes(self.names, classes))


@dataclass(frozen=True)
class Dropped:
    """A label that is not used. `position` finds it in the file `source`, as in "line 12"."""

    reason: str
    source: str
    position: str


@dataclass(frozen=True, eq=False)
class LabelSet:
    """All the labels of one job."""

    scenes: tuple[Scene, ...]
    classes: tuple[str, ...]
    geometry: GeometryName
    validation: tuple[Scene, ...] = ()
    """Further scenes, where the data itself sets some aside."""
    dropped: tuple[Dropped, ...] = ()
    notes: tuple[str, ...] = ()
    """What was assumed or repaired in reading."""

    @property
    def kind(self) -> Geometry:
        """The class of the labels' geometry."""
        return GEOMETRIES[self.geometry]

    def without_outlines(self) -> Self:
        """The same labels, for a learner that cannot find outlines: those stand for their boxes."""
        return replace(self, geometry="box") if self.kind.has_outline else self

    @property
    def all_scenes(self) -> tuple[Scene, ...]:
        """The training scenes, then the validation scenes."""
        return self.scenes + self.validation

    @property
    def scenes_to_score(self) -> tuple[Scene, ...]:
        """The validation scenes if the data names any, or else all of them."""
        return self.validation or self.scenes
