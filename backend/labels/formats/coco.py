"""COCO JSON with boxes or outlines, and the rotation that CVAT adds to it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from backend.errors import RSDetectorError
from backend.geometry.kinds import GEOMETRIES, Geometry
from backend.labels.formats.tiles import Tile, Writer
from backend.labels.parsing import as_text, is_yes, numbers, write_lines
from backend.labels.raw import Label, LabelFile, Reading, box, polygon, stated_size
from backend.labels.scene import Dropped

NAME = "COCO"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as COCO. A file of captions is not."""
    if not isinstance(data, dict) or not {"images", "annotations"} <= data.keys():
        return False
    return "categories" in data or not any("caption" in item for item in data["annotations"][:1])


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON. Segmentations give the shapes if oriented boxes are wanted or there is no box."""
    names = {as_text(category["id"]): as_text(category["name"]) for category in data["categories"]}
    files = {as_text(image["id"]): str(image["file_name"]) for image in data["images"]}
    if len(files) < len(data["images"]):
        raise RSDetectorError(f"Two images in {path} have the same id. Give each image its own.")
    sizes = {str(i["file_name"]): stated_size(i.get("width"), i.get("height")) for i in data["images"]}
    declared = GEOMETRIES.get(data.get("geometry"))
    oriented = bool(reading.oriented or (declared and declared.has_angle))
    labels, dropped = [], []
    for n, item in enumerate(data["annotations"], 1):
        position = f"annotation {as_text(item.get('id', n))}"
        image, name = files.get(as_text(item["image_id"])), names.get(as_text(item["category_id"]))
        if image is None or name is None:
            dropped.append(
                Dropped(f"its {'image' if image is None else 'category'} is not listed", str(path), position)
            )
            continue
        attributes = item.get("attributes")
        fields = {**item, **attributes} if isinstance(attributes, dict) else dict(item)
        outline = _outline(item) if oriented or not item.get("bbox") else None
        if outline is not None:
            fields.pop("rotation", None)  # An outline is stored as it was drawn.
        label = Label(outline or _box(item), name, position, is_yes(item.get("iscrowd")), image=image)
        labels.append(label.with_attributes(fields))
    return LabelFile.of_images(
        path,
        labels,
        sizes,
        declared="oriented" if oriented else None,
        classes=[*names.values()],
        dropped=tuple(dropped),
    )


def _outline(item: dict[str, Any]) -> shapely.Geometry | None:
    rings = item.get("segmentation")
    if not isinstance(rings, list) or not rings:
        return None
    values = [value for ring in rings for value in ring] if isinstance(rings[0], list) else rings
    return shapely.convex_hull(polygon(numbers(values)))


def _box(item: dict[str, Any]) -> shapely.Geometry | None:
    values = numbers(item.get("bbox") or ())
    if len(values) != 4:
        return None
    x, y, width, height = values
    return box(x, y, x + width, y + height)


def _write(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], kind: Geometry) -> None:
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, 1)]
    for part in {tile.part for tile in tiles}:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for n, tile in enumerate((tile for tile in tiles if tile.part == part), 1):
            images.append(
                {"id": n, "file_name": WRITER.image_path(tile), "width": tile.width, "height": tile.height}
            )
            objects = tile.objects
            bounds, corners = objects.bounds(), objects.corners()
            bounds[:, 2:] -= bounds[:, :2]
            for row in range(len(objects)):
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": n,
                        "category_id": int(objects.classes[row]) + 1,
                        "bbox": bounds[row].round(2).tolist(),
                        "segmentation": [corners[row].ravel().round(2).tolist()],
                        "area": round(float(objects.areas[row]), 2),
                        "iscrowd": int(tile.difficult[row]),
                    }
                )
        data: dict[str, Any] = {
            "info": {},
            "geometry": kind.name,
            "images": images,
            "annotations": annotations,
        }
        write_lines(folder / f"{part}.json", [json.dumps({**data, "categories": categories})])


WRITER = Writer("images/{part}", _write)
