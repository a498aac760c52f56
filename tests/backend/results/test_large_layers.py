"""The short cuts that a large layer takes give what the plain ways do."""

from collections import Counter

import numpy as np
import pyogrio
import pytest
import shapely

from backend.geo.georef import parse_crs
from backend.results import layers, moving
from backend.results.geopackage import open_geopackage, write_layer
from backend.results.record import CANDIDATES, DETECTIONS, Record
from backend.results.result_file import counts, open_result, set_threshold
from backend.results.runs import Run, finish_new
from backend.results.spatial_index import SpatialIndex

CRS = parse_crs("EPSG:32617")


def test_after_long_and_short_moves_of_the_slider_both_indexes_find_their_rows(tmp_path, monkeypatch):
    path, random = tmp_path / "r.gpkg", np.random.default_rng(0)
    x, y = random.uniform((500_000, 4_000_000), (501_000, 4_001_000), (3000, 2)).T
    shapes, scores = shapely.box(x, y, x + 5, y + 5), random.uniform(0.05, 1, len(x))
    for layer, status, rows in (
        (DETECTIONS, "detected", scores >= 0.9),
        (CANDIDATES, "candidate", scores < 0.9),
    ):
        texts = {name: np.full(rows.sum(), status, object) for name in ("class", "model", "status")}
        write_layer(path, layer, shapes[rows], {"score": scores[rows], **texts}, "Polygon", CRS)
    finish_new(path, path, Run(Record(geometry="box", model="m", threshold=0.9, floor=0.05), CRS, ()))
    emptied, take_all = [], SpatialIndex.take_all
    monkeypatch.setattr(SpatialIndex, "take_all", lambda tree: emptied.append(1) or take_all(tree))
    monkeypatch.setattr(moving, "_BATCH", 1024)

    window = shapely.box(500_200, 4_000_300, 500_600, 4_000_800)
    for threshold in (0.3, 0.35, 1, 0.05, 0.2):
        with open_result(path, write=True) as file:
            set_threshold(file, threshold)
            for table in map(file.table, (DETECTIONS, CANDIDATES)):
                assert file.package.db.execute("SELECT rtreecheck(?)", [table.index]).fetchone() == ("ok",)
        for layer, rows in ((DETECTIONS, scores >= threshold), (CANDIDATES, scores < threshold)):
            (found,) = pyogrio.raw.read(path, layer=layer, bbox=window.bounds, columns=["score"])[3]
            assert sorted(found) == sorted(scores[rows & shapely.intersects(shapes, window)])
            assert pyogrio.read_info(path, layer=layer)["features"] == rows.sum()
    assert len(emptied) == 2 * 3


def test_centres_are_centroids_whatever_the_shapes(tmp_path):
    box, kite = shapely.box(1, 2, 5, 4), shapely.Polygon([(0, 0), (9, 1), (10, 10), (1, 2)])
    shapes = [
        box,
        shapely.affinity.rotate(box, 20),
        kite,
        box.buffer(3),
        shapely.Point(7, 8),
        shapely.force_3d(box),
    ]
    shapes = np.array([None, shapely.Polygon(), shapely.Point(), *shapes], object)
    write_layer(tmp_path / "a.gpkg", "a", shapes, {"n": np.arange(len(shapes))}, "Unknown", CRS)
    with open_geopackage(tmp_path / "a.gpkg") as package:
        ((xy, (numbers, missing)),) = package.table("a").centres(["n", "missing"])
    assert xy == pytest.approx(shapely.get_coordinates(shapely.centroid(shapes)))
    assert (numbers.tolist(), set(missing)) == ([3, 4, 5, 6, 7, 8], {None})


@pytest.mark.parametrize("names", [["b", "a", "c", None, "a", ""], ["", None, "a"], [None, "a", "a"], ["a"]])
def test_counts_are_those_of_the_rows_whichever_class_comes_first(tmp_path, monkeypatch, names):
    path, expected = tmp_path / "r.gpkg", Counter(name or "" for name in names)
    fields = {"class": np.array(names, object), "status": np.full(len(names), "detected", object)}
    write_layer(path, DETECTIONS, shapely.box(range(len(names)), 0, 9, 9), fields, "Polygon", CRS)
    finish_new(path, path, Run(Record(geometry="box"), CRS, ()))
    monkeypatch.setattr(layers, "_QUICKLY_COUNTED", 0)
    for is_indexed in (False, True):
        with open_result(path, again=is_indexed) as file:
            assert ("detections_counted" in file.package.kinds()) == is_indexed
            assert list(counts(file).items()) == sorted(
                expected.items(), key=lambda item: (-item[1], item[0])
            )
