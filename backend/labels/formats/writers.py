"""How COCO, YOLO and DOTA lay out a folder of tiles."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from backend.geometry.kinds import GEOMETRIES
from backend.geometry.objects import Objects
from backend.geometry.types import Bools, GeometryName


@dataclass(frozen=True, eq=False)
class Tile:
    name: str
    part: str
    """"train" or "val"."""
    width: int
    height: int
    objects: Objects
    """In the tile's pixels."""
    difficult: Bools
    is_cut: Bools


@dataclass(frozen=True)
class Writer:
    image_folder: str
    write: Callable[[Path, Sequence[Tile], Sequence[str], GeometryName], None]

    def image_path(self, tile: Tile) -> str:
        return f"{self.image_folder.format(part=tile.part)}/{tile.name}.png"


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


def _write_coco(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], geometry: GeometryName) -> None:
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, 1)]
    for part in {tile.part for tile in tiles}:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for n, tile in enumerate((tile for tile in tiles if tile.part == part), 1):
            file_name = WRITERS["coco"].image_path(tile)
            images.append({"id": n, "file_name": file_name, "width": tile.width, "height": tile.height})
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
            "geometry": geometry,
            "images": images,
            "annotations": annotations,
        }
        _write_lines(folder / f"{part}.json", [json.dumps({**data, "categories": categories})])


def _write_yolo(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], geometry: GeometryName) -> None:
    for tile in tiles:
        objects, size = tile.objects, (tile.width, tile.height)
        points = (
            objects.corners() if GEOMETRIES[geometry].has_angle else objects.xywha[:, :4].reshape(-1, 2, 2)
        )
        # YOLO trainers reject a whole image for one coordinate outside it.
        fractions = np.clip(points / size, 0, 1)
        _write_lines(
            folder / "labels" / tile.part / f"{tile.name}.txt",
            (
                " ".join([str(index), *(f"{value:.6f}" for value in row.ravel())])
                for index, row in zip(objects.classes, fractions, strict=True)
            ),
        )
    # They also insist on a `val`, so with no held-out ground it names the training tiles.
    val = "val" if any(tile.part == "val" for tile in tiles) else "train"
    data = {"train": "images/train", "val": f"images/{val}", "names": dict(enumerate(classes))}
    _write_lines(folder / "data.yaml", [yaml.safe_dump(data, sort_keys=False, allow_unicode=True).rstrip()])


def _write_dota(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], geometry: GeometryName) -> None:
    names = ["-".join(name.split()) for name in classes]  # A space would start a new column.
    for tile in tiles:
        rows = zip(tile.objects.corners(), tile.objects.classes, tile.difficult | tile.is_cut, strict=True)
        _write_lines(
            folder / tile.part / "labelTxt" / f"{tile.name}.txt",
            (
                " ".join([*(f"{value:.2f}" for value in corners.ravel()), names[index], str(int(difficult))])
                for corners, index, difficult in rows
            ),
        )


WRITERS = {
    "coco": Writer("images/{part}", _write_coco),
    "yolo": Writer("images/{part}", _write_yolo),
    "dota": Writer("{part}/images", _write_dota),
}
