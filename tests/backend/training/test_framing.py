import pytest
from affine import Affine
from PIL import Image

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.labels.load import load_data
from backend.modelfile.card import Card
from backend.training.scale import choose_scale, choose_suppression
from tests.backend.training.scenes import scatter, write_scene


def scenes(folder, size, spacing, side=900, **options):
    objects = scatter(side, size=(size, size), spacing=spacing)
    return write_scene(folder, side, objects=objects, **options).load().scenes


@pytest.mark.parametrize(("size", "resolution_m"), [(6, 0.25), (20, 0.5), (144, 2.0)])
def test_small_objects_are_enlarged_and_large_ones_shrunk(tmp_path, size, resolution_m):
    framing = choose_scale(scenes(tmp_path, size, 190), "box")
    assert framing.resolution_m == pytest.approx(resolution_m, rel=0.01)
    assert framing.zoom == pytest.approx(0.5 / resolution_m)
    assert framing.crop_px % 32 == framing.tile_px % 32 == 0
    assert 32 <= framing.overlap_px <= framing.tile_px / 2


@pytest.mark.parametrize(("effort", "object_px"), [(0.1, 36), (1, 36), (6, 52), (100, 56)])
def test_a_longer_time_budget_buys_a_finer_scale_up_to_a_limit(tmp_path, effort, object_px):
    framing = choose_scale(scenes(tmp_path, 144, 190), "box", effort=effort)
    assert framing.object_px == pytest.approx(object_px, abs=1)


def test_a_given_resolution_is_kept_and_the_crop_grows_to_hold_the_objects(tmp_path):
    framing = choose_scale(scenes(tmp_path, 112, 150), "box", resolution_m=0.25)
    assert framing.resolution_m == 0.25
    assert framing.crop_px >= 1.25 * 224 - 1
    assert framing.overlap_px == framing.tile_px // 4


def test_rasters_of_different_resolutions_are_measured_on_the_ground(tmp_path):
    fine = scenes(tmp_path / "fine", 144, 190, transform=Affine(0.125, 0, 500_000, 0, -0.125, 6_650_000))
    framing = choose_scale([*fine, *scenes(tmp_path / "coarse", 36, 190)], "box")
    assert framing.resolution_m == pytest.approx(0.5, rel=0.03)
    assert framing.object_px == pytest.approx(36, rel=0.03)


def test_a_parent_keeps_its_scale_only_where_that_suits_the_objects(tmp_path):
    labelled = scenes(tmp_path, 40, 150)
    for parent_m, expected_m in ((0.4, 0.4), (0.05, 0.556), (5, 0.556)):
        parent = Card(name="parent", classes=("hut",), tile_px=(256, 256), resolution_m=parent_m)
        assert choose_scale(labelled, "box", parent=parent).resolution_m == pytest.approx(
            expected_m, rel=0.01
        )


def test_points_get_their_scale_and_spacing_from_their_gaps(tmp_path):
    close = choose_scale(scenes(tmp_path / "close", 4, 14, side=200, points=True), "point")
    sparse = choose_scale(scenes(tmp_path / "sparse", 4, 400, points=True), "point")
    assert close.zoom > 1.5
    assert sparse.zoom >= 0.5
    assert close.point_spacing_px < close.object_px


def test_suppression_leaves_room_for_neighbours_that_really_overlap():
    def row(step):
        return [Objects.of([[step * n, 0, 30, 30, 0] for n in range(20)])]

    assert choose_suppression(row(40)) == choose_suppression(row(0)) == 0.35
    assert choose_suppression(row(10)) == 0.6


def test_a_resolution_needs_georeferencing(tmp_path):

    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    with pytest.raises(RSDetectorError, match="no georeferencing"):
        choose_scale(load_data(tmp_path).scenes, "box", resolution_m=0.5)
