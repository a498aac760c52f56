import json

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Geod, Transformer
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from backend.errors import RSDetectorError
from backend.geo.surface import open_surface
from tests.backend.detections import BOXES, Recorder, assert_boxes, detect_layer, scene, write_vector
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model

GEOD = Geod(ellps="WGS84")


def ground_grid(crs, lon, lat, pixel_m):
    """A grid in `crs` whose pixels measure `pixel_m` on the ground, from the top left corner (lon, lat)."""
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    origin = np.array(project(lon, lat))
    east, south = (
        (np.array(project(*GEOD.fwd(lon, lat, azimuth, 100 * step)[:2])) - origin) / 100
        for azimuth, step in zip((90, 180), pixel_m, strict=True)
    )
    return Affine(np.hypot(*east), 0, origin[0], 0, -np.hypot(*south), origin[1])


@pytest.mark.parametrize(
    ("crs", "lon", "lat"),
    [
        ("EPSG:32633", 15, 60),
        ("EPSG:4326", 15, 60),
        ("EPSG:3857", 15, 60),
        ("EPSG:2229", -118, 34),
        ("EPSG:4807", 2, 47),
    ],
)
def test_one_scene_has_the_same_objects_and_sizes_in_every_crs(tmp_path, crs, lon, lat):
    fine = scene().repeat(2, axis=0).repeat(2, axis=1)
    transform = ground_grid(crs, lon, lat, (0.25, 0.25))
    raster = write_raster(tmp_path / "a.tif", fine, crs, transform)
    layer = detect_layer(raster, write_model(tmp_path / "m.onnx", resolution_m=0.5), tmp_path)
    assert CRS(layer.crs) == CRS(crs)
    assert_boxes(layer.bounds_px(transform), BOXES * 2)
    sides = np.sort(BOXES[:, 2:] - BOXES[:, :2], axis=1) * 0.5
    assert_boxes(np.column_stack([layer["width_m"], layer["length_m"]]), sides, tolerance=0.01)
    np.testing.assert_allclose(np.sort(layer["area_m2"]), np.sort(sides.prod(axis=1)), rtol=1e-3)


def test_non_square_2_cm_pixels_in_degrees(tmp_path):
    transform = ground_grid("EPSG:4326", 15, 60, (0.02, 0.04))
    raster = write_raster(tmp_path / "a.tif", scene().repeat(2, axis=1), "EPSG:4326", transform)
    model = write_model(tmp_path / "m.onnx", resolution_m=0.04)
    for out in ("out.gpkg", "out.geojson"):
        assert_boxes(
            detect_layer(raster, model, tmp_path, out=out).bounds_px(transform), BOXES * [2, 1, 2, 1]
        )


@pytest.mark.parametrize(
    "transform",
    [NORTH_UP @ Affine.rotation(30), NORTH_UP @ Affine.scale(1, -1), NORTH_UP @ Affine.shear(10, 0)],
    ids=["rotated", "south up", "skewed"],
)
def test_corners_on_a_turned_grid(tmp_path, squares_model, transform):
    layer = detect_layer(
        write_raster(tmp_path / "a.tif", scene(), transform=transform), squares_model, tmp_path
    )
    assert_boxes(layer.bounds_px(transform), BOXES)
    np.testing.assert_allclose(layer["area_m2"], shapely.area(layer.shapes), rtol=2e-3)


def test_a_world_file_places_a_png_and_crs_names_its_unit(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.png", scene(), None, None, driver="PNG")
    (tmp_path / "a.pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n6649999.75\n")
    layer = detect_layer(raster, squares_model, tmp_path)
    assert_boxes(layer.bounds_px(), BOXES)
    assert "length_m" not in layer.fields
    assert detect_layer(raster, squares_model, tmp_path, crs=UTM)["length_m"].max() == pytest.approx(
        80, rel=1e-3
    )


def test_an_image_with_no_georeferencing_gets_boxes_where_qgis_draws_it(tmp_path):
    raster = write_raster(tmp_path / "a.tif", scene(), None, None)
    recorder = Recorder()
    layer = detect_layer(raster, write_model(tmp_path / "m.onnx", resolution_m=0.1), tmp_path, recorder)
    assert_boxes(shapely.bounds(layer.shapes), BOXES[:, [0, 3, 2, 1]] * [1, -1, 1, -1])
    assert (layer.crs, list(layer.fields)) == (None, ["class", "score", "model", "status", "review_id"])
    assert "no CRS" in recorder.warnings[0]


def test_a_local_site_grid_in_feet_gives_metres(tmp_path, squares_model):
    site = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["E",EAST],AXIS["N",NORTH]]'
    layer = detect_layer(write_raster(tmp_path / "a.tif", scene(), site), squares_model, tmp_path)
    assert layer["length_m"].max() == pytest.approx(80 * 0.3048)


def test_control_points_place_boxes_and_areas(tmp_path, squares_model):
    def place(px):
        x, y = np.transpose(px)
        return np.column_stack(
            [500_000 + 0.5 * x + 0.1 * y + 1e-4 * x * x, 6_650_000 - 0.5 * y + 1e-4 * x * y]
        )

    lattice = [(x, y) for x in (0, 100, 200, 300) for y in (0, 100, 200)]
    points = [GroundControlPoint(y, x, *xy) for (x, y), xy in zip(lattice, place(lattice), strict=True)]
    raster = write_raster(tmp_path / "a.tif", scene(), transform=None, gcps=points)
    expected = shapely.transform(shapely.box(*BOXES.T), place)
    assert_boxes(
        shapely.bounds(detect_layer(raster, squares_model, tmp_path).shapes), shapely.bounds(expected), 0.01
    )
    np.testing.assert_allclose(open_surface(raster).georef.to_px(place(lattice)), lattice, atol=1e-3)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32660"])
def test_the_antimeridian(tmp_path, squares_model, crs):
    west = GEOD.fwd(180, -17, 270, 75)[0]
    transform = ground_grid(crs, west, -17, (0.5, 0.5))
    raster = write_raster(tmp_path / "a.tif", scene(), crs, transform)
    layer = detect_layer(raster, squares_model, tmp_path)
    assert_boxes(layer.bounds_px(transform), BOXES)
    assert layer["length_m"].max() == pytest.approx(80, rel=1e-3)

    shapes = detect_layer(raster, squares_model, tmp_path, out="out.geojson").shapes
    parts = shapely.bounds(shapely.get_parts(shapes))
    assert len(parts) == len(BOXES) + 1
    assert np.abs(parts).max() <= 180
    assert (parts[:, 2] - parts[:, 0]).max() < 0.001

    eastern = write_vector(tmp_path / "east.gpkg", [shapely.box(-180, -18, -179, -16)], "EPSG:4326")
    assert_boxes(detect_layer(raster, squares_model, tmp_path, area=eastern).bounds_px(transform), BOXES[3:])


def test_a_raster_with_only_rpcs_must_be_orthorectified(tmp_path):
    one = [1.0] + [0.0] * 19
    rpcs = RPC(0, 1, 60, 1, one, one, 0, 1, 15, 1, one, one, 0, 1)
    with pytest.raises(RSDetectorError, match="Orthorectify"):
        open_surface(write_raster(tmp_path / "a.tif", scene(), None, None, rpcs=rpcs))


def test_coordinates_that_do_not_fit_the_crs_are_refused(tmp_path):
    with pytest.raises(RSDetectorError, match="--crs"):
        open_surface(write_raster(tmp_path / "a.tif", scene(), "EPSG:4326"))


def test_a_coarse_raster_is_reported_before_any_tile_runs(tmp_path):
    recorder = Recorder()
    raster = write_raster(tmp_path / "a.tif", backdrop(40, 40))
    detect_layer(raster, write_model(tmp_path / "m.onnx", resolution_m=0.1), tmp_path, recorder)
    kind, text = recorder.log[0]
    assert kind == "warning"
    assert "5.0 times coarser" in text


def test_an_area_in_another_crs_keeps_the_objects_centred_in_it_whole(tmp_path, squares_model):
    # An odd little window over the centre of the largest box, which reaches several tiles beyond it.
    window = shapely.transform(
        shapely.box(163.3, 71.7, 177.1, 80.9), lambda px: np.transpose(NORTH_UP @ px.T)
    )
    to_degrees = Transformer.from_crs(UTM, "EPSG:4326", always_xy=True).transform
    area = tmp_path / "area.geojson"
    area.write_text(shapely.to_geojson(shapely.transform(window, to_degrees, interleaved=False)))
    assert json.loads(area.read_text())["type"] == "Polygon"
    recorder = Recorder()
    layer = detect_layer(
        write_raster(tmp_path / "a.tif", scene()), squares_model, tmp_path, recorder, area=area
    )
    assert_boxes(layer.bounds_px(), BOXES[3:4])
    assert max(done for stage, done in recorder.log if stage == "Detecting") < 24


def test_an_area_may_cover_the_globe_but_must_touch_the_raster(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", scene())
    world = write_vector(tmp_path / "world.gpkg", [shapely.box(-180, -90, 180, 90)], "EPSG:4326")
    assert len(detect_layer(raster, squares_model, tmp_path, area=world)) == len(BOXES)
    far = write_vector(tmp_path / "far.gpkg", [shapely.box(-80, 10, -79, 11)], "EPSG:4326")
    with pytest.raises(RSDetectorError, match="does not touch"):
        detect_layer(raster, squares_model, tmp_path, area=far)
    points = write_vector(tmp_path / "points.gpkg", [shapely.Point(15, 60)], "EPSG:4326")
    with pytest.raises(RSDetectorError, match="no polygons"):
        detect_layer(raster, squares_model, tmp_path, area=points)


def test_points_and_oriented_boxes_reach_the_map(tmp_path):
    boxes = np.array([(10, 20, 22, 24), (100, 100, 104, 110)])
    raster = write_raster(tmp_path / "a.tif", paint(backdrop(200, 150), boxes))
    layer = detect_layer(raster, write_model(tmp_path / "p.onnx", geometry="point"), tmp_path)
    assert (shapely.get_type_id(layer.shapes) == shapely.GeometryType.POINT).all()
    assert_boxes(layer.bounds_px()[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2)

    layer = detect_layer(
        raster, write_model(tmp_path / "o.onnx", geometry="oriented", angle=np.pi / 6), tmp_path
    )
    np.testing.assert_allclose(sorted(layer["azimuth"]), [30, 120], atol=0.02)
    with rasterio.open(raster) as dataset:
        assert dataset.crs == layer.crs


def test_a_photo_with_a_stated_pixel_size_is_resampled_and_measured(tmp_path):
    photo = write_raster(tmp_path / "a.tif", scene().repeat(2, axis=0).repeat(2, axis=1), None, None)
    model, recorder = write_model(tmp_path / "m.onnx", resolution_m=0.1), Recorder()
    layer = detect_layer(photo, model, tmp_path, recorder, pixel_size=0.05)
    assert_boxes(shapely.bounds(layer.shapes), BOXES[:, [0, 3, 2, 1]] * [2, -2, 2, -2])
    assert (layer["length_m"].max(), recorder.warnings) == (pytest.approx(16), [])
    assert max(done for stage, done in recorder.log if stage == "Detecting") == 24
    detect_layer(photo, model, tmp_path, recorder, resolution=0.02)
    assert "--resolution is ignored" in recorder.warnings[0]
