"""The graph that is being rewritten, and the questions that the rules ask about it."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

Values = NDArray[np.float32]


def attributes(node: NodeProto) -> dict[str, Any]:
    """Those that the node states. Defaults are not filled in."""
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


class Source:
    """A graph, with its constants and its known shapes by the names of their values."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes, self.images = list(graph.node), graph.input[0].name
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        shapes = {
            value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self.shapes = {name: shape for name, shape in shapes.items() if shape and all(shape)}
        self._makers = {name: node for node in self.nodes for name in node.output}
        self._feeding_conv: set[str] = set()
        for node in reversed(self.nodes):
            if node.op_type == "Conv" or self._feeding_conv.intersection(node.output):
                self._feeding_conv.update(node.input)

    def chain(self, last: NodeProto, *kinds: str) -> list[NodeProto]:
        """Nodes of these kinds, each the first input of the next, that end with `last`; or none."""
        nodes, node = list[NodeProto](), last
        for kind in reversed(kinds):
            if node.op_type != kind:
                return []
            nodes.insert(0, node)
            node = self.maker(node.input[0])
        return nodes

    def maker(self, name: str) -> NodeProto:
        """The node that gives a value. It is empty for an input or a constant."""
        return self._makers.get(name) or NodeProto()

    def is_map(self, name: str) -> bool:
        """Whether a value is (1, channels, height, width), of a known size."""
        shape = self.shapes.get(name, [])
        return len(shape) == 4 and shape[0] == 1

    def is_plain_conv(self, node: NodeProto) -> bool:
        """Whether it is a 2-D convolution of a known size, with constant weights and no groups."""
        given = attributes(node)
        return (
            node.op_type == "Conv"
            and self.is_map(node.input[0])
            and all(name in self.constants for name in node.input[1:])
            and given.get("group", 1) == 1
            and given.get("auto_pad", b"NOTSET") == b"NOTSET"
        )

    def is_pointwise(self, node: NodeProto) -> bool:
        """Whether it is a plain convolution that treats each pixel on its own."""
        return (
            self.is_plain_conv(node)
            and self.kernel(node) == (1, 1)
            and self.shapes[node.input[0]][2:] == self.shapes[node.output[0]][2:]
        )

    def is_output_layer(self, conv: NodeProto) -> bool:
        """Whether no convolution comes after it."""
        return conv.output[0] not in self._feeding_conv

    def kernel(self, conv: NodeProto) -> tuple[int, ...]:
        """The height and width of its window."""
        return tuple(self.constants[conv.input[1]].shape[2:])

    def matrix(self, conv: NodeProto) -> tuple[Values, Values]:
        """The weights, with a row for each place and channel of the window, and the bias."""
        weights = self.constants[conv.input[1]]
        bias = self.constants[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weights), np.float32)
        return weights.transpose(2, 3, 1, 0).reshape(-1, len(weights)), bias
