"""Result files with known answers, and another program that checks their sample."""

import numpy as np
import pyogrio
import shapely

from backend.geo.georef import parse_crs, reproject
from backend.results.geopackage import write_layer
from backend.results.record import Record
from backend.results.runs import Run, finish_new, store_run
from tests.backend.detections import Layer

UTM = "EPSG:32633"
ORIGIN = np.array([500_000, 5_000_000])


def area(*bounds):
    return shapely.box(*np.add(bounds, np.tile(ORIGIN, 2)))


FIELD = area(0, 0, 600, 400)


def in_crs(shapes, crs):
    return shapely.transform(shapes, lambda xy: reproject(xy, parse_crs(UTM), parse_crs(crs)))


def boxes(xy, side=2.0):
    xy = np.reshape(xy, (-1, 2)) + ORIGIN
    return shapely.box(*(xy - side / 2).T, *(xy + side / 2).T)


def trees(count=1500, seed=0):
    """Centres in `FIELD`, none within 3 m of another, and twice as dense in its west."""
    spots = np.indices((150, 100)).reshape(2, -1).T * 4.0 + 2
    chances = np.where(spots[:, 0] < 300, 2.0, 1.0)
    random = np.random.default_rng(seed)
    return random.choice(spots, count, False, chances / chances.sum()) + random.uniform(-0.5, 0.5, (count, 2))


def write_result(path, xy, scores=0.9, classes="tree", searched=FIELD, crs=UTM, model="toy", floor=0.05):
    """As a run with the threshold 0.5 would. An earlier result at `path` keeps its review."""
    shapes, scores = boxes(xy), np.broadcast_to(scores, len(xy)).astype(float)
    names = np.broadcast_to(np.array(classes, object), len(xy))
    staged, system = path.with_name("staged.gpkg"), parse_crs(crs)
    layers = {"detections": ("detected", scores >= 0.5), "candidates": ("candidate", scores < 0.5)}
    if floor is None:
        del layers["candidates"]
    for layer, (status, rows) in layers.items():
        fields = {"class": names, "score": scores, "model": model, "length_m": 2.0, "status": status}
        fields = {
            name: np.full(len(xy), v, object if isinstance(v, str) else None)[rows]
            for name, v in fields.items()
        }
        write_layer(staged, layer, in_crs(shapes[rows], crs), fields, "Polygon", system)
    write_layer(
        staged, "searched", in_crs(shapely.get_parts(searched.segmentize(50)), crs), {}, "Polygon", system
    )
    record = Record(
        geometry="box", classes=tuple(sorted(set(names))), model=model, threshold=0.5, floor=floor
    )
    run = Run(record, system, (*layers, "searched"), overwrite=True)
    if path.exists():
        store_run(path, staged, run)
        staged.unlink()
    else:
        finish_new(staged, path, run)
        staged.rename(path)
    return path


def write_shapes(path, shapes, crs=UTM, layer=None, append=False, **fields):
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    options = {"layer": layer, "append": append, "geometry_type": shapes[0].geom_type, "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


def cells_of(path):
    return Layer(path, "sample").shapes


def check(path, areas, truth, classes="tree", crs=UTM):
    """Append the true objects in `areas`, and the areas, with only the documented fields."""
    shapes = in_crs(boxes(truth), crs)
    inside = shapely.contains(shapely.union_all(areas), shapely.centroid(shapes))
    inside &= ~shapely.contains(shapely.union_all(Layer(path, "checked").shapes), shapely.centroid(shapes))
    if inside.any():
        names = np.broadcast_to(np.array(classes, object), len(truth))[inside]
        write_shapes(
            path, shapes[inside], crs, "review", True, decision=["added"] * len(names), **{"class": names}
        )
    write_shapes(path, areas, crs, "checked", True)
