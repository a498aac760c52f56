"""The detection job: rasters and a model in, a vector file out."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.datasets import close_all
from backend.geo.vectors import split_spec
from backend.geometry.objects import Objects
from backend.geometry.types import Bools
from backend.inference.bands import Band, merge_bands, split_into_bands
from backend.inference.engines.fallback import report_gpu_failure
from backend.inference.journal import JournalStore, cannot_resume, open_journal
from backend.inference.output import Merged, Output
from backend.inference.pipeline import TiledView, TileRunner, local_runner, run_views
from backend.inference.plan import DetectOptions, Plan, make_plan
from backend.inference.reading import read_tiles
from backend.inference.runner import checksum
from backend.reporting import SILENT, Reporter
from backend.results.features import Features, Schema
from backend.results.imagery import describe_imagery
from backend.results.parts import Part
from backend.results.preview import Preview, check_preview
from backend.results.record import CANDIDATES, DETECTIONS, SEARCHED, Record
from backend.results.runs import Run, Stored
from backend.results.vector_file import VectorFile, is_geopackage, output_path

__all__ = ["DetectOptions", "DetectResult", "detect", "estimate"]

_RECORDED_OPTIONS = (
    "resolution",
    "bands",
    "overlap",
    "crs",
    "min_score",
    "pixel_size",
    "out_crs",
    "classes",
    "min_size",
    "max_size",
    "best_class",
    "overlapping",
    "thorough",
)
_SPOT_CHECKS = 16


@dataclass(frozen=True)
class DetectResult:
    """What a detection run wrote."""

    out: Path
    counts: dict[str, int]
    """The objects by class name, with the review of a result file applied."""
    min_score: float


def estimate(options: DetectOptions, reporter: Reporter = SILENT) -> float:
    """Check the inputs, report the plan, and return about how many seconds it would take. Writes nothing."""
    try:
        plan = make_plan(options)
        detector = plan.open_detector(options.device)
        seconds = plan.estimate_seconds(detector)
        _announce(plan, detector.engine.label, reporter, seconds)
        return seconds
    finally:
        close_all()


def detect(options: DetectOptions, reporter: Reporter = SILENT) -> DetectResult:
    """Find the objects and write them. On any failure, what stood at `options.out` is as it was."""
    try:
        return _detect(options, reporter)
    finally:
        close_all()


def _detect(options: DetectOptions, reporter: Reporter) -> DetectResult:
    started = time.monotonic()
    plan = make_plan(options)
    schema = Schema(plan.model.card, plan.surfaces, plan.crs)
    destination, layers = _check_outputs(options, plan, schema)
    lowest = plan.floor_score if options.candidates else plan.min_score
    output = Output(plan.images, schema, destination.writer, plan.min_score, lowest, bool(options.preview))

    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        runner, bands, device = _start_runner(plan, options, output, stack, reporter)
        _announce(plan, device, reporter)
        journal = stack.enter_context(
            open_journal(destination.path, plan.fingerprint(), options.resume, options.checkpoint)
        )
        stores = [JournalStore(journal, n) for n in range(len(plan.images))]
        _run_views(plan, runner, stores, destination.path, reporter)
        journal.db.commit()
        capped = journal.capped_tiles(plan.min_score)
        preview = Preview([(image.view, image.area_px) for image in plan.images]) if options.preview else None

        def merged() -> Iterator[Merged]:
            for batch in merge_bands(output, stores, bands(stores)):
                reporter.progress("Writing", batch.image + batch.share, len(stores) * 1.25)
                if preview:
                    preview.draw(plan.images[batch.image].view, output.detections(batch.objects))
                yield batch

        def parts() -> Iterator[Part]:
            for part in output.parts(merged()):
                if part.layer == DETECTIONS:
                    counts.update(part.classes)
                yield part

        features = dict.fromkeys(layers, schema.features(Objects.empty(), plan.images[0].view))
        if is_geopackage(destination.path):
            features[SEARCHED] = Features.concatenate(
                [
                    schema.searched(image.searched(store), image.view.surface)
                    for image, store in zip(plan.images, stores, strict=True)
                ]
            )
        stored = destination.write(features, journal.folder / "output", parts())
    reporter.progress("Writing", 1, 1)
    if preview and options.preview:
        preview.save(Path(options.preview))

    if capped:
        reporter.warn(
            f"In {capped:,} tiles the model reached its own cap on objects in a tile, so some are missing. "
            "Export it without built-in non-maximum suppression (NMS), or with a larger max_det."
        )
    if stored is not None:
        counts = Counter(stored.counts)
        _report_review(stored, reporter)
    by_class = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
    reporter.info(
        f"Wrote {counts.total():,} objects to {destination.path}" + (f": {by_class}." if counts else ".")
    )
    reporter.data(
        "result",
        out=str(destination.path),
        layer=DETECTIONS,
        count=counts.total(),
        counts=dict(counts),
        min_score=plan.min_score,
        floor_score=plan.floor_score,
        seconds=time.monotonic() - started,
    )
    return DetectResult(destination.path, dict(counts), plan.min_score)


def _report_review(stored: Stored, reporter: Reporter) -> None:
    if stored.decisions:
        reporter.info(f"Applied the {stored.decisions:,} decisions of the file's review.")
    if stored.boxes:
        reporter.warn(
            f"{stored.boxes:,} objects that you kept in Review are rectangles, and stay so among the "
            "outlines. If they are boxes, outline them in Review to give them their true areas."
        )
    if stored.lost_values:
        reporter.warn(
            f"{stored.lost_values:,} earlier objects with values in your own fields were not found again, "
            "and went with the earlier run. Accept an object in Review to keep it through reruns."
        )


def _record(options: DetectOptions, plan: Plan, schema: Schema, out: Path) -> Record:
    card, given = plan.model.card, {name: getattr(options, name) for name in _RECORDED_OPTIONS}
    rasters = [raster for surface in plan.surfaces for raster in surface.rasters]
    return Record(
        geometry=card.geometry,
        classes=card.classes,
        imagery=describe_imagery(rasters, out) if is_geopackage(out) else (),
        model=plan.model_file.stem,
        model_digest=hashlib.sha256(plan.model_file.read_bytes()).hexdigest()[:32],
        options=json.loads(json.dumps({name: v for name, v in given.items() if v is not None}, default=str)),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        threshold=plan.min_score,
        floor=plan.floor_score if options.candidates else None,
        spacing=schema.spacing(plan.images[0].view),
    )


def _check_outputs(options: DetectOptions, plan: Plan, schema: Schema) -> tuple[VectorFile, list[str]]:
    """The destination, and its layers of objects."""
    if options.out is None:
        raise RSDetectorError("No output was given. Name a file with --out, such as objects.gpkg.")
    out = output_path(Path(options.out))
    layers = [DETECTIONS, CANDIDATES] if options.candidates else [DETECTIONS]
    written = (*layers, SEARCHED) if is_geopackage(out) else tuple(layers)
    destination = VectorFile(
        out,
        Run(
            _record(options, plan, schema, out),
            schema.crs,
            written,
            options.overwrite,
            keep_review=options.keep_review,
        ),
    )
    replaced = [] if is_geopackage(out) else [out]
    if options.preview:
        replaced.append(Path(options.preview))
    inputs = [Path(file) for surface in plan.surfaces for raster in surface.rasters for file in raster.files]
    inputs += [split_spec(options.area)[0]] if options.area else []
    for path in replaced:
        if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
            raise RSDetectorError(
                f"{path} is an input of this run, and would be replaced. Choose another name."
            )
    if options.preview:
        check_preview(Path(options.preview), options.overwrite)
    return destination, layers


def _start_runner(
    plan: Plan, options: DetectOptions, output: Output, stack: ExitStack, reporter: Reporter
) -> tuple[TileRunner, Callable[[list[JournalStore]], Iterable[Band]], str]:
    """A runner, what gives the bands of its finished tiles, and where they run."""
    if options.scheduler is None:
        detector = plan.open_detector(options.device)
        report_gpu_failure(detector.engine, reporter)
        return local_runner(detector, plan.images), lambda _: split_into_bands(output), detector.engine.label
    if find_spec("distributed") is None:
        raise RSDetectorError(
            '--scheduler needs Dask. Install it with pip install ".[cluster]" in the source folder.'
        )
    from backend.inference.cluster import open_cluster

    cluster = stack.enter_context(
        open_cluster(options.scheduler, plan.model, options.device, output, plan.thorough)
    )
    return cluster.run, cluster.draft_bands, "a Dask cluster"


def _announce(plan: Plan, device: str, reporter: Reporter, seconds: float | None = None) -> None:
    for warning in plan.warnings:
        reporter.warn(warning)
    view = plan.images[0].view
    pixel_m = view.surface.georef.pixel_size_m
    resolution_m = pixel_m[0] / view.scale[0] if pixel_m else None
    where = view.surface.name if len(plan.images) == 1 else f"{len(plan.images):,} separate areas"
    reporter.info(
        f"{plan.model.card.name} on {where}: {plan.tiles:,} tile{'s' * (plan.tiles > 1)}"
        + (f" at {resolution_m:.3g} m a pixel" if resolution_m else "")
        + f", on {device}"
        + ("." if seconds is None else f", in about {max(seconds, 1):,.0f} s.")
    )
    reporter.data(
        "plan",
        tiles=plan.tiles,
        resolution_m=resolution_m,
        raster_resolution_m=max(pixel_m) if pixel_m else None,
        seconds=seconds,
        device=device,
    )


def _run_views(
    plan: Plan, runner: TileRunner, stores: list[JournalStore], out: Path, reporter: Reporter
) -> None:
    done = [store.done(image.grid.shape) for image, store in zip(plan.images, stores, strict=True)]
    for image, store, mask in zip(plan.images, stores, done, strict=True):
        _spot_check(image, store, mask, out)
    finished = sum(int(mask.sum()) for mask in done)
    if finished:
        reporter.info(f"Resuming after {finished:,} tiles.")

    def on_tile() -> None:
        nonlocal finished
        finished += 1
        # Objects on an area's border can add tiles, so the end is reported only when it has come.
        reporter.progress("Detecting", finished, max(plan.tiles, finished + 1))

    reporter.progress("Detecting", finished, max(plan.tiles, finished + 1))
    run_views(plan.images, runner, stores, plan.min_score, done, on_tile)
    reporter.progress("Detecting", finished, finished)


def _spot_check(image: TiledView, store: JournalStore, done: Bools, out: Path) -> None:
    """Read some finished tiles again: a raster on a server has no file date to compare."""
    numbers = np.flatnonzero(done)
    chosen = np.zeros_like(done)
    chosen.flat[numbers[:: max(1, len(numbers) // _SPOT_CHECKS)]] = True
    for number, patch in read_tiles(image.view, image.grid, chosen):
        if checksum(patch) != store.checksum(number):
            raise cannot_resume(out, "the raster")
