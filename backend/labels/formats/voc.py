"""Pascal VOC XML, with the oriented boxes of roLabelImg."""

from pathlib import Path
from typing import Any

import shapely
from defusedxml import ElementTree

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.labels.raw import Label, RawLabels, box, is_yes, number, read_bytes, size_notes


def read_voc(path: Path, image_size: tuple[int, int]) -> RawLabels:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise RSDetectorError(
            f"{path} is not readable XML ({error}). Save it again from the labelling tool, as UTF-8."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].casefold()
    if root.tag != "annotation":
        raise RSDetectorError(
            f"{path} is not Pascal VOC: it starts with <{root.tag}>, not <annotation>. Export the labels "
            "as Pascal VOC, COCO or YOLO."
        )
    labels = [
        Label(_shape(item), item.findtext("name", ""), f"object {n}", is_yes(item.findtext("difficult", "")))
        for n, item in enumerate(root.iter("object"), 1)
    ]
    width, height = _numbers(root.find("size"), "width height") or (0, 0)
    return RawLabels.of(
        path,
        labels,
        oriented=root.find("object/robndbox") is not None,
        notes=size_notes(path, (width, height), image_size),
    )


def _numbers(element: Any, tags: str) -> list[float] | None:
    if element is None:
        return None
    try:
        return [number(element.findtext(tag, "")) for tag in tags.split()]
    except ValueError:
        return None


def _shape(item: Any) -> shapely.Polygon | None:
    if xywha := _numbers(item.find("robndbox"), "cx cy w h angle"):
        return shapely.Polygon(Objects.of(xywha).corners()[0])
    bounds = _numbers(item.find("bndbox"), "xmin ymin xmax ymax")
    return box(*bounds) if bounds else None
