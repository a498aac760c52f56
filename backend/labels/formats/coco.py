"""A COCO JSON file of boxes or outlines."""

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import shapely

from backend.errors import RSDetectorError
from backend.geo.surface import open_surface
from backend.labels.assembly import Entry
from backend.labels.listing import Listing
from backend.labels.raw import Label, RawLabels, box, is_yes, number, polygon, read_bytes, size_notes
from backend.labels.scene import Dropped


def read_coco(
    path: Path, listing: Listing, crs: str | None, outlines: bool
) -> tuple[list[Entry], list[Dropped]]:
    """The images, and the annotations that belong to none. `outlines` prefers segmentations to boxes."""
    try:
        data = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise RSDetectorError(f"{path} is not valid JSON ({error}). Export it again, as UTF-8.") from None
    try:
        names = {str(category["id"]): str(category["name"] or "") for category in data["categories"]}
        images = {
            str(image["id"]): (str(image["file_name"]), _stated_size(image)) for image in data["images"]
        }
        if len(images) < len(data["images"]):
            raise RSDetectorError(f"Two images in {path} have the same id. Give each image its own.")
        outlines = outlines or data.get("geometry") == "oriented"
        labels, dropped = defaultdict(list), []
        for n, item in enumerate(data["annotations"], 1):
            place = f"annotation {item.get('id', n)}"
            if str(item["image_id"]) not in images:
                dropped.append(Dropped("its image is not listed", str(path), place))
            elif str(item["category_id"]) not in names:
                dropped.append(Dropped("its category is not listed", str(path), place))
            else:
                name, is_crowd = names[str(item["category_id"])], is_yes(str(item.get("iscrowd", 0)))
                labels[str(item["image_id"])].append(Label(_shape(item, outlines), name, place, is_crowd))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "its structure differs"
        raise RSDetectorError(
            f"{path} is not a COCO file of images, annotations and categories: {cause}. Export it as COCO, "
            "or give a vector layer with --image and --labels."
        ) from None

    entries = []
    for image_id, (file_name, stated) in images.items():
        surface = open_surface(str(_find_image(path, file_name, listing)), crs=crs)
        source = Path(f"{path} ({file_name})")
        notes = size_notes(source, stated, (surface.width, surface.height))
        entries.append(
            Entry(surface, RawLabels.of(source, labels[image_id], outlines, [*names.values()], notes))
        )
    return entries, dropped


def _stated_size(image: dict[str, Any]) -> tuple[float, float]:
    return float(image.get("width") or 0), float(image.get("height") or 0)


def _shape(item: dict[str, Any], outlines: bool) -> shapely.Geometry | None:
    rings = item.get("segmentation")
    try:
        if isinstance(rings, list) and rings and (outlines or not item.get("bbox")):
            return shapely.convex_hull(polygon([value for ring in rings for value in ring]))
        x, y, w, h = (number(str(value)) for value in item["bbox"])
    except (KeyError, TypeError, ValueError):
        return None
    return box(x, y, x + w, y + h)


def _find_image(path: Path, file_name: str, listing: Listing) -> Path:
    """Tools put the images beside the file, in `images`, or in a folder named after the split."""
    split, here = path.stem.rpartition("_")[2], path.absolute().parent
    folders = [base / sub for base in (here, here.parent) for sub in ("", "images", split, f"images/{split}")]
    name = PureWindowsPath(file_name)
    for relative in (name.as_posix(), name.name):
        for folder in folders:
            if (found := listing.find(folder / relative)) and found.is_file():
                return found
    raise RSDetectorError(
        f"{path} lists the image {file_name}, which is neither beside it nor in a folder named images or "
        f"{split}. Put the image there, or remove it from the file."
    )
