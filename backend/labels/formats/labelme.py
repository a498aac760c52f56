"""LabelMe's JSON, one file for each image. AnyLabeling writes the same."""

import math
from pathlib import Path
from typing import Any

import shapely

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
    points,
    polygon,
    stated_size,
)

NAME = "LabelMe"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as LabelMe's."""
    return isinstance(data, dict) and isinstance(data.get("shapes"), list)


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON. Polygons that share a class and a group are the parts of one object."""
    labels: dict[Any, Label] = {}
    for n, item in enumerate(data["shapes"], 1):
        kind = class_key(item.get("shape_type") or "polygon")
        xy = numbers(value for point in item["points"] for value in point)
        label = Label(_shape(kind, xy), as_text(item["label"]), f"shape {n}")
        flags = item.get("flags") or {}
        label = label._replace(rejected=bool(flags.get("rejected")))
        label = label.with_attributes({**item, **flags, **(item.get("attributes") or {}), "rotation": 0})
        is_part = kind == "polygon" and item.get("group_id") is not None and label.shape is not None
        key = (item["group_id"], label.name, label.rejected) if is_part else n
        if key in labels:
            label = labels[key]._replace(
                shape=shapely.GeometryCollection([labels[key].shape, label.shape]).convex_hull
            )
        labels[key] = label
    size = stated_size(data.get("imageWidth"), data.get("imageHeight"))
    return LabelFile(RawLabels.of(path, list(labels.values())), images={as_text(data.get("imagePath")): size})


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
