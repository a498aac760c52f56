"""The OpenVINO engine. On a CPU without bfloat16, the same graphs run in float32."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from backend.errors import RSDetectorError
from backend.inference import detector
from backend.inference.detector import open_detector
from backend.inference.engines import open_vino
from backend.inference.engines.open_vino import OpenVinoEngine, openvino, split_graph
from backend.modelfile.load import load_model


@pytest.fixture(scope="module")
def model():
    return load_model("urban-trees")


@pytest.fixture(scope="module")
def tiles(model):
    width, height = model.card.tile_px
    blobs = np.random.default_rng(0).integers(0, 255, (6, 1, height // 16, width // 16, 3), dtype=np.uint8)
    return list(blobs.repeat(16, 2).repeat(16, 3))


def test_tiles_in_flight_together_each_get_what_onnxruntime_gives(model, tiles):
    engine, reference = OpenVinoEngine(model, 2, 2, bfloat16=False), open_detector(model, "cpu").engine
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(engine, tiles))
    for tile, output in zip(tiles, outputs, strict=True):
        np.testing.assert_allclose(output, reference(tile), atol=0.01)


def test_the_precision_that_this_cpu_gets_keeps_boxes_in_place(model, tiles):
    output, expected = (open_detector(model, device).engine(tiles[0])[0] for device in ("openvino", "cpu"))
    assert np.median(np.abs(output[:4] - expected[:4])) < 0.5
    assert np.abs(output[4:] - expected[4:]).mean() < 0.01


def test_no_pixel_coordinate_is_in_the_part_that_may_run_in_bfloat16(model):
    network, decoding = split_graph(openvino.Core().read_model(model.path.read_bytes()))
    assert {result.input_value(0).get_node().get_type_name() for result in network.get_results()} == {
        "Convolution"
    }
    kinds = {node.get_type_name() for node in decoding.get_ops()}
    assert "Softmax" in kinds and "Convolution" not in kinds


@pytest.mark.parametrize(
    ("native", "count", "backbone", "int8_is_faster", "expected"),
    [
        (True, 100, None, True, "OpenVINO"),
        (True, 100, "convnext_atto", True, "int8"),
        (True, 100, "convnext_atto", False, "OpenVINO"),
        (True, 99, None, True, "float32"),
        (False, 100, None, True, "int8"),
        (False, 100, None, False, "float32"),
    ],
)
def test_auto_takes_it_for_a_long_run_in_bfloat16_unless_int8_is_faster(
    monkeypatch, model, native, count, backbone, int8_is_faster, expected
):
    def in_int8(*_):
        if not int8_is_faster:
            raise RSDetectorError("It is no faster.")
        return "int8"

    monkeypatch.setattr(open_vino, "has_native_bfloat16", lambda: native)
    monkeypatch.setattr(detector, "_in_int8", in_int8)
    monkeypatch.setattr(detector, "_on_openvino", lambda *_: "OpenVINO")
    monkeypatch.setattr(detector, "_on_cpu", lambda *_: "float32")
    card = model.card.model_copy(update={"architecture": {"backbone": backbone}})
    assert open_detector(replace(model, card=card), "auto", count) == expected


def test_a_limit_on_the_instructions_rules_bfloat16_out(monkeypatch, model):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert "float32" in open_detector(model, "openvino").engine.label


def test_a_foreign_model_stays_on_onnxruntime(monkeypatch, squares_model):
    monkeypatch.setattr(open_vino, "has_native_bfloat16", lambda: True)
    assert "onnxruntime" in open_detector(load_model(squares_model), "auto", 10_000).engine.label


def test_without_the_package_auto_goes_on_and_a_request_says_what_to_install(monkeypatch, model):
    monkeypatch.setattr(detector, "find_spec", lambda name: None)
    assert "onnxruntime" in open_detector(model, "auto", 10_000).engine.label
    with pytest.raises(RSDetectorError, match=r"\[openvino\]"):
        open_detector(model, "openvino")


FIRST_USE = """
import sys, threading, numpy
from backend.inference.detector import open_detector
from backend.modelfile.load import load_model
detector, together = open_detector(load_model("urban-trees"), "openvino"), threading.Barrier(4)
tile = numpy.zeros((1, *detector.card.tile_px[::-1], 3), "uint8")
threads = [threading.Thread(target=lambda: (together.wait(), detector.engine(tile))) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print([name for name in sys.modules if "telemetry" in name or name == "torch"])
"""


def test_first_use_from_several_threads_ends_and_loads_no_telemetry():
    assert subprocess.check_output([sys.executable, "-c", FIRST_USE], text=True, timeout=120).strip() == "[]"
