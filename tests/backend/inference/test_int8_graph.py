"""The int8 form of small graphs, against the same graphs in float32."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from backend.inference.engines.int8_graph import mlp
from backend.inference.engines.int8_graph.convert import quantise
from backend.inference.engines.int8_graph.writer import quantise_weights

HEIGHT, WIDTH = 18, 28


class Graph:
    """With `channels`, it starts with a layer on the pixels, whose output is "stem"."""

    def __init__(self, channels=0):
        self.nodes, self.constants, self.integers, self._random = [], {}, {}, np.random.default_rng(0)
        if channels:
            self.conv("images", "stem", (channels, 3, 3, 3), pads=[1] * 4)

    def add(self, kind, inputs, output, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))

    def conv(self, source, output, shape, bias=True, **attributes):
        given = {f"{output}.weight": self._random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))}
        given |= {f"{output}.bias": self._random.normal(0, 0.2, shape[0])} if bias else {}
        self.constants |= given
        self.add("Conv", [source, *given], output, **attributes)

    def compare(self, tolerance=0.1):
        """The int8 graph, once its output is known to be near that of this one."""
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])],
            [helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)],
            [numpy_helper.from_array(np.float32(values), name) for name, values in self.constants.items()]
            + [numpy_helper.from_array(np.int64(values), name) for name, values in self.integers.items()],
        )
        exact = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        rounded = quantise(exact.SerializeToString())
        tile = self._random.integers(0, 256, (1, HEIGHT, WIDTH, 3), np.uint8)
        found = run(rounded, tile)
        wanted = run(exact.SerializeToString(), tile.transpose(0, 3, 1, 2) / np.float32(255))
        assert found.shape == wanted.shape
        assert np.abs(found - wanted).max() < tolerance * wanted.std()
        return onnx.load_from_string(rounded).graph


def run(model, values):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: values})[0]


def kinds(graph):
    return [node.op_type for node in graph.node]


def convolutions(graph):
    return [node.output[0] for node in graph.node if node.op_type == "Conv"]


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((1, 1), {}),
        ((1, 1), {"strides": [2, 2], "bias": False}),
        ((2, 2), {"strides": [2, 2]}),
        ((3, 3), {"pads": [1] * 4}),
        ((3, 3), {"pads": [3] * 4, "dilations": [3, 3]}),
        ((3, 2), {"pads": [0, 1, 2, 0], "strides": [2, 3], "dilations": [1, 2]}),
    ],
)
def test_an_inner_convolution_runs_in_integers_and_the_outer_ones_in_float32(kernel, options):
    graph = Graph(256)
    graph.conv("stem", "inner", (32, 256, *kernel), **options)
    graph.conv("inner", "out", (4, 32, 1, 1))
    rounded = graph.compare()
    assert convolutions(rounded) == ["stem"] and kinds(rounded).count("Gemm") == 1


@pytest.mark.parametrize(
    ("shape", "options"), [((32, 16, 3, 3), {"group": 2}), ((32, 32, 3, 3), {"auto_pad": "SAME_UPPER"})]
)
def test_a_convolution_of_another_kind_stays(shape, options):
    graph = Graph(32)
    graph.conv("stem", "inner", shape, **options)
    graph.conv("inner", "out", (4, 32, 1, 1))
    assert "inner" in convolutions(graph.compare())


@pytest.mark.parametrize("curve", ["Erf", "Tanh"])
@pytest.mark.parametrize("also_read", ["stem", "normal", "wide", "active"])
def test_an_mlp_with_gelu_runs_in_chunks_and_its_inner_values_stay_readable(monkeypatch, curve, also_read):
    monkeypatch.setattr(mlp, "_CHUNK_VALUES", 4 * WIDTH * 160)  # Four rows do not divide the height.
    graph = Graph(40)
    graph.constants |= {"gain": np.linspace(0.5, 1.5, 40), "root": 2**0.5, "one": 1, "half": 0.5}
    graph.add("Transpose", ["stem"], "last", perm=[0, 2, 3, 1])
    graph.add("LayerNormalization", ["last", "gain"], "normed")
    graph.add("Transpose", ["normed"], "normal", perm=[0, 3, 1, 2])
    graph.conv("normal", "wide", (160, 40, 1, 1))
    graph.add("Div", ["wide", "root"], "flat")
    graph.add(curve, ["flat"], "curved")
    graph.add("Add", ["curved", "one"], "gate")
    graph.add("Mul", ["wide", "gate"], "double")
    graph.add("Mul", ["double", "half"], "active")
    graph.conv("active", "narrow", (40, 160, 1, 1))
    graph.add("ReduceMean", [also_read], "mean", axes=[1])
    graph.add("Add", ["narrow", "mean"], "sum")
    graph.conv("sum", "out", (4, 40, 1, 1))
    assert ("Scan" in kinds(graph.compare())) == (curve == "Erf")


@pytest.mark.parametrize(
    ("kernel", "options", "is_converted"),
    [
        ((3, 4), {"strides": [3, 4]}, True),
        ((4, 4), {"strides": [4, 4]}, False),  # It leaves out the last rows.
        ((3, 4), {"strides": [3, 2]}, False),
        ((3, 4), {"strides": [3, 4], "pads": [1, 1, 0, 0]}, False),
    ],
)
def test_a_stem_whose_windows_cut_up_the_tile_reads_its_bytes(kernel, options, is_converted):
    graph = Graph()
    graph.constants |= {"mean": np.reshape([0.2, 0.5, 0.7], (1, 3, 1, 1))}
    graph.constants |= {"gain": np.reshape([3, 4, 5], (1, 3, 1, 1))}
    graph.add("Sub", ["images", "mean"], "centred")
    graph.add("Mul", ["centred", "gain"], "normal")
    graph.conv("normal", "out", (8, 3, *kernel), **options)
    assert ("Cast" not in kinds(graph.compare())) == is_converted


@pytest.mark.parametrize("mode", ["CRD", "DCR"])
def test_a_pixel_shuffle_keeps_each_value_in_its_place(mode):
    graph = Graph(16)
    graph.conv("stem", "wide", (45, 16, 1, 1))
    graph.add("DepthToSpace", ["wide"], "out", blocksize=3, mode=mode)
    assert ("DepthToSpace" in kinds(graph.compare(1e-4))) == (mode == "DCR")


@pytest.mark.parametrize(
    ("mode", "factors", "is_converted"),
    [("nearest", (2, 3), True), ("nearest", (1.5, 2), False), ("linear", (2, 2), False)],
)
def test_nearest_upsampling_becomes_a_look_up(mode, factors, is_converted):
    graph = Graph(4)
    graph.constants["factors"], graph.integers["cells"] = (1, 1, *factors), (1, 4, -1)
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    graph.add("Resize", ["stem", "", "factors"], "large", mode=mode, **rounding)
    graph.add("Reshape", ["large", "cells"], "out")
    assert ("Resize" not in kinds(graph.compare(1e-4))) == is_converted


@pytest.mark.parametrize("axis", [3, 2])
def test_a_weighted_sum_along_the_last_axis_becomes_a_product(axis):
    graph = Graph(4)
    graph.constants["places"], graph.integers["axes"] = np.arange(WIDTH), [axis]
    graph.add("Mul", ["stem", "places"], "terms")
    graph.add("ReduceSum", ["terms", "axes"], "out", keepdims=0)
    assert ("ReduceSum" not in kinds(graph.compare(1e-4))) == (axis == 3)


@pytest.mark.parametrize("keep_sums", [False, True])
@pytest.mark.parametrize("depth", [64, 65])
def test_two_neighbouring_products_always_fit_in_16_bits(depth, keep_sums):
    weights = np.random.default_rng(0).uniform(-1, 1, (depth, 2000)).astype(np.float32)
    weights[:, :3] = 1, -1, 0
    integers, scales = quantise_weights(weights, keep_sums)
    pairs = integers[:-1:2].astype(int) + integers[1::2]
    assert np.abs(pairs).max() * 255 < 2**15
    errors = integers * scales - weights
    assert (np.abs(errors.cumsum(axis=0) if keep_sums else errors) <= 0.501 * scales).all()
    assert np.delete(scales, 2).max() < 2.001 / 126
