"""From a float32 graph to one whose heavy layers are matrix products of 8-bit integers.

Each node is given to the rules for its kind, and is copied if none applies. A rule may compute a node from
values further back, so the nodes that nothing reads any more are dropped at the end.

The depthwise filters, shallow 1 x 1 layers, norms, activations and output layers stay in float32.
"""

from collections.abc import Callable, Iterable

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from backend.inference.engines.int8_graph import convolutions, decoding, layout, mlp
from backend.inference.engines.int8_graph.source import Source
from backend.inference.engines.int8_graph.writer import CHANNELS_FIRST, CHANNELS_LAST, CONTRIB, TILE, Writer

Rule = Callable[[Writer, Source, NodeProto], str | None]
"""Writes a node's output, or its channels-last form, and returns that. None if it does not apply."""

_RULES: dict[str, tuple[Rule, ...]] = {
    "Conv": (
        convolutions.write_stem,
        mlp.write_mlp,
        convolutions.write_pointwise,
        convolutions.write_windowed,
    ),
    "DepthToSpace": (convolutions.write_pixel_shuffle,),
    "ReduceSum": (decoding.write_expectation,),
    "Reshape": (layout.write_flattening,),
    "Resize": (layout.write_upsampling,),
}


def _write(out: Writer, source: Source, node: NodeProto) -> None:
    for rule in _RULES.get(node.op_type, ()):
        if value := rule(out, source, node):
            if value != node.output[0]:
                out.define(node.output[0], value)
            return
    out.nodes.append(node)


def _needed(nodes: list[NodeProto], outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that the outputs depend on, and the names that those read."""
    kept, names = [], set(outputs)
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.append(node)
            inner = (inner for field in node.attribute for inner in field.g.node)
            names.update(name for reader in (node, *inner) for name in reader.input)
    return kept[::-1], names


def quantise(folded: bytes) -> bytes:
    """The int8 form of a network whose constants and batch norms onnxruntime has folded.

    It gives the same outputs, but takes one tile as it is read: uint8, (1, H, W, bands).
    """
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(folded), data_prop=True)
    source, out = Source(model.graph), Writer("int8")
    planes = out.add("Cast", out.add("Transpose", TILE, perm=CHANNELS_FIRST), to=TensorProto.FLOAT)
    out.add("Mul", planes, np.array(1 / 255, np.float32), output=source.images)
    for node in source.nodes:
        _write(out, source, node)

    nodes, names = _needed(out.nodes, (value.name for value in model.graph.output))
    shape = [source.shapes[source.images][axis] for axis in CHANNELS_LAST]
    graph = helper.make_graph(
        nodes,
        model.graph.name,
        [helper.make_tensor_value_info(TILE, TensorProto.UINT8, shape)],
        model.graph.output,
        [tensor for tensor in (*model.graph.initializer, *out.constants) if tensor.name in names],
    )
    versions = {CONTRIB: 1} | {opset.domain: opset.version for opset in model.opset_import}
    opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
    return bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version).SerializeToString()
    )
