"""The detection job: rasters and a model in, a vector file out."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.datasets import close_all
from backend.geo.vectors import split_spec
from backend.geometry.objects import Objects
from backend.geometry.types import Bools
from backend.inference.detector import open_detector
from backend.inference.journal import JournalStore, cannot_resume, open_journal
from backend.inference.pipeline import TiledView, TileRunner, local_runner, run_views
from backend.inference.plan import DetectOptions, Plan, make_plan
from backend.inference.reading import read_tiles
from backend.inference.runner import checksum
from backend.reporting import SILENT, Reporter
from backend.results.features import Features, Schema
from backend.results.preview import Preview, check_preview
from backend.results.vector_file import CANDIDATES, DETECTIONS, VectorFile

__all__ = ["DetectOptions", "DetectResult", "detect", "estimate"]

_SPOT_CHECKS = 16
_FEATURE_BATCH = 10_000


@dataclass(frozen=True)
class DetectResult:
    out: Path
    counts: dict[str, int]
    """Detections by class name, for the classes that were found."""
    min_score: float


def estimate(options: DetectOptions, reporter: Reporter = SILENT) -> float:
    """Check the inputs, report the plan, and return about how many seconds it would take. Writes nothing."""
    try:
        plan = make_plan(options)
        detector = open_detector(plan.model, options.device, plan.tiles)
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
    schema = Schema(plan.model.card, plan.surfaces)
    destination = _check_outputs(options, plan, schema)

    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        runner, device = _start_runner(plan, options, stack)
        _announce(plan, device, reporter)
        journal = stack.enter_context(
            open_journal(destination.path, plan.fingerprint(), options.resume, options.checkpoint)
        )
        stores = [JournalStore(journal, n) for n in range(len(plan.sweeps))]
        _run_views(plan, runner, stores, destination.path, reporter)
        journal.db.commit()
        capped = journal.capped_tiles(plan.min_score)
        preview = Preview([(sweep.view, sweep.area_px) for sweep in plan.sweeps]) if options.preview else None

        def batches() -> Iterator[dict[str, Features]]:
            yield dict.fromkeys(destination.layers, schema.features(Objects.empty(), plan.sweeps[0].view))
            for sweep, objects in _merged(plan, stores, options.candidates, reporter):
                accepted = objects.scores >= plan.min_score
                layers = {DETECTIONS: objects[accepted], CANDIDATES: objects[~accepted]}
                batch = {layer: schema.features(layers[layer], sweep.view) for layer in destination.layers}
                counts.update(batch[DETECTIONS].fields["class"])
                if preview:
                    preview.draw(sweep.view, layers[DETECTIONS])
                yield batch

        destination.write(batches(), schema, journal.folder / "output")
    reporter.progress("Writing", 1, 1)
    if preview and options.preview:
        preview.save(Path(options.preview))

    if capped:
        reporter.warn(
            f"In {capped:,} tiles the model reached its own cap on objects in a tile, so some are missing. "
            "Export it without end-to-end suppression, or with a larger max_det."
        )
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


def _check_outputs(options: DetectOptions, plan: Plan, schema: Schema) -> VectorFile:
    if options.out is None:
        raise RSDetectorError("No output was given. Name a file with --out, such as objects.gpkg.")
    layers = [DETECTIONS, CANDIDATES] if options.candidates else [DETECTIONS]
    destination = VectorFile(Path(options.out), layers, schema.crs, options.overwrite)
    replaced = [] if destination.path.suffix.lower() == ".gpkg" else [destination.path]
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
    return destination


def _start_runner(plan: Plan, options: DetectOptions, stack: ExitStack) -> tuple[TileRunner, str]:
    """A runner, and where it runs."""
    if options.scheduler is None:
        detector = open_detector(plan.model, options.device, plan.tiles)
        return local_runner(detector, plan.sweeps), detector.engine.label
    if find_spec("distributed") is None:
        raise RSDetectorError(
            '--scheduler needs Dask. Install it with pip install ".[cluster]" in the source folder.'
        )
    from backend.inference.cluster import cluster_runner

    return stack.enter_context(
        cluster_runner(options.scheduler, plan.model, options.device, plan.sweeps)
    ), "a Dask cluster"


def _announce(plan: Plan, device: str, reporter: Reporter, seconds: float | None = None) -> None:
    for warning in plan.warnings:
        reporter.warn(warning)
    view = plan.sweeps[0].view
    pixel_m = view.surface.georef.pixel_size_m
    resolution_m = pixel_m[0] / view.scale[0] if pixel_m else None
    where = view.surface.name if len(plan.sweeps) == 1 else f"{len(plan.sweeps):,} separate images"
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
    done = [store.done(sweep.grid.shape) for sweep, store in zip(plan.sweeps, stores, strict=True)]
    for sweep, store, mask in zip(plan.sweeps, stores, done, strict=True):
        _spot_check(sweep, store, mask, out)
    finished = sum(int(mask.sum()) for mask in done)
    if finished:
        reporter.info(f"Resuming after {finished:,} tiles.")

    def on_tile() -> None:
        nonlocal finished
        finished += 1
        # Objects on an area's border can add tiles, so the end is reported only when it has come.
        reporter.progress("Detecting", finished, max(plan.tiles, finished + 1))

    reporter.progress("Detecting", finished, max(plan.tiles, finished + 1))
    run_views(plan.sweeps, runner, stores, plan.min_score, done, on_tile)
    reporter.progress("Detecting", finished, finished)


def _spot_check(sweep: TiledView, store: JournalStore, done: Bools, out: Path) -> None:
    """Read some finished tiles again: a raster on a server has no file date to compare."""
    numbers = np.flatnonzero(done)
    chosen = np.zeros_like(done)
    chosen.flat[numbers[:: max(1, len(numbers) // _SPOT_CHECKS)]] = True
    for number, patch in read_tiles(sweep.view, sweep.grid, chosen):
        if checksum(patch) != store.checksum(number):
            raise cannot_resume(out, "the raster")


def _merged(
    plan: Plan, stores: list[JournalStore], candidates: bool, reporter: Reporter
) -> Iterator[tuple[TiledView, Objects]]:
    for n, (sweep, store) in enumerate(zip(plan.sweeps, stores, strict=True)):
        for objects in sweep.objects(store, plan.floor_score if candidates else plan.min_score):
            share = min(float(objects.centres[:, 1].max()) / sweep.view.height, 1)
            reporter.progress("Writing", n + share, len(stores) * 1.25)
            for start in range(0, len(objects), _FEATURE_BATCH):
                yield sweep, objects[start : start + _FEATURE_BATCH]
