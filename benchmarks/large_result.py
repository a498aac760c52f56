"""How long a result with a million objects takes to open, edit and move to another threshold.

Run: python -m benchmarks.large_result
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import shapely

from backend.geo.georef import parse_crs
from backend.interactive import result, review
from backend.reporting import SILENT
from backend.results.geopackage import write_layer
from backend.results.record import CANDIDATE, CANDIDATES, DETECTED, DETECTIONS, Record
from backend.results.runs import Run, finish_new
from benchmarks.harness import WORK, describe_machine

SIDE, STEP_M, THRESHOLD = 1000, 10, 0.5
CELL_M, CELLS = 50, 40


@contextmanager
def timed(what: str, repeats: int = 1) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"{what:<44}{(time.perf_counter() - began) / repeats:8.3f} s", flush=True)


def main() -> None:
    path, crs = WORK / "large_result.gpkg", parse_crs("EPSG:32633")
    WORK.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    y, x = np.mgrid[:SIDE, :SIDE].reshape(2, -1) * STEP_M
    shapes, scores = (
        shapely.box(x + 1, y + 1, x + 7, y + 7),
        np.random.default_rng(0).uniform(0.05, 1, len(x)),
    )
    for layer, status, rows in (
        (DETECTIONS, DETECTED, scores >= THRESHOLD),
        (CANDIDATES, CANDIDATE, scores < THRESHOLD),
    ):
        texts = {
            name: np.full(rows.sum(), v, object)
            for name, v in (("class", "a"), ("model", "m"), ("status", status))
        }
        write_layer(path, layer, shapes[rows], {"score": scores[rows], **texts}, "Polygon", crs)
    finish_new(path, path, Run(Record(geometry="box", model="m", threshold=THRESHOLD, floor=0.05), crs, ()))

    print(describe_machine())
    with timed("Open and count"):
        result.describe(SILENT, path)
    with timed("Order the cells for review"):
        image = review.FootprintValue(wkb=shapely.box(0, 0, SIDE * STEP_M, SIDE * STEP_M).wkb_hex, pixel=0.5)
        review.cells(SILENT, path, [image], (0, 0), CELL_M)
    with timed(f"Finish a cell, over the first {CELLS}", CELLS):
        for n in range(CELLS):
            cell = (n * 200.0, n * 200.0, n * 200.0 + CELL_M, n * 200.0 + CELL_M)
            reply = review.edit(SILENT, path, [review.Step(action="check", bounds=cell)], cell)
    with timed("Reject an object"):
        review.edit(SILENT, path, [review.Step(action="reject", item=reply["items"][0])], cell)
    for threshold in (0.51, 0.71):
        with timed(f"Move the threshold to {threshold}"):
            result.describe(SILENT, path, threshold)


if __name__ == "__main__":
    main()
