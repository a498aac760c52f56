"""SAM 2.1 tiny on onnxruntime: a window's pixels to features, and features and a prompt to masks.

scripts/make_sam_graphs.py makes the graphs. They hold no weights, and name the tensors of the weights file.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from backend.geometry.types import Floats, Ints, Pixels
from backend.modelfile.session import CPU_PROVIDER, session_options
from backend.threads import usable_cores

GRAPHS = Path(__file__).parent / "graphs"
EXCLUDE, INCLUDE, TOP_LEFT, BOTTOM_RIGHT = range(4)
"""The labels of a prompt's points."""
MASK_STRIDE_PX = 4
_CELL_PX = 16
_TRAINED_PX = 1024
"""A smaller window is placed as the corner of a picture of this size, so that distances keep their meaning.
Stretching its positions to fill the picture lowers the IoU."""

Array = NDArray[np.float32]


class Features(NamedTuple):
    """The encoder's maps (1, channels, rows, columns) of one window."""

    stride4: Array
    stride8: Array
    stride16: Array


class Masks(NamedTuple):
    """Four readings of one prompt. The first is for a clear prompt; the others are a part, and wholes."""

    logits: Array
    """(4, rows, columns), above 0 inside."""
    scores: Array
    """The IoU that SAM expects of each."""


def _open(graph: Path, weights: Path) -> onnxruntime.InferenceSession:
    """onnxruntime maps each tensor from its place in the weights file, so they are not held twice."""
    weights = weights.resolve()  # It refuses a link that leaves the folder, as the hub's own cache has.
    with weights.open("rb") as file:  # A safetensors file starts with the length of its index, in JSON.
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    model = onnx.load(graph, load_external_data=False)
    for tensor in model.graph.initializer:
        start, end = index[tensor.name]["data_offsets"]
        del tensor.external_data[:]
        for key, value in {
            "location": weights.name,
            "offset": data_start + start,
            "length": end - start,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
    options = session_options(usable_cores())
    options.enable_mem_pattern = False  # Planned buffers take 80 MB more, and are no faster.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(weights.parent)
    )
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=[CPU_PROVIDER])


class Sam:
    """Both methods may be called from several threads at once."""

    def __init__(self, weights: Path) -> None:
        self._encoder = _open(GRAPHS / "encoder.onnx", weights)
        self._decoder = _open(GRAPHS / "decoder.onnx", weights)

    def encode(self, pixels: Pixels) -> Features:
        """`pixels` is (height, width, 3), and both sides are multiples of 32."""
        return Features(*self._encoder.run(None, {"pixels": pixels}))

    def decode(self, features: Features, points_px: Floats, labels: Ints) -> Masks:
        """`points_px` (N, 2) are in the window's pixels, and each has one of the four labels."""
        rows, columns = features.stride16.shape[2:]
        cells_px = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5) * _CELL_PX
        prompt = {
            "cells": (cells_px / _TRAINED_PX).astype(np.float32),
            "points": (points_px / _TRAINED_PX).astype(np.float32),
            "labels": labels.astype(np.int64),
        }
        return Masks(*self._decoder.run(None, features._asdict() | prompt))
