"""A user's edits of a review. Each returns what undoes it, as JSON types, so no process has to remember."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Floats
from backend.results.layers import ResultLayers
from backend.results.record import ACCEPTED, ADDED, CHECKED, DETECTED, DETECTIONS, REJECTED, REVIEW
from backend.results.review import apply_review, matches, read_decisions

Area: TypeAlias = Floats | shapely.Geometry
"""A polygon, or the bounds of a rectangle."""
Undo = list[dict[str, Any]]
"""Rows as they were: a `layer` and an `id` and, unless the row is new, its `wkb` and `fields`."""


@dataclass(frozen=True)
class Item:
    """An object under review."""

    shape: shapely.Geometry
    name: str
    score: float | None = None
    decision: str = ""
    """Empty while nobody has judged it."""
    review_id: int | None = None


def _as_shape(area: Area) -> shapely.Geometry:
    return area if isinstance(area, shapely.Geometry) else shapely.box(*area)


def items_in(file: ResultLayers, area: Area) -> list[Item]:
    """The decisions and the unjudged detections that touch an area, the least confident first."""
    frame = _as_shape(area)
    bounds = shapely.bounds(shapely.get_parts(frame))
    fresh = file.read(DETECTIONS, ["class", "score"], "status = ?", [DETECTED], bounds)
    decided = read_decisions(file, bounds)
    items = [Item(*row) for row in zip(fresh.shapes, *fresh.fields.values(), strict=True)]
    columns = (decided.fields[name] for name in ("class", "score", "decision"))
    items += [Item(*row) for row in zip(decided.shapes, *columns, decided.ids.tolist(), strict=True)]
    touching = [item for item in items if frame.intersects(item.shape)]
    return sorted(touching, key=lambda item: 2.0 if item.score is None else item.score)


class Edit:
    """One step of Undo. Call its methods in an open result, and then `finish`."""

    def __init__(self, file: ResultLayers) -> None:
        self._file = file
        self._undo: Undo = []

    def finish(self) -> Undo:
        """Apply the edit to `detections`, and return what undoes it."""
        apply_review(self._file)
        return self._undo

    def accept(self, item: Item, name: str | None = None) -> None:
        """Keep an object, under its own class or another."""
        self._save(
            replace(item, name=name or item.name, decision=ADDED if item.decision == ADDED else ACCEPTED)
        )

    def reject(self, item: Item) -> None:
        """An object that the user drew is simply taken away."""
        if item.decision == ADDED and item.review_id is not None:
            self._delete(REVIEW, item.review_id)
        else:
            self._save(replace(item, decision=REJECTED))

    def add(self, shape: shapely.Geometry, name: str) -> None:
        """Add an object that the model missed."""
        self._save(Item(shape, name, decision=ADDED))

    def reshape(self, item: Item, shape: shapely.Geometry) -> None:
        """Move, resize, rotate or redraw an object. If it then is another, it is rejected and added anew."""
        shape = self._repaired(shape)
        if item.decision == ADDED:
            self._save(replace(item, shape=shape), min_match=None)
        elif matches(self._file, np.array([item.shape]), np.array([shape]))[0]:
            self.accept(replace(item, shape=shape))
        else:
            self.reject(item)
            self.add(shape, item.name)

    def rename(self, old: str, name: str) -> None:
        """Give the user's decisions of one class another name."""
        decisions = read_decisions(self._file)
        for row_id in decisions.ids[decisions.fields["class"] == old].tolist():
            self._remember(REVIEW, row_id)
            self._file.table(REVIEW).update(row_id, {"class": name})

    def check(self, area: Area) -> None:
        """Accept what is undecided in an area, and record that every object in it is labelled."""
        if self._undo:
            apply_review(self._file)  # Or an object that an earlier step judged would be accepted again.
        for item in items_in(self._file, area):
            if not item.decision:
                self.accept(item)
        for part in shapely.get_parts(_as_shape(area)):
            self._insert(CHECKED, part, {})

    def reopen(self, area: Area) -> None:
        """Take an area out of the checked areas. Its decisions stay."""
        frame, table = _as_shape(area), self._file.table(CHECKED)
        rows = table.read(list(table.fields), near=np.array(frame.bounds))
        for n, shape in enumerate(shapely.make_valid(rows.shapes)):
            if shape.intersection(frame).area > 1e-6 * frame.area:
                self._delete(CHECKED, int(rows.ids[n]))
                for part in shapely.get_parts(shape.difference(frame)):
                    if part.area > 1e-6 * frame.area:
                        self._insert(CHECKED, part, {name: values[n] for name, values in rows.fields.items()})

    def restore(self, undo: Undo) -> None:
        """Undo an earlier edit."""
        for row in reversed(undo):
            table = self._file.table(row["layer"])
            self._delete(row["layer"], row["id"])
            if "wkb" in row:
                fields = {name: value for name, value in row["fields"].items() if table.has_field(name)}
                fields = {name: bytes(v) if isinstance(v, list) else v for name, v in fields.items()}
                table.insert(shapely.from_wkb(row["wkb"]), fields, row["id"])

    def _repaired(self, shape: shapely.Geometry) -> shapely.Geometry:
        """A vertex that was dragged across a side leaves an invalid polygon."""
        if not self._file.kind.has_size:
            return shape
        (shape,) = valid_polygons(np.array([shape]))
        if shape.is_empty:
            raise RSDetectorError(
                f"The shape has no area, and {self._file.path.name} holds {self._file.kind.plural}. "
                "Draw it around the object."
            )
        return shape

    def _save(self, item: Item, **more: Any) -> None:
        if item.decision != REJECTED:
            item = replace(item, shape=self._repaired(item.shape))
        values = {"class": item.name, "decision": item.decision, "score": item.score, **more}
        if item.review_id is not None and self._remember(REVIEW, item.review_id):
            self._file.table(REVIEW).update(item.review_id, values, item.shape)
        else:
            self._insert(REVIEW, item.shape, values)

    def _insert(self, layer: str, shape: shapely.Geometry, values: dict[str, Any]) -> None:
        self._undo.append({"layer": layer, "id": self._file.table(layer).insert(shape, values)})

    def _delete(self, layer: str, row_id: int) -> None:
        if not self._remember(layer, row_id):
            self._undo.append({"layer": layer, "id": row_id})
        self._file.table(layer).delete(row_id)

    def _remember(self, layer: str, row_id: int) -> bool:
        """Returns whether the row exists."""
        table = self._file.table(layer)
        rows = table.read([name for name in table.fields if name != "applied"], "rowid = ?", [row_id])
        if len(rows):
            fields = {
                name: list(v[0]) if isinstance(v[0], bytes) else v[0] for name, v in rows.fields.items()
            }
            self._undo.append({"layer": layer, "id": row_id, "wkb": rows.shapes[0].wkb_hex, "fields": fields})
        return bool(len(rows))
