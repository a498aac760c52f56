"""A layer's objects, reduced to what counting needs, so that a million fit in little memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from pyproj import CRS

from backend.analysis.shapes import Points
from backend.geometry.kinds import OUTLINE
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Floats, Ints, Shapes
from backend.results.layers import ResultLayers
from backend.results.map_frame import MapFrame
from backend.results.record import CANDIDATE, CANDIDATES, DETECTIONS, EXCLUDED, REJECTED
from backend.results.tables import Rows

NO_CLASS = "none"
_BATCH = 50_000


@dataclass(frozen=True)
class Inventory:
    """Objects as their centres `xy`, and their `classes` as indexes into `names`."""

    xy: Floats
    classes: Ints
    names: tuple[str, ...]
    values: Floats
    """One number for each object, such as its length, or NaN."""
    covers: Floats | None = None
    """The square metres that each object covers, where the objects are outlines."""

    @classmethod
    def gather(cls, batches: Iterable[tuple[Shapes, Any, Any]], cover_crs: CRS | None = None) -> Self:
        """From batches of shapes, their classes and their values. Either may be one for the whole batch.

        With `cover_crs`, the shapes are outlines in that CRS, and are measured. Without it, centres (N, 2)
        may stand for the shapes.
        """
        covers = [np.empty(0)]
        numbers: dict[Any, int] = {}
        xy, classes, values = [np.empty((0, 2))], [np.empty(0, np.int64)], [np.empty(0)]
        for shapes, names, batch_values in batches:
            are_centres = shapes.ndim == 2
            kept = np.ones(len(shapes), bool) if are_centres else shapely.get_num_coordinates(shapes) > 0
            listed = np.broadcast_to(names, len(shapes))[kept].tolist()
            xy.append(shapes if are_centres else shapely.get_coordinates(shapely.centroid(shapes[kept])))
            # NaN, which is how GDAL's NULL arrives in a field of numbers, does not equal itself.
            number_of = {
                name: numbers.setdefault(name if name == name else None, len(numbers))
                for name in dict.fromkeys(listed)
            }
            classes.append(np.fromiter(map(number_of.__getitem__, listed), np.int64, len(listed)))
            values.append(np.broadcast_to(batch_values, len(shapes))[kept])
            if cover_crs is not None:
                outlines = valid_polygons(shapes[kept])
                has_area = ~shapely.is_empty(outlines)
                covers.append(np.zeros(len(outlines)))
                covers[-1][has_area] = MapFrame(OUTLINE, cover_crs, 0, outlines[has_area]).areas(
                    outlines[has_area]
                )
        found = cls(
            np.concatenate(xy),
            np.concatenate(classes),
            tuple(map(_name, numbers)),
            np.concatenate(values),
            None if cover_crs is None else np.concatenate(covers),
        )
        return found.renamed(sorted(set(found.names)))

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, rows: Any) -> Self:
        covers = None if self.covers is None else self.covers[rows]
        return type(self)(self.xy[rows], self.classes[rows], self.names, self.values[rows], covers)

    @cached_property
    def points(self) -> Points:
        return Points(self.xy)

    def renamed(self, names: Sequence[str]) -> Self:
        """The same objects under another list of classes. A class that it lacks gets the index after it."""
        index = {name: n for n, name in enumerate(names)}
        numbers = np.array([index.get(name, len(names)) for name in self.names], np.int64)
        return replace(self, classes=numbers[self.classes], names=tuple(names))

    def tally(self, areas: Shapes, weights: Floats | None = None) -> Floats:
        """(areas, 1 + classes): the objects centred in each area, first all together and then by class."""
        owners, rows = self.points.within(areas)
        return self.tally_pairs(owners, rows, len(areas), weights)

    def tally_pairs(self, owners: Ints, rows: Ints, count: int, weights: Floats | None = None) -> Floats:
        """As `tally`, for objects `rows` that are known to lie in the areas numbered `owners`."""
        width = len(self.names) + 1
        cells = np.bincount(
            owners * width + self.classes[rows], None if weights is None else weights[rows], count * width
        ).reshape(count, width)
        return np.column_stack([cells.sum(axis=1), cells[:, :-1]]).astype(np.float64)


def _name(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return NO_CLASS if value is None else str(value)


def in_batches(
    file: ResultLayers, layer: str, fields: Sequence[str], where: str = "1", values: Sequence[Any] = ()
) -> Iterator[Rows]:
    """The rows that `ResultLayers.read` would give, a batch at a time."""
    query = f"SELECT max(rowid) FROM (SELECT rowid FROM {layer} WHERE rowid > ? ORDER BY 1 LIMIT ?)"  # nosec B608
    start = -(2**63)
    while (
        file.has(layer) and (end := file.package.db.execute(query, [start, _BATCH]).fetchone()[0]) is not None
    ):
        yield file.read(layer, fields, f"({where}) AND rowid > ? AND rowid <= ?", [*values, start, end])
        start = end


def read_dismissed(file: ResultLayers, near: Floats | None = None) -> Rows:
    """The model's objects that were rejected, or left out of a checked area although they were on the map."""
    values = [REJECTED, EXCLUDED, file.record.threshold]
    return file.read(CANDIDATES, [], "status = ? OR (status = ? AND score >= ?)", values, near)


def detection_weights(scores: Floats, threshold: float) -> Floats:
    """How much of an object a detection stands for. Those just under the threshold are often real."""
    return np.minimum(scores / max(threshold, 1e-6), 1) ** 2


def read_expected(file: ResultLayers) -> Inventory:
    """The detections and the candidates, each with the share of an object that it stands for as its value."""

    def batches() -> Iterator[tuple[Shapes, Any, Any]]:
        for xy, (names,) in file.table(DETECTIONS).centres(["class"]):
            yield xy, names, 1.0
        if file.has(CANDIDATES):
            faint = file.table(CANDIDATES).centres(
                ["class", "score"], "status = ? AND score > 0", [CANDIDATE]
            )
            for xy, (names, scores) in faint:
                yield xy, names, detection_weights(scores.astype(np.float64), file.record.threshold)

    return Inventory.gather(batches())
