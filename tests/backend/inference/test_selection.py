"""Choosing objects by class and size, and one class for each object."""

import numpy as np
import pytest

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.inference.selection import BestClasses
from backend.modelfile.card import Card
from tests.backend.commands import run_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene
from tests.backend.rasters import paint, write_raster
from tests.backend.toy_models import write_model


@pytest.fixture
def two_classes(tmp_path):
    raster = write_raster(tmp_path / "a.tif", paint(scene(), BOXES[1:3], (20, 20, 240)))
    return raster, write_model(tmp_path / "m.onnx", classes=("roof", "Pool"))


def test_classes_and_sizes_choose_among_whole_objects(tmp_path, two_classes):
    for options, rows in [
        ({"classes": ["pool"]}, [1, 2]),
        ({"min_size": 11}, [1, 2, 3]),
        ({"max_size": 40}, [0, 1, 2, 4]),  # no piece of the object that spans several tiles is left
    ]:
        assert_boxes(detect_layer(*two_classes, tmp_path, **options).bounds_px(), BOXES[rows])


def test_the_command_takes_them(tmp_path, two_classes):
    options = ("--classes", "roof,Pool", "--min-size", 7, "--max-size", 13, "--best-class")
    process = run_command(
        "detect", two_classes[0], "--model", two_classes[1], "--out", tmp_path / "o.gpkg", *options
    )
    assert process.returncode == 0, process.stderr
    assert_boxes(Layer(tmp_path / "o.gpkg").bounds_px(), BOXES[[2, 4]])


def test_choices_that_cannot_be_met_are_refused(tmp_path, two_classes):
    raster, model = two_classes
    photo = write_raster(tmp_path / "photo.tif", scene(), None, None)
    for source, used, options, message in [
        (raster, model, {"classes": ["car"]}, "no class 'car'. Choose --classes from: roof, Pool"),
        (raster, model, {"min_size": 5, "max_size": 2}, "larger than --min-size"),
        (raster, model, {"max_size": float("nan")}, "not a size"),
        (raster, write_model(tmp_path / "p.onnx", geometry="point"), {"min_size": 1}, "have no size"),
        (photo, model, {"min_size": 1}, "Give --pixel-size"),
        (photo, model, {"pixel_size": -1}, "--pixel-size -1 is not a pixel size"),
        (raster, model, {"pixel_size": 1}, "Leave out --pixel-size"),
    ]:
        with pytest.raises(RSDetectorError, match=message):
            detect_layer(source, used, tmp_path, **options)


def test_an_object_keeps_its_best_class_across_batches():
    batches = [
        Objects.from_bounds([(0, 0, 10, 10), (0, 0, 10, 11), (50, 50, 70, 70)], [0, 1, 0], [0.6, 0.9, 0.5]),
        Objects.from_bounds([(50, 50, 70, 71), (52, 52, 58, 58)], [1, 0], [0.8, 0.7]),
    ]
    card = Card(name="m", classes=("a", "b"), tile_px=(64, 64))
    chosen, frontiers = zip(*map(BestClasses(card).add, batches, (40, np.inf)), strict=True)
    assert frontiers == (-np.inf, np.inf)
    kept = Objects.concatenate(chosen)
    np.testing.assert_array_equal(kept.scores, [0.9, 0.8, 0.7])
    np.testing.assert_array_equal(kept.classes, [1, 1, 0])
    assert not kept.extras
