"""The part of a ConvNeXt block that treats each pixel on its own: a norm, two products and a GELU."""

from onnx import NodeProto, TensorProto, helper

from backend.inference.engines.int8_graph.source import Source, attributes
from backend.inference.engines.int8_graph.writer import CHANNELS_FIRST, CONTRIB, Writer

_CHUNK_VALUES = 128_000
"""Of the hidden layer at a time, which then stays in a core's own cache."""


def _gelu_input(source: Source, name: str) -> str | None:
    """The x of a value that is GELU(x), as torch writes it: x (erf(x / sqrt 2) + 1) / 2."""
    if not (outer := source.chain(source.maker(name), "Mul", "Mul")):
        return None
    x, factor = outer[0].input
    inner = source.chain(source.maker(factor), "Div", "Erf", "Add")
    return str(x) if inner and inner[0].input[0] == x else None


def write_mlp(out: Writer, source: Source, narrow: NodeProto) -> str | None:
    """A few rows of pixels at a time: the whole hidden layer would be the largest buffer in the network."""
    if not source.is_pointwise(narrow) or not (hidden := _gelu_input(source, narrow.input[0])):
        return None
    if not (steps := source.chain(source.maker(hidden), "LayerNormalization", "Transpose", "Conv")):
        return None
    norm, transpose, widen = steps
    is_per_pixel = attributes(norm).get("axis", -1) == -1 and attributes(transpose)["perm"] == CHANNELS_FIRST
    if not is_per_pixel or not source.is_pointwise(widen):
        return None

    _, channels, height, width = source.shapes[hidden]
    most = max(1, _CHUNK_VALUES // (channels * width))
    rows = max(n for n in range(1, most + 1) if height % n == 0)
    body = Writer(out.name())
    chunk = body.name()
    normal = body.add("LayerNormalization", chunk, *norm.input[1:], **attributes(norm))
    active = body.add("Gelu", body.product(normal, *source.matrix(widen)), domain=CONTRIB)
    result = body.product(active, *source.matrix(narrow))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows * width, source.shapes[like][1]])]
        for name, like in ((chunk, widen.input[0]), (result, narrow.output[0]))
    )
    chunks = out.add(
        "Scan",
        out.reshape(norm.input[0], height // rows, rows * width, -1),
        num_scan_inputs=1,
        body=helper.make_graph(body.nodes, body.name(), inputs, outputs, body.constants),
    )
    return out.reshape(chunks, 1, height, width, -1)
