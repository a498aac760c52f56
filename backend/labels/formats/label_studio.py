"""Label Studio's own exports, JSON and JSON-MIN, whose coordinates are percentages of the image."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import shapely

from backend.labels.formats import masks
from backend.labels.image_names import is_image_name
from backend.labels.parsing import as_text, numbers
from backend.labels.raw import (
    Label,
    LabelFile,
    Reading,
    Space,
    box,
    ellipse,
    points,
    polygon,
    stated_size,
    turned,
)

NAME = "Label Studio"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as a list of Label Studio's tasks."""
    keys = data[0].keys() if isinstance(data, list) and data and isinstance(data[0], dict) else set()
    return keys >= {"data", "annotations"} or "annotation_id" in keys or keys >= {"image", "label"}


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON. Unfinished tasks are left out, and a task's last annotation counts."""
    labels: list[Label] = []
    images = []
    for task in data:
        regions = _regions(task)
        if regions is None:
            continue
        images.append(image := _image(task.get("data", task)))
        for region in regions:
            names = next((value for key, value in region.items() if key.endswith("labels") and value), [""])
            label = Label(_shape(region), as_text(names[0]), f"region {len(labels) + 1}", image=image)
            labels.append(label._replace(rejected=region.get("rejected", False)))
    file = LabelFile.of_images(path, labels, dict.fromkeys(images), rows_are_objects=True)
    return replace(file, spaces=(Space.FRACTIONS,))


def _image(fields: dict[str, Any]) -> str:
    addresses = [
        unquote(value).split("?d=")[-1].split("?")[0] for value in fields.values() if isinstance(value, str)
    ]
    return next(filter(is_image_name, addresses), "") or fields["image"]


def _regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    regions: dict[Any, dict[str, Any]] = {}
    if "data" in task:
        finished = [item for item in task["annotations"] if not item.get("was_cancelled")]
        if not finished:
            return None
        # A region's shape, its class and its choices may be separate results with one id.
        for n, result in enumerate(finished[-1]["result"]):
            region = regions.setdefault(result.get("id", n), {})
            region |= {**result, **result.get("value", {})}
            if "rejected" in map(str.casefold, region.get("choices", ())):
                region["rejected"] = True
    else:
        items = (item for value in task.values() if isinstance(value, list) for item in value)
        regions = dict(enumerate(item for item in items if isinstance(item, dict)))
    return [region for region in regions.values() if region.keys() & {"x", "points", "rle"}]


def _shape(region: dict[str, Any]) -> shapely.Geometry | None:
    """In fractions of the image. A turn is made in pixels, about the region's x and y."""
    width, height = stated_size(region.get("original_width"), region.get("original_height")) or (100, 100)
    keys = ("x", "y", "width", "height", "radiusX", "radiusY")
    x, y, w, h, radius_x, radius_y = numbers(map(region.get, keys))
    if "rle" in region:
        mask = masks.from_label_studio(region["rle"], width, height)
        return shapely.transform(mask, lambda xy: xy / (width, height))
    if "points" in region:
        shape = polygon(numbers(value for point in region["points"] for value in point))
    elif "radiusX" in region:
        shape = ellipse(x, y, radius_x, radius_y)
    else:
        shape = box(x, y, x + w, y + h) if "height" in region else points([x, y])
    (degrees,) = numbers([region.get("rotation") or 0])
    shape = turned(
        shapely.transform(shape, lambda xy: xy * (width, height)), degrees, (x * width, y * height)
    )
    return shapely.transform(shape, lambda xy: xy / (100 * width, 100 * height))
