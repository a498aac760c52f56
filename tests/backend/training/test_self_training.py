"""Training a network from some of the objects."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from backend.geometry.kinds import POINT
from backend.modelfile.load import load_model
from backend.training import self_training
from backend.training.base_model import DEFAULT_BACKBONE, choose_initial_weights
from backend.training.instant.findings import Findings
from backend.training.job import train
from backend.training.options import INSTANT_RECIPE
from backend.training.pseudo_labels import pseudo_label
from tests.backend.rasters import NORTH_UP
from tests.backend.training.scenes import Recorder, write_layer, write_scene
from tests.backend.training.test_job import scored


def squares(xs):
    return shapely.box(np.array(xs), 10, np.add(xs, 10), 20)


def test_confident_objects_become_labels_and_the_users_word_wins(tmp_path):
    (scene,) = write_scene(tmp_path).load().scenes
    example, rejected, checked = squares([0]), squares([20]), shapely.box(38, 0, 52, 30)
    scene = replace(
        scene, shapes=example, names=("hut",), difficult=np.zeros(1, bool), counter_examples=rejected
    )
    scores = np.r_[np.linspace(0.95, 0.6, 8), np.linspace(0.4, 0.1, 8)]
    found = Findings(shapely.box(30, 0, 384, 30), squares(range(0, 320, 20)), ("hut",) * 16, scores)
    (labelled,) = pseudo_label([replace(scene, area=checked)], [found], 10, confident=0.75, doubtful=1.25)
    lefts = shapely.bounds(labelled.shapes)[:, 0]
    assert lefts[~labelled.difficult].tolist() == [0, 60, 80, 100]
    assert lefts[labelled.difficult].tolist() == [120, 140, 160, 180]
    # The marks are used although they lie outside what was searched, and their surroundings are not.
    assert shapely.intersects_xy(labelled.area, [5, 15, 25], 15).tolist() == [True, False, True]


def with_examples(folder, points=False, **options):
    """Six of the scene's 48 objects."""
    files = write_scene(folder, points=points)
    some = files.objects[:6]
    shapes = POINT.shapes(some) if points else shapely.polygons(some.corners())
    names, transform = [("hut", "pool")[n] for n in some.classes], NORTH_UP @ NORTH_UP.translation(10_000, 0)
    examples = write_layer(folder / "examples.geojson", shapes, names, transform)
    return files, files.options(labels=[], areas=[], examples=[examples], **options)


@pytest.mark.slow
@pytest.mark.parametrize("points", [False, True], ids=["boxes", "points"])
def test_the_neighbours_of_examples_are_not_learned_as_background(tmp_path, points):
    files, options = with_examples(tmp_path, points, steps=25)
    result = train(options, recorder := Recorder())
    card = load_model(result.model).card
    assert (card.architecture["name"], card.validation) == ("sasam-tiny", {})
    assert scored(result.model, files).f1 > 0.85
    (event,) = recorder.of("result")
    assert (event["new"], event["verdict"], event["steps"]) == (None, None, 25)
    assert not recorder.of("validation")
    assert "accuracy has not been measured" in result.report.read_text()
    assert not options.state_path.exists()
    assert train(files.options(start=result.model, out=tmp_path / "next.onnx")).held_out


@pytest.mark.slow
def test_outlines_as_examples_train_an_outline_network_among_plain_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr(self_training, "_LEAST_EARLY_AGREEMENT", 0.0)  # So that two steps are enough.
    files, options = with_examples(tmp_path, geometry="outline")
    some, transform = files.objects[:6], NORTH_UP @ NORTH_UP.translation(10_000, 0)
    rounded = shapely.buffer(shapely.buffer(shapely.polygons(some.corners()), -6), 6)
    write_layer(options.examples[0], rounded, [("hut", "pool")[n] for n in some.classes], transform)
    result = train(options)
    assert load_model(result.model).card.geometry == "outline"
    assert "accuracy has not been measured" in result.report.read_text()


@pytest.mark.parametrize("validated", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_network_that_has_not_learned_gives_way_to_the_instant_model(tmp_path, validated):
    files, options = with_examples(tmp_path, start=None, arch="sasam-tiny", steps=1)
    if validated:
        write_scene(tmp_path / "val", seed=2).labels.rename(tmp_path / "val" / "scene.geojson")
        (tmp_path / "val" / "area.geojson").unlink()
        options = replace(options, val=tmp_path / "val")
    result = train(options, recorder := Recorder())
    assert load_model(result.model).card.training["recipe"] == INSTANT_RECIPE
    assert any("instant learner's model is written" in text for text in recorder.warnings)
    assert scored(result.model, files).f1 > 0.7
    assert (result.new is not None) == validated

    initial = choose_initial_weights(result.model, ["hut"])
    assert initial.name == DEFAULT_BACKBONE
    assert "instant learner" in initial.describe()


@pytest.mark.slow
def test_cancelling_a_timed_run_keeps_a_model_that_finds_the_objects(tmp_path):
    files, options = with_examples(tmp_path, steps=None, minutes=10)
    with pytest.raises(KeyboardInterrupt):
        train(options, recorder := Recorder(cancel_at=2))
    assert len(recorder.of("result")) == 1
    assert scored(options.out, files).f1 > 0.7
    with pytest.raises(KeyboardInterrupt):
        train(replace(options, resume=True), recorder := Recorder(cancel_at=2))
    assert any(text.startswith("Resuming from step") for text in recorder.texts)
