"""Setting an area aside for validation."""

import json

import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

from backend.labels.split import split_scenes
from tests.backend.labels.label_files import make_scene, scatter, to_map, write_blank, write_photo
from tests.backend.rasters import NORTH_UP, UTM


@pytest.fixture(scope="module")
def raster(tmp_path_factory):
    return write_blank(tmp_path_factory.mktemp("split") / "large.tif", (2000, 2000))


def patch(raster, count, extent, seed=0):
    return make_scene(raster, scatter(count, extent, seed=seed), area=shapely.box(*extent))


def labels_in(scenes):
    return sum(int(scene.inside().sum()) for scene in scenes)


def on_map(scenes):
    """The area of some scenes, in UTM."""

    def place(scene):
        georef = scene.surface.georef
        move = pyproj.Transformer.from_crs(georef.crs, UTM, always_xy=True).transform
        return shapely.transform(scene.labelled_area, lambda px: np.column_stack(move(*georef.to_map(px).T)))

    return shapely.union_all([place(scene) for scene in scenes])


def stored(split):
    return json.loads(json.dumps(split.record))


@pytest.mark.parametrize("seed", range(12))
def test_one_small_area_is_parted_into_blocks(raster, seed):
    rng = np.random.default_rng(seed)
    count, side, (x, y) = rng.integers(50, 200), rng.integers(150, 900), rng.integers(0, 1000, 2)
    scene = patch(raster, count, (x, y, x + side, y + side), seed)
    split = split_scenes([scene])
    (train,), (held,) = split.train, split.validation
    assert 0.12 * count <= labels_in([held]) <= 0.33 * count
    assert labels_in([train, held]) == count
    assert train.area.intersection(held.area).area < 1e-3
    assert train.area.area + held.area.area == pytest.approx(scene.area.area)


@pytest.mark.parametrize("seed", range(6))
def test_no_later_fine_tune_validates_where_a_model_was_trained(raster, seed):
    """The area grows each time, and with it the size of the blocks."""
    record, learned = None, shapely.Polygon()
    for count, side in ((60, 200), (60, 200), (250, 500), (900, 1500)):
        split = split_scenes([patch(raster, count, (99 * seed, 0, 99 * seed + side, side), seed)], record)
        assert labels_in(split.validation) >= 0.1 * count
        assert on_map(split.validation).intersection(learned).area < 0.1
        record, learned = stored(split), learned.union(on_map(split.train))


def test_a_training_area_is_known_in_another_crs(raster, tmp_path):
    first = split_scenes([patch(raster, 150, (0, 0, 600, 600))])
    corner = to_map([shapely.Point(0, 0)], "EPSG:4326")[0]
    grid = Affine(1e-5, 0, corner.x, 0, -5e-6, corner.y)
    in_degrees = write_blank(tmp_path / "degrees.tif", (520, 520), crs="EPSG:4326", transform=grid)
    second = split_scenes([make_scene(in_degrees, scatter(150, (0, 0, 520, 520)))], stored(first))
    assert labels_in(second.validation) > 10
    assert on_map(second.validation).intersection(on_map(first.train)).area < 1


def test_an_area_that_was_all_used_for_training_gives_no_validation(raster):
    scene, elsewhere = patch(raster, 80, (0, 0, 300, 300)), patch(raster, 20, (1500, 1500, 1800, 1800))
    first = split_scenes([scene], validation=[elsewhere])
    assert (first.train, first.validation) == ((scene,), (elsewhere,))
    second = split_scenes([scene], stored(first))
    assert (second.train, second.validation) == ((scene,), ())
    assert "already trained" in second.text


@pytest.fixture(scope="module", params=["mosaic", "photos"])
def many_scenes(request, tmp_path_factory):
    folder, scenes = tmp_path_factory.mktemp("scenes"), []
    for n in range(24):
        if request.param == "photos":
            path = write_photo(folder / f"{n}.png", size=(100, 100))
        else:
            grid = NORTH_UP @ Affine.translation(100 * (n % 6), 100 * (n // 6))
            path = write_blank(folder / f"{n}.tif", (100, 100), transform=grid)
        scenes.append(make_scene(path, scatter(10, (0, 0, 100, 100), seed=n)))
    return scenes


def test_many_scenes_are_split_whole_whatever_their_order(many_scenes):
    split = split_scenes(many_scenes)
    assert len(split.validation) == 5
    assert set(split.train) == set(many_scenes) - set(split.validation)
    assert set(split_scenes(many_scenes[::-1]).validation) == set(split.validation)
    assert set(split_scenes(many_scenes, stored(split)).validation) == set(split.validation)


def test_added_scenes_do_not_bring_learned_ones_into_validation(many_scenes):
    first = split_scenes(many_scenes[:12])
    second = split_scenes(many_scenes, stored(first))
    assert labels_in(second.validation) >= 24
    assert not {scene.name for scene in second.validation} & {scene.name for scene in first.train}


def test_a_few_scenes_are_split_by_blocks(many_scenes):
    split = split_scenes(many_scenes[:3])
    assert 4 <= labels_in(split.validation) <= 10
    assert labels_in(split.train + split.validation) == 30


def test_overlapping_chips_do_not_leak_into_validation(tmp_path):
    grids = [NORTH_UP @ Affine.translation(50 * (n % 4), 50 * (n // 4)) for n in range(16)]
    chips = [write_blank(tmp_path / f"{n}.tif", (100, 100), transform=grid) for n, grid in enumerate(grids)]
    split = split_scenes([make_scene(chip, scatter(10, (0, 0, 100, 100))) for chip in chips])
    assert labels_in(split.validation) >= 19
    assert on_map(split.validation).intersection(on_map(split.train)).area < 0.1


def test_labels_that_crowd_into_a_corner_of_a_large_area(raster):
    split = split_scenes([make_scene(raster, scatter(60, (0, 0, 80, 80), side=5))])
    assert 7 <= labels_in(split.validation) <= 19


def test_a_rare_class_keeps_its_labels_for_training(raster):
    shapes = scatter(100, (0, 0, 400, 400))
    names = [f"rare {n}" for n in range(8)] + ["common"] * 92
    split = split_scenes([make_scene(raster, shapes, names, shapely.box(0, 0, 400, 400))])
    held = split.validation[0]
    assert set(held.select(held.inside()).names) == {"common"}


def test_a_scene_across_the_antimeridian(tmp_path):
    grid = Affine(1e-5, 0, 179.998, 0, -1e-5, -16)
    raster = write_blank(tmp_path / "fiji.tif", (400, 400), crs="EPSG:4326", transform=grid)
    split = split_scenes([make_scene(raster, scatter(100, (0, 0, 400, 400)))])
    assert 12 <= labels_in(split.validation) <= 31
    assert labels_in(split.train + split.validation) == 100


def test_one_label_cannot_be_split(raster):
    split = split_scenes([patch(raster, 1, (0, 0, 50, 50))], base_record={"whole": "damaged"})
    assert (labels_in(split.train), split.validation) == (1, ())
    assert "too few labels" in split.text
