"""The instant learner, from files of examples to a model that detection runs."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely

from backend.errors import RSDetectorError
from backend.files import output_lock
from backend.geometry.objects import Objects
from backend.geometry.overlap import paired_iou
from backend.modelfile.deepness import export_deepness
from backend.modelfile.load import load_model
from backend.training.instant.job import fit_instant
from backend.training.job import read_labels, train
from tests.backend.rasters import NORTH_UP, paint, write_raster
from tests.backend.training.instant.scenes import SIDE, Scene
from tests.backend.training.scenes import Recorder, scatter, write_layer


def test_a_few_examples_of_two_classes_find_the_rest_with_their_sizes(tmp_path):
    scene, recorder = Scene.make(tmp_path, ("hut", "pool")), Recorder()
    result = train(scene.options(scene.examples(range(6))), recorder)
    found = scene.detect(result.model)
    rows = scene.rows_at(found)
    assert scene.f1(found) >= 0.9
    found, truth = found[rows >= 0], scene.objects[rows[rows >= 0]]
    assert (found.classes == truth.classes).all()
    assert np.median(paired_iou(found, truth)) > 0.7
    assert np.corrcoef(found.areas, truth.areas)[0, 1] > 0.5
    (event,) = recorder.of("result")
    assert event["model"] == str(result.model) and event["new"] is None
    assert "highest confidence" in result.report.read_text()
    export_deepness(result.model, tmp_path / "deepness.onnx")


def test_one_example_is_enough_and_the_file_finds_what_the_fit_found(tmp_path):
    scene = Scene.make(tmp_path)
    options = scene.options(scene.examples([0]))
    run = fit_instant(options, read_labels(options), Recorder())
    found = scene.detect(run.finish(Recorder()).model)
    assert scene.f1(found) >= 0.8
    (findings,) = run.findings()
    assert findings.area.area == pytest.approx(SIDE**2)
    np.testing.assert_allclose(
        np.sort(found.scores), np.sort(findings.scores[findings.scores >= 0.5]), atol=0.02
    )


def test_objects_on_the_line_between_two_tiles_are_found_once(tmp_path):
    centres = [(100, 100), (800, 300), *((477 + n, 40 + 70 * n) for n in range(7))]
    objects, pixels = Objects.of([(*xy, 36, 36, 0) for xy in centres]), np.full((512, 960, 3), 90, np.uint8)
    paint(pixels, objects.bounds())
    scene = Scene(write_raster(tmp_path / "scene.tif", pixels), objects, ("hut",))
    options = scene.options(scene.examples([0, 1]))
    (found,) = fit_instant(options, read_labels(options), Recorder()).fit.found
    assert sorted(scene.rows_at(found[found.scores >= 0.5])) == list(range(len(centres)))


@pytest.mark.parametrize("told_by", ["counter-examples", "area"])
def test_lookalikes_are_left_out_once_they_are_known_to_be_wrong(tmp_path, told_by):
    scene = Scene.make(tmp_path, ("hut", "tent"))
    huts, tents = (np.flatnonzero(scene.objects.classes == index) for index in (0, 1))
    if told_by == "area":
        area = write_layer(tmp_path / "area.geojson", [shapely.box(0, 0, SIDE, SIDE / 2)], ["area"])
        options = scene.options(scene.examples(huts[scene.objects.centres[huts, 1] < SIDE / 2]), areas=[area])
    else:
        options = scene.options(scene.examples(huts[:3].tolist(), tents[:4].tolist()))
    found = scene.detect(train(options).model)
    assert load_model(options.out).card.classes == ("hut",)
    assert not set(scene.rows_at(found)) & set(tents)
    assert scene.f1(found, huts.tolist()) >= 0.85


def test_oriented_boxes_get_their_angles(tmp_path):
    scene = Scene.make(tmp_path, objects=scatter(SIDE, 1, turned=True, size=(30, 36), spacing=64))
    found = scene.detect(train(scene.options(scene.examples(range(5)))).model)
    assert scene.f1(found) >= 0.9
    turns = found.xywha[:, 4] - scene.objects.xywha[scene.rows_at(found), 4]
    assert np.median(np.abs(np.sin(turns))) < 0.2


def test_points_on_one_image_find_the_objects_of_another_in_one_band(tmp_path):
    grey = {"pixels": lambda drawn: drawn[..., 0].astype(np.uint16) * 40}
    scene = Scene.make(tmp_path, **grey)
    other = Scene.make(tmp_path, seed=1, transform=NORTH_UP @ NORTH_UP.translation(9000, 0), **grey)
    points = scene.examples(range(4), shapes=shapely.points(scene.objects.centres[:4]))
    model = train(scene.options(points, images=[scene.image, other.image])).model
    assert load_model(model).card.geometry == "point"
    assert other.f1(other.detect(model)) >= 0.85


@pytest.mark.slow
def test_complete_labels_are_scored_on_a_validation_area(tmp_path):
    scene = Scene.make(tmp_path, objects=scatter(SIDE, 1, spacing=40, size=(20, 24)))
    labels = scene.examples(range(len(scene.objects)))
    result = train(replace(scene.options(labels), examples=(), labels=[labels]))
    assert result.held_out and result.new.f1 >= 0.8
    assert load_model(result.model).card.validation["f1"] == pytest.approx(result.new.f1, abs=1e-3)


@pytest.mark.parametrize(
    ("boxes", "change", "message"),
    [
        ([(900, 900, 930, 930)], {}, "lies on scene0.tif"),
        ([(5, 5, 35, 35)], {}, "on nodata"),
        ([(100, 100, 104, 104), (90, 90, 380, 380)], {}, "differ too much in size"),
        ([(100, 100, 130, 130)], {"minutes": 1}, "--minutes is for training a network"),
        ([(100, 100, 130, 130)], {"labels": ["all.gpkg"]}, "Use only one"),
        ([(100, 100, 130, 130)], {"images": []}, "Add --image"),
        ([(100, 100, 130, 130)], {"recipe": "instand"}, "Choose one of.*instant"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, boxes, change, message):
    mask = np.ones((SIDE, SIDE), bool)
    mask[:60, :60] = False
    scene = Scene.make(tmp_path, mask=mask)
    examples = scene.examples(range(len(boxes)), shapes=shapely.box(*np.transpose(boxes)))
    before = set(tmp_path.iterdir())
    with pytest.raises(RSDetectorError, match=message):
        train(scene.options(examples, **change))
    assert set(tmp_path.iterdir()) == before


def test_it_replaces_neither_a_model_in_training_nor_a_page_from_elsewhere(tmp_path):
    scene = Scene.make(tmp_path)
    options = scene.options(scene.examples([0]), overwrite=True)
    with output_lock(options.out), pytest.raises(RSDetectorError, match="Another run is writing"):
        train(options)
    (page := tmp_path / "notes.html").write_text("mine")
    with pytest.raises(RSDetectorError, match="already exists"):
        train(replace(options, report=page))
    assert page.read_text() == "mine"


@pytest.mark.slow
def test_the_command_needs_no_torch_and_a_network_can_start_from_its_model(tmp_path):
    scene = Scene.make(tmp_path)
    examples, model = scene.examples(range(len(scene.objects))), tmp_path / "instant.onnx"
    script = (
        "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('backend.train', {}, '__main__')"
    )
    arguments = ["--image", scene.image, "--examples", examples, "--out", model, "--recipe", "instant"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    options = replace(scene.options(examples), examples=(), labels=[examples], recipe="robust")
    result = train(replace(options, start=model, steps=1, device="cpu"))
    assert result.old.f1 > 0.8
