"""Cached detections for the counting benchmarks: python -m benchmarks.counting_data [SCENE...]

Each scene gets two real models. The good one is the network after 300 steps on the western half of the
scene's objects. The poor one is the instant learner on ten random objects. The urban trees get the bundled
model, once as it should be run and once with its bands in the wrong order.
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from benchmarks.harness import WORK, backend, data_folder, measure

SCENES = ("aircraft", "city_crowns", "pools", "roofs", "street_cars", "tanks", "turbines")
URBAN = "urban_trees"
GOOD, POOR = "good", "poor"
_CACHE = WORK / "counting"


def _write(path: Path, shapes: object, crs: str) -> Path:
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [], [], geometry_type="Unknown", crs=crs)
    return path


def images_of(scene: str) -> list[Path]:
    """A scene's raster, or the validation tiles of the urban trees."""
    if scene == URBAN:
        return sorted((data_folder() / URBAN / "val").glob("*.tif"))
    return [data_folder() / "scenes" / f"{scene}.tif"]


def model_of(scene: str, quality: str) -> Path | str:
    """The good or the poor model for a scene, which is trained if need be."""
    if scene == URBAN:
        return "urban-trees"
    _CACHE.mkdir(parents=True, exist_ok=True)
    model, folder = _CACHE / f"{scene}-{quality}.onnx", data_folder() / "scenes"
    if model.exists():
        return model
    meta, _, wkb, _ = pyogrio.raw.read(folder / f"{scene}.gpkg")
    labels, scratch = shapely.from_wkb(wkb), model.with_suffix(".fgb")
    if quality == GOOD:
        west, south, _, north = shapely.total_bounds(labels)
        half = shapely.box(west, south, np.median(shapely.get_x(shapely.centroid(labels))), north)
        area = _write(scratch, [half], meta["crs"])
        options = ["--labels", folder / f"{scene}.gpkg", "--area", area, "--geometry", "box", "--steps", 300]
    else:
        examples = _write(scratch, np.random.default_rng(0).choice(labels, 10, replace=False), meta["crs"])
        options = ["--examples", examples, "--geometry", "box", "--recipe", "instant"]
    measure(backend("train", "--image", folder / f"{scene}.tif", *options, "--out", model))
    return model


def result_file(scene: str, quality: str) -> Path:
    """The cached result of a good or a poor model on a scene, which is made if need be."""
    path = _CACHE / f"{scene}-{quality}.gpkg"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        options = ["--model", model_of(scene, quality), "--candidates"]
        options += ["--bands", "2,3,1"] if (scene, quality) == (URBAN, POOR) else []
        measure(backend("detect", *images_of(scene), *options, "--out", path))
    return path


if __name__ == "__main__":
    for name in sys.argv[1:] or (URBAN, *SCENES):
        print(result_file(name, GOOD), result_file(name, POOR))
