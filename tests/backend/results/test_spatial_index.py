"""A packed R-tree is one that SQLite can search and change."""

import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely

from backend.results import spatial_index
from backend.results.spatial_index import Level, SpatialIndex
from tests.backend.detections import BOXES, detect_layer, scene
from tests.backend.rasters import write_raster


@pytest.mark.parametrize(
    ("batches", "can_pack"),
    [
        ([], True),
        ([2], True),
        ([52], True),
        ([53], True),
        ([2] * 52, True),
        ([3000, 1, 5], True),
        ([99], False),
    ],
)
def test_the_tree_finds_every_row_and_can_be_emptied(batches, can_pack, monkeypatch):
    if not can_pack:
        monkeypatch.setattr(spatial_index, "_can_pack", lambda *_: False)
    rng, count = np.random.default_rng(0), sum(batches)
    corners = rng.uniform((-500, 4e6), (500, 4e6 + 100), (count, 2))
    bounds = np.hstack([corners, corners + rng.uniform(0, 3, (count, 2))])
    starts = np.cumsum([0, *batches])[:-1]
    bounds[starts] = np.nan
    ids = np.flatnonzero(~np.isnan(bounds[:, 0])) + 1
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE tree USING rtree(id, minx, maxx, miny, maxy)")
        index = SpatialIndex(db, "tree")
        for start, size in zip(starts.tolist(), batches, strict=True):
            index.add(start + 1, Level.of_rows(bounds[start : start + size]))
        index.finish()
        assert db.execute("SELECT rtreecheck('tree'), count(*) FROM tree").fetchone() == ("ok", len(ids))
        query = "SELECT id FROM tree WHERE minx <= ? AND miny <= ? AND maxx >= ? AND maxy >= ?"
        for row in ids.tolist():
            found = db.execute(query, bounds[row - 1].tolist()).fetchall()
            assert (row,) in found
            assert len(found) < 5
        for row in rng.permutation(ids).tolist():
            db.execute("DELETE FROM tree WHERE id = ?", [row])
        assert db.execute("SELECT rtreecheck('tree'), count(*) FROM tree").fetchone() == ("ok", 0)


def test_gdal_finds_the_count_extent_and_index_of_a_layer_made_of_parts(tmp_path, squares_model, monkeypatch):
    monkeypatch.setattr("backend.inference.output._PART_FEATURES", 2)
    shapes = detect_layer(write_raster(tmp_path / "a.tif", scene()), squares_model, tmp_path).shapes
    info = pyogrio.read_info(tmp_path / "out.gpkg", layer="detections")
    assert (info["features"], info["capabilities"]["fast_spatial_filter"]) == (len(BOXES), True)
    assert info["total_bounds"] == tuple(shapely.total_bounds(shapes))
    for shape in shapes:
        near = pyogrio.raw.read(tmp_path / "out.gpkg", layer="detections", bbox=shape.bounds)[2]
        assert shapely.from_wkb(near).tolist() == [shape]
