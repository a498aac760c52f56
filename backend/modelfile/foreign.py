"""A card for someone else's model, from Ultralytics' or Deepness's metadata and one trial run."""

import ast
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from backend.errors import RSDetectorError
from backend.geometry.types import PAD_VALUE
from backend.modelfile.card import MAX_CARD_BYTES, MAX_TILE_PX, MIN_TILE_PX, RGB, Card, build_card
from backend.modelfile.layouts import Hints, Layout, Output, recognise
from backend.modelfile.session import INPUT_TYPES, cannot_run

Standardisation = tuple[tuple[float, ...], tuple[float, ...]]
"""A mean to subtract and a deviation to divide by, for each band, after scaling to 0..1."""

_USUAL_TILE_PX = 640
_MAX_BANDS = 64
_MAX_BATCH = 64
_UNNAMED_CLASSES = 1000
_ROLES = {1: ("grey",), 3: RGB, 4: (*RGB, "nir")}
_REMEDY = "Export a YOLO detection or oriented-box model to ONNX, with its class names."


def describe_foreign(
    path: Path, session: onnxruntime.InferenceSession, metadata: dict[str, str]
) -> tuple[Card, Layout, Standardisation | None]:
    if sum(map(len, metadata.values())) > MAX_CARD_BYTES:
        raise RSDetectorError(
            f"The metadata of {path} is over the limit of {MAX_CARD_BYTES:,} bytes. Export it with less."
        )
    try:
        return _describe(path, session, {key: _parse(text) for key, text in metadata.items()})
    except (TypeError, ValueError, KeyError, IndexError, OverflowError) as error:
        raise RSDetectorError(f"The metadata of {path} cannot be understood ({error}). {_REMEDY}") from error


def _parse(text: str) -> Any:
    """Deepness writes JSON, and Ultralytics writes Python literals and bare words."""
    for parser in (json.loads, ast.literal_eval):
        try:
            return parser(text)
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            continue
    return text


def _describe(
    path: Path, session: onnxruntime.InferenceSession, meta: dict[str, Any]
) -> tuple[Card, Layout, Standardisation | None]:
    task = str(meta.get("task") or meta.get("model_type") or "detect").lower()
    detector_type = str(meta.get("det_type", "")).lower()
    if task not in ("detect", "detector", "obb") or "segment" in detector_type:
        raise RSDetectorError(f"{path} is a model for another task ({detector_type or task}). {_REMEDY}")
    batch, bands, height, width = _input_shape(path, session, meta)
    names = _class_names(meta.get("names") or meta.get("class_names"))
    oriented = task == "obb" or "obb" in detector_type
    options = meta.get("args")
    hints = Hints(
        (width, height),
        len(names) or None,
        oriented if oriented or "task" in meta or detector_type else None,
        bool(meta.get("end2end") or (isinstance(options, dict) and options.get("nms"))),
    )
    outputs = _trial_run(path, session, (batch, bands, height, width))
    # A second output of masks makes the first one's last columns mask weights, not classes.
    has_masks = any(np.ndim(output) == 4 for output in outputs[1:2]) and len(outputs) == 2
    recognised = None if has_masks or np.ndim(outputs[0]) != 3 else recognise(outputs[0][0], hints)
    if recognised is None:
        shapes = " and ".join(str(list(np.shape(output))) for output in outputs)
        named = f" for {len(names)} classes" if names else ""
        raise RSDetectorError(f"The output of {path}, {shapes}{named}, is not a known YOLO layout. {_REMEDY}")
    layout, class_count = recognised

    fields: dict[str, Any] = {
        "name": path.stem,
        "description": str(meta.get("description", "")),
        "classes": names or [f"class {n}" for n in range(class_count or _UNNAMED_CLASSES)],
        "geometry": "oriented" if layout.is_oriented else "box",
        "tile_px": (width, height),
        "bands": _ROLES.get(bands) or [f"band {n}" for n in range(1, bands + 1)],
        "licence": str(meta.get("license", "")),
    }
    if meta.get("resolution"):
        fields["resolution_m"] = float(meta["resolution"]) / 100
    if meta.get("tiles_overlap"):
        fields["overlap_px"] = round(float(meta["tiles_overlap"]) / 100 * min(width, height))
    for ours, theirs in (("threshold", "det_conf"), ("suppression_iou", "det_iou_thresh")):
        if theirs in meta:
            fields[ours] = meta[theirs]
    return build_card(fields, str(path)), layout, _standardisation(meta, bands)


def _class_names(names: Any) -> list[str]:
    if not names:
        return []
    if isinstance(names, dict):
        return [str(name) for _, name in sorted((int(index), name) for index, name in names.items())]
    if isinstance(names, list | tuple):
        return [str(name) for name in names]
    raise ValueError("the class names are not a list")


def _input_shape(path: Path, session: onnxruntime.InferenceSession, meta: dict[str, Any]) -> list[int]:
    """Batch, bands, height and width. A free side takes the size in the metadata."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in INPUT_TYPES:
        raise RSDetectorError(f"{path} does not take one float image as its input. {_REMEDY}")
    size = meta.get("imgsz") or meta.get("tile_size") or meta.get("tiles_size") or _USUAL_TILE_PX
    defaults = [1, meta.get("channels", 3), *np.broadcast_to(size, 2)]
    shape = [
        n if isinstance(n, int) and n > 0 else int(d) for n, d in zip(inputs[0].shape, defaults, strict=True)
    ]
    if (
        shape[0] > _MAX_BATCH
        or shape[1] > _MAX_BANDS
        or not all(MIN_TILE_PX <= n <= MAX_TILE_PX for n in shape[2:])
    ):
        raise RSDetectorError(
            f"The input of {path}, {shape}, is past the limits: a batch of {_MAX_BATCH}, {_MAX_BANDS} bands, "
            f"and sides from {MIN_TILE_PX} to {MAX_TILE_PX} px, in that order. "
            "Export it as [1, 3, 640, 640]."
        )
    return shape


def _trial_run(path: Path, session: onnxruntime.InferenceSession, shape: tuple[int, ...]) -> list[Output]:
    (image,) = session.get_inputs()
    try:
        return list(session.run(None, {image.name: np.full(shape, PAD_VALUE / 255, INPUT_TYPES[image.type])}))
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise cannot_run(path, error) from error


def _standardisation(meta: dict[str, Any], bands: int) -> Standardisation | None:
    if "standardization_mean" not in meta and "standardization_std" not in meta:
        return None
    mean, deviation = (
        np.broadcast_to(np.array(meta.get(key, default), float), bands)
        for key, default in (("standardization_mean", 0), ("standardization_std", 1))
    )
    if not (deviation > 0).all():
        raise ValueError("standardization_std must be above 0")
    return tuple(mean.tolist()), tuple(deviation.tolist())
