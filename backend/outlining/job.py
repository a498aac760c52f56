"""The outlining job: rasters and a layer of boxes or points in, a layer of outlines out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.files import companion, output_lock
from backend.geo.checks import check_scale_options, imagery_warnings
from backend.geo.datasets import close_all
from backend.geo.mosaic import Overlapping
from backend.geo.surface import Surface, open_surfaces
from backend.geo.vectors import split_spec
from backend.geometry.kinds import OUTLINE
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Bools, Shapes
from backend.outlining import weights
from backend.outlining.encoding import Windows
from backend.outlining.found import LEAST_IMAGERY
from backend.outlining.layer import OUTLINED, QUALITY, ObjectLayer, listed, read_objects
from backend.outlining.outliner import Outlined, Task, assign, outline_task
from backend.outlining.picture import Picture
from backend.outlining.reviewed import Reviewed
from backend.outlining.sam import Sam
from backend.reporting import SILENT, Reporter
from backend.results.features import Features
from backend.results.imagery import describe_imagery, is_same_imagery
from backend.results.record import ACCEPTED, ADDED, DETECTIONS, SEARCHED, Record
from backend.results.runs import Run
from backend.results.vector_file import VectorFile, is_geopackage, output_path

Name = str | Path
_WHOLE = 0.9
"""An object with less of its box on the imagery is reported as cut."""


@dataclass(frozen=True)
class OutlineOptions:
    """The options of `backend.outline`. docs/outlining.md describes each."""

    rasters: Sequence[Name]
    objects: Name
    out: Name
    regularise: bool = False
    size: float | None = None
    class_field: str | None = None
    download: bool = False
    model_folder: Name | None = None
    bands: Sequence[int] | None = None
    pixel_size: float | None = None
    crs: str | None = None
    overlapping: Overlapping = "auto"
    overwrite: bool = False


@dataclass(frozen=True)
class OutlineResult:
    """What an outlining run wrote."""

    out: Path
    count: int
    """The rows. A box that could not be outlined is among them, as it was."""
    outlined: int
    area_m2: float | None
    """Of the outlines together. None if the pixel size is unknown."""


def outline(
    options: OutlineOptions, reporter: Reporter = SILENT, ask: Callable[[str], bool] | None = None
) -> OutlineResult:
    """Turn boxes and points into outlines, and write them with their own fields.

    Args:
        options: The imagery, the objects and what to write.
        reporter: Receives progress and warnings.
        ask: Puts a question to the user. Without it, only `options.download` lets the model be downloaded.

    Raises:
        RSDetectorError: The input is bad, or the model is missing. What stood at `options.out` is as it was.
    """
    check_scale_options(pixel_size=options.pixel_size)
    if options.size is not None and not 0 < options.size < math.inf:
        raise RSDetectorError(f"The size {options.size} is not a length. Give metres, above 0.")
    out = output_path(Path(options.out))
    try:
        with output_lock(out):
            result = _outline(options, out, reporter, ask)
    finally:
        close_all()
    area = "" if result.area_m2 is None else f", with an area of {result.area_m2:,.1f} square metres"
    reporter.info(f"Outlined {result.outlined:,} objects{area}, and wrote them to {out}.")
    reporter.data("result", **asdict(result) | {"out": str(out), "layer": DETECTIONS})
    return result


def _outline(
    options: OutlineOptions, out: Path, reporter: Reporter, ask: Callable[[str], bool] | None
) -> OutlineResult:
    surfaces = open_surfaces(
        options.rasters, options.crs, options.pixel_size, options.overlapping, reporter.warn
    )
    pictures = [Picture(surface, options.bands) for surface in surfaces]
    layer = read_objects(options.objects, options.class_field, reporter)
    _check_no_input_is_lost(out, layer, surfaces)
    # GeoJSON claims to be in degrees even when it holds the pixels of a plain photo.
    imagery_crs = next((surface.georef.crs for surface in surfaces if surface.georef.crs), None)
    crs = imagery_crs and (layer.crs or imagery_crs)
    names, classes = np.unique(layer.names, return_inverse=True)
    task = Task(layer.shapes, classes, crs, options.regularise, options.size)
    shown = assign(task, pictures)
    if not any(map(len, shown)):
        raise _off_imagery(layer, surfaces)
    record = _record(options, layer, names.tolist(), surfaces, out)
    reviewed = _review_of(layer, record) if is_geopackage(out) else None
    layers = (DETECTIONS, SEARCHED) if reviewed and len(reviewed.searched) else (DETECTIONS,)
    destination = VectorFile(out, Run(record, crs, layers, options.overwrite))
    for warning in imagery_warnings(surfaces, options.bands):
        reporter.warn(warning)
    if options.size and any(picture.pixel_m is None for picture in pictures):
        reporter.warn(
            "--size is ignored on images with no CRS. Give the size of their pixels with --pixel-size."
        )

    sam, done, total = Sam(_weights(options, reporter, ask)), 0, sum(map(len, shown))

    def advance(objects: int) -> None:
        nonlocal done
        done += objects
        reporter.progress("Outlining", min(done, total - 1), total)

    outlined = outline_task(task, [Windows.uncached(sam, picture) for picture in pictures], shown, advance)
    reporter.progress("Outlining", total, total)
    if not (outlined.found.imagery >= LEAST_IMAGERY).any():
        raise _off_imagery(layer, surfaces)

    has_outline = ~shapely.is_empty(outlined.found.outlines)
    shapes = np.where(has_outline, outlined.found.outlines, valid_polygons(layer.shapes))
    is_kept = ~shapely.is_empty(shapes)
    _warn(layer, outlined, has_outline, is_kept, reporter)
    batch = {DETECTIONS: _features(layer, outlined, shapes, has_outline, is_kept)}
    if reviewed and SEARCHED in layers:
        batch[SEARCHED] = Features(reviewed.searched, {})
    stored = destination.write(batch, companion(out, "partial"))
    if stored is not None and stored.decisions:
        reporter.warn(
            f"The {stored.decisions:,} objects in the review of {out} keep the shapes that they had there. "
            "To outline them afresh, choose another --out."
        )
    elif reviewed:
        is_accepted = is_kept & np.isin(layer.fields["status"], (ACCEPTED, ADDED))
        reviewed.copy_to(out, list(zip(shapes[is_accepted], layer.names[is_accepted], strict=True)))
    areas = outlined.sizes.get("area_m2")
    area_m2 = None if areas is None else float(np.nansum(areas))
    return OutlineResult(out, int(is_kept.sum()), int(has_outline.sum()), area_m2)


def _weights(options: OutlineOptions, reporter: Reporter, ask: Callable[[str], bool] | None) -> Path:
    if file := weights.find(Path(options.model_folder) if options.model_folder else None):
        return file
    if options.download or (ask is not None and ask(weights.QUESTION)):
        return weights.download(reporter)
    raise weights.missing()


def _check_no_input_is_lost(out: Path, layer: ObjectLayer, surfaces: Sequence[Surface]) -> None:
    rasters = [Path(file) for surface in surfaces for raster in surface.rasters for file in raster.files]
    for file in (split_spec(layer.spec)[0], *rasters) if out.exists() else ():
        if file.exists() and out.samefile(file):
            raise RSDetectorError(f"{out} is an input of this run. Choose another --out.")


def _off_imagery(layer: ObjectLayer, surfaces: Sequence[Surface]) -> RSDetectorError:
    imagery = surfaces[0].name if len(surfaces) == 1 else "the images"
    return RSDetectorError(
        f"None of the {len(layer):,} objects in {layer.spec} lies on the pixels of {imagery}. Check that "
        "they belong together, and that both have the right CRS."
    )


def _record(
    options: OutlineOptions, layer: ObjectLayer, classes: list[str], surfaces: Sequence[Surface], out: Path
) -> Record:
    rasters = [raster for surface in surfaces for raster in surface.rasters]
    given: dict[str, Any] = {
        "bands": options.bands and list(options.bands),
        "crs": options.crs,
        "pixel_size": options.pixel_size,
    }
    return Record(
        geometry=OUTLINE.name,
        classes=tuple(classes),
        imagery=describe_imagery(rasters, out) if is_geopackage(out) else (),
        model=weights.NAME,
        options={name: value for name, value in given.items() if value is not None},
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _review_of(layer: ObjectLayer, record: Record) -> Reviewed | None:
    """A review holds only for all of a result's objects, and on the imagery that it was made on."""
    path, name = split_spec(layer.spec)
    if layer.record is None or (name or DETECTIONS).lower() != DETECTIONS:
        return None
    return Reviewed.read(path) if is_same_imagery(layer.record.imagery, record.imagery) else None


def _features(
    layer: ObjectLayer, outlined: Outlined, shapes: Shapes, has_outline: Bools, is_kept: Bools
) -> Features:
    quality = np.where(has_outline, outlined.found.quality.round(4), np.nan)
    ours = {
        "class": layer.names,
        "score": np.nan_to_num(quality),
        "model": np.full(len(layer), weights.NAME, object),
        **outlined.sizes,
        OUTLINED: has_outline,
        QUALITY: quality,
    }
    fields = {name: values[is_kept] for name, values in layer.with_own_fields(ours).items()}
    return Features(shapes[is_kept], fields)


def _warn(
    layer: ObjectLayer, outlined: Outlined, has_outline: Bools, is_kept: Bools, reporter: Reporter
) -> None:
    is_off = outlined.found.imagery < LEAST_IMAGERY
    kept_box = f'Each keeps its box, with "{OUTLINED}" false and no area.'
    for rows, text in (
        (is_off & is_kept, f"There is little or no imagery under {{}}. {kept_box}"),
        (is_off & ~is_kept, "Left out {}: there is no imagery at these points."),
        (~is_off & ~has_outline & is_kept, f"No outline was found for {{}}. {kept_box}"),
        (~is_off & ~is_kept, "Left out {}: no outline was found at these points. Draw boxes for them."),
        (
            has_outline & (outlined.found.imagery < _WHOLE),
            "The edge of the imagery cuts {}. Each outline and area is that of the visible part.",
        ),
        (outlined.is_double, "Other outlines cover most of {}. Check whether these are in the layer twice."),
    ):
        if rows.any():
            reporter.warn(text.format(listed(layer.numbers[rows])))
