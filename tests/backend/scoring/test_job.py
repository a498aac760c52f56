"""Scoring models and layers, from files to figures."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import affinity

from backend.errors import RSDetectorError
from backend.inference import detector as detector_module
from backend.inference.detector import open_detector
from backend.modelfile.load import load_model
from backend.scoring.job import EvaluateOptions, evaluate
from backend.scoring.model import score_model
from tests.backend.detections import detect_layer
from tests.backend.labels.label_files import (
    boxes,
    make_scene,
    voc,
    write_image,
    write_layer,
    write_photo,
    write_shapes,
    write_text,
)
from tests.backend.labels.recorder import Recorder
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model

SEEN = [(10, 10, 22, 22), (56, 40, 72, 56), (120, 70, 132, 82)]
UNSEEN, UNLABELLED = (90, 10, 102, 22), (170, 20, 182, 32)


def counts(reporter=None, **options):
    scores = evaluate(EvaluateOptions(**options), reporter or Recorder())
    return scores.found, scores.missed, scores.false


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "plot.tif", [*SEEN, UNLABELLED])


@pytest.fixture
def labels(tmp_path):
    return write_layer(tmp_path / "labels.gpkg", boxes([*SEEN, UNSEEN]), label=["Tree"] * 4)


@pytest.mark.parametrize(
    "card",
    [{}, {"resolution_m": 0.25}, {"geometry": "oriented"}, {"geometry": "point", "tile_px": (224, 128)}],
)
def test_a_model_is_scored_on_the_merged_scene(tmp_path, image, labels, card):
    model = str(write_model(tmp_path / "m.onnx", **card))
    assert counts(model=model, images=[image], labels=[labels]) == (3, 1, 1)
    area = write_layer(tmp_path / "area.gpkg", boxes([(0, 0, 65, 100)]))
    assert counts(model=model, images=[image], labels=[labels], areas=[area]) == (2, 0, 0)


def test_no_label_goes_unscored_because_training_named_its_classes_otherwise(tmp_path, image):
    detector = open_detector(load_model(str(write_model(tmp_path / "m.onnx", classes=("car",)))))
    for names, found in ((["auto"] * 3, 3), (["car", "car", "van"], 2)):
        scores = score_model(detector, [make_scene(image, boxes(SEEN), names)], classes=["car"])
        assert (scores.found, scores.missed) == (found, 3 - found)


def test_pixels_that_are_not_square(tmp_path):
    grid = Affine(1e-5, 0, 15, 0, -1e-5, 60)
    image = write_image(tmp_path / "a.tif", SEEN, crs="EPSG:4326", transform=grid)
    labels = write_text(tmp_path / "a.xml", voc(SEEN, ["tree"] * 3))
    model = str(write_model(tmp_path / "m.onnx", geometry="oriented"))
    assert counts(model=model, images=[image], labels=[labels], iou=0.99) == (3, 0, 0)


def test_a_box_model_is_scored_by_its_centres_against_points(tmp_path, image):
    model = str(write_model(tmp_path / "m.onnx"))
    labels = write_layer(tmp_path / "p.gpkg", shapely.points([(16, 16), (64, 54), (126, 90)]))
    options = {"model": model, "images": [image], "labels": [labels]}
    assert counts(**options, match_distance_m=2.9) == (1, 2, 3)
    assert counts(**options, match_distance_m=3.1) == (2, 1, 2)


def test_classes_are_matched_by_name_and_only_validation_images_are_scored(tmp_path):
    for part in ("train", "val"):
        write_photo(tmp_path / f"set/{part}/a.png", SEEN)
        write_text(tmp_path / f"set/{part}/a.xml", voc(SEEN, ["van", " CAR", "car"]))
    model = str(write_model(tmp_path / "m.onnx", classes=("Car", "bus")))
    assert counts(model=model, data=tmp_path / "set") == (2, 1, 1)

    recorder = Recorder()
    other = str(write_model(tmp_path / "n.onnx", classes=("bus", "car")))
    assert counts(recorder, model=other, data=tmp_path / "set") == (0, 3, 3)
    assert "Nothing is labelled as bus" in recorder.warnings[0]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_a_layer_is_scored_in_any_crs_with_or_without_the_image(tmp_path, image, labels, crs):
    path = tmp_path / "found.gpkg"
    write_layer(path, boxes([UNSEEN]), crs, "candidates")
    write_layer(path, boxes([*SEEN, UNLABELLED]), crs, "detections", score=[0.9, 0.8, 0.3, 0.7])
    area = write_layer(tmp_path / "area.gpkg", boxes([(0, 0, 110, 100)]), "EPSG:32632")
    for images in ([], [image]):
        options = {"detections": str(path), "labels": [labels], "images": images}
        assert counts(**options, iou=0.95) == (3, 1, 1)
        assert counts(**options, min_score=0.5) == (2, 2, 1)
        assert counts(**options, areas=[area]) == (2, 1, 0)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "+proj=utm +zone=33 +units=us-ft"])
def test_the_match_distance_is_in_true_metres(tmp_path, crs):
    labels = write_layer(tmp_path / "labels.gpkg", shapely.points([(x, 0) for x in (0, 100, 200, 300)]))
    near_and_far = shapely.points([(11.8, 0), (100, 11.8), (212.2, 0), (300, 12.2)])
    found = str(write_layer(tmp_path / "found.gpkg", near_and_far, crs))
    assert counts(detections=found, labels=[labels], match_distance_m=6) == (2, 2, 2)


def test_one_layer_is_scored_on_each_image_of_a_data_set(tmp_path):
    for name, x in (("a", 0), ("b", 1000)):
        write_image(tmp_path / f"set/{name}.tif", transform=NORTH_UP @ Affine.translation(x, 0))
        write_text(tmp_path / f"set/{name}.xml", voc(SEEN, ["tree"] * 3))
    found = write_layer(tmp_path / "found.gpkg", shapely.points([(1016, 16), (1190, 90), (600, 50)]))
    assert counts(detections=str(found), data=tmp_path / "set") == (1, 5, 1)


def test_turned_detections_are_scored_as_oriented_boxes(tmp_path):
    ship = shapely.box(20, 45, 80, 55)
    labels = write_layer(tmp_path / "labels.gpkg", [affinity.rotate(ship, 45)])
    found = str(write_layer(tmp_path / "found.gpkg", [affinity.rotate(ship, -45)], "EPSG:4326"))
    assert counts(detections=found, labels=[labels]) == (0, 1, 1)
    assert counts(detections=found, labels=[labels], geometry="box") == (1, 0, 0)


def test_no_detections_and_detections_elsewhere(tmp_path, image, labels):
    empty = str(write_shapes(tmp_path / "empty.gpkg", [], UTM))
    assert counts(detections=empty, labels=[labels]) == (0, 4, 0)
    assert counts(detections=empty, labels=[labels], images=[image]) == (0, 4, 0)
    recorder = Recorder()
    far = str(write_layer(tmp_path / "far.gpkg", [*boxes(np.add(SEEN, 5000)), None]))
    assert counts(recorder, detections=far, labels=[labels]) == (0, 4, 3)
    assert "is near any label" in recorder.warnings[0]


def test_a_partly_labelled_raster_is_scored_whole_with_a_warning(tmp_path, image):
    corner = boxes([(x, y, x + 5, y + 5) for x in range(0, 50, 10) for y in range(60, 100, 10)])
    labels, recorder = write_layer(tmp_path / "corner.gpkg", corner), Recorder()
    model = str(write_model(tmp_path / "m.onnx"))
    assert counts(recorder, model=model, images=[image], labels=[labels]) == (0, 20, 4)
    assert "--area" in recorder.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": ["a.gpkg"]}, "either --model or --detections"),
        ({"model": "m"}, "one of two ways"),
        ({"model": "m", "labels": ["a.gpkg"]}, "Add --image"),
        ({"detections": "d.gpkg", "labels": ["a.XML"]}, "Add --image"),
        ({"detections": "d.gpkg", "labels": ["a.gpkg"], "iou": 50}, "--iou 50"),
        ({"model": "m", "data": "set", "resolution_m": -1}, "--resolution -1"),
        ({"model": "m", "data": "set", "resolution_m": float("nan")}, "--resolution nan"),
        ({"model": "m", "data": "set", "resolution_m": float("inf")}, "--resolution inf"),
        ({"model": "m", "data": "set", "device": "tpu"}, "no device named"),
        ({"detections": "d.gpkg", "labels": ["a.gpkg"], "min_score": float("nan")}, "--min-score nan"),
        (
            {"detections": "d.gpkg", "labels": ["a.gpkg"], "match_distance_m": float("nan")},
            "--match-distance",
        ),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(RSDetectorError, match=cause):
        counts(**options)


def test_an_input_is_never_overwritten(labels):
    with pytest.raises(RSDetectorError, match="also an input"):
        counts(detections=str(labels), labels=[labels], json=labels)


@pytest.mark.parametrize(("option", "name"), [("json", "out.json"), ("report", "out.html")])
def test_an_output_replaces_an_earlier_one_but_no_other_file(tmp_path, labels, option, name):
    options = {"detections": str(labels), "labels": [labels], option: tmp_path / name}
    for text in ('{"f1": 1}', "[1]", "<html>My notes</html>"):
        (tmp_path / name).write_text(text)
        with pytest.raises(RSDetectorError, match=f"not written by --{option}"):
            counts(**options)
        assert (tmp_path / name).read_text() == text
    (tmp_path / name).unlink()
    counts(**options)
    first = (tmp_path / name).read_bytes()
    counts(**options, iou=0.3)
    assert (tmp_path / name).read_bytes() != first


def test_the_automatic_device_is_chosen_for_the_number_of_tiles(tmp_path, image, labels, monkeypatch):
    asked = []

    def recording(model, device, tiles):
        asked.append((device, tiles))
        return open_detector(model, device, tiles)

    monkeypatch.setattr(detector_module, "open_detector", recording)
    model = str(write_model(tmp_path / "m.onnx", tile_px=(128, 128), overlap_px=32))
    counts(model=model, images=[image], labels=[labels])
    assert asked == [("auto", 2)]


def test_untagged_bands_get_the_warning_that_detection_gives(tmp_path, labels):
    image = write_raster(
        tmp_path / "four.tif", np.zeros((100, 200, 4), np.uint16) + 90, colours=("undefined",) * 4
    )
    options = {"model": str(write_model(tmp_path / "m.onnx")), "images": [image], "labels": [labels]}
    for bands in (None, (3, 2, 1)):
        counts(recorder := Recorder(), **options, bands=bands)
        assert any("--bands 3,2,1" in text for text in recorder.warnings) == (bands is None)


def test_the_advice_on_the_threshold_takes_in_a_results_candidates(tmp_path, squares_model):
    pixels = paint(paint(backdrop(200, 100), SEEN[:1]), SEEN[1:], (170, 170, 170))
    image, labels = write_raster(tmp_path / "a.tif", pixels), write_layer(tmp_path / "a.gpkg", boxes(SEEN))
    detect_layer(image, squares_model, tmp_path, min_score=0.8, candidates=True)
    for images in ([], [str(image)]):
        options = EvaluateOptions(detections=str(tmp_path / "out.gpkg"), labels=[str(labels)], images=images)
        scores = evaluate(options, recorder := Recorder())
        assert (scores.found, scores.missed, scores.threshold, scores.best_f1) == (1, 2, 0.8, 1)
        assert f"A threshold of {scores.best_threshold:.3f} would give F1 1.000" in recorder.lines[-1]
        assert evaluate(replace(options, min_score=scores.best_threshold)).found == 3
        assert evaluate(replace(options, detections=f"{options.detections}|layername=candidates")).found == 2


def test_a_table_of_pixel_boxes_is_read_as_labels_are(tmp_path, image):
    rows = "".join(f"plot.tif,{x1},{y1},{x2},{y2},Tree\n" for x1, y1, x2, y2 in SEEN)
    table = write_text(tmp_path / "boxes.csv", f"image_path,xmin,ymin,xmax,ymax,label\n{rows}")
    assert counts(detections=str(table), labels=[table], images=[image], iou=0.99) == (3, 0, 0)
