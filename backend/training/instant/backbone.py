"""The bundled ConvNeXt (Liu et al. 2022) as ONNX nodes, built from its weights with no torch."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from backend.training.instant.graph import Graph

BUNDLED_BACKBONE = Path(__file__).parents[1] / "convnext_atto.safetensors"
"""The first three stages of ConvNeXt Atto's ImageNet weights, less their later blocks."""
CREDIT = "Backbone: convnext_atto.d2_in1k from timm (apache-2.0), trained on ImageNet."

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


@cache
def _weights() -> dict[str, NDArray[Any]]:
    return load_file(BUNDLED_BACKBONE)


def add_backbone(graph: Graph, images: str, bands: int) -> list[str]:
    """From images (1, bands, H, W) of 0 to 1 to the maps (1, C, h, w) at strides 4, 8 and 16."""
    weights, maps = _weights(), list[str]()
    x = _normalised(graph, _stem(graph, images, bands), "stem_1")
    x = graph.add("Transpose", x, perm=_TO_FIRST)
    for stage in ("stages_0", "stages_1", "stages_2"):
        if maps:
            x = graph.add("Transpose", _normalised(graph, x, f"{stage}.downsample.0"), perm=_TO_FIRST)
            x = graph.add("Conv", x, *_layer(f"{stage}.downsample.1"), strides=[2, 2])
        for block in sorted(name.removesuffix(".gamma") for name in weights if name.endswith(".gamma")):
            if block.startswith(stage):
                x = _block(graph, x, block)
        maps.append(x)
    return maps


def _layer(name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    return _weights()[f"{name}.weight"], _weights()[f"{name}.bias"]


def _stem(graph: Graph, images: str, bands: int) -> str:
    """The bands are dealt out to red, green and blue in turn, and ImageNet's normalisation is folded in."""
    turns = np.arange(max(bands, 3))
    mix = np.zeros((3, bands))
    mix[turns % 3, turns % bands] = 1
    mix /= mix.sum(axis=1, keepdims=True)
    weight, bias = _layer("stem_0")
    weight = weight / _DEVIATION[:, None, None]
    bias = bias - np.einsum("ocyx,c->o", weight, _MEAN)
    return graph.add("Conv", images, np.einsum("ocyx,cb->obyx", weight, mix), bias, strides=[4, 4])


def _normalised(graph: Graph, x: str, name: str) -> str:
    """Channels first in, channels last out."""
    return graph.add(
        "LayerNormalization", graph.add("Transpose", x, perm=_TO_LAST), *_layer(name), epsilon=1e-6
    )


def _linear(graph: Graph, x: str, name: str) -> str:
    weight, bias = _layer(name)
    return graph.add("Add", graph.add("MatMul", x, weight[:, :, 0, 0].T), bias)


def _block(graph: Graph, x: str, name: str) -> str:
    gain = _weights()[f"{name}.gamma"]
    y = graph.add("Conv", x, *_layer(f"{name}.conv_dw"), group=len(gain), pads=[3] * 4)
    y = _linear(graph, _normalised(graph, y, f"{name}.norm"), f"{name}.mlp.fc1")
    # GELU, in the form that onnxruntime recognises and fuses.
    gate = graph.add("Add", graph.add("Erf", graph.add("Div", y, math.sqrt(2))), 1.0)
    y = _linear(graph, graph.add("Mul", graph.add("Mul", y, gate), 0.5), f"{name}.mlp.fc2")
    return graph.add("Add", x, graph.add("Transpose", graph.add("Mul", y, gain), perm=_TO_FIRST))
