"""The int8 form of small graphs, against the same graphs in float32."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from backend.inference.engines import int8_graph
from backend.inference.engines.int8_graph import quantise, quantise_weights

HEIGHT, WIDTH = 18, 28


class Graph:
    """Starts with a layer on the pixels, whose output is "stem"."""

    def __init__(self, channels):
        self.nodes, self.constants, self._random = [], {}, np.random.default_rng(0)
        self.conv("images", "stem", (channels, 3, 3, 3), pads=[1] * 4)

    def add(self, kind, inputs, output, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))

    def conv(self, source, output, shape, bias=True, **attributes):
        given = {f"{output}.weight": self._random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))}
        given |= {f"{output}.bias": self._random.normal(0, 0.2, shape[0])} if bias else {}
        self.constants |= given
        self.add("Conv", [source, *given], output, **attributes)

    def compare(self):
        """The int8 graph, once its output is known to be near that of this one."""
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])],
            [helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)],
            [numpy_helper.from_array(np.float32(values), name) for name, values in self.constants.items()],
        )
        exact = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        rounded = quantise(exact.SerializeToString())
        tile = self._random.integers(0, 256, (1, HEIGHT, WIDTH, 3), np.uint8)
        found = run(rounded, tile)
        wanted = run(exact.SerializeToString(), tile.transpose(0, 3, 1, 2) / np.float32(255))
        assert found.shape == wanted.shape
        assert np.abs(found - wanted).max() < 0.1 * wanted.std()
        return onnx.load_from_string(rounded).graph


def run(model, values):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: values})[0]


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
def test_an_inner_convolution_becomes_a_product_and_the_outer_ones_stay(kernel, options):
    graph = Graph(128)
    graph.conv("stem", "inner", (128, 128, *kernel), **options)
    graph.conv("inner", "out", (4, 128, 1, 1))
    assert convolutions(graph.compare()) == ["stem", "out"]


@pytest.mark.parametrize(
    ("shape", "options"), [((32, 16, 3, 3), {"group": 2}), ((32, 32, 3, 3), {"auto_pad": "SAME_UPPER"})]
)
def test_a_convolution_of_another_kind_stays(shape, options):
    graph = Graph(32)
    graph.conv("stem", "inner", shape, **options)
    graph.conv("inner", "out", (4, 32, 1, 1))
    assert "inner" in convolutions(graph.compare())


@pytest.mark.parametrize("channels", [40, 64])
@pytest.mark.parametrize("also_read", [None, "normal", "wide", "active"])
def test_an_mlp_runs_in_chunks_unless_its_inner_values_are_needed(monkeypatch, channels, also_read):
    monkeypatch.setattr(int8_graph, "_CHUNK_VALUES", 4 * WIDTH * 160)  # Four rows do not divide the height.
    graph = Graph(channels)
    graph.constants |= {"gain": np.linspace(0.5, 1.5, channels), "two": 2}
    graph.add("Transpose", ["stem"], "last", perm=[0, 2, 3, 1])
    graph.add("LayerNormalization", ["last", "gain"], "normed")
    graph.add("Transpose", ["normed"], "normal", perm=[0, 3, 1, 2])
    graph.conv("normal", "wide", (160, channels, 1, 1))
    graph.add("Mul", ["wide", "two"], "steep")
    graph.add("Sigmoid", ["steep"], "gate")
    graph.add("Mul", ["wide", "gate"], "active")
    graph.conv("active", "narrow", (channels, 160, 1, 1))
    graph.add("ReduceMean", [also_read or "stem"], "mean", axes=[1])
    graph.add("Add", ["narrow", "mean"], "sum")
    graph.conv("sum", "out", (4, channels, 1, 1))
    rounded = graph.compare()
    assert "narrow" not in convolutions(rounded)
    assert any(node.op_type == "Scan" for node in rounded.node) == (also_read is None)


@pytest.mark.parametrize("depth", [64, 65])
def test_two_neighbouring_products_always_fit_in_16_bits(depth):
    weights = np.random.default_rng(0).uniform(-1, 1, (depth, 2000)).astype(np.float32)
    weights[:, :3] = 1, -1, 0
    integers, scales = quantise_weights(weights)
    pairs = integers[:-1:2].astype(int) + integers[1::2]
    assert np.abs(pairs).max() * 255 < 2**15
    assert (np.abs(integers * scales - weights) <= 0.501 * scales).all()
    assert np.delete(scales, 2).max() < 2.001 / 127
