"""A bundled model on unseen imagery, as it is and altered: python -m benchmarks.bundled_models NAME [FILE]

Crowns match at an IoU of 0.4, as is usual for them, and points within 6 m. The threshold is the model's own
throughout. FILE is scored in place of the bundled model. With the stage build/models/towns.onnx as FILE, a
row gives the city that is held out of that stage. Nothing may be tuned on that row, or on `city_crowns`.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image, ImageEnhance

from backend.geo.surface import open_surface
from backend.inference.detector import Detector, open_detector
from backend.inference.pipeline import detect_view, view_for
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import Scene
from backend.modelfile.load import load_model
from backend.scoring.model import score_model
from scripts.bundled.mixtures import HELD_OUT_CITY
from scripts.bundled.open_data import DATA, banepa, crown_labels, treeless, urban_trees

Change = Callable[[Image.Image], Image.Image]


def _coarser(factor: int) -> Change:
    return lambda image: image.reduce(factor).resize(image.size, Image.Resampling.BILINEAR)


def _gains(*gains: float) -> Change:
    return lambda image: Image.fromarray((np.asarray(image) * gains).clip(0, 255).astype(np.uint8))


CHANGES: dict[str, Change] = {
    "Pixels twice as large": _coarser(2),
    "Pixels three times as large": _coarser(3),
    "Brightness x 0.6": _gains(0.6, 0.6, 0.6),
    "Brightness x 1.3": _gains(1.3, 1.3, 1.3),
    "Contrast x 0.6": lambda image: ImageEnhance.Contrast(image).enhance(0.6),
    "Red x 1.15, blue x 0.85": _gains(1.15, 1, 0.85),
    "Red x 0.85, blue x 1.15": _gains(0.85, 1, 1.15),
    "Grey": lambda image: ImageEnhance.Color(image).enhance(0),
}

_OPEN_SEA = (294, 501, 503, 504, 505, 506, 508, 512, 513, 514, 517, 518, 519)
"""NWPU's images with water, ships and clouds, but no land."""


def _altered(scene: Scene, change: Change, path: Path) -> Scene:
    with rasterio.open(scene.surface.sources[0]) as source:
        planes, grid = source.read((1, 2, 3)), {"crs": source.crs, "transform": source.transform}
    planes = np.asarray(change(Image.fromarray(planes.transpose(1, 2, 0)))).transpose(2, 0, 1)
    with rasterio.open(path, "w", "GTiff", *planes.shape[::-1], dtype="uint8", **grid) as target:
        target.write(planes)
    return replace(scene, surface=open_surface(path))


def _count(detector: Detector, scenes: Sequence[Scene]) -> int:
    return sum(
        len(detect_view(view_for(s.surface, detector.card), detector, detector.card.threshold, s.area))
        for s in scenes
        if s.labelled_area.area
    )


def _hectares(scenes: Sequence[Scene]) -> float:
    return (
        float(sum(s.labelled_area.area * np.prod(s.surface.georef.pixel_size_m or 0) for s in scenes))
        / 10_000
    )


def main(name: str = "tree-crowns", file: str | None = None) -> None:
    """Print the table for one model, and its counts on empty areas."""
    detector = open_detector(load_model(file or name))
    towns = urban_trees("val")
    unseen = crown_labels().validation if name == "tree-crowns" else towns

    def row(title: str, scenes: Sequence[Scene]) -> None:
        scores = score_model(detector, scenes, iou=0.4, match_distance_m=6)
        figures = " | ".join(f"{value:.2f}" for value in (scores.precision, scores.recall, scores.f1))
        print(f"| {title} | {scores.counts.labels} | {figures} |", flush=True)

    print("| Imagery | Trees | Precision | Recall | F1 |\n|---|---|---|---|---|")
    row("All", unseen)
    for site in ("OSBS", "SJER", "YELL") if name == "tree-crowns" else ():
        row(site, [scene for scene in unseen if site in scene.name])
    if name == "tree-crowns":
        city = DATA / "scenes" / "city_crowns.tif"
        row(
            "Town trees of `city_crowns`",
            load_pairs([city], [city.with_suffix(".gpkg")], infer_area=False).scenes,
        )
    elif detector.card.name == "towns":
        row(
            "A city that it never saw",
            [s for s in (*urban_trees("train"), *towns) if HELD_OUT_CITY in s.name],
        )
    with tempfile.TemporaryDirectory() as folder:
        for n, (title, change) in enumerate(CHANGES.items()):
            row(title, [_altered(s, change, Path(folder, f"{n}-{i}.tif")) for i, s in enumerate(unseen)])

    empty = {"roofs": [banepa()[1]], "bare soil, roads and roofs": [treeless(s) for s in towns[::4]]}
    for title, scenes in empty.items():
        print(f"On {_hectares(scenes):.1f} ha of {title} it finds {_count(detector, scenes)} trees.")
    nwpu = [scene for part in ("train", "val") for scene in load_data(DATA / "nwpu" / f"{part}.json").scenes]
    sea = [scene for scene in nwpu if int(Path(scene.name).stem) in _OPEN_SEA]
    print(f"On {len(sea)} images of open sea it finds {_count(detector, sea)} trees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
