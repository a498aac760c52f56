"""The counting job: a result file and zones in; totals, tables and a report out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backend.analysis import wording
from backend.analysis.counts import AreaCount, Basis, Count, CountResult, columns_of
from backend.analysis.inventory import Inventory, in_batches
from backend.analysis.outputs import (
    LAYER_FORMATS,
    TABLE_FORMATS,
    Destination,
    Layer,
    check_destinations,
    write_layers,
    write_table,
)
from backend.analysis.sampling import draw_cells
from backend.analysis.shapes import convert_points, cut, hectares
from backend.analysis.subject import Subject
from backend.analysis.totals import Evidence
from backend.analysis.zones import Zones, plain_values
from backend.errors import RSDetectorError
from backend.files import replacing
from backend.geo.vectors import read_vector, split_spec
from backend.geometry.polygons import are_rectangles
from backend.geometry.types import Floats, Shapes
from backend.labels.raw import is_rejected
from backend.reporting import SILENT, Reporter
from backend.results.layers import ResultLayers
from backend.results.record import CANDIDATES, DETECTIONS
from backend.results.result_file import is_reviewed, open_result
from backend.results.vector_file import output_path

__all__ = ["AreaCount", "Count", "CountOptions", "CountResult", "count"]

COUNTS = "counts"
MAX_CLASSES = 200
MAX_SAMPLE = 10_000
Name = str | PathLike[str]


@dataclass(frozen=True)
class CountOptions:
    """The options of `python -m backend.count`, which docs/counting.md describes."""

    result: Name | None = None
    zones: Name | None = None
    out: Name | Sequence[Name] = ()
    json: Name | None = None
    report: Name | None = None
    overwrite: bool = False
    sample: int | None = None
    seed: int | None = None
    objects: Name | None = None
    class_field: str | None = None
    """By default `class`, if there is such a field. With "" the objects are not told apart."""
    review: bool = True

    @property
    def outs(self) -> list[Path]:
        names = [self.out] if isinstance(self.out, str | PathLike) else self.out
        return [output_path(Path(name)) for name in names]


def count(options: CountOptions, reporter: Reporter = SILENT) -> CountResult:
    """Count a result's objects, estimate the true total from its checked sample, and write the outputs.

    Args:
        options: What to count and what to write. With `sample`, random cells are first added to the result.
        reporter: Receives the progress, the warnings and the `result` event.

    Raises:
        RSDetectorError: An input is not usable, or an output cannot be written. No output is half written.
    """
    _check(options)
    zones = Zones.read(options.zones) if options.zones else None
    reporter.progress("Counting", 0, 3)
    subject = _read(options)
    reporter.progress("Counting", 1, 3)
    result, areas = _tally(subject, zones)
    if options.sample:  # Last, so that a refusal of the inputs leaves the sample as it was.
        with open_result(subject.path, write=True) as file:
            added = draw_cells(file, options.sample, options.seed)
            subject = replace(subject, evidence=Evidence.read(file, options.class_field or "class"))
        result = replace(_tally(subject, zones)[0], added_cells=added)
    reporter.progress("Counting", 2, 3)

    rows = result.zones or [result]
    table = zones or Zones.single(subject.extent, result.name, subject.crs)
    ours = columns_of(rows)
    columns, about = table.with_columns(ours), wording.about(result, subject)
    for path in options.outs:
        if path.suffix.lower() in TABLE_FORMATS:
            write_table(path, columns, {"Count": wording.headline(result), **about})
        else:
            write_layers(path, [Layer(COUNTS, table.shapes, columns, "MultiPolygon", table.crs)])
    figures = asdict(result)
    if options.json:
        with replacing(Path(options.json)) as staged:
            staged.write_text(json.dumps(figures, indent=1), encoding="utf-8")
    if options.report:
        from backend.analysis.report.page import write_report

        write_report(Path(options.report), result, subject, areas, reporter)
    reporter.progress("Counting", 3, 3)

    if options.sample:
        reporter.info(wording.drawn(result.added_cells, options.sample, subject.path))
    for warning in wording.warnings(result, subject):
        reporter.warn(warning)
    reporter.info(wording.summary(result, with_zones=not options.outs))
    written = [*options.outs, *filter(None, (options.json, options.report))]
    if written:
        reporter.info(f"Wrote {', '.join(map(str, written))}.")
    reporter.data("result", **figures, fields=list(ours), sources=subject.sources, rejected=subject.rejected)
    return result


def _check(options: CountOptions) -> None:
    if not options.result and not options.objects:
        raise RSDetectorError("Nothing was given to count. Name a result file, or any layer with --objects.")
    if options.sample is not None and not 1 <= options.sample <= MAX_SAMPLE:
        raise RSDetectorError(f"--sample {options.sample} is out of range. Draw 1 to {MAX_SAMPLE:,} cells.")
    if options.sample and (options.objects or not options.review):
        raise RSDetectorError("--sample checks a whole result. Leave out --objects and --no-review.")
    if options.seed is not None and (options.seed < 0 or not options.sample):
        raise RSDetectorError(f"--seed {options.seed} needs --sample, and must be 0 or more.")
    destinations = [
        Destination("--out", out, LAYER_FORMATS + TABLE_FORMATS, [COUNTS]) for out in options.outs
    ]
    for option, name, suffixes in (
        ("--json", options.json, (".json",)),
        ("--report", options.report, (".html", ".htm")),
    ):
        destinations += [Destination(option, Path(name), suffixes)] if name else []
    check_destinations(destinations, [options.result, options.zones, options.objects], options.overwrite)


def _read(options: CountOptions) -> Subject:
    if options.result:
        with open_result(split_spec(options.result)[0]) as file:
            subject = _read_result(file, options)
    if options.objects:
        subject = _read_layer(options.objects, options, subject if options.result else None)
    if options.class_field == "":
        subject = replace(subject, objects=subject.objects.renamed(()))
    if len(subject.objects.names) > MAX_CLASSES:
        raise RSDetectorError(
            f"The field {options.class_field or 'class'} has more than {MAX_CLASSES} values. "
            "Choose the field that holds the class."
        )
    return subject


def _read_result(file: ResultLayers, options: CountOptions) -> Subject:
    field, record = options.class_field or "class", file.record
    sources = {DETECTIONS: "1"}
    if options.objects:
        sources, field = {}, "class"
    elif not file.table(DETECTIONS).has_field(field):
        raise _no_such_field(file.path, field)
    elif not options.review:
        models_own = f"model IS NOT NULL AND score >= {record.threshold!r}"
        sources = dict.fromkeys(filter(file.has, (DETECTIONS, CANDIDATES)), models_own)

    def batches() -> Iterator[tuple[Shapes, Any, Any]]:
        for layer, where in sources.items():
            if file.kind.has_outline:
                for rows in in_batches(file, layer, [field, "length_m"], where):
                    yield rows.shapes, rows.fields[field], rows.numbers("length_m")
            else:
                for xy, (names, lengths) in file.table(layer).centres([field, "length_m"], where):
                    yield xy, names, lengths.astype(np.float64)

    objects = Inventory.gather(batches(), file.crs if file.kind.has_outline else None)
    evidence = Evidence.read(file, field)
    if options.objects or not options.review:
        evidence = evidence.without_review()
    knows_area = not evidence.coverage.searched.is_empty
    return Subject(
        file.path,
        objects,
        file.crs,
        evidence if knows_area else None,
        record,
        sources,
        options.review and is_reviewed(file),
    )


def _read_layer(spec: Name, options: CountOptions, result: Subject | None) -> Subject:
    """Any layer. If it is part of a `result`, that says what was searched."""
    layer, field = read_vector(spec, DETECTIONS), options.class_field
    by_name = {name.lower(): values for name, values in layer.fields.items()}
    if field and field.lower() not in by_name:
        raise _no_such_field(spec, field)
    verdicts = [by_name[name] for name in ("decision", "status") if name in by_name and options.review]
    rejected = [n for n, row in enumerate(zip(*verdicts, strict=True)) if any(map(is_rejected, row))]
    shapes = layer.shapes.copy()
    shapes[rejected] = None
    classes, lengths = by_name.get((field or "class").lower()), by_name.get("length_m", np.array(np.nan))
    has_outlines = "perim_m" in by_name or _are_outlines(shapes)
    objects = Inventory.gather(
        [(shapes, classes, lengths if lengths.dtype.kind == "f" else np.nan)],
        layer.crs if has_outlines else None,
    )
    objects = objects.renamed(()) if classes is None else objects
    if result is None:
        return Subject(split_spec(spec)[0], objects, layer.crs, rejected=rejected)
    xy = convert_points(objects.xy, layer.crs, result.crs, result.extent.centroid.x if result.evidence else 0)
    return replace(result, objects=replace(objects, xy=xy), rejected=rejected)


def _are_outlines(shapes: Shapes) -> bool:
    """Boxes overstate their objects' areas, so only a layer that has mostly other polygons gets a total."""
    sample = shapes[:: 1 + len(shapes) // 1000]
    sample = sample[~shapely.is_missing(sample)]
    return bool(2 * np.sum((shapely.area(sample) > 0) & ~are_rectangles(sample)) > len(sample))


def _no_such_field(spec: Name, field: str) -> RSDetectorError:
    return RSDetectorError(f"{fspath(spec)} has no field {field}. Choose another --class-field.")


def _tally(subject: Subject, zones: Zones | None) -> tuple[CountResult, Shapes]:
    """The figures, and the zones in the objects' CRS. In each array, the first row is the whole result."""
    objects, evidence, crs, extent = subject.objects, subject.evidence, subject.crs, subject.extent
    placed = zones.placed(crs, extent) if zones else np.empty(0, object)
    everything = np.arange(len(objects))

    def totals_of(weights: Floats | None = None) -> Floats:
        whole = objects.tally_pairs(np.zeros_like(everything), everything, 1, weights)
        return np.vstack([whole, objects.tally(placed, weights)])

    on_map = totals_of()
    covers = np.full(on_map.shape, np.nan) if objects.covers is None else totals_of(objects.covers).round(3)
    area_ha = np.append(np.nan, zones.hectares(crs) if zones else [])
    names = ["All", *(zones.names if zones else [])]
    unknown = np.full(len(names), np.nan)
    raw: Basis = "model's raw count" if subject.record and subject.record.model else "features of the layer"

    if evidence is None:
        # Nothing says what was searched, so a zone's whole area is all that a density can refer to.
        in_searched, density_ha, searched_ha, searched_share, checked_share = on_map, area_ha, *[unknown] * 3
        estimates, cells = np.full((3, *on_map.shape), np.nan), np.zeros(len(names))
    else:
        what = f"the area that was searched for {subject.path.name}"
        areas = np.append(np.array([extent]), zones.searched(extent, crs, what) if zones else [])
        sizes = shapely.area(areas)
        in_searched, searched_ha = objects.tally(areas), hectares(areas, crs)
        density_ha, area_ha[0] = searched_ha, searched_ha[0]
        searched_share = _ratio(sizes, np.append(sizes[0], shapely.area(placed)))
        if crs is not None:
            searched_share = _ratio(searched_ha, area_ha)
        searched_share = np.where(sizes > 0, np.minimum(searched_share, 1), 0).round(6)
        checked_share = _ratio(shapely.area(cut(areas, evidence.coverage.checked)), sizes).round(6)
        totals = evidence.totals(areas, objects.names)
        estimates, cells = np.array(totals[:3]), totals.cells[:, 0]
        on_map[(sizes == 0) & (on_map[:, 0] == 0)] = np.nan
    per_ha = _ratio(in_searched, density_ha[:, None])
    covers[np.isnan(on_map)] = np.nan

    def figures(n: int) -> dict[str, Any]:
        counts = [
            replace(
                Count(*plain_values(np.append(on_map[n, c], estimates[:, n, c]))),
                per_ha=_number(per_ha[n, c]),
                cover_m2=_number(covers[n, c]),
            )
            for c in range(on_map.shape[1])
        ]
        basis: Basis = "not searched" if counts[0].objects is None else raw
        if counts[0].total is not None:
            basis = "fully checked" if counts[0].low == counts[0].high else "estimate"
        return vars(counts[0]) | {
            "name": names[n],
            "basis": basis,
            "classes": dict(zip(objects.names, counts[1:], strict=True)),
            "area_ha": _number(area_ha[n]),
            "searched_ha": _number(searched_ha[n]),
            "searched_share": _number(searched_share[n]),
            "checked_share": _number(checked_share[n]),
            "cells": int(cells[n]),
        }

    result = CountResult(
        **figures(0),
        zones=[AreaCount(**figures(n)) for n in range(1, len(names))],
        is_corrected=subject.is_corrected,
    )
    return replace(result, sample=evidence.state()) if evidence else result, placed


def _ratio(above: Any, below: Any) -> Any:
    return above / np.where(below > 0, below, np.nan)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
