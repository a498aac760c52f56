"""Pascal VOC XML, with the turned boxes of roLabelImg and CVAT, and the polygons of LabelMe's XML."""

import math
from pathlib import Path
from typing import Any

import shapely

from backend.labels.parsing import is_yes, numbers
from backend.labels.raw import Label, LabelFile, RawLabels, box, centred_box, polygon, stated_size, turned

ROOT = "annotation"


def read(path: Path, root: Any) -> LabelFile:
    """Read the parsed XML. Coordinates are used as they are written."""
    labels = []
    for n, item in enumerate(root.iter("object"), 1):
        attributes = {child.tag: child.text for child in item}
        attributes |= {
            each.findtext("name"): each.findtext("value") for each in item.iterfind("attributes/attribute")
        }
        if not is_yes(attributes.get("deleted")):
            labels.append(
                Label(_shape(item), item.findtext("name", ""), f"object {n}").with_attributes(attributes)
            )
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    rows = RawLabels.of(path, labels, declared=None if root.find("object/robndbox") is None else "oriented")
    return LabelFile(rows, images={root.findtext("filename", "").strip(): size})


def _shape(item: Any) -> shapely.Geometry | None:
    if (element := item.find("robndbox")) is not None:
        *sides, angle = numbers(map(element.findtext, ("cx", "cy", "w", "h", "angle")))
        if shape := turned(centred_box(*sides), math.degrees(angle)):
            return shape
    if (element := item.find("bndbox")) is not None:
        return box(*numbers(map(element.findtext, ("xmin", "ymin", "xmax", "ymax"))))
    return polygon(numbers(point.findtext(axis) for point in item.iterfind("polygon/pt") for axis in "xy"))
