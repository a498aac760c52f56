"""The comparing job: two result files in, a layer of changes and their counts by zone out."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS
from scipy.spatial import KDTree
from shapely.affinity import translate

from backend.analysis.change import CHANGES, LOST, NEW, UNCERTAIN, Sightings, find_changes, find_shift
from backend.analysis.imagery import Imagery
from backend.analysis.inventory import NO_CLASS, Inventory, read_dismissed
from backend.analysis.outputs import (
    LAYER_FORMATS,
    TABLE_FORMATS,
    Destination,
    Layer,
    check_destinations,
    whole_numbers,
    write_layers,
    write_table,
)
from backend.analysis.shapes import (
    Points,
    aspect,
    convert_areas,
    convert_points,
    hectares,
    metres_per_unit,
    polygonal,
)
from backend.analysis.zones import Zones, plain_values
from backend.errors import RSDetectorError
from backend.geo.datasets import close_all
from backend.geo.vectors import split_spec
from backend.geometry.kinds import GEOMETRIES, OUTLINE
from backend.geometry.matching import UNMATCHED
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Bools, Floats, Ints
from backend.reporting import SILENT, Reporter
from backend.results.map_frame import MapFrame
from backend.results.record import (
    ADDED,
    CANDIDATE,
    CANDIDATES,
    CHECKED,
    DETECTED,
    DETECTIONS,
    SEARCHED,
    Record,
)
from backend.results.result_file import open_result
from backend.results.tables import Rows
from backend.results.vector_file import is_geopackage, output_path
from backend.threads import map_ahead, usable_cores

__all__ = ["CompareOptions", "CompareResult", "ZoneChanges", "compare"]

CHANGE, ZONE_CHANGES = "change", "change_by_zone"
_WEAK = 1.5
"""A score under this many times the threshold could easily have fallen below it."""
_PATCH_PX = (24, 24)
_SAME_CORRELATION = 0.8
_MAX_READERS = 4
Name = str | PathLike[str]


@dataclass(frozen=True)
class CompareOptions:
    """The options of `python -m backend.compare`, which docs/counting.md describes."""

    before: Name
    after: Name
    out: Name
    zones: Name | None = None
    table: Name | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class ZoneChanges:
    """`counts` has the keys new, lost, unchanged and uncertain. They are None where nothing was compared."""

    name: str
    counts: dict[str, int | None]
    compared_ha: float | None


@dataclass(frozen=True)
class CompareResult:
    out: Path
    counts: dict[str, int]
    """The rows of the layer `change`, by their field `change`."""
    compared_ha: float | None
    shift_m: tuple[float, float] | None
    """How far east and north the later image lies from the earlier. None without a CRS."""
    zones: list[ZoneChanges]


@dataclass(frozen=True)
class _Date:
    """One result: its objects, followed by its candidates."""

    path: Path
    record: Record
    crs: CRS | None
    rows: Rows
    searched: shapely.Geometry
    checked: shapely.Geometry
    radii: Floats
    """In the CRS's units along y."""
    dismissed: Floats
    """The centres of the model's objects that the review took off the map."""

    @cached_property
    def centres(self) -> Floats:
        return shapely.get_coordinates(shapely.centroid(self.rows.shapes))

    @property
    def areas(self) -> Floats:
        """In square metres."""
        return MapFrame(OUTLINE, self.crs, 0, self.rows.shapes).areas(self.rows.shapes).round(6)

    @property
    def names(self) -> Any:
        return np.array([str(name or NO_CLASS) for name in self.rows.fields["class"]], object)

    def moved_to(self, other: "_Date") -> "_Date":
        """In the other's CRS."""
        if self.crs == other.crs and not (self.crs and self.crs.is_geographic):
            return self
        conversion = (self.crs, other.crs, other.searched.centroid.x)
        shapes = shapely.transform(self.rows.shapes, lambda xy: convert_points(xy, *conversion))
        searched, checked = convert_areas(
            np.array([self.searched, self.checked]), self.crs, other.crs, other.searched
        )
        scale = (
            1.0
            if searched.is_empty
            else metres_per_unit(self.crs, self.searched) / metres_per_unit(other.crs, searched)
        )
        rows = replace(self.rows, shapes=shapes)
        return replace(
            self,
            crs=other.crs,
            rows=rows,
            searched=searched,
            checked=checked,
            radii=self.radii * scale,
            dismissed=convert_points(self.dismissed, *conversion),
        )

    def sightings(self, x_unit: float, classes: Ints) -> Sightings:
        status = self.rows.fields["status"]
        ratio = self.rows.numbers("score") / max(self.record.threshold, 1e-6)
        strengths = np.where(status == CANDIDATE, np.minimum(ratio, 0.999), np.fmax(ratio, 1))
        is_reviewed = (status != CANDIDATE) & (status != DETECTED)
        return Sightings(
            self.centres * (x_unit, 1), self.radii, classes, np.where(is_reviewed, np.inf, strengths)
        )


def compare(options: CompareOptions, reporter: Reporter = SILENT) -> CompareResult:
    """Find the objects that are new, lost and unchanged where both results searched, and write them.

    Args:
        options: The two results and what to write. The layer `change` takes the later result's CRS.
        reporter: Receives the progress, the warnings and the `result` event.

    Raises:
        RSDetectorError: A file is no result, the two do not overlap, or an output cannot be written.
    """
    out = output_path(Path(options.out))
    if options.zones and not options.table and not is_geopackage(out):
        raise RSDetectorError(
            f"{out} has no room for the counts by zone. Write to a .gpkg file, or add --table."
        )
    destinations = [Destination("--out", out, LAYER_FORMATS, [CHANGE, ZONE_CHANGES])]
    destinations += [Destination("--table", Path(options.table), TABLE_FORMATS)] if options.table else []
    check_destinations(destinations, [options.before, options.after, options.zones], options.overwrite)
    zones = Zones.read(options.zones) if options.zones else None
    reporter.progress("Comparing", 0, 2)
    before, after = (_read(split_spec(name)[0], reporter) for name in (options.before, options.after))
    if (before.crs is None) != (after.crs is None):
        loose = before if before.crs is None else after
        raise RSDetectorError(
            f"{loose.path} has no CRS and the other result has one, so they cannot be laid over each other. "
            "Detect again with --crs."
        )
    before = before.moved_to(after)
    (common,) = polygonal(before.searched & after.searched)
    if common.area <= 1e-6 * after.searched.area:
        raise RSDetectorError(
            f"The areas that were searched for {before.path} and {after.path} do not overlap, so there is "
            "nothing to compare. Choose two results of the same place."
        )
    table = zones or Zones.single(common, "All", after.crs)
    parts = table.searched(common, after.crs, "the area that was searched on both dates")
    reporter.progress("Comparing", 1, 2)

    layer, centres, shift = _changes(before, after, common, reporter)
    words = layer.columns[CHANGE]
    counts = {word: int((words == word).sum()) for word in CHANGES}
    numbers = np.array([CHANGES.index(word) for word in words], np.int64)
    by_zone = Inventory(centres, numbers, CHANGES, np.zeros(len(numbers))).tally(parts)[:, 1:]
    by_zone[shapely.is_empty(parts)] = np.nan
    sizes = hectares(np.append(parts, np.array([common])), after.crs)
    ours = {"area_ha": table.hectares(after.crs), "compared_ha": sizes[:-1]}
    columns = table.with_columns(
        ours | {f"n_{w}": whole_numbers(n) for w, n in zip(CHANGES, by_zone.T, strict=True)}
    )
    write_layers(out, [layer, Layer(ZONE_CHANGES, table.shapes, columns, "MultiPolygon", table.crs)])
    summary = ", ".join(f"{number:,} {word}" for word, number in counts.items())
    if options.table:
        about = {"Before": before.path.name, "After": after.path.name, "Objects": summary}
        write_table(Path(options.table), columns, about)
    reporter.progress("Comparing", 2, 2)

    *zone_ha, compared_ha = plain_values(sizes)
    shift_m = None
    if compared_ha is not None:
        metres = metres_per_unit(after.crs, common)
        shift_m = (float(shift[0] * metres), float(shift[1] * metres))
    rows = zip(table.names, by_zone, zone_ha, strict=True) if zones else ()
    listed = [ZoneChanges(name, dict(zip(CHANGES, plain_values(n), strict=True)), ha) for name, n, ha in rows]
    result = CompareResult(out, counts, compared_ha, shift_m, listed)
    if shift_m is not None:
        reporter.info(f"Compared {compared_ha:,.2f} ha, allowing for a shift of {np.hypot(*shift_m):.2f} m.")
    if missing := int(shapely.is_empty(parts).sum()):
        reporter.warn(
            f"In {missing:,} of the {len(parts):,} zones, nothing was searched on both dates, "
            "so they have no counts."
        )
    reporter.info(f"Wrote {out}: {summary}.")
    reporter.data("result", **asdict(result) | {"out": str(out), "layer": CHANGE})
    return result


def _read(path: Path, reporter: Reporter) -> _Date:
    fields = ["class", "score", "status"]
    with open_result(path) as file:
        rows = Rows.concatenate(
            [file.read(DETECTIONS, fields), file.read(CANDIDATES, fields, "status = ?", [CANDIDATE])]
        )
        searched, checked = polygonal([file.area(SEARCHED), file.area(CHECKED)])
        record, crs, dismissed = file.record, file.crs, read_dismissed(file).shapes
    if record.model is None:
        searched = checked
    elif searched.is_empty:
        (searched,) = polygonal(shapely.geometrycollections(rows.shapes).convex_hull.buffer(record.spacing))
        reporter.warn(
            f"{path} does not record where the model searched, so the outline of its objects stands in."
        )
    if searched.is_empty:
        raise RSDetectorError(
            f"{path} has no searched or checked area to compare. Detect again into this file."
        )
    if record.model is not None and record.floor is None:
        reporter.warn(
            f"{path} keeps no candidates, so an object that it lacks may only have scored too low. More "
            "objects are uncertain for that. Detect again with --candidates."
        )
    x_unit = aspect(crs, searched.centroid.y)
    radii = np.maximum(np.sqrt(shapely.area(rows.shapes) * x_unit) / 2, max(record.spacing * x_unit, 1e-9))
    return _Date(
        path,
        record,
        crs,
        rows,
        searched,
        checked,
        radii,
        shapely.get_coordinates(shapely.centroid(dismissed)),
    )


def _changes(
    before: _Date, after: _Date, common: shapely.Geometry, reporter: Reporter
) -> tuple[Layer, Floats, Floats]:
    """The layer, the centres of its rows, and the shift in the CRS's units along y."""
    dates, x_unit = (before, after), aspect(after.crs, common.centroid.y)
    names = [date.names for date in dates]
    numbers: dict[str, int] = {}
    classes = np.array([numbers.setdefault(name, len(numbers)) for name in np.concatenate(names)], np.int64)
    if (
        all(map(len, names))
        and set(names[0]).isdisjoint(names[1])
        and before.record.classes != after.record.classes
    ):
        reporter.warn(
            "The two results have no class name in common, so objects are matched whatever their class."
        )
        classes[:] = 0
    old, new = (
        date.sightings(x_unit, own)
        for date, own in zip(dates, np.split(classes, [len(names[0])]), strict=True)
    )
    shift = find_shift(old, new)
    found = find_changes(replace(old, xy=old.xy + shift), new)

    # A row takes the later shape, unless that is a candidate's or there is none.
    is_later = _pick(new.is_object, found.after, False)
    shapes = np.where(
        is_later, _pick(after.rows.shapes, found.after), _pick(before.rows.shapes, found.before)
    )
    centres = np.vstack([before.centres, after.centres])[
        np.where(is_later, len(before.rows) + found.after, found.before)
    ]
    words = found.change.astype(object)
    offset = shift / (x_unit, 1)
    for word, own, other, seen, rows, sign in (
        (LOST, before, after, old, found.before, 1),
        (NEW, after, before, new, found.after, -1),
    ):
        chosen = np.flatnonzero(words == word)
        words[chosen[_is_inconclusive(own, other, seen, rows[chosen], sign * offset)]] = UNCERTAIN
    # Where the scores leave a change in doubt, the pixels decide.
    strengths = np.where(
        is_later, _pick(new.strengths, found.after, 0), _pick(old.strengths, found.before, 0)
    )
    radii = np.where(is_later, _pick(new.radii, found.after, 0), _pick(old.radii, found.before, 0))
    rows = np.flatnonzero(np.isin(words, (NEW, LOST)) & (found.is_doubtful | (strengths < _WEAK)))
    likeness = _correlations(before, after, (centres - is_later[:, None] * offset)[rows], radii[rows], offset)
    words[rows[(likeness > _SAME_CORRELATION) | (np.isnan(likeness) & found.is_doubtful[rows])]] = UNCERTAIN
    columns = {
        CHANGE: words,
        "class": np.where(is_later, _pick(names[1], found.after), _pick(names[0], found.before)),
        "class_before": _pick(names[0], found.before),
        "class_after": _pick(names[1], found.after),
        "score_before": _pick(before.rows.numbers("score"), found.before, np.nan),
        "score_after": _pick(after.rows.numbers("score"), found.after, np.nan),
    }
    kinds = [GEOMETRIES[date.record.geometry] for date in dates]
    if all(kind.has_outline for kind in kinds) and after.crs is not None:
        columns["area_before_m2"] = _pick(before.areas, found.before, np.nan)
        columns["area_after_m2"] = _pick(after.areas, found.after, np.nan)
    kept = Points(centres).inside(common)
    is_point = shapely.get_dimensions(shapes) == 0
    as_points = bool(is_point.any()) if len(shapes) else after.record.spacing > 0
    shapes = shapely.points(centres) if as_points else valid_polygons(shapes)
    columns = {name: values[kept] for name, values in columns.items()}
    has_parts = any(kind.has_outline for kind in kinds) or (shapely.get_num_geometries(shapes) > 1).any()
    vector_type = "Point" if as_points else "MultiPolygon" if has_parts else "Polygon"
    return Layer(CHANGE, shapes[kept], columns, vector_type, after.crs), centres[kept], shift


def _pick(values: Any, rows: Ints, missing: Any = None) -> Any:
    picked = np.full(len(rows), missing, values.dtype)
    picked[rows != UNMATCHED] = values[rows[rows != UNMATCHED]]
    return picked


def _is_inconclusive(own: _Date, other: _Date, seen: Sightings, rows: Ints, offset: Floats) -> Bools:
    """Whether something other than a change could explain that the other date lacks these objects."""
    shapes = own.rows.shapes[rows]
    # What the other image did not show cannot have been found in it, and a cut object is easily missed.
    hidden = own.searched - translate(other.searched, *-offset).buffer(
        np.median(seen.radii) / 20 if len(rows) else 0
    )
    is_cut = shapely.dwithin(hidden, shapes, np.where(shapely.area(shapes) > 0, 0, seen.radii[rows] / 2))
    there, status = own.centres[rows] + offset, own.rows.fields["status"][rows]
    # An error that was corrected on one date alone is most likely the model's error on both.
    is_false = (status == DETECTED) & (KDTree(other.dismissed).query(there)[0] <= seen.radii[rows])
    is_missed = status == ADDED
    if other.record.floor is None:
        is_missed |= seen.strengths[rows] < _WEAK
    return is_cut | is_false | (is_missed & ~Points(there).inside(other.checked))


def _correlations(before: _Date, after: _Date, xy: Floats, radii: Floats, offset: Floats) -> Floats:
    """How alike the two images are at these places of the earlier one. NaN unless both can be found."""
    found = np.full(len(xy), np.nan)
    try:
        images = [Imagery(date.path, date.record, after.crs) for date in (before, after) if len(xy)]

        def correlation(n: int) -> float:
            patches = (
                image.draw(image.square(xy[n] + move, 2 * radii[n]), _PATCH_PX).convert("L")
                for image, move in zip(images, (0, offset), strict=True)
            )
            a, b = (grey - grey.mean() for grey in map(np.asarray, patches))
            return float((a * b).sum() / max(np.linalg.norm(a) * np.linalg.norm(b), 1.0))

        if all(images):
            order = np.lexsort(xy.T)
            # In a striped file, each thread would decode the same strips.
            threads = 0 if any(image.is_striped for image in images) else min(usable_cores(), _MAX_READERS)
            found[order] = list(map_ahead(correlation, order, threads))
    finally:
        close_all()
    return found
