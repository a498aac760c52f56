"""Labels as a format's reader finds them, before any is placed on a raster or checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyproj
import shapely
from shapely import affinity

from backend.geometry.types import Bools, Floats, GeometryName, Ints, Shapes
from backend.labels.parsing import as_text, is_yes, numbers
from backend.labels.scene import Dropped, shape_array

SCORE_FIELDS = ("score", "confidence", "conf", "probability")


@dataclass(frozen=True)
class Reading:
    """What a reader is told besides the file."""

    class_field: str | None = None
    oriented: bool | None = None
    """Whether oriented boxes are wanted; None if the labels are to decide."""
    detections: bool = False
    """The file holds a model's output, so a spare number is a score."""
    classes: Sequence[str] = ()
    """The names of YOLO's class numbers."""
    keypoints: bool = False
    """The data set says that its YOLO rows end with keypoints."""
    outlines: bool | None = None
    """Whether outlines are wanted; None if the labels are to decide."""


class Label(NamedTuple):
    """One row of a label file."""

    shape: shapely.Geometry | None
    name: str
    position: str
    """Where it is in the file, as in "line 12"."""
    difficult: bool = False
    rejected: bool = False
    score: float = 1.0
    image: str = ""
    """The image that the row names, in a file that describes several."""

    def with_attributes(self, attributes: Mapping[str, Any]) -> "Label":
        """Apply the attributes that labelling tools attach: rotation, difficult, decision and score."""
        if not attributes:
            return self
        values = {str(key).strip().casefold(): value for key, value in attributes.items()}
        (degrees,) = numbers([values.get("rotation") or 0])
        (score,) = numbers(
            [next((values[key] for key in SCORE_FIELDS if values.get(key) is not None), self.score)]
        )
        return self._replace(
            shape=turned(self.shape, degrees),
            difficult=self.difficult or is_yes(values.get("difficult")),
            rejected=self.rejected or any(is_rejected(values.get(key)) for key in ("decision", "status")),
            score=score,
        )


@dataclass(frozen=True, eq=False)
class RawLabels:
    """Rows of one file. A shape may be None, and a name blank."""

    source: str
    shapes: Shapes
    names: Sequence[str]
    positions: Sequence[str]
    difficult: Bools
    rejected: Bools
    """Rows that a person rejected. They are counter-examples, never objects."""
    scores: Floats
    """1 for a row with no score, and NaN for a score that is not a number."""
    declared: GeometryName | None = None
    """What the file itself says that these are."""
    rows_are_objects: bool = False
    """The format says that the parts of a multi-part polygon belong to one object."""
    classes: Sequence[str] = ()
    """The classes in the order that the data declares, if it does."""
    notes: Sequence[str] = ()
    dropped: tuple[Dropped, ...] = ()
    """The rows that are no longer among these, with the reason for each."""

    @classmethod
    def of(cls, source: Path | str, labels: Sequence[Label], **details: Any) -> Self:
        """Gather rows. `details` are the fields from `declared` on."""
        return cls(
            str(source),
            shape_array(label.shape for label in labels),
            [label.name for label in labels],
            [label.position for label in labels],
            np.array([label.difficult for label in labels], bool),
            np.array([label.rejected for label in labels], bool),
            np.array([label.score for label in labels], float),
            **details,
        )

    def take(self, rows: Ints | Bools) -> Self:
        """Some of the rows, by their indexes or by a mask."""
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        if np.array_equal(chosen, np.arange(len(self.shapes))):
            return self
        return replace(
            self,
            shapes=self.shapes[chosen],
            names=[self.names[row] for row in chosen.tolist()],
            positions=[self.positions[row] for row in chosen.tolist()],
            difficult=self.difficult[chosen],
            rejected=self.rejected[chosen],
            scores=self.scores[chosen],
        )

    def account(self, rows: Bools, reason: str) -> tuple[Dropped, ...]:
        """The record of dropping the rows of a mask."""
        return tuple(
            Dropped(reason, self.source, self.positions[row]) for row in np.flatnonzero(rows).tolist()
        )

    def drop(self, unusable: Bools, reason: str) -> Self:
        """Without the rows of a mask, which join `dropped`."""
        if not unusable.any():
            return self
        return replace(self.take(~unusable), dropped=(*self.dropped, *self.account(unusable, reason)))

    def with_shapes(self, shapes: Shapes, *notes: str) -> Self:
        """The same rows with other shapes, and further notes."""
        return replace(self, shapes=shapes, notes=(*self.notes, *notes))


class Space(Enum):
    """What a file's coordinates are. Each value is how messages name it."""

    PIXELS = "pixels"
    FRACTIONS = "fractions of the image"
    MAP = "the raster's map coordinates"
    DEGREES = "longitude and latitude"
    LAYER = "the layer's own CRS"


@dataclass(frozen=True, eq=False)
class LabelFile:
    """All that a label file says, in its own coordinates."""

    labels: RawLabels
    spaces: tuple[Space, ...] = (Space.PIXELS,)
    """Several, where the file does not say which."""
    crs: pyproj.CRS | None = None
    images: Mapping[str, tuple[float, float] | None] = field(default_factory=dict)
    """The images that the file lists, with any size that it states. They may have no labels."""
    row_images: Sequence[str] | None = None
    """The image of each row, if the format names it."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The other columns of a table or layer, one of which may name each row's image."""
    spare: Floats | None = None
    """The number after each YOLO box: a score, an angle or a track. NaN where there is none."""
    degrees: Floats | None = None
    """Clockwise turns that can be made only once the shapes are in pixels."""
    loose_corner: bool = False
    """Each box's x and y were taken for its corner, but the file would look the same for a centre."""

    @classmethod
    def of_images(
        cls,
        path: Path,
        labels: Sequence[Label],
        images: Mapping[str, tuple[float, float] | None],
        **details: Any,
    ) -> Self:
        """A file in pixels whose rows each name one of `images`. `details` are as for `RawLabels.of`."""
        rows = RawLabels.of(path, labels, **details)
        return cls(rows, images=images, row_images=[label.image for label in labels])

    @cached_property
    def typical_xy(self) -> Floats:
        """The median of all the coordinates; zeros if there are none."""
        xy = shapely.get_coordinates(self.labels.shapes)
        return np.median(xy, axis=0) if len(xy) else np.zeros(2)

    @property
    def is_on_map(self) -> bool:
        """Whether the coordinates can mean something without an image."""
        return not {Space.PIXELS, Space.FRACTIONS} >= set(self.spaces)


def is_rejected(decision: Any) -> bool:
    """Whether a row's `decision` or `status` says that it is not an object."""
    return as_text(decision).strip().casefold() == "rejected"


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """An image's size as a label file gives it, or None if that is missing or zero."""
    x, y = numbers([width, height])
    return (x, y) if x > 0 and y > 0 else None


def polygon(corners: Sequence[float]) -> shapely.Polygon | None:
    """From x1, y1, x2, y2 and so on; None unless there are three corners or more, and all are finite."""
    if len(corners) < 6 or len(corners) % 2 or not all(map(math.isfinite, corners)):
        return None
    return shapely.polygons(np.reshape(corners, (-1, 2)))


def box(x1: float, y1: float, x2: float, y2: float) -> shapely.Polygon | None:
    """From two opposite corners; None unless they are finite."""
    return polygon([x1, y1, x2, y1, x2, y2, x1, y2])


def centred_box(x: float, y: float, width: float, height: float) -> shapely.Polygon | None:
    """From a centre and a size; None unless they are finite."""
    return box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> shapely.Polygon | None:
    """From a centre and two radii; None unless they are finite."""
    angles = np.linspace(0, math.tau, 32, endpoint=False)
    return polygon(
        np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)]).ravel().tolist()
    )


def points(xy: Sequence[float]) -> shapely.Geometry | None:
    """From x1, y1, x2, y2 and so on; None unless all are finite."""
    if not xy or len(xy) % 2 or not all(map(math.isfinite, xy)):
        return None
    return shapely.multipoints(np.reshape(xy, (-1, 2)))


def line(xy: Sequence[float]) -> shapely.Geometry | None:
    """A line through x1, y1, x2, y2 and so on, which the label check will report as unusable."""
    return shapely.linestrings(np.reshape(xy, (-1, 2))) if len(xy) >= 4 and points(xy) else None


def moved(shape: shapely.Geometry | None, x: float, y: float) -> shapely.Geometry | None:
    """A shape moved right by x and down by y; None unless they are finite."""
    return affinity.translate(shape, x, y) if shape is not None and math.isfinite(x + y) else None


def turned(shape: shapely.Geometry | None, degrees: float, origin: Any = "center") -> shapely.Geometry | None:
    """A shape in pixels, turned clockwise as the image is seen; None if the angle is not a number."""
    if shape is None or not math.isfinite(degrees):
        return None
    return affinity.rotate(shape, degrees, origin) if degrees else shape
