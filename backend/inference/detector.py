"""A model on an engine: tiles of pixels in, each tile's objects out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal

import numpy as np

from backend.boxes.objects import Objects, Pixels
from backend.boxes.suppress import suppress_boxes, suppress_points
from backend.errors import RSDetectorError
from backend.inference.engine import Engine
from backend.inference.onnx_engine import OnnxEngine
from backend.modelfile.card import Card
from backend.modelfile.layouts import Layout, Output, decode
from backend.modelfile.load import Model

Device = Literal["auto", "cpu", "cuda", "mps"]

_MAX_LANES = 4
"""Tiles side by side use cores better than threads within one tile, but each lane has its own buffers."""


@dataclass
class Detector:
    """`lanes` is how many calls the engine should be given at once."""

    card: Card
    engine: Engine
    layout: Layout = Layout.RAW
    lanes: int = 1
    capped_scores: list[float] = field(default_factory=list, init=False)
    """The lowest score of each tile in which an end-to-end model ran out of rows."""

    def __post_init__(self) -> None:
        if self.card.geometry == "oriented" and self.layout is Layout.RAW:
            self.layout = Layout.ORIENTED_RAW

    def __call__(self, tiles: Sequence[Pixels], min_score: float) -> list[Objects]:
        """Each tile's objects, suppressed, in `tile_px`."""
        return [self._objects(output, min_score) for output in self.engine(np.stack(tiles))]

    def _objects(self, output: Output, min_score: float) -> Objects:
        if np.isnan(output).any():
            raise RSDetectorError(
                f"The model {self.card.name} gives values that are not numbers, so its weights are damaged. "
                "Get a fresh copy, or train it again."
            )
        found = decode(output, self.layout, min_score)
        if self.layout.is_end_to_end and 0 < len(found) == len(output):
            self.capped_scores.append(float(found.scores.min()))
        if not ((found.classes >= 0) & (found.classes < len(self.card.classes))).all():
            raise RSDetectorError(
                f"The model {self.card.name} reports a class that it does not name. Export it again."
            )
        if self.card.point_spacing_px and self.card.geometry == "point":
            found.xywha[:, 2:] = 0
            return suppress_points(found, self.card.point_spacing_px)
        found = found[np.isfinite(found.xywha).all(axis=1) & (found.xywha[:, 2:4] > 0).all(axis=1)]
        return found if self.layout.is_end_to_end else suppress_boxes(found, self.card.suppression_iou)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


def open_detector(model: Model, device: str = "auto") -> Detector:
    """ "auto" and "cpu" run on onnxruntime and never import torch; "cuda" and "mps" run on torch."""
    if device in ("auto", "cpu"):
        cores = _usable_cores()
        lanes = min(cores, _MAX_LANES)
        return Detector(model.card, OnnxEngine(model, threads=cores - lanes + 1), model.layout, lanes)
    if model.card.architecture is None:
        raise RSDetectorError(
            f"{model.path} was not trained by RS Detector, so it runs on the CPU only. Leave out --device."
        )
    if find_spec("torch") is None:
        raise RSDetectorError(
            f'--device {device} needs PyTorch. Install it with pip install ".[train]" in the source folder, '
            "or leave out --device."
        )
    from backend.inference.torch_engine import load_torch_engine

    return Detector(model.card, load_torch_engine(model.path, model.card.architecture, device), model.layout)
