"""A card for someone else's model, from Ultralytics' or Deepness's metadata and one trial run."""

import ast
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from backend.errors import RSDetectorError
from backend.modelfile.arrangements import Outputs
from backend.modelfile.card import MAX_CARD_BYTES, MAX_TILE_PX, MIN_TILE_PX, RGB, Card, build_card
from backend.modelfile.recognition import Hints, Reading, possible_readings
from backend.modelfile.session import (
    INPUT_TYPES,
    Standardisation,
    cannot_run,
    image_inputs,
    make_feed,
    trial_tile,
)

_USUAL_TILE_PX = 640
_MAX_BANDS = 64
_MAX_BATCH = 64
_UNNAMED_CLASSES = 1000
_MAX_CLASS_NUMBER = 100_000
_TASKS = ("detect", "detector", "obb", "segment")
_ROLES = {1: ("grey",), 3: RGB, 4: (*RGB, "nir")}
_REMEDY = "Export a YOLO, RT-DETR or RetinaNet detector to ONNX, with its class names."


def describe_foreign(
    path: Path, session: onnxruntime.InferenceSession, metadata: dict[str, str]
) -> tuple[Card, Reading, Standardisation | None]:
    """The model's card, how to read its output, and how to standardise its input.

    Raises:
        RSDetectorError: It is no detector that we know, or its output can be read in more than one way.
    """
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
) -> tuple[Card, Reading, Standardisation | None]:
    task = str(meta.get("task") or meta.get("model_type") or "detect").lower()
    if task not in _TASKS:
        raise RSDetectorError(f"{path} is a model for another task ({task}). {_REMEDY}")
    batch, bands, height, width = _input_shape(path, session, meta)
    standardisation = _standardisation(meta, bands)
    tiles = trial_tile(width, height, bands).repeat(batch, axis=0)
    try:
        outputs = session.run(None, make_feed(session, tiles, batch, standardisation))
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise cannot_run(path, error) from error
    reading, names = _only_reading(path, session, outputs, batch, meta, (width, height))

    fields: dict[str, Any] = {
        "name": path.stem,
        "description": str(meta.get("description", "")),
        "classes": names or [f"class {n}" for n in range(reading.class_count or _UNNAMED_CLASSES)],
        "geometry": "outline" if reading.has_masks else "oriented" if reading.layout.is_oriented else "box",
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
    return build_card(fields, str(path)), reading, standardisation


def _hints(meta: dict[str, Any], tile_px: tuple[int, int]) -> Hints:
    detector_type, options = str(meta.get("det_type", "")).lower(), meta.get("args")
    oriented = str(meta.get("task")).lower() == "obb" or "obb" in detector_type
    about = f"{meta.get('head')} {meta.get('description')} {detector_type}"
    return Hints(
        tile_px,
        oriented=oriented if "task" in meta or detector_type else None,
        end_to_end=bool(meta.get("end2end") or (isinstance(options, dict) and options.get("nms"))),
        transformer=bool(re.search("rt.?detr", about, re.IGNORECASE)),
        objectness=bool(re.search("yolo_?v[567]", detector_type)) if "yolo" in detector_type else None,
    )


def _only_reading(
    path: Path,
    session: onnxruntime.InferenceSession,
    outputs: Outputs,
    batch: int,
    meta: dict[str, Any],
    tile_px: tuple[int, int],
) -> tuple[Reading, list[str]]:
    """The one reading that fits, with the name of each class number."""
    named = _class_names(meta.get("names") or meta.get("class_names"))
    by_number = [named.get(n, f"class {n}") for n in range(max(named, default=-1) + 1)]
    in_order = [named[n] for n in sorted(named)]
    output_names, hints = [value.name for value in session.get_outputs()], _hints(meta, tile_px)
    # Names may be numbered from 1, or with gaps. A class column holds those numbers; score columns may not.
    found = []
    for names in (by_number, in_order) if by_number != in_order else (by_number,):
        readings = possible_readings(
            outputs, output_names, batch, replace(hints, class_count=len(names) or None)
        )
        found += [(r, names) for r in readings if names is by_number or not r.layout.has_class_column]
    if len(found) == 1:
        return found[0]
    shapes = " and ".join(str(list(getattr(output, "shape", ()))) for output in outputs)
    subject = f"The output of {path}, {shapes}{f' for {len(named)} classes' if named else ''},"
    if not found:
        raise RSDetectorError(
            f"{subject} is not a known layout of boxes in pixels with scores from 0 to 1. {_REMEDY}"
        )
    raise RSDetectorError(
        f"{subject} can be read in more than one way: {', or '.join(reading.title for reading, _ in found)}. "
        "Export it with its class names and task, or add class_names and det_type to its metadata."
    )


def _class_names(names: Any) -> dict[int, str]:
    """Each class's name by its number. Deepness keeps a list with one such map for each output."""
    if isinstance(names, list | tuple) and names and isinstance(names[0], dict | list):
        names = names[0]
    if not names:
        return {}
    if not isinstance(names, dict | list | tuple):
        raise ValueError("the class names are not a list")
    named = {
        int(n): str(name) for n, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
    if not 0 <= min(named) <= max(named) <= _MAX_CLASS_NUMBER:
        raise ValueError(f"class numbers must be from 0 to {_MAX_CLASS_NUMBER:,}")
    return named


def _input_shape(path: Path, session: onnxruntime.InferenceSession, meta: dict[str, Any]) -> list[int]:
    """Batch, bands, height and width. A free side takes the size in the metadata."""
    inputs = image_inputs(session)
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4) or inputs[0].type not in INPUT_TYPES:
        raise RSDetectorError(f"{path} does not take one float image as its input. {_REMEDY}")
    size = meta.get("imgsz") or meta.get("tile_size") or meta.get("tiles_size") or _USUAL_TILE_PX
    defaults = [1, meta.get("channels", 3), *np.broadcast_to(size, 2)]
    declared = [1, *inputs[0].shape][-4:]
    shape = [n if isinstance(n, int) and n > 0 else int(d) for n, d in zip(declared, defaults, strict=True)]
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
