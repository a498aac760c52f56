"""How many workers a cluster can use before its serial parts take as long as they do.

`python -m benchmarks.merger [GEOMETRY...] [--candidates] [--plain]`

This runs the whole detection job on a local Dask cluster, with tiles that replay what was found on real
scenes. It counts the CPU time of the two serial processes: the scheduler, and this one, which holds the
client, the journal and the writer. Each job runs twice, and the second time the one worker answers from
memory, as promptly as hundreds would. The time of a job of one tile is left out. `--plain` also runs each job
with no cluster, and checks that the features are the same.
"""

import argparse
import hashlib
import math
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import rasterio
from distributed import Client

from backend.geometry.types import GeometryName
from backend.inference.bands import Band
from backend.inference.job import DetectOptions, detect
from backend.reporting import Reporter
from backend.results.record import CANDIDATES, DETECTIONS
from benchmarks.harness import ROOT, describe_machine
from benchmarks.merger_scenes import Pattern, pattern_of, stride_px
from benchmarks.mosaics import TILED, profile

_WORKER_MEGAPIXELS = 6
"""What one core detects in a second, in int8."""
_GRIDS: dict[GeometryName, tuple[int, int]] = {
    "box": (96, 40),
    "point": (96, 40),
    "oriented": (32, 32),
    "outline": (32, 32),
}
"""Columns and rows of tiles."""


class _Stopwatch(Reporter):
    """This process's CPU time when the first tile is sent and when the last is back."""

    start = tiles_done = 0.0

    def progress(self, stage: str, done: float, total: float) -> None:
        if stage == "Detecting" and done == 0:
            self.start = time.process_time()
        elif stage == "Detecting" and done == total:
            self.tiles_done = time.process_time()


def _remembering(work: Callable[..., Any], key: Callable[..., object]) -> Callable[..., Any]:
    answers: dict[object, Any] = {}

    def answer(*arguments: Any) -> Any:
        if key(*arguments) not in answers:
            answers[key(*arguments)] = work(*arguments)
        return answers[key(*arguments)]

    return answer


def _replay_in_worker(pattern: Pattern) -> None:
    patch.stopall()
    tiles = _remembering(lambda *job: list(pattern.run_tiles(*job)), lambda *job: job[2][0].tobytes())
    patch("backend.inference.cluster.run_tiles", tiles).start()
    patch.object(Band, "drafted", _remembering(Band.drafted, lambda band, *_: band.rows)).start()


@contextmanager
def _job(pattern: Pattern, grid: tuple[int, int], candidates: bool) -> Iterator[tuple[DetectOptions, float]]:
    """A job on a raster that holds no pixels, and its megapixels."""
    card = pattern.model.card
    width, height = (n * stride_px(pattern.model) + card.default_overlap_px for n in grid)
    settings = profile(width, card.resolution_m or 1, **TILED) | {"height": height, "count": len(card.bands)}
    with (
        TemporaryDirectory() as folder,
        patch("backend.inference.plan.load_model", lambda _: pattern.model),
        patch("backend.inference.pipeline.run_tiles", pattern.run_tiles),
    ):
        raster, out = Path(folder, "empty.tif"), Path(folder, "out.gpkg")
        rasterio.open(raster, "w", **settings, sparse_ok=True).close()
        options = DetectOptions([raster], pattern.model.path, out, device="cpu", candidates=candidates)
        yield options, width * height / 1e6


class _Run(NamedTuple):
    """The CPU seconds of the tiles and of all that follows them, and the count and a digest of the rows."""

    tiling: float
    writing: float
    rows: int
    digest: str
    scheduling: float = 0.0


def _run(options: DetectOptions) -> _Run:
    watch, digest, count = _Stopwatch(), hashlib.sha256(), 0
    out = detect(options, watch).out
    end = time.process_time()
    with closing(sqlite3.connect(out)) as db:
        for layer in (DETECTIONS, CANDIDATES)[: 1 + options.candidates]:
            for row in db.execute(f"SELECT * FROM {layer}"):  # nosec B608
                digest.update(row[1] + repr(row[2:]).encode())
                count += 1
    out.unlink()
    return _Run(watch.tiles_done - watch.start, end - watch.tiles_done, count, digest.hexdigest())


def _run_twice(client: Client, pattern: Pattern, options: DetectOptions) -> tuple[float, _Run]:
    """The worker's CPU seconds in a first run, and the second run."""
    options = replace(options, scheduler=client.scheduler_info()["address"])
    client.run(_replay_in_worker, pattern)
    before = sum(client.run(time.process_time).values())
    _run(options)
    shared = sum(client.run(time.process_time).values()) - before
    before, run = client.run_on_scheduler(time.process_time), _run(options)
    return shared, run._replace(scheduling=client.run_on_scheduler(time.process_time) - before)


def _measure(client: Client, pattern: Pattern, candidates: bool, plain: bool) -> None:
    name = pattern.model.card.geometry
    with _job(pattern, (1, 1), candidates) as (options, _):
        _, fixed = _run_twice(client, pattern, options)
    with _job(pattern, _GRIDS[name], candidates) as (options, megapixels):
        shared, run = _run_twice(client, pattern, options)
        tiles, tiling, writing = (
            math.prod(_GRIDS[name]),
            run.tiling - fixed.tiling,
            run.writing - fixed.writing,
        )
        work, scheduling = megapixels / _WORKER_MEGAPIXELS + shared, run.scheduling - fixed.scheduling
        sightings = sum(map(len, pattern.tiles.values())) / len(pattern.tiles) * tiles
        print(
            f"{name}: {megapixels:,.0f} megapixels, each with {sightings / megapixels:.0f} objects in tiles "
            f"and {run.rows / megapixels:.0f} written\n"
            f"  serial: {1e6 * tiling / tiles:.0f} µs a tile, "
            f"then {1e6 * writing / run.rows:.1f} µs an object; "
            f"on the workers: {1e6 * shared / run.rows:.0f} µs an object\n"
            f"  cap: {work / max(tiling + writing, scheduling):.0f} workers, "
            f"or {work / (tiling + writing + scheduling):.0f} if the scheduler shares this process's core",
            flush=True,
        )
        if plain:
            alone = _run(options)
            print(f"  with no cluster: {1e6 * alone.writing / alone.rows:.0f} µs an object", flush=True)
            if alone.digest != run.digest:
                raise SystemExit("The cluster's features differ from those of a plain run.")


@contextmanager
def _cluster() -> Iterator[Client]:
    """A scheduler and one worker on this machine, each in a process of its own, as on a real cluster."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        file = str(Path(folder, "scheduler.json"))
        local = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
        for role in (("scheduler", "--port", "0"), ("worker", "--nthreads", "1", "--no-nanny")):
            command = [sys.executable, "-m", "dask", *role, *local]
            process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        client = stack.enter_context(Client(scheduler_file=file, set_as_default=False))
        client.wait_for_workers(1, timeout=60)
        yield client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometries", nargs="*", default=list(_GRIDS))
    parser.add_argument("--candidates", action="store_true")
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    print(describe_machine())
    with _cluster() as client:
        for geometry in arguments.geometries:
            _measure(client, pattern_of(geometry), arguments.candidates, arguments.plain)


if __name__ == "__main__":
    main()
