import pytest
from affine import Affine
from PIL import Image

from backend.errors import RSDetectorError
from backend.geometry.kinds import BOX, POINT
from backend.geometry.objects import Objects
from backend.labels.load import load_data
from backend.modelfile.card import Card
from backend.modelfile.load import load_model
from backend.training.plan import make_plan
from backend.training.scale import choose_nms_iou, choose_scale
from tests.backend.training.scenes import STORED_MODEL, scatter, write_scene


def scenes(folder, size, spacing, side=900, **options):
    objects = scatter(side, size=(size, size), spacing=spacing)
    return write_scene(folder, side, objects=objects, **options).load().scenes


@pytest.mark.parametrize(("size", "resolution_m"), [(6, 0.25), (20, 0.5), (144, 2.0)])
def test_small_objects_are_enlarged_and_large_ones_shrunk(tmp_path, size, resolution_m):
    scale = choose_scale(scenes(tmp_path, size, 190), BOX)
    assert scale.resolution_m == pytest.approx(resolution_m, rel=0.01)
    assert scale.zoom == pytest.approx(0.5 / resolution_m)
    assert scale.crop_px % 32 == scale.tile_px % 32 == 0
    assert 32 <= scale.overlap_px <= scale.tile_px / 2


@pytest.mark.parametrize(("length", "seconds"), [({}, 3600), ({"minutes": 2}, 120), ({"steps": 9}, None)])
def test_the_accurate_recipe_takes_an_hour_and_keeps_its_fine_scale_at_any_length(tmp_path, length, seconds):
    files = write_scene(tmp_path, 900, objects=scatter(900, size=(144, 144), spacing=190))
    options = files.options(**{"start": None, "steps": None, "recipe": "accurate"} | length)
    assert options.time_budget_s == seconds
    assert make_plan(options, files.load()).scale.object_px == pytest.approx(56, rel=0.03)


@pytest.mark.parametrize("geometry", ["box", "oriented", "point"])
def test_only_horizontal_boxes_are_voted_on_and_only_in_new_models(tmp_path, geometry):
    files = write_scene(tmp_path, 400)
    assert make_plan(files.options(geometry=geometry), files.load(geometry=geometry)).card.box_voting == (
        geometry == "box"
    )
    assert not load_model(STORED_MODEL).card.box_voting


@pytest.mark.parametrize(("effort", "object_px"), [(0.1, 36), (1, 36), (6, 52), (100, 56)])
def test_a_longer_time_budget_buys_a_finer_scale_up_to_a_limit(tmp_path, effort, object_px):
    scale = choose_scale(scenes(tmp_path, 144, 190), BOX, effort=effort)
    assert scale.object_px == pytest.approx(object_px, abs=1)


def test_a_given_resolution_is_kept_and_the_crop_grows_to_hold_the_objects(tmp_path):
    scale = choose_scale(scenes(tmp_path, 112, 150), BOX, resolution_m=0.25)
    assert scale.resolution_m == 0.25
    assert scale.crop_px >= 1.25 * 224 - 1
    assert scale.overlap_px == scale.tile_px // 4


def test_rasters_of_different_resolutions_are_measured_in_metres(tmp_path):
    fine = scenes(tmp_path / "fine", 144, 190, transform=Affine(0.125, 0, 500_000, 0, -0.125, 6_650_000))
    scale = choose_scale([*fine, *scenes(tmp_path / "coarse", 36, 190)], BOX)
    assert scale.resolution_m == pytest.approx(0.5, rel=0.03)
    assert scale.object_px == pytest.approx(36, rel=0.03)


def test_a_base_model_keeps_its_scale_only_where_that_suits_the_objects(tmp_path):
    labelled = scenes(tmp_path, 40, 150)
    for base_m, expected_m in ((0.4, 0.4), (0.05, 0.556), (5, 0.556)):
        card = Card(name="base", classes=("hut",), tile_px=(256, 256), resolution_m=base_m)
        assert choose_scale(labelled, BOX, base_card=card).resolution_m == pytest.approx(expected_m, rel=0.01)


def test_points_get_their_scale_and_spacing_from_their_gaps(tmp_path):
    close = choose_scale(scenes(tmp_path / "close", 4, 14, side=200, points=True), POINT)
    sparse = choose_scale(scenes(tmp_path / "sparse", 4, 400, points=True), POINT)
    assert close.zoom > 1.5
    assert sparse.zoom >= 0.5
    assert close.point_spacing_px < close.object_px


def test_nms_leaves_room_for_neighbours_that_really_overlap():
    def row(step):
        return [Objects.of([[step * n, 0, 30, 30, 0] for n in range(20)])]

    assert choose_nms_iou(row(40)) == choose_nms_iou(row(0)) == 0.35
    assert choose_nms_iou(row(10)) == 0.6


def test_a_resolution_needs_georeferencing(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    with pytest.raises(RSDetectorError, match="no georeferencing"):
        choose_scale(load_data(tmp_path).scenes, BOX, resolution_m=0.5)
