"""Rewriting a network so that its heavy convolutions are matrix products of 8-bit integers.

Weights get a scale for each output channel. Activations get theirs from their own range as each tile runs, so
there is nothing to calibrate, and a tile's result depends on that tile alone. All else stays in float32: the
layers that see pixels, the depthwise filters, the norms, the activations and the output layers.

The products work on channels-last maps. onnxruntime cancels the transposes between neighbours.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

_CONTRIB = "com.microsoft"
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_ELEMENTWISE = {"Add", "Div", "Erf", "Gelu", "Mul", "Relu", "Sigmoid", "Tanh"}
_MIN_DEPTH = 64
"""A product that sums fewer terms is no faster in integers."""
_MIN_LONE_DEPTH = 128
"""The same for a convolution outside an MLP, which must also make up for its transposes."""
_CHUNK_VALUES = 128_000
"""Of an MLP's hidden layer at a time, which then stays in a core's own cache."""

Values = NDArray[np.float32]


def quantise_weights(weights: Values) -> tuple[NDArray[np.int8], Values]:
    """A matrix (inputs, outputs) as integers, and a scale for each output.

    An x86 CPU without VNNI adds each two neighbouring products in 16 bits, and saturates. So no two such
    weights may sum to more than 128, since 255 x 128 is the most that fits.
    """
    pairs = weights[:-1:2] + weights[1::2]
    scales = np.abs(np.concatenate([weights, pairs])).max(axis=0) / np.float32(127)
    scales[scales < np.finfo(np.float32).tiny] = 1
    return np.rint(weights / scales).astype(np.int8), scales


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


class _Mlp(NamedTuple):
    """The part of a ConvNeXt block that treats each pixel on its own."""

    norm: NodeProto
    transpose: NodeProto
    widen: NodeProto
    activation: list[NodeProto]
    narrow: NodeProto


class _Source:
    """A graph, with its constants, shapes and readers by the names of their values."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.shapes = {
            value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self._readers: dict[str, list[NodeProto]] = {}
        self._feeding_conv: set[str] = set()
        for node in reversed(self.nodes):
            for name in node.input:
                self._readers.setdefault(name, []).append(node)
            if node.op_type == "Conv" or self._feeding_conv.intersection(node.output):
                self._feeding_conv.update(node.input)

    def is_inner_conv(self, node: NodeProto) -> bool:
        """Whether it is a plain 2-D convolution of a known size, and not an output layer."""
        if node.op_type != "Conv" or node.output[0] not in self._feeding_conv:
            return False
        shape, given = self.shapes.get(node.input[0], []), _attributes(node)
        return (
            len(shape) == 4
            and all(shape)
            and all(name in self.constants for name in node.input[1:])
            and given.get("group", 1) == 1
            and given.get("auto_pad", b"NOTSET") == b"NOTSET"
        )

    def is_pointwise(self, conv: NodeProto) -> bool:
        is_one_pixel = self.constants[conv.input[1]].shape[2:] == (1, 1)
        return is_one_pixel and self.shapes[conv.input[0]][2:] == self.shapes[conv.output[0]][2:]

    def is_heavy(self, conv: NodeProto) -> bool:
        """A layer on an image's few bands is not, however large its window."""
        one_filter = self.constants[conv.input[1]][0]
        return bool(one_filter.size >= _MIN_LONE_DEPTH and len(one_filter) >= 16)

    def matrix(self, conv: NodeProto) -> tuple[Values, Values]:
        """The weights, with a row for each place and channel of the window, and the bias."""
        weights = self.constants[conv.input[1]]
        bias = self.constants[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weights), np.float32)
        return weights.transpose(2, 3, 1, 0).reshape(-1, len(weights)), bias

    def mlp_from(self, norm: NodeProto) -> _Mlp | None:
        """The MLP that starts with this node, if there is one and nothing else reads its inner values."""
        if norm.op_type != "LayerNormalization" or _attributes(norm).get("axis", -1) != -1:
            return None
        transpose, *others = self._readers.get(norm.output[0]) or [norm]
        if others or _attributes(transpose).get("perm") != _CHANNELS_FIRST:
            return None
        widen, *others = self._readers.get(transpose.output[0]) or [transpose]
        if others or not self.is_inner_conv(widen) or not self.is_pointwise(widen):
            return None
        hidden, activation, ends = {widen.output[0]}, [], []
        for node in (node for node in self.nodes if hidden.intersection(node.input)):
            if node.op_type in _ELEMENTWISE and all(
                name in hidden or (name in self.constants and not self.constants[name].ndim)
                for name in node.input
            ):
                activation.append(node)
                hidden.update(node.output)
            else:
                ends.append(node)
        if len(ends) != 1 or not self.is_inner_conv(ends[0]) or not self.is_pointwise(ends[0]):
            return None
        return _Mlp(norm, transpose, widen, activation, ends[0])


class _Writer:
    """Collects the nodes and constants of a new graph. The names that it makes start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"{prefix}/{number}" for number in count())

    def name(self) -> str:
        return next(self._names)

    def add(self, kind: str, *inputs: str | NDArray[Any], output: str = "", **attributes: Any) -> str:
        """Append a node with one output, and return that. An array becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or self.name()
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def reshape(self, value: str, *shape: int) -> str:
        return self.add("Reshape", value, np.array(shape, np.int64))

    def product(self, rows: str, weights: Values, bias: Values) -> str:
        if len(weights) < _MIN_DEPTH:
            return self.add("Gemm", rows, weights, bias)
        return self.add("DynamicQuantizeMatMul", rows, *quantise_weights(weights), "", bias, domain=_CONTRIB)

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, self.name()))
        return self.constants[-1].name


def _windows(conv: NodeProto, size: Sequence[int], kernel: Sequence[int]) -> NDArray[np.int32]:
    """The numbers of the pixels in each window, (height, width, *kernel). Padding is one past the last."""
    given = _attributes(conv)
    (down, across), (gap_y, gap_x) = given.get("strides", (1, 1)), given.get("dilations", (1, 1))
    numbers = np.arange(size[0] * size[1], dtype=np.int32).reshape(size)
    padded = np.pad(numbers, np.reshape(given.get("pads", [0] * 4), (2, 2)).T, constant_values=numbers.size)
    reach = ((kernel[0] - 1) * gap_y + 1, (kernel[1] - 1) * gap_x + 1)
    return sliding_window_view(padded, reach)[::down, ::across, ::gap_y, ::gap_x]


def _write_conv(out: _Writer, source: _Source, conv: NodeProto) -> None:
    """onnxruntime's own integer convolutions are slow, or need a calibrated range for their output."""
    weights, bias = source.matrix(conv)
    pixels = out.add("Transpose", conv.input[0], perm=_CHANNELS_LAST)
    if source.is_pointwise(conv):
        result = out.product(pixels, weights, bias)
    else:
        _, channels, *size = source.shapes[conv.input[0]]
        windows = _windows(conv, size, source.constants[conv.input[1]].shape[2:])
        integers, scale, zero = out.name(), out.name(), out.name()
        out.nodes.append(helper.make_node("DynamicQuantizeLinear", [pixels], [integers, scale, zero]))
        padded = out.add("Pad", out.reshape(integers, -1, channels), np.array([0, 0, 1, 0], np.int64), zero)
        rows = out.reshape(out.add("Gather", padded, windows.ravel()), 1, *windows.shape[:2], -1)
        matrix, scales = quantise_weights(weights)
        result = out.add("MatMulIntegerToFloat", rows, matrix, scale, scales, zero, "", bias, domain=_CONTRIB)
    out.add("Transpose", result, perm=_CHANNELS_FIRST, output=conv.output[0])


def _write_mlp(out: _Writer, source: _Source, mlp: _Mlp) -> None:
    """A few rows of pixels at a time: the whole hidden layer would be the largest buffer in the network."""
    _, hidden, height, width = source.shapes[mlp.widen.output[0]]
    most = max(1, _CHUNK_VALUES // (hidden * width))
    rows = max(n for n in range(1, most + 1) if height % n == 0)
    body = _Writer(out.name())
    chunk = body.name()
    normal = body.add("LayerNormalization", chunk, *mlp.norm.input[1:], **_attributes(mlp.norm))
    body.add("Identity", body.product(normal, *source.matrix(mlp.widen)), output=mlp.widen.output[0])
    body.nodes += mlp.activation
    result = body.product(mlp.narrow.input[0], *source.matrix(mlp.narrow))
    inputs, outputs = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows * width, channels])]
        for name, channels in (
            (chunk, source.shapes[mlp.widen.input[0]][1]),
            (result, source.shapes[mlp.narrow.output[0]][1]),
        )
    ]
    chunks = out.add(
        "Scan",
        out.reshape(mlp.norm.input[0], height // rows, rows * width, -1),
        num_scan_inputs=1,
        body=helper.make_graph(body.nodes, body.name(), inputs, outputs, body.constants),
    )
    pixels = out.reshape(chunks, 1, height, width, -1)
    out.add("Transpose", pixels, perm=_CHANNELS_FIRST, output=mlp.narrow.output[0])


def quantise(folded: bytes) -> bytes:
    """The int8 form of a network whose constants and batch norms onnxruntime has folded.

    It gives the same outputs, but takes one tile as it is read: uint8, (1, H, W, bands).
    """
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(folded), data_prop=True)
    source, out = _Source(model.graph), _Writer("int8")
    images, tile = model.graph.input[0].name, out.name()
    planes = out.add("Cast", out.add("Transpose", tile, perm=_CHANNELS_FIRST), to=TensorProto.FLOAT)
    out.add("Mul", planes, np.array(1 / 255, np.float32), output=images)

    written: set[str] = set()
    for node in source.nodes:
        if node.output[0] in written:
            continue
        if mlp := source.mlp_from(node):
            _write_mlp(out, source, mlp)
            written.update(part.output[0] for part in (mlp.transpose, mlp.widen, *mlp.activation, mlp.narrow))
        elif source.is_inner_conv(node) and source.is_heavy(node):
            _write_conv(out, source, node)
        else:
            out.nodes.append(node)

    bodies = (field.g.node for node in out.nodes for field in node.attribute)
    used = {name for nodes in (out.nodes, *bodies) for node in nodes for name in node.input}
    shape = [source.shapes[images][axis] for axis in _CHANNELS_LAST]
    graph = helper.make_graph(
        out.nodes,
        model.graph.name,
        [helper.make_tensor_value_info(tile, TensorProto.UINT8, shape)],
        model.graph.output,
        [tensor for tensor in (*model.graph.initializer, *out.constants) if tensor.name in used],
    )
    versions = {_CONTRIB: 1} | {opset.domain: opset.version for opset in model.opset_import}
    opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
    return bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version).SerializeToString()
    )
