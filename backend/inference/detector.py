"""A model on an engine: tiles of pixels in, each tile's objects out."""

import os
import platform
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from backend.devices import check_device
from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.geometry.types import Pixels
from backend.inference.engines.base import Engine
from backend.inference.engines.onnx_runtime import OnnxEngine
from backend.modelfile.card import Card
from backend.modelfile.layouts import Layout, Output, decode
from backend.modelfile.load import Model

_OPENVINO_PAYS_FROM_TILES = 100
"""Importing it and compiling a model take about a second."""
_GPU_PAYS_FROM_TILES = 300
"""Importing torch and starting a GPU take several seconds, in which a CPU does a hundred tiles or so."""
_MAX_CPU_LANES = 2
"""Tiles side by side use cores better than threads within one tile, but each lane's buffers take 100 MB."""
_MAX_GPU_LANES = 4
_MAX_READERS = 8
"""One thread decodes about 150 tiles a second, which a GPU outruns."""


@dataclass
class Detector:
    """`lanes` is how many calls the engine is given at once, and `readers` how many threads feed them."""

    card: Card
    engine: Engine
    layout: Layout = Layout.RAW
    lanes: int = 1
    readers: int = 0

    def __post_init__(self) -> None:
        if self.card.kind.has_angle and self.layout is Layout.RAW:
            self.layout = Layout.ORIENTED_RAW

    def __call__(self, tiles: Sequence[Pixels], min_score: float) -> list[Objects]:
        """Each tile's objects, suppressed, in `tile_px`."""
        return [objects for objects, _ in self.with_caps(tiles, min_score)]

    def with_caps(self, tiles: Sequence[Pixels], min_score: float) -> list[tuple[Objects, float | None]]:
        """Also each tile's lowest score, if an end-to-end model ran out of rows there."""
        results = []
        for output in self.engine(np.stack(tiles), min_score):
            found = self._decode(output, min_score)
            is_full = self.layout.is_end_to_end and 0 < len(found) == len(output)
            results.append((self._suppress(found), float(found.scores.min()) if is_full else None))
        return results

    def _decode(self, output: Output, min_score: float) -> Objects:
        if np.isnan(output).any():
            raise RSDetectorError(
                f"The model {self.card.name} gives values that are not numbers, so its weights are damaged. "
                "Get a fresh copy, or train it again."
            )
        found = decode(output, self.layout, min_score)
        if not ((found.classes >= 0) & (found.classes < len(self.card.classes))).all():
            raise RSDetectorError(
                f"The model {self.card.name} reports a class that it does not name. Export it again."
            )
        return found

    def _suppress(self, found: Objects) -> Objects:
        card = self.card
        if card.kind.has_size:
            found = found[np.isfinite(found.xywha).all(axis=1) & (found.xywha[:, 2:4] > 0).all(axis=1)]
        if self.layout.is_end_to_end:
            return found
        return card.kind.suppress(found, card.suppression_iou, card.spacing_px)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


def _working_gpu() -> str:
    """The device's name, or "cpu". torch is imported only on a machine that shows signs of a GPU."""
    has_gpu = shutil.which("nvidia-smi") or (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not has_gpu or find_spec("torch") is None:
        return "cpu"
    from backend.networks.devices import choose_device

    return choose_device("auto").type


def _openvino_uses_bfloat16() -> bool:
    """In float32 it is no faster than onnxruntime."""
    if find_spec("openvino") is None:
        return False
    from backend.inference.engines.open_vino import has_native_bfloat16

    return has_native_bfloat16()


def _fastest_device(model: Model, tiles: int) -> str:
    if model.card.architecture is None:
        return "cpu"
    if tiles >= _GPU_PAYS_FROM_TILES and (device := _working_gpu()) != "cpu":
        return device
    return "openvino" if tiles >= _OPENVINO_PAYS_FROM_TILES and _openvino_uses_bfloat16() else "cpu"


def _require(device: str, model: Model, module: str, title: str, extra: str) -> None:
    if model.card.architecture is None:
        raise RSDetectorError(
            f"{model.path} was not trained by RS Detector, so it runs on the CPU only, with onnxruntime. "
            "Leave out --device."
        )
    if find_spec(module) is None:
        raise RSDetectorError(
            f'--device {device} needs {title}. Install it with pip install ".[{extra}]" in the source '
            "folder, or leave out --device."
        )


def open_detector(model: Model, device: str = "auto", tiles: int = 0, cores: int | None = None) -> Detector:
    """The device "cpu" is onnxruntime, in float32. Only CUDA and MPS import torch.

    "auto" takes another only where it works, and a run of this many `tiles` pays for starting it.
    """
    check_device(device)
    if device == "auto":
        device = _fastest_device(model, tiles)
    cores = cores or _usable_cores()
    lanes = min(cores, _MAX_CPU_LANES)
    if device == "cpu":
        return Detector(model.card, OnnxEngine(model, threads=cores - lanes + 1), model.layout, lanes)
    if device == "openvino":
        _require(device, model, "openvino", "OpenVINO", "openvino")
        from backend.inference.engines.open_vino import OpenVinoEngine

        on_cpu = OpenVinoEngine(model, lanes, cores, bfloat16=_openvino_uses_bfloat16())
        return Detector(model.card, on_cpu, model.layout, lanes)
    _require(device, model, "torch", "PyTorch", "train")
    from backend.inference.engines.pytorch import load_torch_engine

    engine = load_torch_engine(model.path, model.card.architecture, device)
    return Detector(model.card, engine, model.layout, min(cores, _MAX_GPU_LANES), min(cores, _MAX_READERS))
