"""Reading a result file's record, and upgrading a file of format 1."""

import json
from contextlib import suppress
from typing import Any

import shapely
from pydantic import ValidationError

from backend.errors import RSDetectorError
from backend.geometry.kinds import BOX, ORIENTED, OUTLINE, POINT, Geometry
from backend.results.geopackage import GeoPackage
from backend.results.layers import ResultLayers, has_review_layer
from backend.results.map_frame import default_spacing
from backend.results.record import (
    ADDED,
    CANDIDATE,
    CANDIDATES,
    DETECTED,
    DETECTIONS,
    FORMAT_VERSION,
    RECORD_KEY,
    REPLACED,
    REVIEW,
    Record,
)

_ENOUGH_ROWS = 10_000


def stored_notes(package: GeoPackage) -> dict[str, Any]:
    """The record as it is stored, in any format. It is empty if there is none."""
    with suppress(TypeError, ValueError):
        return dict(json.loads(package.metadata(RECORD_KEY) or ""))
    return {}


def is_result(package: GeoPackage) -> bool:
    """Whether RS Detector made a file's layers. Version 0.1 left no record from a terminal."""
    if not package.has_layer(DETECTIONS):
        return has_review_layer(package) and bool(stored_notes(package))
    return bool(stored_notes(package)) or all(
        map(package.table(DETECTIONS).has_field, ("class", "score", "model"))
    )


def load(package: GeoPackage) -> ResultLayers:
    """The layers of a result file, in the present format. Needs a transaction that may write."""
    if not is_result(package):
        raise RSDetectorError(
            f"{package.path} is not a result of RS Detector: it has no layer {DETECTIONS} with the fields "
            "class, score and model. Choose a GeoPackage that detection or a review wrote."
        )
    notes = stored_notes(package)
    # Version 0.1 keeps the record when it replaces `detections`, but writes no status.
    has_status = package.has_layer(DETECTIONS) and package.table(DETECTIONS).has_field("review_id")
    record = read_record(package)
    if record is None or not has_status:
        return _upgrade(package, notes, record)
    file = ResultLayers(package, record)
    file.complete()
    return file


def read_record(package: GeoPackage) -> Record | None:
    """None for a file of format 1, and for one that is no result."""
    notes = stored_notes(package)
    if not isinstance(notes.get("format"), int):
        return None
    if notes["format"] > FORMAT_VERSION:
        raise RSDetectorError(
            f"{package.path} has result format {notes['format']}, from a newer RS Detector; this one "
            f"reads up to format {FORMAT_VERSION}. Upgrade RS Detector."
        )
    with suppress(ValidationError):  # The layers say enough to make a damaged record again.
        return Record.model_validate(notes)
    return None


def _upgrade(package: GeoPackage, notes: dict[str, Any], earlier: Record | None) -> ResultLayers:
    """Format 1's notes may be missing, or older than its layers, so the layers have the last word."""
    kind = _geometry(package, notes.get("geometry"))
    file = ResultLayers(package, Record(geometry=kind.name, imagery=earlier.imagery if earlier else ()))
    had_candidates = file.has(CANDIDATES)
    file.complete()
    db, detections = package.db, file.table(DETECTIONS)
    detections.set_field("status", DETECTED, "model NOT NULL AND score NOT NULL AND status IS NULL")
    detections.set_field("model", None, "status IS NULL")  # drawn by hand
    lowest, model = db.execute(
        "SELECT min(score), max(model) FROM detections WHERE model NOT NULL"
    ).fetchone()
    threshold, floor = notes.get("threshold", 1.0) if lowest is None else lowest, None
    if had_candidates:
        # A terminal's rerun without --candidates left the earlier run's behind. Those must never count.
        db.execute(
            "UPDATE candidates SET status = ?, model = NULL "
            "WHERE score >= ? OR model IS NOT ifnull(?, model)",
            [REPLACED, threshold, model],
        )
        file.table(CANDIDATES).set_field("status", CANDIDATE, "status IS NULL")
        least, highest = db.execute(
            "SELECT min(score), max(score) FROM candidates WHERE model NOT NULL"
        ).fetchone()
        if (highest or 0) <= notes.get("threshold", threshold) <= threshold:
            threshold = notes.get("threshold", threshold)
        floor = min(notes.get("floor") or threshold, least or threshold, threshold)
    names = [name for (name,) in db.execute("SELECT DISTINCT class FROM detections WHERE class NOT NULL")]
    file.note(
        classes=tuple(dict.fromkeys(map(str, [*notes.get("classes", ()), *names]))),
        model=notes.get("model") or model,
        threshold=threshold,
        floor=floor,
        spacing=0.0 if kind.has_size else notes.get("spacing") or _least_spacing(file),
        layer_id=notes.get("image"),
    )
    if file.has(REVIEW):
        file.table(REVIEW).set_field("applied", None)
        # Nothing says whether an object was added beside a detection, or before the run that found it too.
        # A close partner, at half the spacing or the usual overlap, is taken to be the same object.
        is_added = f"min_match IS NULL AND lower(ifnull(decision, '')) IN ('{ADDED}', '')"
        file.table(REVIEW).set_field("min_match", 0.5 - 1e-9, is_added)
    return file


def _geometry(package: GeoPackage, noted: Any) -> Geometry:
    has_detections = package.has_layer(DETECTIONS)
    table = package.table(DETECTIONS if has_detections else REVIEW)
    if table.vector_type.upper() == POINT.vector_type.upper():
        return POINT
    if table.is_multipart and (noted == OUTLINE.name or table.has_field("perim_m")):
        return OUTLINE
    if table.has_field("azimuth"):
        return ORIENTED
    if has_detections and package.crs_of(DETECTIONS) is not None:
        return BOX
    shapes = table.read(limit=_ENOUGH_ROWS).shapes
    is_turned = (shapely.area(shapes) < 0.99 * shapely.area(shapely.envelope(shapes))).any()
    return ORIENTED if noted == ORIENTED.name or (noted is None and is_turned) else BOX


def _least_spacing(file: ResultLayers) -> float:
    """NMS left no two points of a class nearer than the model's spacing, so the nearest two bound it."""
    rows = file.read(DETECTIONS, ["class"], "model NOT NULL", limit=_ENOUGH_ROWS)
    gaps = [default_spacing(file.crs, rows.shapes[0].y if len(rows) else 0)]
    for name in set(rows.fields["class"]):
        points = rows.shapes[rows.fields["class"] == name]
        gaps += (
            shapely.STRtree(points).query_nearest(points, return_distance=True, exclusive=True)[1].tolist()
        )
    return float(min(gaps))
