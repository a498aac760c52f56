"""A result file as the panels see it: its counts and threshold, and which image it belongs to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.geo.datasets import close_all
from backend.geometry.kinds import GEOMETRIES, OUTLINE, POINT
from backend.geometry.polygons import are_rectangles
from backend.geometry.types import GeometryName
from backend.interactive.listing import listed_rasters
from backend.interactive.protocol import Value, request
from backend.reporting import Reporter
from backend.results.geopackage import open_geopackage
from backend.results.imagery import describe_imagery, find_imagery, is_same_imagery
from backend.results.layers import JUDGED, ResultLayers, has_review_layer
from backend.results.record import CHECKED, DETECTIONS, REVIEW, SAMPLE, ImageRecord
from backend.results.result_file import counts, is_reviewed, open_result, set_threshold, total_areas
from backend.results.upgrade import is_result, read_record, stored_notes


class Image(Value):
    """A layer or a folder: a `source` that the backend can open, or else the `digest` that QGIS gives it."""

    name: str
    source: str | None = None
    digest: str = ""
    crs: str = ""
    layer_id: str | None = None


def imagery_of(images: Sequence[Image], result: Path) -> tuple[ImageRecord, ...]:
    """The record of these layers, for a result file at this path."""
    try:
        sources = [image.source for image in images if image.source]
        crs = next((image.crs for image in images if image.crs), None)
        rasters = listed_rasters(sources, crs, lambda _: None)
        others = (ImageRecord(name=image.name, digest=image.digest) for image in images if not image.source)
        return (*describe_imagery(rasters, result), *others)
    finally:
        close_all()


def summary(file: ResultLayers) -> dict[str, Any]:
    """The record, less its long list of imagery, with the `counts` and what opening the file has changed.

    A review of outlines keeps that `geometry` after a model of boxes has run, which `model_geometry` names.
    """
    is_outlining = file.has(REVIEW) and file.table(REVIEW).is_multipart and file.kind.has_size
    kept = file.read(DETECTIONS, where=JUDGED).shapes
    return {
        **file.record.model_dump(mode="json", exclude={"imagery"}),
        "geometry": OUTLINE.name if is_outlining else file.record.geometry,
        "model_geometry": file.record.geometry,
        "outlined": int((~are_rectangles(kept)).sum()) if file.kind.has_size else 0,
        "sources": find_imagery(file.record.imagery, file.path),
        "digests": [image.digest for image in file.record.imagery if not image.source],
        "counts": counts(file),
        "areas": total_areas(file),
        "rows": {
            name: file.table(name).count() if file.has(name) else 0 for name in (REVIEW, CHECKED, SAMPLE)
        },
        "is_reviewed": is_reviewed(file),
        **file.package.changes(),
    }


@request
def describe(
    reporter: Reporter, path: Path, threshold: float | None = None, was_edited: bool = False
) -> dict[str, Any]:
    """The `summary` of a result, after applying its review and any new `threshold`.

    `was_edited` says that QGIS's own tools have changed the file.
    """
    with open_result(path, write=threshold is not None, again=not was_edited) as file:
        if threshold is not None:
            set_threshold(file, threshold)
        return summary(file)


@request
def holds_run(reporter: Reporter, path: Path) -> bool:
    """Whether detecting into a GeoPackage would replace any detections."""
    with open_geopackage(path) as package:
        record = read_record(package)
        return DETECTIONS in package.kinds() and (record is None or record.model is not None)


@request
def for_images(
    reporter: Reporter,
    images: list[Image],
    known: list[Path],
    default: Path,
    geometry: GeometryName | None = None,
    preferred: Path | None = None,
) -> str:
    """The result file for this imagery: the first of `known` that was made on it, or else `default`.

    `default` gets a number while it names a file of other imagery, or a review of another kind of shape.
    A result of more or fewer sheets is chosen only if it is `preferred` or named like `default`, as when a
    folder has grown. Otherwise a run on one sheet would replace the detections of them all.
    """
    read_imagery = cache(lambda: imagery_of(images, default))  # With no earlier result, nothing is read.

    def belongs(path: Path) -> bool:
        record = None
        with suppress(RSDetectorError), open_geopackage(path) as package:
            if not is_result(package):
                return False
            if geometry and has_review_layer(package):
                review = package.table(REVIEW)
                has_size = review.vector_type.upper() != POINT.vector_type.upper()
                if review.count() and has_size != GEOMETRIES[geometry].has_size:
                    return False
            record = read_record(package)
            if record is None or not record.imagery:
                layer_id = record.layer_id if record else stored_notes(package).get("image")
                return layer_id is not None and layer_id in [image.layer_id for image in images]
        if record is None:
            return False
        imagery, is_named_so = read_imagery(), re.fullmatch(rf"{re.escape(default.stem)}(_\d+)?", path.stem)
        is_whole = len(record.imagery) == len(imagery) or path == preferred or bool(is_named_so)
        return is_whole and is_same_imagery(record.imagery, imagery)

    numbered = (default.with_stem(f"{default.stem}_{n}") if n > 1 else default for n in count(1))
    free_or_own = (path for path in numbered if not path.exists() or belongs(path))
    return str(next(filter(belongs, [preferred, *known] if preferred else known), None) or next(free_or_own))


@request
def forget_style(reporter: Reporter, path: Path, layer: str, name: str) -> None:
    """Remove a layer's stored style, so that QGIS can save a new one without asking."""
    with open_geopackage(path, write=True) as package:
        if "layer_styles" in package.kinds():
            package.db.execute(
                "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = ?", [layer, name]
            )
