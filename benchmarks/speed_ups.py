"""What each speed-up costs in accuracy, on the buildings mosaic: python -m benchmarks.speed_ups

It saves the model of `python -m benchmarks.fine_tuning buildings` again in each form, and scores that.
"""

import json
from pathlib import Path

from backend.inference.detector import open_detector
from backend.modelfile.card import CARD_KEY, Card
from backend.modelfile.load import load_model
from backend.modelfile.weights import load_network, trace_graph, write_model
from backend.networks.architecture import Architecture
from backend.networks.network import Network
from benchmarks.engines import engine_speed
from benchmarks.fine_tuning import find_task
from benchmarks.harness import WORK, backend, describe_machine, measure

_COPY = WORK / "changed.onnx"


def _save(network: Network, card: Card, half: bool = False, **changes: object) -> Path:
    card = card.model_copy(update=changes)
    metadata = {CARD_KEY: card.model_dump_json()}
    write_model(_COPY, trace_graph(network, card.tile_px), network.weights(), metadata, half)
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
    for device in ("int8", "openvino"):
        _report(open_detector(model, device).engine.label, model.path, device)


if __name__ == "__main__":
    main()
