"""A model on an engine: tiles of pixels in, each tile's objects out."""

import platform
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from backend.devices import DeviceError, check_device
from backend.errors import RSDetectorError
from backend.geometry.nms import vote_on_boxes
from backend.geometry.objects import Objects
from backend.geometry.types import Ints, Pixels
from backend.inference.engines.base import Engine
from backend.inference.engines.fallback import FallbackEngine
from backend.inference.engines.int8 import Verdict, open_int8_engine
from backend.inference.engines.onnx_runtime import (
    GPU_PROVIDERS,
    OnnxEngine,
    installed_gpu_providers,
    open_gpu_engine,
    seconds_per_call,
)
from backend.inference.outlines import trace_masks
from backend.modelfile.card import Card
from backend.modelfile.layouts import Layout, Output, decode
from backend.modelfile.load import Model
from backend.modelfile.masks import WithMasks, table_of
from backend.modelfile.recognition import contradiction
from backend.threads import usable_cores

_FAST_CPU_FROM_TILES = 100
"""Starting OpenVINO, or converting a model to int8 for the first time, takes a second or two."""
_GPU_FROM_TILES = 300
"""Importing torch and starting a GPU take several seconds, in which a CPU does a hundred tiles or so."""
_MAX_CPU_LANES = 2
"""Tiles side by side use cores better than threads within one tile, but each lane's buffers take 50 MB."""
_MAX_INT8_LANES = 8
"""These take 20 MB each, and are the only way that int8 uses more cores."""
_MAX_GPU_LANES = 4
_MAX_READERS = 8
"""One thread decodes about 150 tiles a second, which a GPU outruns."""
_PROVIDERS = {"cuda": "CUDAExecutionProvider", "mps": "CoreMLExecutionProvider"}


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
        """Each tile's objects after non-maximum suppression, in `tile_px`."""
        return [objects for objects, _ in self.with_caps(tiles, min_score)]

    def with_caps(self, tiles: Sequence[Pixels], min_score: float) -> list[tuple[Objects, float | None]]:
        """Also each tile's lowest score, if a model that caps its objects ran out of rows there."""
        results = []
        for output in self.engine(np.stack(tiles), min_score):
            table = table_of(output)
            found, rows = self._decode(table, min_score)
            is_full = self.layout.has_class_column and 0 < len(found) == len(table)
            kept = (
                self._outline(found, rows, output) if isinstance(output, WithMasks) else self._suppress(found)
            )
            results.append((kept, float(found.scores.min()) if is_full else None))
        return results

    def _decode(self, output: Output, min_score: float) -> tuple[Objects, Ints]:
        if np.isnan(output).any():
            raise RSDetectorError(
                f"The model {self.card.name} gives values that are not numbers, so its weights are damaged. "
                "Get a fresh copy, or train it again."
            )
        if reason := contradiction(output, self.layout):
            raise RSDetectorError(
                f"The output of the model {self.card.name} is not in a known layout: {reason}. "
                "Export it with boxes as x1, y1, x2, y2 in pixels, then the score and the class."
            )
        found, rows = decode(output, self.layout, min_score)
        if not ((found.classes >= 0) & (found.classes < len(self.card.classes))).all():
            raise RSDetectorError(
                f"The model {self.card.name} reports a class that it does not name. Export it again."
            )
        return found, rows

    def _outline(self, found: Objects, rows: Ints, masks: WithMasks) -> Objects:
        """Only the boxes that survive non-maximum suppression are traced."""
        boxes = self._suppress(replace(found, extras={"row": rows}))
        rows = boxes.extras.get("row", rows[:0])
        return trace_masks(masks, replace(boxes, extras={}), rows, self.card.tile_px)

    def _suppress(self, found: Objects) -> Objects:
        card = self.card
        if card.kind.has_size:
            found = found[np.isfinite(found.xywha).all(axis=1) & (found.xywha[:, 2:4] > 0).all(axis=1)]
        if self.layout.is_end_to_end:
            return found
        kept = card.kind.suppress(found, card.suppression_iou, card.spacing_px)
        return vote_on_boxes(kept, found, card.suppression_iou) if card.box_voting else kept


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


def _require(device: str, module: str, title: str, extra: str) -> None:
    if find_spec(module) is None:
        raise RSDetectorError(
            f'--device {device} needs {title}. Install it with pip install ".[{extra}]" in the source '
            "folder, or leave out --device."
        )


def _on_cpu(model: Model, cores: int) -> Detector:
    lanes = min(cores, _MAX_CPU_LANES)
    return Detector(model.card, OnnxEngine(model, threads=cores - lanes + 1), model.layout, lanes)


def _require_our_network(model: Model, device: str) -> None:
    if model.card.architecture is None:
        raise RSDetectorError(
            f"--device {device} cannot run an instant model or someone else's, such as {model.path}. "
            "Leave out --device."
        )


def _in_int8(model: Model, cores: int, least: Verdict = Verdict.NO_FASTER) -> Detector:
    _require_our_network(model, "int8")
    engine = open_int8_engine(model, least)
    return Detector(model.card, engine, model.layout, min(cores, _MAX_INT8_LANES))


def _on_openvino(model: Model, cores: int) -> Detector:
    _require_our_network(model, "openvino")
    _require("openvino", "openvino", "OpenVINO", "openvino")
    from backend.inference.engines.open_vino import OpenVinoEngine

    lanes = min(cores, _MAX_CPU_LANES)
    engine = OpenVinoEngine(model, lanes, cores, bfloat16=_openvino_uses_bfloat16())
    return Detector(model.card, engine, model.layout, lanes)


def _feeding_gpu(model: Model, gpu: Engine, cores: int) -> Detector:
    engine = FallbackEngine(gpu, lambda: _on_cpu(model, cores).engine)
    return Detector(model.card, engine, model.layout, min(cores, _MAX_GPU_LANES), min(cores, _MAX_READERS))


def _on_named_gpu(model: Model, device: str, cores: int) -> Detector:
    """In torch where it can rebuild the network, and otherwise through a provider of onnxruntime."""
    provider, is_ours = _PROVIDERS[device], model.card.architecture is not None
    has_provider = provider in installed_gpu_providers()
    if is_ours and (find_spec("torch") or not has_provider):
        _require(device, "torch", "PyTorch", "train")
        from backend.inference.engines.pytorch import load_torch_engine

        return _feeding_gpu(model, load_torch_engine(model.path, model.card.architecture, device), cores)
    if not has_provider:
        raise RSDetectorError(
            f"{model.path} runs in onnxruntime, and the installed one has no {GPU_PROVIDERS[provider]}, so "
            "it runs on the CPU only. Install a build of onnxruntime for the GPU, or leave out --device."
        )
    try:
        engine = open_gpu_engine(model, provider, OnnxEngine(model, cores), needs_proof=False)
    except RSDetectorError as error:
        raise RSDetectorError(
            f"{model.path} cannot run with {GPU_PROVIDERS[provider]} here ({error}). Use --device cpu."
        ) from error
    return _feeding_gpu(model, engine, cores)


def _fastest_on_cpu(model: Model, tiles: int, cores: int) -> Detector:
    architecture = model.card.architecture
    if architecture is None or tiles < _FAST_CPU_FROM_TILES:
        return _on_cpu(model, cores)
    # int8 beats bfloat16 only on ConvNeXt, whose time goes on large products.
    if str(architecture.get("backbone")).startswith("convnext") or not _openvino_uses_bfloat16():
        with suppress(RSDetectorError):
            return _in_int8(model, cores, Verdict.FASTER)
    return _on_openvino(model, cores) if _openvino_uses_bfloat16() else _on_cpu(model, cores)


def _fastest(model: Model, tiles: int, cores: int) -> Detector:
    is_ours, is_long = model.card.architecture is not None, tiles >= _GPU_FROM_TILES
    if is_ours and is_long and (device := _working_gpu()) != "cpu":
        with suppress(DeviceError):
            return _on_named_gpu(model, device, cores)
    on_cpu = _fastest_on_cpu(model, tiles, cores)
    for provider in installed_gpu_providers() if is_long else ():
        reference = on_cpu.engine if isinstance(on_cpu.engine, OnnxEngine) else OnnxEngine(model, cores)
        with suppress(RSDetectorError):
            engine = open_gpu_engine(model, provider, reference, needs_proof=True)
            if seconds_per_call(engine, model) < seconds_per_call(on_cpu.engine, model) / on_cpu.lanes:
                return _feeding_gpu(model, engine, cores)
    return on_cpu


def open_detector(model: Model, device: str = "auto", tiles: int = 0, cores: int | None = None) -> Detector:
    """Start an engine for `model`.

    Args:
        model: From `load_model`.
        device: One of `backend.devices.DEVICES`. "cpu" is onnxruntime in float32. "auto" picks the fastest
            that works for the size of the job.
        tiles: How many tiles the job has. A short one is over before a faster engine has started.
        cores: How many to use. The default is all that this process may use.

    Raises:
        RSDetectorError: The device is unknown, lacks its library, or does not work with this model.
    """
    check_device(device)
    cores = cores or usable_cores()
    if device == "auto":
        return _fastest(model, tiles, cores)
    if device in _PROVIDERS:
        return _on_named_gpu(model, device, cores)
    return {"cpu": _on_cpu, "int8": _in_int8, "openvino": _on_openvino}[device](model, cores)
