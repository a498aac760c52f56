"""Rasters paired with vector layers."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import affinity

from backend.errors import RSDetectorError
from backend.labels.load import load_pairs
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    assert_labels,
    boxes,
    reasons,
    to_map,
    write_image,
    write_layer,
    write_photo,
    write_shapes,
    write_text,
)
from tests.backend.rasters import NORTH_UP, UTM


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.gpkg", UTM), ("a.geojson", "EPSG:4326"), ("a.fgb", "EPSG:3857"), ("a.GPKG", "EPSG:32632")],
)
def test_labels_in_any_crs_land_on_their_pixels(image, name, crs):
    labels = write_layer(image.with_name(name), boxes(BOXES), crs, species=NAMES)
    labelset = load_pairs([image], [labels], class_field=" Species")
    scene = labelset.scenes[0]
    order = np.argsort(scene.names)[::-1]
    np.testing.assert_allclose(shapely.bounds(scene.shapes[order]), BOXES, atol=0.01)
    assert (labelset.geometry, labelset.classes, labelset.dropped) == ("box", NAMES[::-1], ())


def test_labels_follow_a_rotated_grid(tmp_path):
    grid = NORTH_UP @ Affine.rotation(30)
    image = write_image(tmp_path / "turned.tif", transform=grid)
    labels = write_shapes(tmp_path / "a.gpkg", to_map(boxes(BOXES), UTM, grid), UTM, **{"class": NAMES})
    assert_labels(load_pairs([image], [labels]).scenes[0])


def test_every_awkward_feature_is_used_or_accounted_for(image):
    features = [
        shapely.box(10, 10, 20, 20),
        None,
        shapely.MultiPolygon([shapely.box(30, 10, 40, 20), shapely.box(150, 70, 160, 80)]),
        shapely.Polygon([(50, 10), (60, 20), (60, 10), (50, 20)]),
        shapely.LineString([(0, 0), (9, 9)]),
        shapely.box(900, 10, 910, 20),
        shapely.Point(70, 70),
        shapely.box(10, 10, 20, 20),
        shapely.box(80, 10, 80.2, 30),
        shapely.Polygon([(5, 5), (9, 5), (7, 5)]),
        shapely.box(195, 40, 215, 50),
    ]
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), features)])
    kept = [(10, 10, 20, 20), (30, 10, 40, 20), (150, 70, 160, 80), (50, 10, 60, 20), (195, 40, 200, 50)]
    assert_labels(labelset.scenes[0], kept, ["object"] * 5)
    assert reasons(labelset) == {
        "feature 2": "no geometry, or coordinates that are not numbers",
        "feature 5": "a line, not a point or a polygon",
        "feature 6": "outside the raster",
        "feature 7": "a point, where boxes are wanted",
        "feature 8": "an exact copy of another label",
        "feature 9": "less than a pixel wide on the raster",
        "feature 10": "no width or no height",
    }
    assert labelset.notes == (
        "Invalid polygons repaired: 1.",
        "Multi-part features split into one label per part: 1.",
    )


def test_labels_beyond_the_reach_of_the_rasters_crs(image):
    shapes = [*to_map(boxes(BOXES), "EPSG:4326"), shapely.box(105, 0, 105.1, 0.1)]
    labelset = load_pairs([image], [write_shapes(image.with_name("world.gpkg"), shapes, "EPSG:4326")])
    assert reasons(labelset) == {"feature 3": "outside the raster"}


def test_labels_that_miss_the_raster_are_refused(image):
    labels = write_layer(image.with_name("far.gpkg"), boxes([(900, 900, 910, 910)]))
    with pytest.raises(RSDetectorError, match=r"None of the 1 labels in .*far.gpkg lies on plot.tif"):
        load_pairs([image], [labels])


def test_spellings_of_a_class_are_one_class(image):
    names = ["Café", " café ", "CAFE\N{COMBINING ACUTE ACCENT}", "Café", "Café\\", "bus", ""]
    shapes = [shapely.box(x, 0, x + 5, 5) for x in range(0, 70, 10)]
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), shapes, label=names)])
    assert labelset.classes == ("bus", "Café")
    assert labelset.scenes[0].names == ("Café",) * 5 + ("bus",)
    assert reasons(labelset) == {"feature 7": "no class name"}


def test_a_blank_name_joins_the_only_class_and_numbers_are_names(image):
    labels = write_layer(image.with_name("a.gpkg"), boxes(BOXES), kind=[3, np.nan])
    assert load_pairs([image], [labels], class_field="kind").scenes[0].names == ("3", "3")


@pytest.mark.parametrize(("slip", "count"), [("buildng", 1), ("building.", 5)])
def test_a_likely_slip_is_pointed_out_but_not_merged(image, slip, count):
    shapes = [shapely.box(x, 0, x + 5, 5) for x in range(0, 130, 10)]
    labels = write_layer(
        image.with_name("a.gpkg"), shapes, label=["building"] * (13 - count) + [slip] * count
    )
    labelset = load_pairs([image], [labels])
    assert labelset.classes == ("building", slip)
    assert any('misspelling of "building"' in note for note in labelset.notes)


def test_a_wrong_class_field_is_refused_with_the_choices(image):
    labels = write_layer(image.with_name("a.gpkg"), boxes(BOXES), species=NAMES)
    with pytest.raises(RSDetectorError, match=r"no field 'kind'. Its fields are: species"):
        load_pairs([image], [labels], class_field="kind")


def test_identifiers_are_refused_as_classes(image):
    points = shapely.points(np.random.default_rng(0).uniform(0, 100, (1001, 2)))
    labels = write_layer(image.with_name("a.gpkg"), points, tag=range(1001))
    with pytest.raises(RSDetectorError, match="1,001 different class names"):
        load_pairs([image], [labels], class_field="tag")


@pytest.mark.parametrize(
    ("shape", "geometry"),
    [
        (shapely.Point(50, 50), "point"),
        (affinity.rotate(shapely.box(40, 45, 60, 55), 3), "box"),
        (affinity.rotate(shapely.box(40, 45, 60, 55), 30), "oriented"),
        (shapely.Point(50, 50).buffer(9), "outline"),
    ],
)
def test_the_geometry_is_what_was_drawn(image, shape, geometry):
    assert load_pairs([image], [write_layer(image.with_name("a.gpkg"), [shape])]).geometry == geometry


def test_a_scene_gives_each_geometry_in_view_pixels(image):
    labels = write_layer(image.with_name("a.gpkg"), [affinity.rotate(shapely.box(40, 45, 60, 55), 30)])
    scene = load_pairs([image], [labels]).scenes[0]
    rows = {kind: scene.objects(kind, ["car", "OBJECT"], (2, 2)) for kind in ("oriented", "box", "point")}
    np.testing.assert_allclose(rows["oriented"].xywha, [[100, 100, 40, 20, np.radians(30)]], atol=1e-6)
    np.testing.assert_allclose(rows["box"].xywha, [[100, 100, 44.641, 37.321, 0]], atol=1e-3)
    np.testing.assert_allclose(rows["point"].xywha, [[100, 100, 0, 0, 0]], atol=1e-6)
    assert rows["box"].classes.tolist() == [1]


def test_points_cannot_be_made_into_boxes(image):
    labels = write_layer(image.with_name("a.gpkg"), [shapely.Point(5, 5)])
    with pytest.raises(RSDetectorError, match="a point, where boxes are wanted"):
        load_pairs([image], [labels], geometry="box")


def test_an_area_limits_the_scene_and_the_labels(image):
    labels = write_layer(image.with_name("a.gpkg"), boxes(BOXES))
    area = write_layer(image.with_name("area.gpkg"), boxes([(-50, 0, 50, 100)]), "EPSG:4326")
    labelset = load_pairs([image], [labels], [area])
    assert labelset.scenes[0].area.area == pytest.approx(5000, rel=1e-3)
    assert not labelset.scenes[0].area_is_inferred
    assert reasons(labelset) == {"feature 2": "outside the labelled area"}

    far = write_layer(image.with_name("far.gpkg"), boxes([(900, 900, 950, 950)]))
    with pytest.raises(RSDetectorError, match="does not overlap"):
        load_pairs([image], [labels], [far])


def test_one_layer_serves_several_rasters(image):
    east, empty = (
        write_image(image.with_name(f"{x}.tif"), transform=NORTH_UP @ Affine.translation(x, 0))
        for x in (1000, 2000)
    )
    shapes = boxes([BOXES[0], (1010, 20, 1030, 50), (500, 0, 510, 10)])
    labelset = load_pairs([image, east, empty], [write_layer(image.with_name("a.gpkg"), shapes)])
    assert [scene.name for scene in labelset.scenes] == ["plot.tif", "1000.tif"]
    for scene in labelset.scenes:
        assert_labels(scene, BOXES[:1], ["object"])
    assert reasons(labelset) == {"feature 3": "outside the raster"}
    assert "2000.tif has no labels and no area, and is left out." in labelset.notes
    with pytest.raises(RSDetectorError, match="3 --image and 2 --labels"):
        load_pairs([image, east, empty], ["a.gpkg", "b.gpkg"])


def _geojson(path, shapes):
    features = [{"type": "Feature", "properties": {}, "geometry": s.__geo_interface__} for s in shapes]
    return write_text(path, json.dumps({"type": "FeatureCollection", "features": features}))


def test_geojson_in_metres_with_no_crs_is_read_in_the_rasters(image):
    labels = _geojson(image.with_name("a.geojson"), to_map(boxes(BOXES)))
    assert_labels(load_pairs([image], [labels]).scenes[0], names=["object"] * 2)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_photo_takes_pixels_or_the_coordinates_of_qgis(tmp_path, sign):
    labels = _geojson(tmp_path / "a.geojson", shapely.transform(boxes(BOXES), lambda xy: xy * (1, sign)))
    assert_labels(load_pairs([write_photo(tmp_path / "a.png")], [labels]).scenes[0], names=["object"] * 2)
