"""Building the new graph, and its integer products.

Weights get a scale for each output channel. Activations get theirs from their own range as each tile runs, so
there is nothing to calibrate, and a tile's result depends on that tile alone.
"""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from backend.inference.engines.int8_graph.source import Values

CONTRIB = "com.microsoft"
CHANNELS_LAST, CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
TILE = "int8/tile"
"""The new graph's input: uint8, (1, H, W, bands)."""

Input = str | NDArray[Any]
"""The name of a value, or a constant."""


def quantise_weights(weights: Values, keep_sums: bool = False) -> tuple[NDArray[np.int8], Values]:
    """A matrix (inputs, outputs) as integers, and a scale for each output.

    An x86 CPU without VNNI adds each two neighbouring products in 16 bits, and saturates. So no two such
    weights may sum to more than 128, since 255 x 128 is the most that fits.

    With `keep_sums`, each rounding error is carried to the next row. That suits inputs that are nearly equal,
    such as neighbouring pixels, whose errors then cancel.
    """
    pairs = weights[:-1:2] + weights[1::2]
    scales = np.abs(np.concatenate([weights, pairs])).max(axis=0) / np.float32(126 if keep_sums else 127)
    scales[scales < np.finfo(np.float32).tiny] = 1
    steps = weights / scales
    integers = np.diff(np.rint(steps.cumsum(axis=0)), axis=0, prepend=0) if keep_sums else np.rint(steps)
    return integers.astype(np.int8), scales


class Writer:
    """Collects the nodes and constants of a new graph. The names that it makes start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.channels_last: dict[str, str] = {}
        """For each map of the old graph that is computed as (1, H, W, channels), that value."""
        self._names = (f"{prefix}/{number}" for number in count())

    def name(self) -> str:
        """A new one."""
        return next(self._names)

    def add(self, kind: str, *inputs: Input, output: str = "", **attributes: Any) -> str:
        """Append a node with one output, and return that."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or self.name()
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def reshape(self, value: str, *shape: int) -> str:
        """The same values in another shape, which costs nothing."""
        return self.add("Reshape", value, np.array(shape, np.int64))

    def pixels(self, name: str) -> str:
        """A map of the old graph, with its channels last."""
        return self.channels_last.get(name) or self.add("Transpose", name, perm=CHANNELS_LAST)

    def define(self, name: str, pixels: str) -> None:
        """Let a channels-last value stand for a map of the old graph."""
        self.channels_last[name] = pixels
        self.add("Transpose", pixels, perm=CHANNELS_FIRST, output=name)

    def product(self, rows: str, weights: Values, bias: Values) -> str:
        """Floats (..., inputs) in and floats (..., outputs) out, multiplied as integers."""
        return self.add("DynamicQuantizeMatMul", rows, *quantise_weights(weights), "", bias, domain=CONTRIB)

    def byte_product(
        self, rows: str, scale: Input, zero: Input, weights: Values, bias: Values, keep_sums: bool = False
    ) -> str:
        """The same for `rows` that are uint8 already, and stand for (rows - zero) x scale."""
        matrix, scales = quantise_weights(weights, keep_sums)
        return self.add("MatMulIntegerToFloat", rows, matrix, scale, scales, zero, "", bias, domain=CONTRIB)

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, self.name()))
        return self.constants[-1].name
