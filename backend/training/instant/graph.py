"""Building an ONNX graph node by node, and running it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

_OPSET = 17
_IR_VERSION = 8


class Graph:
    """Collects nodes. A value is known by its name, and any other argument becomes a constant.

    Every node computes in float32. Inputs, outputs and constants may be float16, which halves their size.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Sequence[int | None], kind: int = TensorProto.FLOAT) -> str:
        """Declare an input, and return its value. None in `shape` is a free dimension."""
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return self.add("Cast", name, to=TensorProto.FLOAT) if kind == TensorProto.FLOAT16 else name

    def output(
        self, name: str, value: str, shape: Sequence[int] | None = None, kind: int = TensorProto.FLOAT
    ) -> None:
        """Declare `value` as an output."""
        self._nodes.append(helper.make_node("Cast", [value], [name], to=kind))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node, and return its value."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_top_indexes(self, values: str, count: str) -> str:
        """Add a node that gives the indexes of the `count` largest values."""
        output = f"TopK_{len(self._nodes)}"
        self._nodes.append(helper.make_node("TopK", [values, count], [f"{output}_values", output]))
        return output

    def _constant(self, value: ArrayLike) -> str:
        """Equal constants are stored once."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        name = self._constants[key].name
        return self.add("Cast", name, to=TensorProto.FLOAT) if array.dtype == np.float16 else name

    def model(self) -> onnx.ModelProto:
        """The finished model."""
        constants = list(self._constants.values())
        graph = helper.make_graph(self._nodes, "instant", self._inputs, self._outputs, constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
        )

    def session(self, keeps_buffers: bool = False) -> onnxruntime.InferenceSession:
        """A session that runs on whichever threads call it. It may keep its buffers for the next call."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern, options.enable_cpu_mem_arena = False, keeps_buffers
        return onnxruntime.InferenceSession(
            self.model().SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
