"""CVAT's own XML for images."""

import re
from pathlib import Path
from typing import Any

import shapely

from backend.errors import RSDetectorError
from backend.labels.formats import masks
from backend.labels.parsing import numbers
from backend.labels.raw import (
    Label,
    LabelFile,
    Reading,
    box,
    ellipse,
    line,
    moved,
    points,
    polygon,
    stated_size,
)

ROOT = "annotations"


def read(path: Path, root: Any, reading: Reading) -> LabelFile:
    """Read the parsed XML. An image's subset becomes its folder, as it is in CVAT's archives."""
    if root.find("track") is not None:
        raise RSDetectorError(f'{path} holds the tracks of a video. Export it as "CVAT for images".')
    labels: list[Label] = []
    images = {}
    for element in root.iterfind("image"):
        image = "/".join(filter(None, (element.get("subset"), element.get("name"))))
        images[image] = stated_size(element.get("width"), element.get("height"))
        for item in element:
            if item.tag != "tag":
                label = Label(
                    _shape(item, reading), item.get("label", ""), f"shape {len(labels) + 1}", image=image
                )
                attributes = {each.get("name"): each.text for each in item.iterfind("attribute")}
                labels.append(label.with_attributes({**attributes, "rotation": item.get("rotation")}))
    classes = [name.text or "" for name in root.iterfind("meta//labels/label/name")]
    return LabelFile.of_images(path, labels, images, rows_are_objects=True, classes=classes)


def _shape(item: Any, reading: Reading) -> shapely.Geometry | None:
    if item.tag == "box":
        return box(*numbers(map(item.get, ("xtl", "ytl", "xbr", "ybr"))))
    if item.tag == "ellipse":
        return ellipse(*numbers(map(item.get, ("cx", "cy", "rx", "ry"))))
    if item.tag == "mask":
        x, y, width, height = numbers(map(item.get, ("left", "top", "width", "height")))
        runs = [] if reading.outlines is False else numbers(item.get("rle", "").split(","))
        return moved(masks.from_runs(runs, width, height), x, y) or box(x, y, x + width, y + height)
    make = {"polygon": polygon, "points": points}.get(item.tag, line)
    return make(numbers(re.split("[,;]", item.get("points", ""))))
