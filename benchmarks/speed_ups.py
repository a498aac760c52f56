"""What each speed-up costs in accuracy, on the buildings mosaic: python -m benchmarks.speed_ups

It saves the model of `python -m benchmarks.fine_tuning buildings` again in each form, and scores that.
"""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from backend.geo.surface import open_surface
from backend.inference.detector import open_detector
from backend.inference.pipeline import view_for
from backend.modelfile.card import CARD_KEY, Card
from backend.modelfile.load import load_model
from backend.modelfile.weights import load_network, trace_graph, write_model
from backend.networks.architecture import Architecture
from backend.networks.network import Network
from benchmarks.engines import engine_speed
from benchmarks.fine_tuning import find_task
from benchmarks.harness import WORK, backend, data_folder, describe_machine, measure

_COPY = WORK / "changed.onnx"


def _save(network: Network, card: Card, half: bool = False, **changes: object) -> Path:
    card = card.model_copy(update=changes)
    metadata = {CARD_KEY: card.model_dump_json()}
    write_model(_COPY, trace_graph(network, card.tile_px), network.weights(), metadata, half)
    return _COPY


class _Calibration(CalibrationDataReader):
    def __init__(self, images: Iterable[NDArray[np.float32]]) -> None:
        self._feeds = ({"images": image} for image in images)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


def _quantised(path: Path, card: Card) -> Path:
    """Depthwise filters stay in float32, where they are quicker. It calibrates on the middle of the town."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(_COPY)
    onnxruntime.InferenceSession(path, options)
    depthwise = [
        node.name
        for node in onnx.load(_COPY).graph.node
        if any(field.name == "group" and field.i > 1 for field in node.attribute)
    ]
    view, (width, height) = view_for(open_surface(data_folder() / "buildings" / "tiles"), card), card.tile_px
    tile = view.read((view.width - width) // 2, (view.height - height) // 2, width, height).pixels
    logging.disable(logging.WARNING)  # It asks for the folding that was done above.
    quantize_static(
        _COPY,
        _COPY,
        _Calibration([tile.transpose(2, 0, 1)[None].astype(np.float32) / np.float32(255)]),
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
        op_types_to_quantize=["Conv"],
        nodes_to_exclude=depthwise,
    )
    return _COPY


def _report(title: str, path: Path, device: str = "cpu", is_timed: bool = True) -> None:
    record, labels = WORK / "changed.json", find_task("buildings").score
    measure(backend("evaluate", "--model", path, *labels, "--device", device, "--json", record))
    figures = json.loads(record.read_text())
    speed = f"{engine_speed(open_detector(load_model(path), device)):.1f}" if is_timed else ""
    print(f"| {title} | {figures['map50']:.3f} | {figures['f1']:.3f} | {speed} |", flush=True)


def main() -> None:
    if not (WORK / "buildings.onnx").exists():
        raise SystemExit("Run python -m benchmarks.fine_tuning buildings first.")
    model = load_model(WORK / "buildings.onnx")
    card, crop = model.card, int(str(model.card.training["crop_px"]))
    network = load_network(model.path, Architecture.from_json(card.architecture, card.name))
    print(f"{describe_machine()}\n| Change | mAP50 | F1 | Engine, megapixels a second |\n|---|---|---|---|")
    _report(f"None: tiles of {card.tile_px[0]} px that overlap by {card.default_overlap_px}", model.path)
    for side in (crop, 1024):
        _report(f"Tiles of {side} px", _save(network, card, tile_px=(side, side)))
    overlap = card.tile_px[0] // 4
    _report(f"An overlap of {overlap} px", _save(network, card, overlap_px=overlap), is_timed=False)
    _report("Weights stored as float16", _save(network, card, half=True), is_timed=False)
    _report(open_detector(model, "openvino").engine.label, model.path, "openvino")
    _report("int8", _quantised(model.path, card))


if __name__ == "__main__":
    main()
