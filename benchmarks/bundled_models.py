"""A crown model on its held-out plots, as they are and altered: python -m benchmarks.crown_accuracy [MODEL]

Boxes match at an IoU of 0.4, as is usual for crowns, and the threshold is the model's own throughout.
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
from backend.inference.detector import open_detector
from backend.labels.scene import Scene
from backend.modelfile.load import load_model
from backend.scoring.model import score_model
from scripts.make_models import crown_labels, roofs

Change = Callable[[Image.Image], Image.Image]


def _coarser(factor: int) -> Change:
    return lambda image: image.reduce(factor).resize(image.size, Image.Resampling.BILINEAR)


def _gains(*gains: float) -> Change:
    return lambda image: Image.fromarray((np.asarray(image) * gains).clip(0, 255).astype(np.uint8))


CHANGES: dict[str, Change] = {
    "0.2 m pixels": _coarser(2),
    "0.3 m pixels": _coarser(3),
    "0.5 m pixels": _coarser(5),
    "Brightness x 0.6": _gains(0.6, 0.6, 0.6),
    "Brightness x 1.3": _gains(1.3, 1.3, 1.3),
    "Contrast x 0.6": lambda image: ImageEnhance.Contrast(image).enhance(0.6),
    "Red x 1.15, blue x 0.85": _gains(1.15, 1, 0.85),
    "Red x 0.85, blue x 1.15": _gains(0.85, 1, 1.15),
    "Grey": lambda image: ImageEnhance.Color(image).enhance(0),
}


def _altered(scene: Scene, change: Change, path: Path) -> Scene:
    with rasterio.open(scene.surface.sources[0]) as source:
        planes, grid = source.read((1, 2, 3)), {"crs": source.crs, "transform": source.transform}
    planes = np.asarray(change(Image.fromarray(planes.transpose(1, 2, 0)))).transpose(2, 0, 1)
    with rasterio.open(path, "w", "GTiff", *planes.shape[::-1], dtype="uint8", **grid) as target:
        target.write(planes)
    return replace(scene, surface=open_surface(path))


def main(model: str = "tree-crowns") -> None:
    detector, held_out = open_detector(load_model(model)), crown_labels().validation

    def row(title: str, scenes: Sequence[Scene]) -> None:
        scores = score_model(detector, scenes, iou=0.4)
        figures = " | ".join(f"{value:.2f}" for value in (scores.precision, scores.recall, scores.f1))
        print(f"| {title} | {scores.counts.labels} | {figures} |")

    print("| Held-out ground | Crowns | Precision | Recall | F1 |\n|---|---|---|---|---|")
    row("All", held_out)
    for site in ("OSBS", "SJER", "YELL"):
        row(site, [scene for scene in held_out if site in scene.name])
    with tempfile.TemporaryDirectory() as folder:
        for n, (title, change) in enumerate(CHANGES.items()):
            row(title, [_altered(s, change, Path(folder, f"{n}-{i}.tif")) for i, s in enumerate(held_out)])

    town = roofs()[1]
    hectares = town.ground.area * np.prod(town.surface.georef.pixel_size_m or 1) / 10_000
    print(f"\nOn {hectares:.1f} ha of held-out roofs it finds {score_model(detector, [town]).false} crowns.")


if __name__ == "__main__":
    main(*sys.argv[1:])
