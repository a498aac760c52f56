"""Counting a million objects in 1,000 zones, with every output: python -m benchmarks.counting_scale

The objects are simulated: random boxes of three classes on 10 by 10 km, with a checked sample of 60 cells.
"""

import numpy as np
import shapely

from backend.geo.georef import parse_crs, reproject
from backend.results.edits import Edit
from backend.results.geopackage import write_layer
from backend.results.record import DETECTED, DETECTIONS, SAMPLE, SEARCHED, Record
from backend.results.result_file import open_result
from backend.results.runs import Run, finish_new
from benchmarks.harness import WORK, backend, describe_machine, measure

_OBJECTS, _ZONES, _SIDE_M = 1_000_000, 1000, 10_000
_ORIGIN = np.array([500_000, 5_000_000])
_FOLDER = WORK / "counting_scale"
_RESULT, _ZONE_FILE = _FOLDER / "million.gpkg", _FOLDER / "zones.gpkg"


def _make_inputs() -> None:
    random, crs, degrees = np.random.default_rng(0), parse_crs("EPSG:32633"), parse_crs("EPSG:4326")
    xy, sides = random.uniform(0, _SIDE_M, (_OBJECTS, 2)) + _ORIGIN, random.uniform(2, 5, (_OBJECTS, 1))
    classes = ("oak", "pine", "birch")
    fields = {
        "class": random.choice(np.array(classes, object), _OBJECTS),
        "score": random.uniform(0.5, 1, _OBJECTS),
        "model": np.full(_OBJECTS, "simulated", object),
        "length_m": sides[:, 0],
        "status": np.full(_OBJECTS, DETECTED, object),
    }
    write_layer(
        _RESULT, DETECTIONS, shapely.box(*(xy - sides / 2).T, *(xy + sides / 2).T), fields, "Polygon", crs
    )
    frame = shapely.box(*_ORIGIN, *(_ORIGIN + _SIDE_M))
    write_layer(_RESULT, SEARCHED, np.array([frame]), {}, "Polygon", crs)
    record = Record(geometry="box", classes=classes, model="simulated", threshold=0.5)
    finish_new(_RESULT, _RESULT, Run(record, crs, (DETECTIONS, SEARCHED)))

    usage = measure(backend("count", _RESULT, "--sample", 60, "--seed", 0))
    print(f"Drawing the first cells: {usage.seconds:.1f} s, {usage.peak_mb:.0f} MB")
    with open_result(_RESULT, write=True) as file:
        for cell in file.read(SAMPLE).shapes:
            edit = Edit(file)
            edit.check(cell)
            edit.finish()
    zones = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(xy[:_ZONES])))
    zones = shapely.segmentize(shapely.intersection(zones, frame.buffer(200)), 10)
    zones = shapely.transform(zones, lambda points: reproject(points, crs, degrees))
    names = np.array([f"Ward {n}" for n in range(_ZONES)], object)
    write_layer(_ZONE_FILE, "zones", zones, {"name": names}, "Polygon", degrees)


def main() -> None:
    print(describe_machine())
    if not _ZONE_FILE.exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        _RESULT.unlink(missing_ok=True)
        _make_inputs()
    outputs = [
        *("--out", _FOLDER / "counts.gpkg", "--out", _FOLDER / "counts.xlsx"),
        *("--json", _FOLDER / "counts.json", "--report", _FOLDER / "counts.html"),
    ]
    usage = measure(backend("count", _RESULT, "--zones", _ZONE_FILE, *outputs, "--overwrite"))
    print(f"{usage.output.splitlines()[0]}\nCounting in zones: {usage.seconds:.1f} s, {usage.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
