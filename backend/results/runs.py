"""Storing a detection run in a result file. The model's layers are replaced together; the review stays."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.geo.georef import reproject
from backend.geometry.kinds import GEOMETRIES, POINT
from backend.geometry.matching import match_best
from backend.geometry.polygons import are_rectangles
from backend.results.geopackage import GeoPackage, open_geopackage
from backend.results.imagery import is_same_imagery
from backend.results.layers import ResultLayers, has_review_layer
from backend.results.map_frame import MapFrame, is_same_crs
from backend.results.record import (
    CANDIDATES,
    CHECKED,
    DETECTIONS,
    REVIEW,
    SAMPLE,
    SAMPLE_ROUNDS,
    SEARCHED,
    Record,
)
from backend.results.result_file import check_imagery, counts, is_reviewed
from backend.results.review import apply_review, kept_shapes
from backend.results.tables import Rows, quote
from backend.results.upgrade import is_result, load, read_record

_OWN_FILE = "Choose another --out, so that each has a file of its own."


@dataclass(frozen=True)
class Run:
    """What a run asks of the GeoPackage that it will be stored in."""

    record: Record
    crs: CRS | None
    layers: tuple[str, ...]
    overwrite: bool = False
    keep_review: bool = False
    """Apply the file's review even if it was made on other imagery."""


@dataclass(frozen=True)
class Stored:
    """The state of the file after a run."""

    counts: dict[str, int]
    decisions: int
    lost_values: int = 0
    """Earlier objects with values in the user's own fields, which the run did not find again."""
    boxes: int = 0
    """The user's boxes, where a run of outlines took the place of one of boxes."""


def check_run(path: Path, run: Run) -> None:
    """Refuse, before any work is done, a run that would lose or misapply something. Changes nothing."""
    with open_geopackage(path, write=True) as package:
        _checked(package, run)
        package.discard_changes()


def _checked(package: GeoPackage, run: Run) -> ResultLayers | None:
    """The earlier result, if the file holds one."""
    path, kinds = package.path, package.kinds()
    for layer in run.layers:
        if kinds.get(layer, "features") != "features":
            raise RSDetectorError(
                f"{path} has a table {layer} that is not a vector layer. Choose another --out."
            )
    record = read_record(package)
    if SEARCHED in kinds and record is None:
        raise RSDetectorError(
            f"{path} has a layer {SEARCHED} of its own. Rename it, or choose another --out."
        )
    earlier = load(package) if is_result(package) else None
    has_run = DETECTIONS in kinds and (earlier is None or record is None or record.model is not None)
    if not run.overwrite and (has_run or (CANDIDATES in kinds and CANDIDATES in run.layers)):
        raise RSDetectorError(
            f"{path} already has the layer {DETECTIONS if has_run else CANDIDATES}. Add --overwrite to "
            "replace it, or choose another --out."
        )
    if earlier is not None:
        apply_review(earlier)
        if is_reviewed(earlier):
            _check_review_fits(earlier, run)
    return earlier


def _check_review_fits(earlier: ResultLayers, run: Run) -> None:
    path, kind = earlier.path, GEOMETRIES[run.record.geometry]
    if kind.has_size != earlier.kind.has_size:
        raise RSDetectorError(
            f"{path} holds a review of {earlier.kind.plural}, and this model finds {kind.plural}. {_OWN_FILE}"
        )
    if run.keep_review:
        return
    remedy = f"{_OWN_FILE} If its review also holds for this imagery, add --keep-review."
    check_imagery(path, earlier.record, run.record.imagery, remedy)
    shapes = np.concatenate([earlier.read(layer).shapes for layer in (REVIEW, CHECKED)])
    if len(shapes) and not is_same_crs(earlier.crs, run.crs, shapes[0]):
        raise RSDetectorError(f"{path} holds a review in another CRS than this imagery's. {remedy}")
    # Format 1 does not know its imagery, but its review must at least lie on this one.
    frames = [shapely.box(*image.bounds) for image in run.record.imagery if image.bounds]
    if not earlier.record.imagery and frames and not shapely.STRtree(shapes).query(frames).size:
        raise RSDetectorError(f"{path} holds a review of another place than this imagery shows. {remedy}")


def finish_new(finished: Path, path: Path, run: Run) -> None:
    """Make a result file of a GeoPackage that holds just the run's layers, and will be moved to `path`."""
    with open_geopackage(finished, write=True, name=path) as package:
        _finish(package, run)


def _finish(package: GeoPackage, run: Run) -> ResultLayers:
    file = ResultLayers(package, run.record)
    file.note(fields=tuple(file.table(DETECTIONS).fields))
    file.complete()
    apply_review(file)
    return file


def store_run(path: Path, finished: Path, run: Run) -> Stored:
    """Replace the model's layers in the GeoPackage at `path` with those of `finished`, in one transaction."""
    with open_geopackage(path, write=True, large=True) as package:
        earlier = _checked(package, run)
        own_fields = earlier.users_fields() if earlier else {}
        noted = _noted_objects(earlier, list(own_fields)) if earlier and own_fields else None
        if earlier is not None:
            _clear(earlier, run)
        package.copy_layers(finished, run.layers)
        file = _finish(package, run)
        stored = Stored(counts(file), file.table(REVIEW).count() if file.has(REVIEW) else 0)
        if earlier is None:
            return stored
        file = load(package)
        if file.kind.has_outline and not earlier.kind.has_outline:
            stored = replace(stored, boxes=int(are_rectangles(kept_shapes(file)).sum()))
        if noted is None:
            return stored
        for layer in filter(file.has, (DETECTIONS, CANDIDATES)):
            file.table(layer).add_fields(own_fields)
        is_same = run.keep_review or is_same_imagery(earlier.record.imagery, run.record.imagery)
        lost = _carry_values(earlier, noted, file) if is_same else len(noted)
        return replace(stored, lost_values=lost)


def _clear(earlier: ResultLayers, run: Run) -> None:
    """Remove what belongs to the earlier run, and empty layers that would not suit the new one."""
    package, keeps_review = earlier.package, is_reviewed(earlier)
    if earlier.has(CANDIDATES) and CANDIDATES not in run.layers:
        package.drop_layer(CANDIDATES)
    if not (run.keep_review or is_same_imagery(earlier.record.imagery, run.record.imagery)):
        for table in (SAMPLE, SAMPLE_ROUNDS) if SAMPLE_ROUNDS in package.kinds() else ():
            package.drop_layer(table)
    suits = earlier.crs == run.crs and earlier.kind.vector_type == GEOMETRIES[run.record.geometry].vector_type
    if has_review_layer(package):
        earlier.table(REVIEW).set_field("applied", None)
        for layer in () if keeps_review or suits else filter(earlier.has, (CHECKED, REVIEW)):
            package.drop_layer(layer)


def _noted_objects(file: ResultLayers, fields: list[str]) -> Rows:
    """The objects that have a value in any of the user's fields."""
    parts = [Rows.none(fields)]
    for table in (file.table(layer) for layer in (DETECTIONS, CANDIDATES) if file.has(layer)):
        tests = [f"{quote(name)} NOT NULL" for name in fields if table.has_field(name)]
        parts.append(table.read(fields, f"status IS NOT 'replaced' AND ({' OR '.join(tests) or 0})"))
    return Rows.concatenate(parts)


def _carry_values(earlier: ResultLayers, noted: Rows, file: ResultLayers) -> int:
    """Give each earlier object's values to the same object of the new run. Returns how many have none."""
    shapes = shapely.transform(noted.shapes, lambda xy: reproject(xy, earlier.crs, file.crs))
    kind = file.kind if earlier.kind.has_size else POINT
    frame = MapFrame(kind, file.crs, file.record.spacing or earlier.record.spacing, shapes)
    waiting = np.arange(len(noted))
    for table in (file.table(layer) for layer in (DETECTIONS, CANDIDATES) if file.has(layer)):
        rows = table.read(where="status IS NOT 'replaced'", near=frame.reach(shapes[waiting]))
        pairs = frame.pairs(rows.shapes, shapes[waiting])
        pairs = match_best(pairs, 1 + pairs.closeness)
        for row_id, n in zip(rows.ids[pairs.detections], waiting[pairs.labels], strict=True):
            table.update(row_id, {name: values[n] for name, values in noted.fields.items()})
        waiting = np.delete(waiting, pairs.labels)
    return len(waiting)
