"""Outlines from a raster to a map."""

import csv

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image

from backend.geo.georef import parse_crs, reproject
from backend.geometry.overlap import shape_iou
from backend.reporting import Reporter
from tests.backend.detections import Layer, detect_layer
from tests.backend.outline_scenes import SHAPES, in_order_of, on_map, outline_scene, write_outline_model
from tests.backend.rasters import UTM

UTM_SCALE = 0.9996


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_outline_model(tmp_path_factory.mktemp("model") / "outlines.onnx")


@pytest.fixture
def raster(tmp_path):
    return outline_scene(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "suffix", ["gpkg", *(pytest.param(s, marks=pytest.mark.slow) for s in ("geojson", "fgb", "shp"))]
)
def test_every_format_holds_valid_outlines_with_their_holes_and_true_areas(tmp_path, raster, model, suffix):
    layer = detect_layer(raster, model, tmp_path, out=f"out.{suffix}")
    shapes = shapely.transform(layer.shapes, lambda xy: reproject(xy, parse_crs(layer.crs), parse_crs(UTM)))
    rows = in_order_of(on_map(SHAPES), shapes)
    assert len(layer) == len(SHAPES)
    assert shapely.is_valid(layer.shapes).all()
    assert shape_iou(shapes[rows], on_map(SHAPES)).min() > 0.92
    assert shapely.get_num_interior_rings(shapely.get_geometry(shapes[rows], 0)).tolist() == [1, 0, 0, 0]
    assert shapely.get_num_geometries(shapes[rows]).tolist() == [1, 1, 1, 2]
    np.testing.assert_allclose(layer["area_m2"], shapely.area(shapes) / UTM_SCALE**2, 1e-4)
    np.testing.assert_allclose(layer["perim_m"], shapely.length(shapes) / UTM_SCALE, 1e-4)
    np.testing.assert_allclose([layer[name][rows[2]] for name in ("length_m", "width_m")], [29.7, 7.1], 0.06)
    if suffix != "shp":
        assert set(shapely.get_type_id(layer.shapes)) == {shapely.GeometryType.MULTIPOLYGON}


@pytest.mark.slow
def test_a_spreadsheet_and_the_preview_show_outlines(tmp_path, raster, model):
    detect_layer(raster, model, tmp_path, out="out.csv", preview=tmp_path / "out.png")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        shapes = shapely.from_wkt([row["WKT"] for row in csv.DictReader(file)])
    assert shapely.area(shapes).sum() == pytest.approx(shapely.area(on_map(SHAPES)).sum(), 0.02)
    with Image.open(tmp_path / "out.png") as picture:
        is_drawn = (np.asarray(picture) == (255, 225, 25)).all(axis=2)
    assert is_drawn[33:40, 44:52].any()  # the courtyard
    assert not is_drawn[170:190, 130:150].any()  # the corner of the wing's box


@pytest.mark.slow
def test_areas_are_true_in_degrees(tmp_path, model):
    transform = Affine(1e-5, 0, 10, 0, -5e-6, 60)
    layer = detect_layer(
        outline_scene(tmp_path / "a.tif", crs="EPSG:4326", transform=transform), model, tmp_path
    )
    ellipsoid = parse_crs("EPSG:4326").get_geod()
    expected = [ellipsoid.geometry_area_perimeter(shape)[0] for shape in layer.shapes]
    np.testing.assert_allclose(layer["area_m2"], expected, 1e-4)


def test_no_objects_give_an_empty_layer_of_outlines(tmp_path, raster):
    model = write_outline_model(tmp_path / "m.onnx", regularise=True)
    assert not len(detect_layer(raster, model, tmp_path, min_score=0.99, best_class=True))
    info = pyogrio.read_info(tmp_path / "out.gpkg", "detections")
    assert info["geometry_type"] == "MultiPolygon"
    assert "perim_m" in info["fields"]


def test_the_card_asks_for_right_angles(tmp_path, raster):
    shapes = detect_layer(raster, write_outline_model(tmp_path / "m.onnx", regularise=True), tmp_path).shapes
    shapes = shapes[in_order_of(on_map(SHAPES), shapes)]
    assert shapely.get_num_coordinates(shapes).tolist() == [10, 7, 5, 10]
    assert shape_iou(shapes, on_map(SHAPES)).min() > 0.92


@pytest.mark.parametrize("regularise", [pytest.param(False, marks=pytest.mark.slow), True])
def test_neighbours_overlap_only_if_the_card_says_so_and_a_higher_threshold_is_a_subset(tmp_path, regularise):
    tops = np.arange(4, 130, 27)
    huts, shades = shapely.box(30, tops, 70, tops + 26), [200, 250, 220, 180, 240]
    raster = outline_scene(tmp_path / "a.tif", huts, shades)

    def found(overlapping, **options):
        model = write_outline_model(tmp_path / "m.onnx", overlapping=overlapping, regularise=regularise)
        shapes = detect_layer(raster, model, tmp_path, **options).shapes
        return shapes, shapely.STRtree(shapes).query(shapes, "intersects").shape[1] - len(shapes)

    assert found(overlapping=True)[1] > 0
    (every, clashes), (best, _) = found(overlapping=False), found(overlapping=False, min_score=0.85)
    assert (len(every), len(best), clashes) == (5, 3, 0)
    assert set(shapely.to_wkb(best)) < set(shapely.to_wkb(every))


class Interrupter(Reporter):
    def progress(self, stage, done, total):
        if done == 5:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_a_resumed_run_gives_the_same_outlines(tmp_path, raster, model):
    with pytest.raises(KeyboardInterrupt):
        detect_layer(raster, model, tmp_path, Interrupter())
    resumed = detect_layer(raster, model, tmp_path, resume=True)
    detect_layer(raster, model, tmp_path, out="unbroken.gpkg")
    assert resumed.shapes.tolist() == Layer(tmp_path / "unbroken.gpkg").shapes.tolist()


@pytest.mark.slow
def test_a_cluster_gives_the_same_outlines(tmp_path, raster, model):
    from tests.backend.inference.test_cluster import start_cluster

    with start_cluster(1) as (cluster, _):
        spread = detect_layer(raster, model, tmp_path, scheduler=cluster.scheduler_address)
    assert len(spread) == len(SHAPES)
    assert spread.shapes.tolist() == detect_layer(raster, model, tmp_path).shapes.tolist()
