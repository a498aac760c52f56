"""A network as one ONNX file whose weights keep their torch names, and back. Nothing is unpickled."""

import copy
import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from backend.errors import RSDetectorError
from backend.files import replacing
from backend.networks.architecture import Architecture
from backend.networks.network import Network

OPSET = 17
IR_VERSION = 8
_INPUT, _OUTPUTS = "images", ("detections", "masks")


def trace_graph(network: Network, tile_px: tuple[int, int]) -> onnx.ModelProto:
    """The network's graph for one tile of this width and height, with its weights still left as inputs.

    Tracing is the slow part of saving, and does not depend on the weights' values, so a trainer does it once.
    """
    architecture = network.architecture
    example = torch.zeros(1, len(architecture.bands), tile_px[1], tile_px[0])
    buffer, shapes = io.BytesIO(), list[list[int]]()

    def decode(traced: Network, _: object, maps: list[Tensor]) -> list[Tensor]:
        outputs = traced.decode(maps)
        shapes[:] = [list(map(int, output.shape)) for output in outputs]
        return outputs

    decoding = copy.deepcopy(network).cpu().eval()
    decoding.register_forward_hook(decode)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            # The tracer warns that the tile size becomes a constant, as is meant, and that it is the older of
            # two exporters. The newer one takes six times as long, out of the user's time budget.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                decoding,
                (example,),
                buffer,  # type: ignore[arg-type]
                dynamo=False,
                export_params=False,
                keep_initializers_as_inputs=True,  # Or weights that happen to be equal would become one.
                do_constant_folding=False,  # Folding would merge batch norm into the convolutions.
                opset_version=OPSET,
                input_names=[_INPUT],
                output_names=_OUTPUTS[: 1 + (network.mask_head is not None)],
            )
    except (RuntimeError, AssertionError) as error:
        if architecture.backbone is None:
            raise
        raise RSDetectorError(
            f"The backbone {architecture.backbone} cannot be saved as ONNX for tiles of {tile_px[0]} px "
            f"({str(error).splitlines()[0]}). Choose a convolutional backbone."
        ) from error
    graph = onnx.load_from_string(buffer.getvalue())
    graph.ir_version = IR_VERSION
    for output, shape in zip(graph.graph.output, shapes, strict=True):
        output.CopyFrom(helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    for node in graph.graph.node:
        node.ClearField("doc_string")
    return graph


def write_model(
    path: Path,
    graph: onnx.ModelProto,
    weights: Mapping[str, Tensor],
    metadata: Mapping[str, str],
    half: bool = False,
) -> None:
    """Fill a traced graph with weights and write it. `half` stores the weight matrices as float16."""
    model = copy.deepcopy(graph)
    del model.graph.input[1:]
    widened, casts = {}, []
    for name, tensor in weights.items():
        values = tensor.detach().cpu().numpy()
        # Vectors are small, and batch norm's variances can lie outside the range of float16.
        if half and values.ndim > 1:
            values = values.astype(np.float16)
            widened[name] = f"{name}/float32"
            casts.append(helper.make_node("Cast", [name], [widened[name]], to=onnx.TensorProto.FLOAT))
        model.graph.initializer.append(numpy_helper.from_array(values, name))

    del model.graph.node[:]
    model.graph.node.extend([*casts, *graph.graph.node])
    for node in model.graph.node[len(casts) :]:
        node.input[:] = [widened.get(name, name) for name in node.input]
    helper.set_model_props(model, dict(metadata))
    with replacing(path) as staged:
        staged.write_bytes(model.SerializeToString())


def read_weights(path: Path) -> dict[str, Tensor]:
    """The weights of a model file, as float32, by their torch names."""
    model = onnx.load_from_string(path.read_bytes())
    return {
        tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).astype(np.float32))
        for tensor in model.graph.initializer
        if tensor.data_location != onnx.TensorProto.EXTERNAL
    }


def load_network(path: Path, architecture: Architecture) -> Network:
    """Rebuild the network of a model file, on the CPU. Never downloads."""
    network = Network(architecture)
    stored = read_weights(path)
    for name, tensor in network.weights().items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise RSDetectorError(
                f"{path} lacks the weights {name} of {architecture.name}. It may have been through an ONNX "
                "optimiser, which renames them. Use the file that training wrote."
            )
        tensor.copy_(stored[name])
    return network
