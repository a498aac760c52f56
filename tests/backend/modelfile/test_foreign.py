import json

import numpy as np
import onnx
import pytest

from backend.errors import RSDetectorError
from backend.modelfile.layouts import Layout
from backend.modelfile.load import load_model
from tests.backend.detections import BOXES, Recorder, assert_boxes, detect_layer, scene
from tests.backend.rasters import backdrop, paint, write_raster
from tests.backend.toy_models import Graph, write_foreign

LAYOUTS = [layout.value for layout in Layout if layout is not Layout.LISTED]


def ultralytics(layout, count):
    names = dict(enumerate(["white car", "bus d'école", "van"][:count]))
    if layout == "objectness":
        return {"names": str(names), "stride": "32"}
    task = "obb" if "oriented" in layout else "detect"
    return {"names": str(names), "imgsz": "[64, 64]", "task": task, "end2end": str("end" in layout)}


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_read(tmp_path, layout, count):
    path = write_foreign(tmp_path / "theirs.onnx", layout, count, metadata=ultralytics(layout, count))
    assert load_model(path).layout.value == layout
    raster = write_raster(tmp_path / "a.tif", paint(scene(), BOXES[1], (0, 0, 240)))
    layer = detect_layer(raster, path, tmp_path)
    assert_boxes(layer.bounds_px(), BOXES)
    assert sorted(layer["class"]) == ["bus d'école" if count > 1 else "white car"] + ["white car"] * 4
    assert set(layer["model"]) == {"theirs"}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_with_no_metadata(tmp_path, layout, count):
    model = load_model(write_foreign(tmp_path / "m.onnx", layout, count, angle=0.7))
    assert model.layout.value == layout
    assert model.layout.is_end_to_end or len(model.card.classes) == count


@pytest.mark.parametrize("layout", ["oriented raw", "oriented end to end"])
def test_an_unbounded_angle_turns_clockwise(tmp_path, layout):
    path = write_foreign(
        tmp_path / "m.onnx", layout, metadata=ultralytics(layout, 1), angle=np.pi / 6 - 3 * np.pi
    )
    raster = write_raster(tmp_path / "a.tif", paint(backdrop(64, 64), (20, 28, 44, 36)))
    assert detect_layer(raster, path, tmp_path)["azimuth"] == pytest.approx([120], abs=0.02)


@pytest.mark.parametrize("shape", [{"batch": "n", "free_sides": True}, {"batch": 4}])
def test_free_sides_and_fixed_batches(tmp_path, shape):
    metadata = {"names": "{0: 'car'}", "imgsz": "[64, 96]"}
    path = write_foreign(tmp_path / "m.onnx", tile=(96, 64), metadata=metadata, **shape)
    assert_boxes(detect_layer(write_raster(tmp_path / "a.tif", scene()), path, tmp_path).bounds_px(), BOXES)


def deepness(**settings):
    usual = {"model_type": "Detector", "class_names": {"0": "car"}, "det_type": "YOLO_v5_or_v7_default"}
    return {key: json.dumps(value) for key, value in (usual | settings).items()}


def test_deepness_metadata_gives_names_resolution_and_thresholds(tmp_path):
    metadata = deepness(resolution=100, tiles_overlap=40, det_conf=0.3, det_iou_thresh=0.8)
    path = write_foreign(tmp_path / "m.onnx", "objectness", metadata=metadata)
    card = load_model(path).card
    assert (card.classes, card.resolution_m, card.overlap_px) == (("car",), 1.0, 26)
    assert (card.threshold, card.suppression_iou) == (0.3, 0.8)
    assert_boxes(detect_layer(write_raster(tmp_path / "a.tif", scene()), path, tmp_path).bounds_px(), BOXES)


def test_deepness_standardisation_is_applied(tmp_path):
    metadata = deepness(standardization_mean=[0.3, 0.3, 0.3], standardization_std=[0.8, 0.8, 0.8])
    path = write_foreign(tmp_path / "m.onnx", "objectness", metadata=metadata)
    layer = detect_layer(write_raster(tmp_path / "a.tif", scene()), path, tmp_path)
    assert layer["score"] == pytest.approx([(240 / 255 - 0.3) / 0.8] * len(BOXES))


def test_reaching_an_end_to_end_cap_is_reported(tmp_path):
    path = write_foreign(tmp_path / "m.onnx", "end to end", metadata=ultralytics("end to end", 1))
    for step, expected in ((4, 256), (3, 300)):
        pixels, recorder = backdrop(64, 64), Recorder()
        pixels[::step, ::step] = 240
        assert (
            len(detect_layer(write_raster(tmp_path / "a.tif", pixels), path, tmp_path, recorder)) == expected
        )
        assert any("cap" in text for text in recorder.warnings) == (expected == 300)


def constant_model(path, output, metadata=None, side=64):
    g = Graph()
    return g.save(
        path,
        g.Add(g.Mul(g.ReduceMean("images", keepdims=0), 0.0), output),
        [1, 3, side, side],
        metadata or {},
    )


@pytest.mark.parametrize(
    ("output", "metadata"),
    [
        (np.zeros((1, 1000)), {}),
        (np.zeros((1, 2, 64, 64)), {}),
        (np.zeros((1, 17, 33)), {}),
        (np.zeros((1, 9, 84)), {"names": "{0: 'a', 1: 'b'}"}),
        (np.full((1, 6, 84), -4.0), {"names": "{0: 'a', 1: 'b'}"}),
        (np.full((1, 6, 84), 0.4), {"names": "{0: 'a', 1: 'b'}"}),
        (np.full((1, 300, 6), 0.4), {"names": "{0: 'a', 1: 'b'}"}),
    ],
    ids=["classifier", "segmenter", "odd shape", "wrong class count", "logits", "unit boxes", "transformer"],
)
def test_an_unknown_layout_is_refused(tmp_path, output, metadata):
    with pytest.raises(RSDetectorError, match="not a known layout"):
        load_model(constant_model(tmp_path / "m.onnx", output, metadata))


@pytest.mark.parametrize(
    ("metadata", "side", "message"),
    [
        ({"task": "pose"}, 64, "another task"),
        ({"model_type": '"Segmentor"'}, 64, "another task"),
        ({"names": "__import__('os').getcwd()"}, 64, "cannot be understood"),
        ({"names": "x" * 1_000_001}, 64, "limit of 1,000,000 bytes"),
        ({}, 50_000, "past the limits"),
    ],
)
def test_other_tasks_bad_metadata_and_huge_inputs_are_refused(tmp_path, metadata, side, message):
    with pytest.raises(RSDetectorError, match=message):
        load_model(constant_model(tmp_path / "m.onnx", np.zeros((1, 5, 84)), metadata, side))


def test_a_half_precision_input_is_fed(tmp_path):
    model = onnx.load(write_foreign(tmp_path / "m.onnx", metadata=ultralytics("raw", 1)))
    model.graph.input[0].name = "half"
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    model.graph.node.insert(0, onnx.helper.make_node("Cast", ["half"], ["images"], to=onnx.TensorProto.FLOAT))
    onnx.save(model, tmp_path / "m.onnx")
    raster = write_raster(tmp_path / "a.tif", scene())
    assert_boxes(detect_layer(raster, tmp_path / "m.onnx", tmp_path).bounds_px(), BOXES)
