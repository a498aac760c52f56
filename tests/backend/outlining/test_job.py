"""From a layer of boxes or points to a layer of outlines, with a stand-in for the model."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Geod

from backend.errors import RSDetectorError
from backend.geo.vectors import read_vector
from backend.geometry.overlap import shape_iou
from backend.labels.load import load_labels
from backend.labels.options import LabelOptions
from backend.outlining.job import OutlineOptions, outline
from backend.reporting import Reporter
from backend.results.edits import Edit, items_in
from backend.results.result_file import open_result
from tests.backend.detections import Layer, Recorder, detect_layer, snapshot
from tests.backend.outlining.stand_in import DISC, ELL, SHAPES, boxes_of, drawn, in_px, on_map, write_objects
from tests.backend.rasters import NORTH_UP, write_raster


@pytest.fixture
def raster(tmp_path):
    return write_raster(tmp_path / "a.tif", drawn(SHAPES))


@pytest.fixture
def run(sam, tmp_path):
    def run(rasters, objects, reporter=None, out="out.gpkg", fields=None, layer_crs="EPSG:32633", **options):
        if isinstance(objects, np.ndarray | list):
            objects = write_objects(tmp_path / "objects.gpkg", objects, layer_crs, **fields or {})
        rasters = rasters if isinstance(rasters, list) else [rasters]
        return Layer(
            outline(OutlineOptions(rasters, objects, tmp_path / out, **options), reporter or Reporter()).out
        )

    return run


def assert_outlines(found, expected, least=0.95):
    assert shapely.is_valid(found).all()
    assert (shape_iou(found, np.array(expected, object)) > least).all(), shape_iou(found, np.array(expected))


def test_boxes_become_outlines_with_their_fields_and_true_areas(run, raster, sam, tmp_path):
    fields = {
        "kind": ["pool", "roof", "tank"],
        "area_m2": [1.0, 2.0, 3.0],
        "status": ["old", "new", "=1+1"],
        "floors": np.ma.array([1, 0, 3], mask=[False, True, False]),
    }
    found = run(raster, on_map(boxes_of(SHAPES)), fields=fields, class_field="kind")
    assert_outlines(in_px(found.shapes), SHAPES)
    assert found["area_m2"] == pytest.approx(shapely.area(SHAPES) / 4, rel=0.03)
    assert list(found["class"]) == list(found["kind"]) == fields["kind"]
    assert (list(found["in_area_m2"]), list(found["in_status"])) == (fields["area_m2"], fields["status"])
    np.testing.assert_array_equal(found["floors"], [1, np.nan, 3])
    assert read_vector(tmp_path / "out.gpkg", "detections").dtypes["floors"] == "int64"
    assert shapely.get_num_coordinates(found.shapes).max() < 80, "no staircases"
    assert sam.encoded == 1


def test_the_outlines_are_labels_for_an_outline_model(run, raster, tmp_path):
    run(raster, on_map(boxes_of(SHAPES)))
    labels = load_labels(LabelOptions([raster], [tmp_path / "out.gpkg"]))
    assert labels.kind.has_outline
    assert_outlines(labels.scenes[0].shapes, SHAPES)


def test_points_get_the_objects_under_them_and_share_one_that_holds_two(run, raster):
    reporter = Recorder()
    points = shapely.points([(60, 60), (145, 120), (220, 45), (240, 200), (900, 50)])
    found = in_px(run(raster, on_map(points), reporter).shapes)
    assert_outlines(np.array([found[0], shapely.union(found[1], found[2])]), [DISC, ELL])
    assert shapely.contains(found, points[:3]).all()
    assert not found[1].intersection(found[2]).area
    assert ["(row 5)" in reporter.warnings[0], "(row 4)" in reporter.warnings[1]] == [True, True]


def test_an_object_far_larger_than_the_typical_one_at_a_point_comes_out_whole(run, tmp_path):
    disc = shapely.Point(300, 300).buffer(120)
    raster = write_raster(tmp_path / "a.tif", drawn([disc], (600, 600)))
    assert_outlines(in_px(run(raster, on_map([disc.centroid]), size=25).shapes), [disc])


def test_tiny_thin_and_huge_objects_each_get_a_scale_of_their_own(run, tmp_path):
    shapes = np.array(
        [shapely.box(20, 20, 25, 24), shapely.box(20, 60, 620, 90), shapely.Point(600, 620).buffer(450)]
    )
    raster = write_raster(tmp_path / "a.tif", drawn(shapes, (1100, 1100)))
    assert_outlines(in_px(run(raster, on_map(boxes_of(shapes))).shapes), shapes, 0.85)


def test_outlines_overlap_only_where_the_objects_do(run, tmp_path):
    house, shed, panel = (
        shapely.box(20, 20, 120, 120),
        shapely.box(120, 40, 170, 90),
        shapely.box(40, 40, 70, 70),
    )
    twice = shapely.box(190, 20, 250, 80)
    raster, reporter = write_raster(tmp_path / "a.tif", drawn([house, shed, twice])), Recorder()
    boxes = [shapely.box(18, 18, 135, 122), shed, panel, twice, twice]
    names = {"class": ["house", "shed", "panel", "house", "house"]}
    found = in_px(run(raster, on_map(boxes), reporter, fields=names).shapes)
    assert_outlines(found, [house, shed, panel, twice, twice], 0.93)
    assert not found[0].intersects(found[1])
    assert found[0].contains(found[2])
    assert "1 object (row 5). Check whether" in reporter.warnings[0]


def test_regularising_gives_a_turned_building_its_six_corners(run, tmp_path):
    building = shapely.affinity.rotate(ELL, 25)
    raster = write_raster(tmp_path / "a.tif", drawn([building]))
    (found,) = in_px(run(raster, on_map(boxes_of([building])), regularise=True).shapes)
    sides = np.diff(shapely.get_coordinates(found), axis=0)
    assert len(sides) == 6
    assert (sides * np.roll(sides, 1, axis=0)).sum(axis=1) == pytest.approx(0, abs=1e-3)
    assert_outlines(np.array([found]), [building])


def test_rows_without_imagery_keep_their_boxes_and_get_no_area(run, tmp_path):
    mask = np.ones((230, 260), bool)
    mask[120:, :125] = mask[:, 215:] = False
    raster, reporter = write_raster(tmp_path / "a.tif", drawn(SHAPES), mask=mask), Recorder()
    boxes = [*boxes_of(SHAPES), shapely.box(5000, 0, 5050, 50), shapely.box(170, 170, 200, 200)]
    line = shapely.LineString([(0, 0), (9, 9)])
    found = run(raster, [*on_map([*boxes, line]), None], reporter)
    assert_outlines(in_px(found.shapes), [DISC, ELL & shapely.box(0, 0, 215, 230), *boxes[2:]])
    assert list(found["outlined"]) == list(~np.isnan(found["area_m2"])) == [True, True, False, False, False]
    said = (
        "(rows 6, 7): only",
        "no imagery under 2 objects (rows 3, 4)",
        "found for 1 object (row 5)",
        "(row 2)",
    )
    assert [part in text for part, text in zip(said, reporter.warnings, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    ("crs", "transform", "layer_crs", "out"),
    [
        ("EPSG:4326", Affine(4e-6, 0, 15, 0, -4e-6, 60), "EPSG:32633", "out.fgb"),
        ("EPSG:3857", Affine(1, 0, 1e6, 0, -1, 8e6), "EPSG:3857", "out.shp"),
        ("EPSG:32633", NORTH_UP @ Affine.rotation(30), "EPSG:4326", "out.geojson"),
    ],
)
def test_any_two_crss_give_the_same_outlines_and_true_areas(run, tmp_path, crs, transform, layer_crs, out):
    raster = write_raster(tmp_path / "a.tif", drawn(SHAPES), crs, transform)
    found = run(raster, on_map(boxes_of(SHAPES), transform, crs, layer_crs), out=out, layer_crs=layer_crs)
    by_area = found.shapes[np.argsort(found["area_m2"])]  # FlatGeobuf has an order of its own.
    assert_outlines(by_area, on_map(SHAPES[np.argsort(shapely.area(SHAPES))], transform, crs, layer_crs))
    in_degrees = shapely.orient_polygons(on_map(found.shapes, Affine.identity(), layer_crs, "EPSG:4326"))
    areas = [Geod(ellps="WGS84").geometry_area_perimeter(shape)[0] for shape in in_degrees]
    assert found["area_m2"] == pytest.approx(areas, rel=1e-3)


def test_a_photo_has_areas_only_with_a_pixel_size(run, tmp_path):
    photo = write_raster(tmp_path / "a.png", drawn(SHAPES), None, None, driver="PNG")
    boxes = on_map(boxes_of([DISC]), Affine(1, 0, 0, 0, -1, 0))
    assert run(photo, boxes, layer_crs="EPSG:4326", out="b.gpkg", pixel_size=2)["area_m2"] == pytest.approx(
        [4 * DISC.area], rel=0.03
    )
    assert "area_m2" not in run(photo, tmp_path / "objects.gpkg", out="b.fgb").fields


def test_an_object_on_the_seam_of_a_mosaic_is_whole_and_a_distant_raster_has_its_own(run, tmp_path):
    pixels, far = drawn(SHAPES), Affine(0.25, 0, 400_000, 0, -0.25, 5e6)
    rasters = [
        write_raster(tmp_path / "west.tif", pixels[:, :64]),
        write_raster(tmp_path / "east.tif", pixels[:, 64:], transform=NORTH_UP @ Affine.translation(64, 0)),
        write_raster(tmp_path / "far.tif", pixels, "EPSG:32632", far),
    ]
    shapes = np.array([on_map(ELL, far, "EPSG:32632", "EPSG:32633"), on_map(DISC)])
    found = run(rasters, shapely.envelope(shapes))
    assert_outlines(found.shapes, shapes)
    assert found["area_m2"] == pytest.approx([ELL.area / 16, DISC.area / 4], rel=0.03)


def test_a_result_brings_its_scores_its_review_and_its_searched_area(run, tmp_path, squares_model):
    squares = shapely.box([10, 130, 60], [10, 10, 160], [30, 150, 80], [30, 30, 180])
    raster = write_raster(tmp_path / "a.tif", drawn(squares))
    boxes = detect_layer(raster, squares_model, tmp_path, out="boxes.gpkg")
    with open_result(tmp_path / "boxes.gpkg", write=True) as file:
        edit = Edit(file)
        edit.reject(items_in(file, on_map(shapely.Point(70, 170)))[0])
        edit.check(on_map(shapely.box(0, 0, 110, 230)))
        edit.finish()
    before = snapshot(tmp_path)
    found = run(raster, tmp_path / "boxes.gpkg")
    order = np.argsort(shapely.bounds(found.shapes)[:, 0])
    assert_outlines(in_px(found.shapes[order]), squares[:2], 0.9)
    assert list(found["status"][order]) == ["accepted", "detected"]
    assert set(found["score"]) <= set(boxes["score"])
    assert not [name for name in found.fields if name.startswith("in_")]
    out = tmp_path / "out.gpkg"
    assert sorted(Layer(out, "review")["decision"]) == ["accepted", "rejected"]
    for layer in ("checked", "searched"):
        assert shapely.equals(Layer(out, layer).shapes, Layer(tmp_path / "boxes.gpkg", layer).shapes).all()
    assert before.items() <= snapshot(tmp_path).items()


def test_bad_requests_are_refused_before_any_work_and_change_nothing(run, raster, tmp_path, sam):
    run(raster, on_map(boxes_of([DISC])))
    objects = tmp_path / "objects.gpkg"
    far = write_objects(tmp_path / "far.gpkg", [shapely.box(10, 50, 11, 51)], "EPSG:4326")
    lines = write_objects(tmp_path / "lines.gpkg", [on_map(DISC.exterior)])
    before, sam.encoded = snapshot(tmp_path), 0
    for layer, options, message in (
        (objects, {"out": "out.gpkg"}, "Add --overwrite"),
        (objects, {"out": "objects.gpkg", "overwrite": True}, "is an input of this run"),
        (objects, {"out": "b.kml"}, "not a supported format"),
        (objects, {"size": -1}, "not a length"),
        (objects, {"class_field": "kind"}, "has no field 'kind'"),
        (objects, {"bands": (1, 2, 9)}, "no band 9"),
        (far, {}, "None of the 1 objects"),
        (lines, {}, "no boxes or points"),
    ):
        with pytest.raises(RSDetectorError, match=message):
            run(raster, layer, **{"out": "b.gpkg", **options})
    assert (snapshot(tmp_path), sam.encoded) == (before, 0)


def test_cancelling_leaves_the_earlier_output(run, raster, tmp_path):
    class Cancel(Reporter):
        def progress(self, stage, done, total):
            if done == 2:
                raise KeyboardInterrupt

    run(raster, on_map(boxes_of(SHAPES)), out="out.geojson")
    before = snapshot(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run(raster, tmp_path / "objects.gpkg", Cancel(), "out.geojson", overwrite=True)
    assert snapshot(tmp_path) == before


def test_fields_of_lists_and_names_that_a_result_uses_are_kept(run, raster, tmp_path):
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(on_map(DISC.envelope, to="EPSG:4326")),
        "properties": {"tags": ["a", "b"], "fid": 7, "Score": 90.5},
    }
    (tmp_path / "a.geojson").write_text(json.dumps(feature), encoding="utf-8")
    found = run(raster, tmp_path / "a.geojson")
    assert [found[name][0] for name in ("tags", "in_fid", "in_Score")] == ['["a", "b"]', 7, 90.5]
