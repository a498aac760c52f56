"""The CPU engine on OpenVINO, for networks that RS Detector trained. It is what runs them in bfloat16.

bfloat16 cannot hold a pixel coordinate, so the graph is cut after its last convolutions, and the part that
decodes boxes always runs in float32.
"""

import os
import sys
import threading
from typing import Any

import numpy as np

from backend.geometry.types import Pixels
from backend.modelfile.load import Model
from backend.modelfile.masks import Tiles
from backend.modelfile.session import cannot_run

# Importing OpenVINO's converter sends telemetry. The runtime sends none, and does without the converter.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import opset13, preprocess  # noqa: E402


def has_native_bfloat16() -> bool:
    """OpenVINO offers it only with the instructions for it, though it would emulate them on request."""
    if os.environ.get("ONEDNN_MAX_CPU_ISA"):
        return False  # Its kernels obey this limit, but its list of capabilities does not.
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def split_graph(graph: Any) -> tuple[Any, Any]:
    """The network up to its last convolutions, taking tiles as bytes, and the decoding of what those give."""
    last = []
    feeding: set[str] = set()
    for node in reversed(graph.get_ordered_ops()):
        is_convolution, is_feeding = node.get_type_name() == "Convolution", node.get_name() in feeding
        if is_convolution and not is_feeding:
            last.append(node.output(0))
        if is_convolution or is_feeding:
            feeding.update(value.get_node().get_name() for value in node.input_values())
    network = preprocess.PrePostProcessor(openvino.Model(last, graph.get_parameters()).clone())
    network.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    network.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    network.input().model().set_layout(openvino.Layout("NCHW"))

    maps = [opset13.parameter(output.get_partial_shape(), np.float32) for output in last]
    for output, parameter in zip(last, maps, strict=True):
        output.replace(parameter.output(0))
    return network.build(), openvino.Model(graph.get_results(), maps)


class OpenVinoEngine:
    """`lanes` calls run side by side, and share `threads`."""

    batch_size = 1

    def __init__(self, model: Model, lanes: int = 1, threads: int = 1, *, bfloat16: bool) -> None:
        precision, name = ("bf16", "bfloat16") if bfloat16 else ("f32", "float32")
        self.label = f"CPU (OpenVINO, {name})"
        self._model, self._local = model, threading.local()
        core = openvino.Core()
        settings = {"NUM_STREAMS": lanes, "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        try:
            parts = split_graph(core.read_model(model.path.read_bytes()))
            self._parts = [
                core.compile_model(part, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint})
                for part, hint in zip(parts, (precision, "f32"), strict=True)
            ]
        except RuntimeError as error:
            raise cannot_run(model.path, error) from error
        # The bindings deadlock if two threads are the first to pass them an array.
        self(np.zeros(tuple(self._parts[0].input().shape), np.uint8))

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        if not hasattr(self._local, "requests"):
            self._local.requests = [part.create_infer_request() for part in self._parts]
        network, decoding = self._local.requests
        try:
            maps = network.infer([tiles], share_outputs=True).to_tuple()
            return self._model.arrange(decoding.infer(list(maps), share_inputs=True).to_tuple(), 1)
        except RuntimeError as error:
            raise cannot_run(self._model.path, error) from error
