"""LabelMe's JSON, one file for each image. AnyLabeling writes the same."""

import math
from pathlib import Path
from typing import Any

import shapely

from backend.labels.formats import masks, rings
from backend.labels.names import class_key
from backend.labels.parsing import as_text, numbers
from backend.labels.raw import (
    Label,
    LabelFile,
    RawLabels,
    Reading,
    box,
    ellipse,
    line,
    moved,
    points,
    polygon,
    stated_size,
)

NAME = "LabelMe"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as LabelMe's."""
    return isinstance(data, dict) and isinstance(data.get("shapes"), list)


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON. Polygons or masks that share a class and a group are the parts of one object."""
    groups: dict[Any, list[Label]] = {}
    for n, item in enumerate(data["shapes"], 1):
        kind = class_key(item.get("shape_type") or "polygon")
        xy = numbers(value for point in item["points"] for value in point)
        shape = _shape(kind, xy)
        if kind == "mask" and shape is not None and reading.outlines is not False:
            shape = moved(masks.from_png(item.get("mask")), *shape.bounds[:2]) or shape
        label = Label(shape, as_text(item["label"]), f"shape {n}")
        flags = item.get("flags") or {}
        label = label._replace(rejected=bool(flags.get("rejected")))
        label = label.with_attributes({**item, **flags, **(item.get("attributes") or {}), "rotation": 0})
        is_part = kind in ("polygon", "mask") and item.get("group_id") is not None and label.shape is not None
        key = (item["group_id"], label.name, label.rejected) if is_part else n
        groups.setdefault(key, []).append(label)
    labels = [
        first._replace(shape=rings.as_one_object(part.shape for part in (first, *rest))) if rest else first
        for first, *rest in groups.values()
    ]
    size = stated_size(data.get("imageWidth"), data.get("imageHeight"))
    rows = RawLabels.of(path, labels, rows_are_objects=True)
    return LabelFile(rows, images={as_text(data.get("imagePath")): size})


def _shape(kind: str, xy: list[float]) -> shapely.Geometry | None:
    if kind in ("point", "points"):
        return points(xy)
    if kind in ("line", "linestrip"):
        return line(xy)
    if len(xy) != 4:
        return polygon(xy)
    if kind == "circle":
        radius = math.dist(xy[:2], xy[2:])
        return ellipse(xy[0], xy[1], radius, radius)
    return box(*xy) if kind in ("rectangle", "mask") else None
