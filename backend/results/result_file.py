"""The result file: opening one, its count and threshold, and whose imagery it is. See docs/results.md."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.files import can_change, replacing
from backend.geometry.kinds import GEOMETRIES
from backend.results.geopackage import open_geopackage, write_layer
from backend.results.imagery import imagery_name, is_same_imagery
from backend.results.layers import ResultLayers
from backend.results.moving import move_rows
from backend.results.record import (
    CANDIDATE,
    CANDIDATES,
    CHECKED,
    DETECTED,
    DETECTIONS,
    REVIEW,
    ImageRecord,
    Record,
)
from backend.results.review import apply_review
from backend.results.snapshot import Snapshot
from backend.results.tables import Rows
from backend.results.upgrade import load

_last_applied: Snapshot | None = None


@contextmanager
def open_result(
    path: str | os.PathLike[str], write: bool = False, again: bool = False
) -> Iterator[ResultLayers]:
    """Open a result file in one transaction, upgraded to the present format and with its review applied.

    A caller that changes `review` or `checked` calls `apply_review` before it ends. Unless `write` is set, a
    read-only file is opened as a temporary copy. Raises `RSDetectorError` for a file that is no result.

    `again` suits a file that is opened after every key. If it is the last one that this process opened, only
    the changes to its review are applied. That misses an unjudged object which another program has moved.
    """
    global _last_applied
    path = Path(path)
    with tempfile.TemporaryDirectory() as folder:
        opened = path
        if path.is_file() and not can_change(path):
            if write:
                raise RSDetectorError(f"{path} is read-only. Work on a copy in a folder of your own.")
            opened = Path(shutil.copyfile(path, Path(folder, path.name)))
        with open_geopackage(opened, write=True, name=path) as package:
            file = load(package)
            if again:
                file.applied = _last_applied
                file.index_classes()
            apply_review(file)
            yield file
            _last_applied = file.applied


def create_result(path: Path, record: Record, crs: CRS | None) -> None:
    """Make a result with no objects, for labelling from nothing. A GeoPackage keeps its other layers."""
    layer: tuple[Any, ...] = (
        DETECTIONS,
        np.empty(0, object),
        {},
        GEOMETRIES[record.geometry].vector_type,
        crs,
    )

    def fill(target: Path, is_new: bool) -> None:
        with open_geopackage(target, write=True, name=path) as package:
            if not is_new:
                if DETECTIONS in package.kinds():
                    raise RSDetectorError(f"{path} has a table {DETECTIONS} of its own. Choose another file.")
                package.create_layer(*layer)
            file = ResultLayers(package, record)
            file.complete()
            file.note()

    if path.exists() and path.stat().st_size:
        fill(path, False)
        return
    with replacing(path) as staged:
        write_layer(staged, *layer)
        fill(staged, True)


def counts(file: ResultLayers) -> dict[str, int]:
    """The rows of `detections` by class, the commonest first. This is the one count that everything shows."""
    # The first row's class is often the only one, and SQLite counts a whole table without reading its rows.
    (usual,) = file.package.db.execute("SELECT class FROM detections NOT INDEXED LIMIT 1").fetchone() or (
        None,
    )
    if usual is None:
        return _by_class(file, "count(*)")
    others = _by_class(file, "count(*)", ["class < ?1", "class > ?1", "class IS NULL"], [usual])
    rest = file.table(DETECTIONS).count() - sum(others.values())
    others[str(usual)] = others.get(str(usual), 0) + rest
    return dict(sorted(others.items(), key=lambda item: (-item[1], item[0])))


def total_areas(file: ResultLayers) -> dict[str, float]:
    """The square metres that the rows of `detections` cover, by class. Only outlines with a CRS have any."""
    return _by_class(file, "total(area_m2)") if file.has_areas else {}


def _by_class(
    file: ResultLayers, total: str, parts: Sequence[str] = ("1",), values: Sequence[Any] = ()
) -> dict[str, Any]:
    """An SQL `total` for each class, the largest first. Each of the conditions `parts` can use the index."""
    each = " UNION ALL ".join(
        f"SELECT class, {total} AS n FROM detections WHERE {part} GROUP BY class"  # nosec B608
        for part in parts
    )
    query = f"SELECT ifnull(class, ''), sum(n) FROM ({each}) GROUP BY 1 ORDER BY 2 DESC, 1"  # nosec B608
    return {str(name): value for name, value in file.package.db.execute(query, values)}


def model_objects(file: ResultLayers, min_score: float = 0.0) -> Rows:
    """The model's own objects, whatever the review says of them, with their `class`, `score` and `status`."""
    fields, where = ["class", "score", "status"], "model NOT NULL AND score >= ?"
    return Rows.concatenate(
        [file.read(layer, fields, where, [min_score]) for layer in (DETECTIONS, CANDIDATES)]
    )


def set_threshold(file: ResultLayers, threshold: float) -> None:
    """Move the objects that nobody has judged between `detections` and `candidates`."""
    lowest = file.record.threshold if file.record.floor is None else file.record.floor
    if not lowest - 1e-9 <= threshold <= 1:
        raise RSDetectorError(
            f"{file.path} keeps objects with scores from {lowest:g} to 1, so its threshold cannot be "
            f"{threshold:g}. Detect again with --candidates or a lower --min-score."
        )
    detections, candidates = (file.ensure_objects(layer) for layer in (DETECTIONS, CANDIDATES))
    move_rows(
        candidates, detections, "status = ? AND score >= ?", [CANDIDATE, threshold], {"status": DETECTED}
    )
    move_rows(
        detections, candidates, "status = ? AND score < ?", [DETECTED, threshold], {"status": CANDIDATE}
    )
    file.note(threshold=threshold, floor=lowest)


def is_reviewed(file: ResultLayers) -> bool:
    """Whether the file holds any of the user's work."""
    return any(file.has(layer) and file.table(layer).count() for layer in (REVIEW, CHECKED))


def check_imagery(path: Path, record: Record, imagery: Sequence[ImageRecord], remedy: str) -> None:
    """Refuse imagery other than that which the file was made from."""
    if not is_same_imagery(record.imagery, imagery):
        then, now = imagery_name(record.imagery), imagery_name(imagery)
        other = f"and {now} is other imagery" if then != now else "whose pixels have changed since"
        raise RSDetectorError(f"{path} was made on {then}, {other}. {remedy}")
