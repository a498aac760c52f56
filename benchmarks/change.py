"""False and missed changes between two dates: python -m benchmarks.change [SCENE...]

The model of `benchmarks.counting_data` runs on a scene and on two altered copies. One has its pixels shifted
by 3 across and 2 down and is 15% darker, so nothing has changed. In the other, which is shifted and darker
too, a random fifth of the detected objects are painted out with the blurred colours of their surroundings.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

from backend.analysis.compare_job import CompareOptions, compare
from backend.geo.vectors import read_vector
from backend.geometry.types import Shapes
from backend.results.result_file import open_result
from benchmarks.counting_data import GOOD, URBAN, images_of, model_of
from benchmarks.harness import WORK, backend, measure

_SHIFT_PX = (2, 3)
_DARKER = 0.85
_TREE_RADIUS_M = 6


def _paint_out(pixels: np.ndarray, shapes_px: Shapes) -> None:
    """Fill each shape with a smooth blend of the pixels around it."""
    for shape in shapes_px:
        reach = np.sqrt(shape.area) / 2
        x1, y1, x2, y2 = shapely.bounds(shape.buffer(reach)).clip(0).astype(int)
        window = pixels[:, y1:y2, x1:x2]
        hole = Image.new("1", window.shape[:0:-1])
        ImageDraw.Draw(hole).polygon((shapely.get_coordinates(shape) - (x1, y1)).ravel().tolist(), 1)
        inside = np.array(hole)
        weights = ndimage.gaussian_filter(~inside * 1.0, reach / 2)
        for band in window:
            band[inside] = (ndimage.gaussian_filter(band * (~inside * 1.0), reach / 2) / (weights + 1e-9))[
                inside
            ]


def _alter(image: Path, copy: Path, painted: Shapes) -> None:
    with rasterio.open(image) as source:
        pixels, profile, tags = source.read(), source.meta, source.colorinterp
        here = painted[shapely.intersects(painted, shapely.box(*source.bounds))]
        _paint_out(pixels, shapely.transform(here, lambda xy: np.column_stack(~source.transform * xy.T)))
    down, across = _SHIFT_PX
    pixels = np.pad(pixels, ((0, 0), (down, 0), (across, 0)), "edge")[:, :-down, :-across]
    with rasterio.open(copy, "w", **profile, tiled=True, alpha="unspecified") as target:
        target.colorinterp = tags
        for number, band in enumerate(pixels, 1):
            target.write((band * np.float32(_DARKER)).astype(band.dtype), number)


def _detect(scene: str, name: str, painted: Shapes | None) -> Path:
    """The cached result on the scene itself or, with `painted`, on an altered copy."""
    folder = WORK / "change" / f"{scene}-{name}"
    result, images = folder / "result.gpkg", images_of(scene)
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if painted is not None:
            for image in images:
                _alter(image, folder / image.name, painted)
            images = [folder / image.name for image in images]
        measure(backend("detect", *images, "--model", model_of(scene, GOOD), "--candidates", "--out", result))
    return result


def main(*scenes: str) -> None:
    print("| Imagery | Objects | New or lost | Unchanged | Uncertain | Painted | Lost | Uncertain | Found |")
    for scene in scenes or (URBAN, "city_crowns", "roofs", "tanks"):
        before = _detect(scene, "before", None)
        with open_result(before) as file:
            objects = file.read("detections").shapes
        chosen = np.random.default_rng(0).choice(objects, len(objects) // 5, replace=False)
        margins = np.where(shapely.area(chosen) > 0, np.sqrt(shapely.area(chosen)) / 10, _TREE_RADIUS_M)
        out = before.with_name("change.gpkg")
        shifted, painted = (
            _detect(scene, "shifted", chosen[:0]),
            _detect(scene, "painted", shapely.buffer(chosen, margins)),
        )
        counts = compare(CompareOptions(before, shifted, out, overwrite=True)).counts
        shares = np.array([counts["new"] + counts["lost"], counts["unchanged"], counts["uncertain"]]) / sum(
            counts.values()
        )

        compare(CompareOptions(before, painted, out, overwrite=True))
        change = read_vector(out, "change")
        # A row keeps the earlier shape unless the object was detected again.
        _, rows = shapely.STRtree(shapely.centroid(change.shapes)).query(
            shapely.centroid(chosen), "dwithin", 1e-6
        )
        verdicts = Counter(change.fields["change"][rows])
        gone = np.array([verdicts["lost"], verdicts["uncertain"], len(chosen) - len(rows)]) / len(chosen)
        cells = [
            scene,
            f"{len(objects):,}",
            *(f"{s:.1%}" for s in shares),
            len(chosen),
            *(f"{s:.1%}" for s in gone),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
