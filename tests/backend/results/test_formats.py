import csv
import json
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import CRS, Transformer

from backend.errors import RSDetectorError
from backend.results.spreadsheet import as_text
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene, snapshot, write_vector
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model

FORMATS = ["gpkg", "geojson", "fgb", "shp", "csv"]
FIELDS = ["class", "score", "model", "length_m", "width_m", "area_m2"]


@pytest.fixture
def raster(tmp_path):
    return write_raster(tmp_path / "a.tif", scene())


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_holds_the_same_features(tmp_path, raster, suffix):
    name = 'Érable "rouge", 红枫\'; DROP TABLE x'
    layer = detect_layer(
        raster, write_model(tmp_path / "m.onnx", classes=[name]), tmp_path, out=f"out.{suffix}"
    )
    if suffix == "geojson":
        project = Transformer.from_crs("EPSG:4326", UTM, always_xy=True).transform
        layer.shapes = shapely.transform(layer.shapes, project, interleaved=False)
    assert_boxes(layer.bounds_px(), BOXES, tolerance=0.001)
    assert list(layer.fields)[:6] == FIELDS
    assert (set(layer["class"]), set(layer["model"])) == ({name}, {"squares"})
    np.testing.assert_allclose(layer["score"].astype(float), 240 / 255, atol=1e-6)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_objects_gives_a_valid_empty_layer_in_place_of_the_old(tmp_path, squares_model, raster, suffix):
    detect_layer(raster, squares_model, tmp_path, out=f"out.{suffix}")
    empty = write_raster(tmp_path / "empty.tif", backdrop(100, 100))
    layer = detect_layer(empty, squares_model, tmp_path, out=f"out.{suffix}")
    assert len(layer) == 0
    assert suffix == "geojson" or list(layer.fields)[:6] == FIELDS


@pytest.mark.parametrize("suffix", FORMATS)
def test_nothing_is_replaced_without_overwrite(tmp_path, squares_model, raster, suffix):
    detect_layer(raster, squares_model, tmp_path, out=f"out.{suffix}")
    before = snapshot(tmp_path)
    with pytest.raises(RSDetectorError, match="--overwrite"):
        detect_layer(raster, squares_model, tmp_path, out=f"out.{suffix}", overwrite=False)
    assert snapshot(tmp_path) == before


def test_geojson_follows_rfc_7946(tmp_path, squares_model, raster):
    layer = detect_layer(raster, squares_model, tmp_path, out="out.geojson")
    assert "crs" not in json.loads((tmp_path / "out.geojson").read_text())
    assert shapely.is_ccw(shapely.get_exterior_ring(layer.shapes)).all()
    loose = write_raster(tmp_path / "loose.tif", scene(), None, None)
    with pytest.raises(RSDetectorError, match="longitude and latitude"):
        detect_layer(loose, squares_model, tmp_path, out="out.geojson")


def test_a_replaced_shapefile_loses_its_stale_index(tmp_path, squares_model, raster):
    detect_layer(raster, squares_model, tmp_path, out="out.shp")
    (tmp_path / "out.qix").write_bytes(b"stale")
    detect_layer(raster, squares_model, tmp_path, out="out.shp")
    assert {path.suffix for path in tmp_path.glob("out.*")} == {".shp", ".shx", ".dbf", ".prj", ".cpg"}


def test_a_class_name_stays_text_in_a_spreadsheet(tmp_path, raster):
    detect_layer(
        raster, write_model(tmp_path / "m.onnx", classes=["=1+1"], name="@x"), tmp_path, out="out.csv"
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {(row["class"], row["model"]) for row in csv.DictReader(file)} == {("'=1+1", "'@x")}
    for name in ("+1", "-x", " =1", "\t=1", "007", "1-2", "3/4", "1e5", "1.50", "5%"):
        assert as_text(name) == "'" + name
    for name in ("car", "747", "0", "4x4", "a=b", "e"):
        assert as_text(name) == name


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("crs", [UTM, "+proj=tmerc +lon_0=15.1 +x_0=500000 +ellps=GRS80"])
def test_a_geopackage_keeps_its_other_layers(tmp_path, squares_model, overwrite, crs):
    out = tmp_path / "out.gpkg"
    own_crs = "+proj=laea +lat_0=10 +lon_0=20 +ellps=GRS80"  # takes the first id for a CRS that has no code
    write_vector(out, [shapely.Point(1, 2)], own_crs, "review")
    raster = write_raster(tmp_path / "a.tif", scene(), crs)
    for _ in range(1 + overwrite):
        layer = detect_layer(raster, squares_model, tmp_path, overwrite=overwrite)
    assert_boxes(layer.bounds_px(), BOXES)
    assert CRS(layer.crs).equals(CRS(crs))
    review = Layer(out, "review")
    assert review.shapes.tolist() == [shapely.Point(1, 2)]
    assert CRS(review.crs).equals(CRS(own_crs))

    # The copied index answers queries, and its triggers follow later edits.
    corner = (*NORTH_UP @ (0, 19), *NORTH_UP @ (20, 0))
    write_vector(out, [shapely.box(*corner)], layer.crs, "detections", append=True)
    assert len(pyogrio.raw.read(out, layer="detections", bbox=corner)[2]) == 2
    with closing(sqlite3.connect(out)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        assert db.execute("SELECT count(*) FROM rtree_detections_geom").fetchone() == (len(BOXES) + 1,)


def test_no_crs_and_a_crs_that_needs_wkt2_survive_a_rerun(tmp_path, squares_model):
    for n, crs in enumerate([None, "+proj=eqearth +lon_0=7 +ellps=GRS80"]):
        raster = write_raster(tmp_path / "a.tif", scene(), crs)
        write_vector(tmp_path / f"{n}.gpkg", [shapely.Point(1, 2)], UTM, "review")
        for _ in range(2):
            layer = detect_layer(raster, squares_model, tmp_path, out=f"{n}.gpkg")
            assert CRS(layer.crs).equals(CRS(crs)) if crs else layer.crs is None
        assert Layer(tmp_path / f"{n}.gpkg", "review").crs == UTM


def test_a_program_that_holds_the_geopackage_open_sees_the_new_layer(tmp_path, squares_model, raster):
    detect_layer(write_raster(tmp_path / "empty.tif", backdrop(70, 70)), squares_model, tmp_path)
    with closing(sqlite3.connect(tmp_path / "out.gpkg", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (n); INSERT INTO notes VALUES (1)")
        detect_layer(raster, squares_model, tmp_path)
        assert db.execute("SELECT count(*) FROM detections, notes").fetchone() == (len(BOXES),)


def test_detections_can_join_the_geopackage_that_holds_the_raster(tmp_path, squares_model):
    path = write_raster(tmp_path / "out.gpkg", scene(), driver="GPKG", tile_format="PNG")
    assert_boxes(detect_layer(path, squares_model, tmp_path, overwrite=False).bounds_px(), BOXES)
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(dataset.read(1), scene()[..., 0])


def test_files_that_are_not_results_are_never_replaced(tmp_path, squares_model):
    picture = write_raster(tmp_path / "a.png", scene(), driver="PNG")
    (tmp_path / "text.gpkg").write_text("notes, " * 100)
    write_raster(tmp_path / "detections.gpkg", scene(), driver="GPKG")
    before = snapshot(tmp_path)
    for options, message in [
        ({"out": "text.gpkg"}, "cannot be read as a GeoPackage"),
        ({"out": "detections.gpkg"}, "not a vector layer"),
        ({"out": "a.png"}, "not a supported format"),
        ({"preview": picture}, "is an input"),
    ]:
        with pytest.raises(RSDetectorError, match=message):
            detect_layer(picture, squares_model, tmp_path, **options)
    assert snapshot(tmp_path) == before


def test_candidates_hold_exactly_what_a_lower_threshold_would_add(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", paint(scene(), BOXES[:2], (170, 170, 170)))
    layer = detect_layer(raster, squares_model, tmp_path, min_score=0.8, candidates=True)
    assert_boxes(layer.bounds_px(), BOXES[2:])
    assert_boxes(Layer(tmp_path / "out.gpkg", "candidates").bounds_px(), BOXES[:2])


def test_the_preview_outlines_each_object(tmp_path, squares_model, raster):
    detect_layer(raster, squares_model, tmp_path, preview=tmp_path / "p.png")
    picture = np.asarray(Image.open(tmp_path / "p.png")).astype(int)
    assert picture.shape == (400, 600, 3)
    yellow = picture[..., 0] - picture[..., 2] > 150
    for x1, y1, x2, y2 in BOXES * 2:
        assert yellow[y1 - 1 : y1 + 2, x1:x2].any(axis=0).all()
        assert not yellow[y1 + 3 : y2 - 3, x1 + 3 : x2 - 3].any()
