"""Whole jobs through the Python entry, mostly as a few steps of fine-tuning of the tiny stored model."""

import socket
from dataclasses import replace

import numpy as np
import onnx
import pytest
import rasterio
import torch

from backend.errors import RSDetectorError
from backend.inference.detector import Detector, open_detector
from backend.inference.pipeline import view_for
from backend.modelfile.card import CARD_KEY, FORMAT_VERSION
from backend.modelfile.load import load_model
from backend.modelfile.weights import read_weights
from backend.results.edits import Edit, items_in
from backend.results.result_file import open_result
from backend.scoring.curves import Curve
from backend.scoring.model import score_model
from backend.training import job, recipes
from backend.training.base_model import DEFAULT_BACKBONE
from backend.training.false_positives import check_empty_areas
from backend.training.job import train
from backend.training.plan import make_plan
from backend.training.validation import Validator, choose_threshold
from tests.backend.detections import detect_layer
from tests.backend.training.scenes import STORED_MODEL, Recorder, draw, scatter, write_scene


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path)


def scored(model, files, **options):
    return score_model(open_detector(load_model(model)), files.load(**options).scenes)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_of_each_format_detects_and_fine_tunes(scene, tmp_path, version):
    stored = STORED_MODEL.with_name(f"format-{version}.onnx")
    assert scored(stored, scene).f1 > 0.9

    recorder = Recorder()
    result = train(scene.options(start=stored, steps=4, name="Huts"), recorder)
    card = load_model(result.model).card
    assert (card.name, card.classes, card.resolution_m, card.training["steps"]) == (
        "Huts",
        ("hut", "pool"),
        0.5,
        4,
    )
    assert card.validation["f1"] == result.new.f1 > 0.9
    assert scored(result.model, write_scene(tmp_path / "other", seed=2)).map50 > 0.9

    (event,) = recorder.of("result")
    assert (event["held_out"], event["stopped_early"], event["steps"]) == (True, False, 4)
    assert 0 < event["old"]["labels"] == event["new"]["labels"] < len(scene.objects) / 2
    assert any("Old" in text and "New" in text for text in recorder.texts)
    assert "Loss" in result.report.read_text()
    assert str(tmp_path).encode() not in result.model.read_bytes()
    assert not scene.options().state_path.exists()

    again = train(scene.options(start=result.model, out=tmp_path / "again.onnx"))
    assert again.old.f1 == result.new.f1


def test_several_reviews_are_pooled_without_what_they_rejected(tmp_path):
    images, reviews, expected = [], [], 0
    north, south = write_scene(tmp_path / "north"), write_scene(tmp_path / "south", seed=2)
    for n, (files, top, bottom) in enumerate([(north, 0, 192), (north, 192, 384), (south, 0, 192)]):
        detect_layer(files.image, STORED_MODEL, tmp_path, out=f"{n}.gpkg", candidates=True)
        with rasterio.open(files.image) as raster:
            cell = np.r_[raster.transform @ (0, bottom), raster.transform @ (384, top)]
        with open_result(tmp_path / f"{n}.gpkg", write=True) as file:
            edit, items = Edit(file), items_in(file, cell)
            edit.reject(items[0])
            edit.finish()
            edit = Edit(file)
            edit.check(cell)
            edit.finish()
        images.append(files.image)
        reviews.append(tmp_path / f"{n}.gpkg")
        expected += len(items) - 1

    areas, recorder = [f"{review}|layername=checked" for review in reviews], Recorder()
    result = train(north.options(images=images, labels=reviews, areas=areas), recorder)
    assert sum(entry["count"] for entry in recorder.of("labels")[0]["classes"]) == expected > 60
    assert result.held_out
    assert load_model(result.model).card.training["labels"] + result.new.counts.labels == expected


@pytest.mark.slow
def test_one_seed_and_a_number_of_epochs_give_the_same_model(scene, tmp_path):
    def weights(name, seed):
        return read_weights(train(scene.options(out=tmp_path / name, steps=None, epochs=2, seed=seed)).model)

    first, second, other = weights("a.onnx", 5), weights("b.onnx", 5), weights("c.onnx", 6)
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert not all(torch.equal(first[name], other[name]) for name in first)


def test_the_threshold_keeps_clear_of_the_scores_of_a_few_labels():
    assert choose_threshold(Curve.of(np.array([0.9, 0.8]), np.array([True, True]), 2)) == 0.4
    assert (
        0.6 < choose_threshold(Curve.of(np.array([0.9, 0.8, 0.55]), np.array([True, True, False]), 2)) < 0.75
    )
    assert choose_threshold(Curve.of(np.array([0.2, 0.15]), np.array([True, True]), 2)) < 0.15


def test_a_few_lucky_faint_hits_do_not_buy_a_threshold_that_counts_too_many():
    scores = np.repeat([0.6, 0.15], [40, 20])
    hits = np.repeat([True, False, True, False], [20, 20, 8, 12])
    curve = Curve.of(scores, hits, 40)
    assert curve.at(0.1).f1 > curve.at(0.4).f1
    assert curve.at(choose_threshold(curve)).count_error == 0


@pytest.mark.slow
def test_a_model_that_got_worse_is_called_worse(scene, monkeypatch):
    monkeypatch.setitem(
        recipes.RECIPES, "reckless", replace(recipes.FINE_TUNE, name="reckless", rate=0.3, matrix_rate=3)
    )
    recorder = Recorder()
    result = train(scene.options(recipe="reckless", steps=3), recorder)
    assert result.worse
    assert recorder.of("result")[0]["worse"]
    assert any("worse than the one it started from" in text for text in recorder.warnings)
    assert "worse than the one it started from" in result.report.read_text()


@pytest.mark.slow
def test_a_better_threshold_alone_does_not_make_the_new_model_better(scene, tmp_path):
    timid, model = tmp_path / "timid.onnx", onnx.load(STORED_MODEL)
    card = load_model(STORED_MODEL).card.model_copy(update={"threshold": 0.99})
    onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    onnx.save(model, timid)
    assert scored(timid, scene).f1 < 0.1

    recorder = Recorder()
    result = train(scene.options(start=timid), recorder)
    (event,) = recorder.of("result")
    assert event["old"]["f1"] > 0.9
    assert (event["verdict"]["outcome"], event["worse"], event["barely_trained"]) == ("unclear", False, True)
    assert event["objects"] == event["verdict"]["objects"] == event["new"]["labels"]
    assert (event["base_model"]["used"], event["base_model"]["uses_requested"]) == (card.name, True)
    page = result.report.read_text()
    assert "too few objects to tell" in page
    assert "barely been trained" in page
    assert "gradient" not in page


def test_with_no_area_to_spare_the_figures_are_marked_and_kept_off_the_card(tmp_path):
    recorder = Recorder()
    result = train(write_scene(tmp_path, 96, objects=scatter(96)[:1]).options(), recorder)
    assert not result.held_out
    assert load_model(result.model).card.validation == {}
    assert any("flatter" in text for text in recorder.warnings)


@pytest.mark.slow
def test_near_infrared_and_a_new_class_join_a_model_of_16_bit_imagery(tmp_path):
    names = ("hut", "pool", "tent")
    objects = scatter(384, 3)
    rgb = draw(384, objects, names).astype(np.uint16) * 16
    colours = ("red", "green", "blue", "undefined")
    files = write_scene(
        tmp_path, objects=objects, names=names, pixels=np.dstack([rgb, rgb[..., 1]]), colours=colours
    )
    result = train(files.options(bands=(1, 2, 3, 4)))
    card = load_model(result.model).card
    assert (card.bands, card.classes) == (("red", "green", "blue", "nir"), names)
    hut, pool, tent = scored(result.model, files).per_class()
    assert min(hut["average_precision"], pool["average_precision"]) > 0.5 > tent["average_precision"]


def test_points_need_no_sizes(tmp_path):
    files = write_scene(tmp_path, points=True)
    result = train(files.options(steps=4))
    assert load_model(result.model).card.geometry == "point"
    assert result.old.geometry == "point"
    assert scored(result.model, files).f1 > 0.8


@pytest.mark.slow
def test_oriented_boxes_are_learned_from_a_model_of_horizontal_ones(tmp_path):
    def turned(seed):
        return write_scene(tmp_path / str(seed), 480, objects=scatter(480, seed=seed, turned=True), seed=seed)

    result = train(turned(1).options(geometry="oriented", steps=150))
    assert result.new.map50 > result.old.map50
    assert scored(result.model, turned(2), geometry="oriented").map50 > 0.85


@pytest.mark.slow
def test_a_quarter_of_a_raster_is_inferred_shown_and_checked(tmp_path):
    files, recorder = write_scene(tmp_path, 576, area=(0, 0, 288, 288)), Recorder()
    result = train(files.options(areas=[], steps=8), recorder)
    assert recorder.of("labels")[0]["inferred_area"]
    assert recorder.of("ground")
    assert any(
        text.startswith("Check for false positives: the model finds 0 objects") for text in recorder.texts
    )
    assert scored(result.model, write_scene(tmp_path / "whole", 576)).recall > 0.9


def test_a_run_of_one_step_scores_only_a_part_of_a_large_validation_area(tmp_path):
    def validator(steps):
        options = files.options(steps=steps)
        return Validator(make_plan(options, labelset), torch.device("cpu"), Recorder())

    files = write_scene(tmp_path, 1536, objects=scatter(1536), pixels=np.full((1536, 1536, 3), 90, np.uint8))
    labelset = files.load()
    trial, real = validator(1), validator(50)
    assert (trial.is_partial, real.is_partial) == (True, False)
    assert trial.estimate_steps() < 2 < real.estimate_steps()
    assert trial.scenes[0].inside().any()


def test_a_model_that_fires_everywhere_fails_the_check_on_empty_areas(tmp_path):
    (scene,) = write_scene(tmp_path, 576, area=(0, 0, 288, 288)).load().scenes
    card = load_model(STORED_MODEL).card
    x, y = np.mgrid[10 : card.tile_px[0] : 20, 10 : card.tile_px[1] : 20].reshape(2, -1)
    output = np.array([x, y, *np.tile([[10], [10], [0.9], [0]], len(x))], np.float32)
    check = check_empty_areas(
        Detector(card, lambda tiles, min_score: output[None]), 0.5, [(scene, view_for(scene.surface, card))]
    )
    assert check.on_blank > 0
    assert replace(check, on_blank=0).has_failed
    assert "detect background" in check.describe()


def test_cancelling_keeps_the_best_model_so_far_and_the_state_to_go_on(scene):
    options, recorder = scene.options(steps=1000), Recorder(cancel_at=2)
    with pytest.raises(KeyboardInterrupt):
        train(options, recorder)
    (event,) = recorder.of("result")
    assert event["stopped_early"]
    assert load_model(options.out).card.training["steps"] == event["steps"] < 1000
    assert scored(options.out, scene).map50 > 0.9
    with pytest.raises(RSDetectorError, match="unfinished run"):
        train(options)
    with pytest.raises(RSDetectorError, match="differs in: seed"):
        train(replace(options, resume=True, seed=1))


def test_the_default_backbone_is_bundled_and_needs_no_network(scene, monkeypatch):
    def refuse(*arguments):
        pytest.fail("training opened a connection")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    result = train(scene.options(start=None, steps=1))
    card = load_model(result.model).card
    assert (card.training["start"], card.classes, result.old) == (DEFAULT_BACKBONE, ("hut", "pool"), None)
    assert "ImageNet" in card.credit


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"overwrite": False}, "already exists"),
        ({"resume": True}, "no unfinished run"),
        ({"minutes": 1}, "only one"),
        ({"steps": 0}, "not a positive number"),
        ({"resolution_m": float("nan")}, "not a pixel size"),
        ({"resolution_m": 0.001}, "too coarse"),
        ({"seed": -1}, "out of range"),
        ({"arch": "yolo"}, "no architecture named"),
        ({"arch": "ma-yolov5-n", "geometry": "point"}, "horizontal boxes only"),
        ({"recipe": "fast"}, "no recipe named"),
        ({"device": "tpu"}, "no device named"),
        ({"start": "missing.onnx"}, "There is no model"),
        ({"start": None, "backbone": "no_such_network"}, "timm has no backbone"),
        ({"backbone": "resnet18"}, "either --from or --backbone"),
        ({"bands": (1, 2, 9)}, "has no band 9"),
        ({"labels": []}, "one of two ways"),
        ({"data": "."}, "lists its own images"),
        ({"images": ["missing.tif"]}, "missing.tif"),
        ({"report": "scene.tif"}, "must end in .html"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_training_and_changes_nothing(scene, tmp_path, change, message):
    (tmp_path / "model.onnx").write_bytes(b"an earlier model")
    before, recorder = {path: path.read_bytes() for path in tmp_path.iterdir()}, Recorder()
    with pytest.raises(RSDetectorError, match=message):
        train(scene.options(**{"overwrite": True} | change), recorder)
    assert not recorder.of("step")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_missing_torch_is_named_with_its_remedy(scene, monkeypatch):
    monkeypatch.setattr(job, "find_spec", lambda name: None)
    with pytest.raises(RSDetectorError, match=r"Training a network needs torch.*pip install"):
        train(scene.options())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sasam-paper", "ma-yolov5-paper"])
def test_each_published_recipe_runs_to_a_model(tmp_path, name, monkeypatch):
    monkeypatch.setitem(recipes.RECIPES, name, replace(recipes.RECIPES[name], batch=2, nominal_batch=4))
    arch = "sasam" if name == "sasam-paper" else "ma-yolov5-n"
    result = train(
        write_scene(tmp_path, 700).options(start=None, arch=arch, recipe=name, steps=None, epochs=1)
    )
    card = load_model(result.model).card
    assert card.tile_px == ((640, 640) if arch == "sasam" else (608, 608))
    assert (card.training["recipe"], card.resolution_m) == (name, pytest.approx(0.5, rel=0.01))


@pytest.mark.slow
def test_ma_yolov5_trains_from_labels_and_its_file_fine_tunes(scene, tmp_path):
    first = train(scene.options(start=None, arch="ma-yolov5-n", steps=120))
    assert first.new.map50 > 0.5
    second = train(scene.options(start=first.model, out=tmp_path / "second.onnx"))
    assert second.old.f1 == first.new.f1
    assert load_model(second.model).card.architecture == load_model(first.model).card.architecture
