"""What each speed-up costs in accuracy, on the buildings mosaic: python -m benchmarks.speed_ups

It saves the model of `python -m benchmarks.fine_tuning buildings` again in each form, and scores that.
"""

import json

from backend.modelfile.card import CARD_KEY
from backend.modelfile.load import load_model
from backend.modelfile.weights import load_network, trace_graph, write_model
from backend.networks.architecture import Architecture
from benchmarks.fine_tuning import find_task
from benchmarks.harness import WORK, backend, describe_machine, measure


def main() -> None:
    if not (WORK / "buildings.onnx").exists():
        raise SystemExit("Run python -m benchmarks.fine_tuning buildings first.")
    model, task = load_model(WORK / "buildings.onnx"), find_task("buildings")
    network = load_network(model.path, Architecture.from_json(model.card.architecture, model.card.name))
    crop, usual = int(str(model.card.training["crop_px"])), model.card.tile_px[0]
    copy, record = WORK / "changed.onnx", WORK / "changed.json"
    overlap = model.card.default_overlap_px
    print(f"{describe_machine()}\n| Tile, px | Overlap, px | Weights | mAP50 | F1 |\n|---|---|---|---|---|")
    for side, overlap_px, half in (
        (usual, overlap, False),
        (crop, overlap, False),
        (1024, overlap, False),
        (usual, usual // 4, False),
        (usual, overlap, True),
    ):
        card = model.card.model_copy(update={"tile_px": (side, side), "overlap_px": overlap_px})
        metadata = {CARD_KEY: card.model_dump_json()}
        write_model(copy, trace_graph(network, card.tile_px), network.weights(), metadata, half)
        measure(backend("evaluate", "--model", copy, *task.score, "--json", record))
        figures, storage = json.loads(record.read_text()), "float16" if half else "float32"
        print(f"| {side} | {overlap_px} | {storage} | {figures['map50']:.3f} | {figures['f1']:.3f} |")


if __name__ == "__main__":
    main()
