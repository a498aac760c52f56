"""A copy of one of our models that Deepness and GeoDeep run."""

import json
from os import PathLike
from pathlib import Path

import onnx

from backend.errors import RSDetectorError
from backend.files import check_writable, replacing
from backend.geometry.kinds import BOX
from backend.modelfile.card import CARD_KEY, RGB
from backend.modelfile.load import load_model


def export_deepness(name_or_path: str | PathLike[str], out: Path, overwrite: bool = False) -> None:
    """Write a copy of one of our models to `out`, for Deepness and GeoDeep.

    Our graph already has the raw layout that they read, so the copy differs in its metadata alone.

    Raises:
        RSDetectorError: They cannot run such a model, or `out` exists and `overwrite` is not set.
    """
    model = load_model(name_or_path)
    card = model.card
    graph = onnx.load_model_from_string(model.path.read_bytes())
    if not any(entry.key == CARD_KEY for entry in graph.metadata_props):
        raise RSDetectorError(f"{model.path} was not trained by RS Detector. Export it with its own tools.")
    if card.kind is not BOX or card.bands != RGB or card.tile_px[0] != card.tile_px[1]:
        raise RSDetectorError(
            f"{card.name} finds {card.kind.plural} in {', '.join(card.bands)}, but this format "
            "holds only horizontal boxes in square red, green, blue tiles. "
            "Train with --geometry box on those bands."
        )
    check_writable(out)
    if out.exists() and not overwrite:
        raise RSDetectorError(
            f"{out} already exists. Add --overwrite to replace it, or choose another --out."
        )
    side = card.tile_px[0]
    settings = {
        "model_type": "Detector",
        "det_type": "YOLO_v9",
        "class_names": dict(enumerate(card.classes)),
        "det_conf": card.threshold,
        "det_iou_thresh": card.suppression_iou,
        "tile_size": side,
        "tiles_size": side,
        "tiles_overlap": round(100 * card.default_overlap_px / side),
    }
    if card.resolution_m:
        settings["resolution"] = round(card.resolution_m * 100, 6)
    metadata = {key: json.dumps(value) for key, value in settings.items()}
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json(), **metadata})
    with replacing(out) as staged:
        staged.write_bytes(graph.SerializeToString())
