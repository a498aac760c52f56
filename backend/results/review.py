"""Applying the review: the one place that says which of the model's objects a decision stands for.

- `detections` has one row for each decision that keeps an object, and the model's other objects at or above
  the threshold that lie outside the checked areas.
- Decisions and the model's objects are matched one to one, whichever run the objects come from.
- An added object never stands for a neighbour that was on the map when it was added.

The model's own rows are never altered. They move between `detections` and `candidates`, so any decision can
be undone. The work never grows with the number of objects, and an edit matches only its surroundings again.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geometry.matching import UNMATCHED, Pairs, match_best
from backend.geometry.polygons import valid_polygons, without_lone_multipolygons
from backend.geometry.types import Bools, Floats, Ints, Shapes
from backend.results.layers import JUDGED, ResultLayers
from backend.results.map_frame import MapFrame
from backend.results.record import (
    ACCEPTED,
    ADDED,
    CANDIDATE,
    CANDIDATES,
    CHECKED,
    DECISIONS,
    DETECTED,
    DETECTIONS,
    EXCLUDED,
    REJECTED,
    REPLACED,
    REVIEW,
    REVIEW_FIELDS,
)
from backend.results.snapshot import Snapshot
from backend.results.tables import Rows

_UNNAMED = "object"
_LAYER = ""
"""The key, which no field can have, of the layer that holds each of the model's rows."""
_IDENTICAL = 1 - 1e-6
_IDENTITY_GAIN = 100
"""A decision that was made on this very object stays with it, whatever else could be matched."""
_LONGEST_CHAIN = 5
"""Of competing neighbours. It is quicker to go through the whole review than to follow a longer one."""


class _Scope(NamedTuple):
    """What is matched. Every possible partner of the `decisions` is among the `objects`, and the reverse."""

    decisions: Rows
    objects: Rows
    """Rows of the model's."""
    near: Floats | None = None
    """Bounds that the decisions touch, and those that have gone. None for the whole review."""


def read_decisions(file: ResultLayers, near: Floats | None = None) -> Rows:
    """The rows of `review`, each with one of `DECISIONS`, a class, and a point or a valid polygon."""
    rows = file.read(REVIEW, list(REVIEW_FIELDS), near=near)
    # A row that was drawn with QGIS's own tools has no decision.
    words = np.array([str(word or "").strip().lower() or ADDED for word in rows.fields["decision"]], object)
    is_point = shapely.get_dimensions(rows.shapes) < 2
    for faulty, fault in (
        (~np.isin(words, DECISIONS), f"a decision that is not one of {', '.join(DECISIONS)}"),
        (is_point & file.kind.has_size, f"no area, and the file holds {file.kind.plural}"),
    ):
        if faulty.any():
            raise RSDetectorError(
                f"Feature {rows.ids[faulty][0]} of the layer {REVIEW} in {file.path} has {fault}. "
                "Correct or delete it."
            )
    default = file.record.classes[0] if len(file.record.classes) == 1 else _UNNAMED
    names = np.array([str(name or default) for name in rows.fields["class"]], object)
    return Rows(rows.ids, _usable(file, rows.shapes), {**rows.fields, "decision": words, "class": names})


def kept_shapes(file: ResultLayers) -> Shapes:
    """Those of the decisions that keep an object."""
    decisions = read_decisions(file)
    return decisions.shapes[decisions.fields["decision"] != REJECTED]


def _usable(file: ResultLayers, shapes: Shapes) -> Shapes:
    """Points for a file of points. In any other, a box stays a box and an outline stays an outline."""
    shapes = shapely.force_2d(shapes)
    if not file.kind.has_size:
        return shapely.centroid(shapes)
    repaired = valid_polygons(shapes)
    return np.where(shapely.is_empty(repaired), shapes, without_lone_multipolygons(repaired))


def _checksums(decisions: Rows) -> list[int]:
    rows = zip(
        shapely.to_wkb(decisions.shapes), decisions.fields["class"], decisions.fields["decision"], strict=True
    )
    return [zlib.crc32(wkb + f"{name}/{word}".encode()) for wkb, name, word in rows]


def apply_review(file: ResultLayers) -> None:
    """Bring `detections` and `candidates` into line with `review` and `checked`. Writes only changes."""
    if not file.has(REVIEW):
        return
    changed = None if file.applied is None else file.applied.changes(file)
    if changed is None or len(changed):
        _apply(file, _whole_review(file) if changed is None else _surroundings(file, changed))
        file.applied = Snapshot.of(file)


def _whole_review(file: ResultLayers) -> _Scope:
    """All the decisions, and the model's rows that the review touches now, or did before."""
    decisions = read_decisions(file)
    if _carry_back_direct_edits(file, decisions):
        decisions = read_decisions(file)
    reach, checked = file.frame(decisions.shapes).reach(decisions.shapes), file.area(CHECKED)
    reach = reach[~shapely.contains(checked, shapely.box(*reach.T))]
    near = np.vstack([reach, shapely.bounds(shapely.get_parts(checked))])
    judged, plain = _model_objects(file, JUDGED), _model_objects(file, f"NOT ({JUDGED})", near)
    return _Scope(decisions, Rows.concatenate([judged, plain]))


def _surroundings(file: ResultLayers, changed: Floats) -> _Scope:
    """The decisions and the model's rows near some bounds, and all that compete with them for a partner."""
    frame = file.frame(shapely.box(*changed.T))
    near = frame.reach(shapely.box(*changed.T))
    decisions, first = read_decisions(file, near), _model_objects(file, near=near)
    for _ in range(_LONGEST_CHAIN):
        objects = _model_objects(file, near=np.vstack([near, frame.reach(decisions.shapes)]))
        is_linked = np.isin(_keys(objects), _keys(first))
        is_linked[_pairs(frame, objects, decisions).detections] = True
        objects = objects[is_linked]
        others = read_decisions(file, np.vstack([near, frame.reach(objects.shapes)]))
        others = others[~np.isin(others.ids, decisions.ids)]
        others = others[np.unique(_pairs(frame, objects, others).labels)]
        if not len(others):
            return _Scope(decisions, objects, np.vstack([near, shapely.bounds(decisions.shapes)]))
        decisions = Rows.concatenate([decisions, others])
    return _whole_review(file)


def _keys(objects: Rows) -> Ints:
    """Ids that differ between the two layers."""
    return 2 * objects.ids + (objects.fields[_LAYER] == CANDIDATES)


def _pairs(frame: MapFrame, objects: Rows, decisions: Rows) -> Pairs:
    """A rejected box may be a bad outline of a real object, so it does not reject a better one."""
    return frame.pairs(objects.shapes, decisions.shapes, rough=decisions.fields["decision"] != REJECTED)


def _apply(file: ResultLayers, scope: _Scope) -> None:
    decisions, objects, _ = scope
    frame = file.frame(decisions.shapes)
    checked = file.area(CHECKED, shapely.total_bounds(objects.shapes) if len(objects) else np.empty((0, 4)))
    is_checked = shapely.intersects(checked, shapely.centroid(objects.shapes))
    is_confident = ~(objects.numbers("score") < file.record.threshold)

    pairs = _pairs(frame, objects, decisions)
    limits = _limits(decisions, objects, pairs, is_confident & ~is_checked)
    matched = _match(pairs[pairs.closeness > limits[pairs.labels]], objects, decisions)
    mine, theirs = matched.detections, matched.labels
    word = decisions.fields["decision"][theirs]
    same_class = objects.fields["class"][mine] == decisions.fields["class"][theirs]
    in_place = (word == ACCEPTED) & same_class & (matched.closeness >= _IDENTICAL)

    status = np.where(is_checked, EXCLUDED, np.where(is_confident, DETECTED, CANDIDATE)).astype(object)
    status[mine] = np.where(in_place, ACCEPTED, np.where(word == REJECTED, REJECTED, REPLACED))
    review_ids = np.full(len(objects), None)
    review_ids[mine] = decisions.ids[theirs].tolist()
    partners = np.full(len(decisions), UNMATCHED)
    partners[theirs] = mine
    needs_row = decisions.fields["decision"] != REJECTED
    needs_row[theirs[in_place]] = False

    _write_users_rows(file, scope, needs_row, partners)
    _place(file, objects, status, review_ids)
    review, stamps = file.table(REVIEW), np.array(_checksums(decisions), object)
    for n in np.flatnonzero(
        (stamps != decisions.fields["applied"]) | (limits != decisions.numbers("min_match"))
    ):
        review.update(decisions.ids[n], {"applied": stamps[n], "min_match": float(limits[n])})


def _model_objects(file: ResultLayers, where: str = "1", near: Floats | None = None) -> Rows:
    fields, parts = ["class", "score", "model", "source", "status", "review_id", *file.users_fields()], []
    for layer in (DETECTIONS, CANDIDATES):
        rows = file.read(layer, fields, f"model NOT NULL AND {where}", near=near)
        parts.append(Rows(rows.ids, rows.shapes, {**rows.fields, _LAYER: np.full(len(rows), layer, object)}))
    return Rows.concatenate(parts)


def _match(pairs: Pairs, objects: Rows, decisions: Rows) -> Pairs:
    """As many pairs as can be made; among equals the closest, the most confident and those of one class."""
    same_class = objects.fields["class"][pairs.detections] == decisions.fields["class"][pairs.labels]
    scores = np.nan_to_num(objects.numbers("score"))[pairs.detections]
    is_identical = pairs.closeness >= _IDENTICAL
    return match_best(pairs, 2 + pairs.closeness + scores + same_class + _IDENTITY_GAIN * is_identical)


def _limits(decisions: Rows, objects: Rows, pairs: Pairs, is_shown: Bools) -> Floats:
    """Each decision's `min_match`. An added object's partner is twice as close as any shown neighbour."""
    limits, words = decisions.numbers("min_match"), decisions.fields["decision"]
    is_new = np.isnan(limits) & (words == ADDED)
    limits[np.isnan(limits)] = -1
    if is_new.any():
        is_shown = is_shown.copy()
        is_shown[_match(pairs[words[pairs.labels] == REJECTED], objects, decisions).detections] = False
        beside = pairs[is_new[pairs.labels] & is_shown[pairs.detections]]
        np.maximum.at(limits, beside.labels, (1 + beside.closeness) / 2 + 1e-9)
    return limits


def _place(file: ResultLayers, objects: Rows, status: Any, review_ids: Any) -> None:
    """Give each of the model's rows its status, in the layer that the status belongs to."""
    layers = np.where(np.isin(status, (DETECTED, ACCEPTED)), DETECTIONS, CANDIDATES).astype(object)
    was = objects.fields
    changed = (layers != was[_LAYER]) | (status != was["status"]) | (review_ids != was["review_id"])
    if not changed.any():
        return
    tables = {layer: file.ensure_objects(layer) for layer in {*layers[changed], *was[_LAYER][changed]}}
    for n in np.flatnonzero(changed):
        tables[was[_LAYER][n]].update(objects.ids[n], {"status": str(status[n]), "review_id": review_ids[n]})
    if len(tables) > 1:
        shown = f"status IN ('{DETECTED}', '{ACCEPTED}')"
        for source, target, test in (
            (DETECTIONS, CANDIDATES, f"NOT {shown}"),
            (CANDIDATES, DETECTIONS, shown),
        ):
            ids = ", ".join(map(str, objects.ids[changed & (was[_LAYER] == source)]))
            tables[source].move(tables[target], f"rowid IN ({ids}) AND {test}", [], {})


def _differs(rows: Rows, decisions: Rows) -> Bools:
    """Row by row, whether the shape or the class is another."""
    tolerance = 1e-6 * np.maximum(shapely.length(decisions.shapes), 1e-3)
    moved = ~shapely.equals_exact(rows.shapes, decisions.shapes)
    moved[moved] = ~(
        shapely.hausdorff_distance(rows.shapes[moved], decisions.shapes[moved]) <= tolerance[moved]
    )
    return moved | (rows.fields["class"] != decisions.fields["class"])


def _positions(wanted: Any, among: Any) -> Ints:
    """Where each id first stands among others, or `UNMATCHED`."""
    first = {value: n for n, value in reversed(list(enumerate(among.tolist())))}
    return np.array([first.get(value, UNMATCHED) for value in wanted.tolist()], np.int64)


def _write_users_rows(file: ResultLayers, scope: _Scope, needs_row: Bools, partners: Ints) -> None:
    """Keep a row of `detections`, with no `model`, for each of the user's own objects and versions."""
    decisions, objects, _ = scope
    kept, partners = decisions[needs_row], partners[needs_row]
    table, own = file.table(DETECTIONS), file.users_fields()
    where = f"model IS NULL AND {JUDGED}"
    rows = table.read(["class", "status", "review_id", *own], where, near=scope.near)
    if scope.near is not None:  # A neighbour's decision is left alone, unless it has gone.
        others = np.setdiff1d(file.read(REVIEW, near=shapely.bounds(rows.shapes)).ids, decisions.ids)
        rows = rows[_positions(rows.fields["review_id"], others) == UNMATCHED]
    places = _positions(kept.ids, rows.fields["review_id"])
    stale = rows[np.isin(np.arange(len(rows)), places, invert=True)]
    for n, original in enumerate(_positions(stale.fields["review_id"], objects.fields["review_id"])):
        if original != UNMATCHED and own:  # The model's version returns, with the user's latest values.
            source = file.table(objects.fields[_LAYER][original])
            source.add_fields(own)
            source.update(objects.ids[original], {name: stale.fields[name][n] for name in own})
        table.delete(stale.ids[n])

    has_row = places != UNMATCHED
    to_write = ~has_row
    to_write[has_row] = _differs(rows[places[has_row]], kept[has_row]) | (
        rows.fields["status"][places[has_row]] != kept.fields["decision"][has_row]
    )
    kept, places, partners = kept[to_write], places[to_write], partners[to_write]
    sizes, present = file.frame(kept.shapes).sizes(kept.shapes), table.fields
    for n, shape in enumerate(kept.shapes):
        values = {
            "class": kept.fields["class"][n],
            "score": kept.fields["score"][n],
            "status": kept.fields["decision"][n],
            "review_id": int(kept.ids[n]),
            **{name: float(column[n]) for name, column in sizes.items()},
        }
        if places[n] != UNMATCHED:
            table.update(rows.ids[places[n]], values, shape)
            continue
        inherited = () if partners[n] == UNMATCHED else ("source", *own)
        table.insert(
            shape, values | {name: objects.fields[name][partners[n]] for name in inherited if name in present}
        )


def _carry_back_direct_edits(file: ResultLayers, decisions: Rows) -> bool:
    """Turn what the user drew, changed or deleted in `detections` itself into decisions.

    Returns whether there was any such edit.
    """
    detections, review = file.table(DETECTIONS), file.table(REVIEW)
    rows = detections.read(["class", "score", "model", "status", "review_id"], JUDGED)
    links = rows.fields["review_id"]
    is_copy = _positions(links, links) != np.arange(len(rows))
    is_new = False
    for n, (name, score, model, status, link) in enumerate(zip(*rows.fields.values(), strict=True)):
        word = str(status).strip().lower()
        if is_copy[n] if link is not None else model is None:
            new_id = review.insert(rows.shapes[n], {"class": name, "decision": ADDED})
            detections.update(rows.ids[n], {"review_id": new_id, "model": None, "status": ADDED})
            _measure_again(file, rows[n : n + 1])
            is_new = True
        elif word == REJECTED and link is not None:
            review.update(link, {"decision": REJECTED})
            is_new = True
        elif word in (ACCEPTED, REJECTED) and link is None:
            review.insert(rows.shapes[n], {"class": name, "decision": word, "score": score})
            _measure_again(file, rows[n : n + 1])
            is_new = True

    is_unchanged = np.array(_checksums(decisions), object) == decisions.fields["applied"]
    kept = decisions[is_unchanged & (decisions.fields["decision"] != REJECTED)]
    places = _positions(kept.ids, links)
    for row_id in kept.ids[places == UNMATCHED]:
        review.update(row_id, {"decision": REJECTED})
    rows, shown = rows[places[places != UNMATCHED]], kept[places != UNMATCHED]
    edited = np.flatnonzero(_differs(rows, shown)).tolist()
    for n in edited:
        review.update(shown.ids[n], {"class": rows.fields["class"][n]}, rows.shapes[n])
    _measure_again(file, rows[edited])
    return bool(is_new or len(edited) or len(shown) < len(kept))


def _measure_again(file: ResultLayers, rows: Rows) -> None:
    """Repair rows of `detections` that another program drew or changed, and give them their new sizes."""
    shapes, table = _usable(file, rows.shapes), file.table(DETECTIONS)
    sizes = file.frame(shapes).sizes(shapes)
    for n, shape in enumerate(shapes):
        table.update(rows.ids[n], {name: float(column[n]) for name, column in sizes.items()}, shape)


def matches(file: ResultLayers, one: Shapes, other: Shapes) -> Bools:
    """Row by row, whether two shapes can be one object."""
    pairs = file.frame(one).pairs(one, other)
    return np.isin(np.arange(len(one)), pairs.detections[pairs.detections == pairs.labels])
