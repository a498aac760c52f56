"""How the time and memory of reading labels grow: `python -m benchmarks.growth_labels [IMAGES]`.

Each layout is read with a tenth of the images and with all of them. Growth in proportion is a ratio of 10 or
less. The run fails if a ratio passes 15, or if the label check does not count every label.
"""

import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.transform import Affine

from benchmarks.harness import backend, describe_machine, measure

_SIDE_PX, _OBJECT_PX, _PER_IMAGE = 256, 12, 60
_CORNERS = np.random.default_rng(0).integers(0, _SIDE_PX - _OBJECT_PX, (_PER_IMAGE, 2)).tolist()
_CRS = "EPSG:32618"
_MAX_RATIO = 15


def _grid(n: int) -> Affine:
    return Affine(0.5, 0, 500_000 + n % 50 * 200, 0, -0.5, 4_500_000 - n // 50 * 200)


def _write_images(folder: Path, count: int) -> list[Path]:
    folder.mkdir(parents=True)
    paths = [folder / f"tile_{n}.tif" for n in range(count)]
    for n, path in enumerate(paths):
        profile = {"width": _SIDE_PX, "height": _SIDE_PX, "count": 3, "dtype": "uint8", "sparse_ok": True}
        rasterio.open(path, "w", crs=_CRS, transform=_grid(n), **profile).close()
    return paths


def _each_image(images: list[Path]) -> list[object]:
    return [word for image in images for word in ("--image", image)]


def _one_layer(root: Path, images: list[Path]) -> list[object]:
    corners = np.array([_grid(n) @ corner for n in range(len(images)) for corner in _CORNERS])
    shapes = shapely.box(*corners.T, *(corners + np.array([_OBJECT_PX, -_OBJECT_PX]) / 2).T)
    pyogrio.raw.write(root / "all.gpkg", shapely.to_wkb(shapes), [], [], geometry_type="Polygon", crs=_CRS)
    return [*_each_image(images), "--labels", root / "all.gpkg"]


def _one_table(root: Path, images: list[Path]) -> list[object]:
    rows = [f"{i.name},{x},{y},{x + _OBJECT_PX},{y + _OBJECT_PX}" for i in images for x, y in _CORNERS]
    (root / "all.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax", *rows]))
    return [*_each_image(images), "--labels", root / "all.csv"]


def _coco(root: Path, images: list[Path]) -> list[object]:
    data = {
        "images": [{"id": n, "file_name": f"D:\\moved\\{image.name}"} for n, image in enumerate(images)],
        "categories": [{"id": 1, "name": "tree"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [x, y, _OBJECT_PX, _OBJECT_PX]}
            for n in range(len(images))
            for x, y in _CORNERS
        ],
    }
    (root / "coco.json").write_text(json.dumps(data))
    return ["--data", root / "coco.json"]


def _file_for_each(suffix: str, text: str) -> Callable[[Path, list[Path]], list[object]]:
    def write(root: Path, images: list[Path]) -> list[object]:
        (root / "labels").mkdir()
        for image in images:
            (root / "labels" / f"{image.stem}{suffix}").write_text(text)
        return ["--data", root]

    return write


_YOLO = "".join(f"0 {(x + 6) / _SIDE_PX} {(y + 6) / _SIDE_PX} 0.04 0.04\n" for x, y in _CORNERS)
_VOC_OBJECT = "<object><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
_VOC = "".join(_VOC_OBJECT.format(x, y, x + _OBJECT_PX, y + _OBJECT_PX) for x, y in _CORNERS)
_LAYOUTS = {
    "One layer": _one_layer,
    "One table": _one_table,
    "COCO with moved paths": _coco,
    "YOLO files": _file_for_each(".txt", _YOLO),
    "VOC files": _file_for_each(".xml", f"<annotation>{_VOC}</annotation>"),
}


def _cost(layout: str, count: int) -> tuple[float, float]:
    """CPU seconds and peak MB of `train --check`."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = _LAYOUTS[layout](Path(folder), _write_images(Path(folder, "images"), count))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        usage = measure(backend("train", *arguments, "--check"), OMP_NUM_THREADS="1")
    if f"Labels: {count * _PER_IMAGE:,} " not in usage.output:
        raise SystemExit(f"{layout}: labels were lost.\n{usage.output[:1000]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, usage.peak_mb


def main(count: int = 3000) -> None:
    """Print a table of each layout's cost, and exit with an error if one grows faster than its job."""
    print(f"{describe_machine()}; {_PER_IMAGE} labels on each image\n")
    print(f"| Layout | {count // 10:,} images | {count:,} images | Ratio of times |\n|---|---|---|---|")
    too_steep = []
    for layout in _LAYOUTS:
        small, large = _cost(layout, count // 10), _cost(layout, count)
        cells = " | ".join(f"{seconds:.1f} CPU s, {mb:.0f} MB" for seconds, mb in (small, large))
        print(f"| {layout} | {cells} | {large[0] / small[0]:.1f} |", flush=True)
        if max(np.divide(large, small)) > _MAX_RATIO:
            too_steep.append(layout)
    if too_steep:
        raise SystemExit(f"These grow faster than the job: {', '.join(too_steep)}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
