import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

from backend.geo.view import View
from backend.geometry.kinds import BOX, GEOMETRIES, ORIENTED
from backend.geometry.objects import Objects
from backend.geometry.types import PAD_VALUE
from backend.training.data.cache import BlockCache
from backend.training.data.colour import jitter_colour
from backend.training.data.crop_positions import RandomPositions, grid_tiles
from backend.training.data.crops import Placement, cut_crop
from backend.training.data.samples import Sampler
from backend.training.data.sources import Source
from backend.training.data.stream import stream_batches
from backend.training.recipes import FINE_TUNE, RECIPES, Augmentation
from tests.backend.training.scenes import scatter, write_scene

RGB = ("red", "green", "blue")
PLAIN = Augmentation(zoom=(0.7, 1.4), hue=0, saturation=0, brightness=0)


def source_of(files, geometry="box", zoom=1.0):
    labelset = files.load(geometry=geometry)
    (scene,) = labelset.scenes
    return Source.of(scene, View(scene.surface, (1, 2, 3), zoom=zoom), labelset.kind, labelset.classes, 20)


def sampler_of(source, geometry="box", seed=0, **augmentation):
    return Sampler(
        [source],
        GEOMETRIES[geometry],
        RGB,
        128,
        replace(FINE_TUNE, augmentation=replace(PLAIN, **augmentation)),
        seed,
    )


def is_bright(crop):
    return crop.image.amax(0).numpy() > 0.55


def covered(objects, shape, margin):
    y, x = np.indices(shape) + 0.5
    return shapely.intersects_xy(
        shapely.union_all(shapely.buffer(shapely.polygons(objects.corners()), margin)), x, y
    )


@pytest.mark.parametrize("geometry", ["box", "oriented"])
@pytest.mark.parametrize("mosaic", [0, 1])
def test_labels_stay_on_their_objects_through_every_turn_zoom_and_mosaic(tmp_path, geometry, mosaic):
    files = write_scene(tmp_path, objects=scatter(384, turned=geometry == "oriented"))
    sampler = sampler_of(source_of(files, geometry, zoom=0.8), geometry, mosaic=mosaic)
    for crop in map(sampler.sample, range(12)):
        bright = is_bright(crop)
        # Bright pixels in the loss have a label; only the corners of cut oriented boxes may be dark.
        assert not (bright & ~covered(crop.objects, bright.shape, 1.5))[::4, ::4][crop.labelled].any()
        assert bright[covered(crop.objects, bright.shape, -1.5)].mean() > (
            0.999 if geometry == "box" else 0.85
        )
        for (x, y), index, area in zip(
            crop.objects.centres.astype(int), crop.objects.classes, crop.objects.areas, strict=True
        ):
            if geometry == "box" and area > 100:
                assert crop.image[:, y, x].argmax() == (0, 2)[index]


def test_outlines_turn_by_any_angle_and_their_boxes_stay_tight(tmp_path):
    source = source_of(write_scene(tmp_path, objects=scatter(384, turned=True)), "box")
    for turn in (0.3, 0.8, 2.0):
        crop = cut_crop(source, Placement((192, 192), 256, 256, 0.9, turn, True), BOX, BlockCache())
        bright, whole = is_bright(crop), 0
        for x1, y1, x2, y2 in crop.objects.bounds().round().astype(int):
            if min(x1, y1) > 0 and max(x2, y2) < 256:
                inside, whole = bright[y1:y2, x1:x2], whole + 1
                assert all(edge.any() for edge in (inside[:3], inside[-3:], inside[:, :3], inside[:, -3:]))
        assert whole > 5
        assert not (bright & ~covered(crop.objects, bright.shape, 1.5))[::4, ::4][crop.labelled].any()
    assert source_of(write_scene(tmp_path / "boxes")).objects.outlines is None


def test_a_rare_class_weighs_more_and_the_mean_weight_in_the_crops_is_about_one(tmp_path):
    objects = scatter(768)
    objects.classes[:] = np.arange(len(objects)) % 10 == 0
    batches = list(map(sampler_of(source_of(write_scene(tmp_path, 768, objects=objects))).batch, range(10)))
    common, rare = weights = batches[0].class_weights
    assert rare > 1 > common
    seen = torch.cat([batch.objects[batch.present][:, 5] for batch in batches]).long()
    assert weights[seen].mean() == pytest.approx(1, abs=0.15)


def test_points_keep_their_place_and_their_square(tmp_path):
    sampler = sampler_of(source_of(write_scene(tmp_path, points=True), "point"), "point")
    for crop in map(sampler.sample, range(10)):
        x, y = crop.objects.centres.astype(int).T
        assert len(x)
        assert is_bright(crop)[y, x].all()
        np.testing.assert_allclose(crop.objects.xywha[:, 2:], np.tile([20, 20, 0], (len(x), 1)))


def test_objects_outside_the_area_are_never_used_as_background(tmp_path):
    sampler = sampler_of(source_of(write_scene(tmp_path, area=(0, 0, 190, 190))), mosaic=0.5)
    crops = [sampler.sample(n) for n in range(20)]
    unlabelled = [(is_bright(c) & ~covered(c.objects, (128, 128), 1.5))[::4, ::4] for c in crops]
    assert sum(cells.sum() for cells in unlabelled) > 100
    wrongly_used = sum((cells & crop.labelled).sum() for cells, crop in zip(unlabelled, crops, strict=True))
    # An unlabelled object can itself overhang the area's edge by a little.
    assert wrongly_used < 0.05 * sum(cells.sum() for cells in unlabelled)


def test_an_oriented_box_across_the_edge_keeps_its_angle_and_a_sliver_is_not_background(tmp_path):
    objects = Objects.of([[64, 30, 60, 12, 0.5], [73, 8, 20, 10, 0], [10, 50, 10, 10, 0]])
    source = source_of(write_scene(tmp_path, 128, objects=objects, names=("hut",)), "oriented")
    crop = cut_crop(source, Placement((33, 32), 64, 64), ORIENTED, BlockCache())
    assert len(crop.objects) == 2
    cut = crop.objects.xywha[0]
    assert math.sin(2 * (cut[4] - 0.5)) == pytest.approx(0, abs=1e-3)
    assert sorted(cut[2:4]) == pytest.approx([12, 30 + 1 / math.cos(0.5) + 6 * math.tan(0.5)], abs=0.05)

    crop = cut_crop(source, Placement((97.5, 32), 32, 64), ORIENTED, BlockCache())
    assert not (crop.objects.centres[:, 1] < 16).any()
    assert crop.labelled[2, :3].tolist() == [False, True, True]


def test_difficult_objects_are_neither_found_nor_background(tmp_path):
    objects = Objects.of([[20, 20, 16, 16, 0], [48, 48, 16, 16, 0]])
    (scene,) = write_scene(tmp_path, 64, objects=objects).load().scenes
    scene = replace(scene, difficult=np.array([False, True]))
    source = Source.of(scene, View(scene.surface, (1, 2, 3)), BOX, ("hut",), 0)
    crop = cut_crop(source, Placement((32, 32), 64, 64), BOX, BlockCache())
    np.testing.assert_allclose(crop.objects.centres, [[20, 20]], atol=1e-3)
    assert not crop.labelled[11:14, 11:14].any()
    assert crop.labelled[:9].all()


def test_padding_is_the_grey_of_detection_whatever_the_colour_jitter(tmp_path):
    crop = sampler_of(source_of(write_scene(tmp_path, 96)), zoom=(1, 1), brightness=0.4, stretch=0.2).sample(
        0
    )
    assert 0.3 < (~crop.valid).float().mean() < 0.6
    assert ((crop.image[:, ~crop.valid] * 255).round() == PAD_VALUE).all()


def test_hue_and_saturation_leave_other_bands_alone():
    image = torch.rand(4, 8, 8, generator=torch.Generator().manual_seed(0)) * 0.4 + 0.3
    changed = jitter_colour(
        image, ("nir", *RGB), Augmentation(hue=0.2, brightness=0), np.random.default_rng(0)
    )
    torch.testing.assert_close(changed[0], image[0])
    torch.testing.assert_close(changed[1:].mean(0), image[1:].mean(0))
    assert not torch.allclose(changed[1:], image[1:], atol=0.01)


def test_mixup_holds_the_objects_of_both_crops(tmp_path):
    source = source_of(write_scene(tmp_path))
    alone, mixed = sampler_of(source).sample(0), sampler_of(source, mixup=1).sample(0)
    assert len(mixed.objects) > len(alone.objects)
    np.testing.assert_array_equal(mixed.objects.xywha[: len(alone.objects)], alone.objects.xywha)


def test_batches_depend_only_on_the_seed_and_their_number(tmp_path):
    source = source_of(write_scene(tmp_path))

    def images(seed, *arguments, **options):
        return [
            b.images
            for b in itertools.islice(
                stream_batches(sampler_of(source, seed=seed).batch, *arguments, **options), 2
            )
        ]

    first, second = images(0, 2)
    assert not torch.equal(first, second)
    assert torch.equal(images(0, 3)[0], second)
    assert torch.equal(images(0, 1, rank=1, processes=2)[0], second)
    assert not torch.equal(images(1, 2)[0], first)


def test_a_rare_class_is_drawn_well_above_its_share(tmp_path):
    source = source_of(write_scene(tmp_path, 1000))
    objects = Objects.of(source.objects.xywha[:200], np.arange(200) == 0)
    positions, rng = RandomPositions([replace(source, objects=objects)], 32), np.random.default_rng(0)
    centres = np.array([positions.draw(np.array([8.0, 8.0]), rng)[1] for _ in range(1500)])
    assert (np.abs(centres - objects.centres[0]).max(1) < 8).mean() > 8 / 200


def test_the_cache_stays_within_its_bound_and_reads_the_same_pixels(tmp_path):
    view, cache = source_of(write_scene(tmp_path, 800)).view, BlockCache(max_bytes=600_000)
    for x, y in np.random.default_rng(0).integers(-150, 820, (25, 2)).tolist():
        window, patch = cache.read(view, x, y, 300, 200), view.read(x, y, 300, 200)
        pixels, valid = window[..., :3], window[..., 3] == 255
        np.testing.assert_array_equal(valid, patch.valid)
        np.testing.assert_array_equal(pixels[valid], patch.pixels[valid])
        assert cache.held_bytes <= 600_000


def test_the_dota_recipe_cuts_600_px_tiles_that_overlap_by_100(tmp_path):
    source, recipe = source_of(write_scene(tmp_path, 1200)), RECIPES["ma-yolov5-paper"]
    assert [x for _, x, y in grid_tiles([source], *recipe.grid) if y == 0] == [0, 500, 600]
    sampler = Sampler(
        [source], BOX, RGB, 608, replace(recipe, augmentation=replace(PLAIN, zoom=(0.8, 0.8))), 0
    )
    assert sampler.crops_per_epoch == 9
    crops = [sampler.sample(n) for n in range(9)]
    assert all(float(crop.valid.sum()) == pytest.approx(480**2, rel=0.06) for crop in crops)
