"""COCO JSON with boxes, polygons or masks, and the rotation that CVAT adds to it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from backend.errors import RSDetectorError
from backend.geometry.kinds import GEOMETRIES, ORIENTED, Geometry
from backend.labels.drawn_as import infer_geometry
from backend.labels.formats import masks, rings
from backend.labels.formats.tiles import Tile, Writer
from backend.labels.parsing import as_text, is_yes, numbers, write_lines
from backend.labels.raw import Label, LabelFile, Reading, box, stated_size
from backend.labels.scene import Dropped, shape_array

NAME = "COCO"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as COCO. A file of captions is not."""
    if not isinstance(data, dict) or not {"images", "annotations"} <= data.keys():
        return False
    return "categories" in data or not any("caption" in item for item in data["annotations"][:1])


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON. Segmentations give the shapes, unless they say no more than the boxes do."""
    names = {as_text(category["id"]): as_text(category["name"]) for category in data["categories"]}
    files = {as_text(image["id"]): str(image["file_name"]) for image in data["images"]}
    if len(files) < len(data["images"]):
        raise RSDetectorError(f"Two images in {path} have the same id. Give each image its own.")
    sizes = {str(i["file_name"]): stated_size(i.get("width"), i.get("height")) for i in data["images"]}
    items, dropped = [], []
    for n, item in enumerate(data["annotations"], 1):
        position = f"annotation {as_text(item.get('id', n))}"
        image, name = files.get(as_text(item["image_id"])), names.get(as_text(item["category_id"]))
        if image is None or name is None:
            dropped.append(
                Dropped(f"its {'image' if image is None else 'category'} is not listed", str(path), position)
            )
        else:
            items.append((item, Label(_box(item), name, position, is_yes(item.get("iscrowd")), image=image)))

    kind = ORIENTED if reading.oriented else GEOMETRIES.get(data.get("geometry"))
    declared = kind.name if kind else None
    are_wanted = True if kind and kind.has_angle else reading.outlines
    outlines, damaged = [], []
    for item, label in items:
        segmentation = item.get("segmentation") if are_wanted is not False or label.shape is None else None
        outlines.append(_outline(segmentation, sizes[label.image]))
        if outlines[-1] is None and label.shape is not None and segmentation not in (None, "", [], [[]], {}):
            damaged.append(label.position)
    if are_wanted is None and any(outlines):
        shapes = (outline or label.shape for outline, (_, label) in zip(outlines, items, strict=True))
        are_wanted = GEOMETRIES[infer_geometry([shape_array(filter(None, shapes))], [declared])].has_outline
    labels = [
        _completed(label, item, outline if are_wanted or label.shape is None else None)
        for (item, label), outline in zip(items, outlines, strict=True)
    ]
    notes = [
        f"Segmentations in {path} that are damaged or do not fit their image, and are read as boxes: "
        f"{len(damaged):,}, starting with {first}."
        for first in damaged[:1]
    ]
    return LabelFile.of_images(
        path,
        labels,
        sizes,
        declared=declared,
        rows_are_objects=True,
        classes=[*names.values()],
        notes=notes,
        dropped=tuple(dropped),
    )


def _completed(label: Label, item: dict[str, Any], outline: shapely.Geometry | None) -> Label:
    """A label with its annotation's attributes, and with any outline in place of its box."""
    attributes = item.get("attributes")
    fields = {**item, **attributes} if isinstance(attributes, dict) else dict(item)
    if outline is not None:
        label = label._replace(shape=outline)
        fields.pop("rotation", None)  # An outline is stored as it was drawn.
    return label.with_attributes(fields)


def _outline(segmentation: Any, image_size: tuple[float, float] | None) -> shapely.Geometry | None:
    """None if there is no segmentation, or it is damaged or was made for an image of another size."""
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if not isinstance(size, list) or len(size) != 2 or not isinstance(counts, str | list):
            return None
        height, width = numbers(size)
        return masks.from_coco(counts, width, height) if image_size in (None, (width, height)) else None
    if not isinstance(segmentation, list) or not segmentation:
        return None
    listed = segmentation if all(isinstance(ring, list) for ring in segmentation) else [segmentation]
    # A traced mask often has specks of one or two corners, which enclose nothing.
    parts = [rings.from_ring(numbers(ring)) for ring in listed if len(ring) > 4]
    return None if None in parts else rings.as_one_object(parts)


def _box(item: dict[str, Any]) -> shapely.Geometry | None:
    values = numbers(item.get("bbox") or ())
    if len(values) != 4:
        return None
    x, y, width, height = values
    return box(x, y, x + width, y + height)


def _segmentation(shape: shapely.Geometry) -> list[list[float]]:
    return [rings.to_ring(part).ravel().round(2).tolist() for part in shapely.get_parts(shape)]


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
            bounds, shapes, areas = objects.bounds(), kind.shapes(objects), kind.areas(objects)
            bounds[:, 2:] -= bounds[:, :2]
            for row in range(len(objects)):
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": n,
                        "category_id": int(objects.classes[row]) + 1,
                        "bbox": bounds[row].round(2).tolist(),
                        "segmentation": _segmentation(shapes[row]),
                        "area": round(float(areas[row]), 2),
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
