"""Each kind of export gives the right box, class and score, or is refused. None is misread."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from backend.errors import RSDetectorError
from backend.inference.detector import Detector, open_detector
from backend.modelfile.card import Card
from backend.modelfile.layouts import Layout
from backend.modelfile.load import load_model

WIDTH, HEIGHT = 128, 96
CELLS = 16 * 12 + 8 * 6 + 4 * 3
CORNERS, CENTRED = [70, 40, 100, 60], [85, 50, 30, 20]
SHARES = [85 / WIDTH, 50 / HEIGHT, 30 / WIDTH, 20 / HEIGHT]
TWO, THREE = {0: "car", 1: "boat"}, {0: "car", 1: "boat", 2: "tent"}
PROTOTYPES = np.zeros((1, 32, 24, 32), np.float32)
WEIGHTS = np.linspace(-2, 2, 32).tolist()


def table(count, row, rest=None):
    """`row` among others that are zero or, as in a real network, faint boxes all over the tile."""
    rows = np.zeros((1, count, len(row)), np.float32)
    if rest is not None:
        rng = np.random.default_rng(0)
        rows[0, :, :4] = rng.uniform([0, 0, 8, 8], [WIDTH, HEIGHT, 30, 30], (count, 4))
        rows[0, :, 4:] = rest
    rows[0, 0] = row
    return rows


def columns(count, row, rest=None):
    return table(count, row, rest).transpose(0, 2, 1)


def as_corners(rows):
    centres, half = rows[..., :2], rows[..., 2:4] / 2
    return np.concatenate([centres - half, centres + half, rows[..., 4:]], axis=-1)


def lists(label=1, **others):
    boxes, scores = np.float32([CORNERS]), np.float32([0.9])
    return {"a": boxes, "b": scores, "c": np.array([label])} | others


def export(path, outputs, metadata, inputs=None):
    outputs = outputs if isinstance(outputs, dict) else {f"out{n}": o for n, o in enumerate(outputs)}
    inputs = inputs or {"images": (onnx.TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])}
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [n], value=numpy_helper.from_array(o)) for n, o in outputs.items()],
        "export",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def assert_finds(path, name):
    model = load_model(path)
    ((found, cap),) = open_detector(model).with_caps([np.zeros((HEIGHT, WIDTH, 3), np.uint8)], 0.25)
    assert found.bounds().tolist() == [pytest.approx(CORNERS, abs=1e-3)]
    assert (model.card.classes[found.classes[0]], found.scores[0], cap) == (name, pytest.approx(0.9), None)


READ = {
    "a list of class maps": ([columns(CELLS, [*CENTRED, 0, 0.9])], {"class_names": [TWO]}, "boat"),
    "names numbered from 1": ([columns(CELLS, [*CENTRED, 0, 0.9])], {"names": {1: "car", 2: "boat"}}, "boat"),
    "transposed raw": ([table(CELLS, [*CENTRED, 0, 0.9], 0.001)], {"names": TWO}, "boat"),
    "transposed raw, typed": (
        [table(CELLS, [*CENTRED, 0, 0.9])],
        {"det_type": "YOLO_Ultralytics"},
        "class 1",
    ),
    "transposed objectness": ([columns(3 * CELLS, [*CENTRED, 0.9, 1], [0.001, 0.99])], {}, "class 0"),
    "YOLOv6": ([table(CELLS, [*CENTRED, 1, 0, 0.9], [1, 0.001, 0.001])], {}, "class 1"),
    "YOLOv5, other strides": ([table(500, [*CENTRED, 0.9, 1], [0.001, 0.99])], {"names": ["car"]}, "car"),
    "segmentation": (
        [columns(CELLS, [*CENTRED, 0, 0.9, *WEIGHTS]), PROTOTYPES],
        {"task": "segment"},
        "class 1",
    ),
    "YOLOv5 segmentation": ([PROTOTYPES, table(3 * CELLS, [*CENTRED, 0.9, 0, 1, *WEIGHTS])], {}, "class 1"),
    "end-to-end segmentation": (
        [table(300, [*CORNERS, 0.9, 1, *WEIGHTS]), PROTOTYPES],
        {"names": TWO},
        "boat",
    ),
    "a short end-to-end list": ([table(50, [*CORNERS, 0.9, 0])], {"names": ["car"]}, "car"),
    "corners for every cell": (
        [as_corners(table(CELLS, [*CENTRED, 0.9, 1], [0.01, 0]))],
        {"names": TWO},
        "boat",
    ),
    "RT-DETR": ([table(300, [*SHARES, 0.1, 0.9])], {"names": TWO, "description": "rtdetr-l model"}, "boat"),
    "RT-DETR, unannounced": ([table(300, [*SHARES, 0.1, 0.2, 0.9])], {"names": THREE}, "tent"),
    "RT-DETR, class column": (
        [table(300, [*SHARES, 0.9, 2])],
        {"names": THREE, "head": "RTDETRDecoder"},
        "tent",
    ),
    "YOLOv7 end to end": ([np.float32([[0, *CORNERS, 1, 0.9]])], {}, "class 1"),
    "RetinaNet": (lists(), {"det_type": "retinanet", "class_names": TWO}, "boat"),
    "RetinaNet, with a background class": (lists(), {"class_names": {1: "car", 2: "boat"}}, "car"),
    "RetinaNet before NMS": (
        lists(a=np.float32([CORNERS, np.add(CORNERS, 1)]), b=np.float32([0.9, 0.8]), c=np.array([0, 0])),
        {},
        "class 0",
    ),
    "counted lists": (
        {
            "num_dets": np.int32([[1]]),
            "classes": np.float32([[1, 0]]),
            "boxes": np.float32([[CORNERS, [0, 0, 9, 9]]]),
            "scores": np.float32([[0.9, 0.5]]),
        },
        {"names": TWO},
        "boat",
    ),
}


@pytest.mark.parametrize("kind", READ)
def test_an_export_is_read(tmp_path, kind):
    outputs, metadata, name = READ[kind]
    assert_finds(export(tmp_path / "m.onnx", outputs, metadata), name)


@pytest.mark.parametrize(
    "inputs",
    [
        {"image": (onnx.TensorProto.FLOAT, [3, HEIGHT, WIDTH])},
        {
            "images": (onnx.TensorProto.FLOAT, ["n", 3, HEIGHT, WIDTH]),
            "orig_target_sizes": (onnx.TensorProto.INT64, ["n", 2]),
        },
    ],
    ids=["no batch axis", "a second input of sizes"],
)
def test_other_inputs_are_fed(tmp_path, inputs):
    assert_finds(export(tmp_path / "m.onnx", lists(), {}, inputs), "class 1")


def test_rows_go_to_their_own_tile_of_a_batch(tmp_path):
    inputs = {"images": (onnx.TensorProto.FLOAT, [3, 3, HEIGHT, WIDTH])}
    rows = np.float32([[2, *CORNERS, 0, 0.9], [0, *CORNERS, 0, 0.8], [2, 5, 5, 9, 9, 0, 0.7]])
    detector = open_detector(load_model(export(tmp_path / "m.onnx", [rows], {}, inputs)))
    assert list(map(len, detector(np.zeros((3, HEIGHT, WIDTH, 3), np.uint8), 0.25))) == [1, 0, 2]


def undecoded():
    rows = np.random.default_rng(0).uniform([-1, -1, -1, -1, 0, 0, 0], [2, 2, 4, 4, 0.1, 1, 1], (1, CELLS, 7))
    return rows.astype(np.float32)


UNKNOWN, AMBIGUOUS = "not a known layout", "more than one way"
REFUSED = {
    "YOLOX before decoding": ([undecoded()], {"names": TWO}, UNKNOWN),
    "raw with corners": ([as_corners(table(CELLS, [*CENTRED, 0.9], 0.01)).transpose(0, 2, 1)], {}, UNKNOWN),
    "a name too few": ([columns(CELLS, [*CENTRED, 0, 0, 0.9], 0.001)], {"names": TWO}, UNKNOWN),
    "end to end with centres": ([table(300, [*CENTRED, 0.9, 1])], {"names": THREE}, UNKNOWN),
    "end to end, columns swapped": ([table(300, [*CORNERS, 1, 0.9])], {"names": THREE}, UNKNOWN),
    "corners from 0 to 1": ([table(300, [0.1, 0.2, 0.3, 0.4, 0.9, 1])], {"names": THREE}, UNKNOWN),
    "lists from 0 to 1": (lists(a=np.float32([[0.1, 0.2, 0.3, 0.4]])), {}, UNKNOWN),
    "a class with no name": (lists(label=2), {"names": TWO}, UNKNOWN),
    "a classifier of seven classes": ([np.full((1, 7), 1 / 7, np.float32)], {}, UNKNOWN),
    "transposed raw or objectness": ([table(CELLS, [*CENTRED, 0.1, 0.9], 0.001)], {}, AMBIGUOUS),
    "a class or an angle": ([columns(CELLS, [*CENTRED, 0.9, 0.5], 0.5)], {}, AMBIGUOUS),
    "objectness or oriented": ([table(50, [*CENTRED, 0.9, 0, 0.95])], {"names": TWO}, AMBIGUOUS),
    "scores or classes": ([np.zeros((0, 4), np.float32), *np.zeros((2, 0), np.float32)], {}, AMBIGUOUS),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_an_unknown_or_ambiguous_export_is_refused(tmp_path, kind):
    outputs, metadata, message = REFUSED[kind]
    with pytest.raises(RSDetectorError, match=message):
        load_model(export(tmp_path / "m.onnx", outputs, metadata))


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ([*CENTRED, 0.9, 0], "not pairs of corners"),
        ([0.1, 0.2, 0.3, 0.4, 0.9, 0], "not in pixels"),
        ([*CORNERS, 1, 0.9], "other columns"),
    ],
)
def test_a_misreading_that_an_empty_trial_hid_stops_the_run(row, reason):
    card = Card(name="theirs", classes=["car", "boat"], tile_px=(WIDTH, HEIGHT))
    detector = Detector(card, lambda tiles, min_score: table(100, row), Layout.END_TO_END)
    with pytest.raises(RSDetectorError, match=reason):
        detector([np.zeros((HEIGHT, WIDTH, 3), np.uint8)], 0.25)


@pytest.mark.slow
def test_a_real_retinanet_gives_what_torchvision_gives(tmp_path):
    import torch
    from torchvision.models.detection import RetinaNet
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 8, 16, stride=16)
    backbone.out_channels = 8
    anchors = AnchorGenerator(((12,),), ((1.0,),))
    network = RetinaNet(backbone, 2, min_size=HEIGHT, max_size=WIDTH, anchor_generator=anchors).eval()
    torch.nn.init.normal_(network.head.classification_head.cls_logits.weight, std=1e5)
    tile = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    image = torch.tensor(tile).permute(2, 0, 1)[None] / 255
    torch.onnx.export(network, (image,), tmp_path / "m.onnx", dynamo=False, opset_version=17)
    with torch.no_grad():
        (expected,) = network(image)
    (found,) = open_detector(load_model(tmp_path / "m.onnx"))([tile], 0.05)
    assert len(found) == len(expected["boxes"]) > 5
    theirs = np.column_stack([expected["boxes"], expected["scores"], expected["labels"]])
    ours = np.column_stack([found.bounds(), found.scores, found.classes])
    assert np.abs(theirs[:, None] - ours).max(axis=-1).min(axis=1).max() < 0.01
