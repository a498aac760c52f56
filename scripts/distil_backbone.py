"""Distil DINOv2 into the default backbone: python -m scripts.distil_backbone FILE

FILE can take the place of backend/training/convnext_atto.safetensors. docs/accuracy.md compares the two.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from PIL import Image
from typer import Argument, Option

from backend.console import reporting, run
from backend.geo.surface import Surface, open_surface
from backend.geo.view import View
from backend.training.process_settings import keep_freed_memory
from scripts.bundled.backbone import imagenet_backbone, store_backbone
from scripts.bundled.distillation import TEACHER, Imagery, distil, draw_pictures, teacher_features
from scripts.bundled.open_data import DATA, banepa, crown_labels, urban_trees


def _images(surfaces: Iterable[Surface]) -> list[Image.Image]:
    views = (View(surface, (1, 2, 3)) for surface in surfaces)
    return [Image.fromarray(view.read(0, 0, view.width, view.height).pixels) for view in views]


def _imagery() -> Imagery:
    return [
        (0.45, _images(scene.surface for scene in urban_trees("train")), (96, 256)),
        (0.27, _images([banepa()[0].surface]), (160, 900)),
        (0.16, _images(scene.surface for scene in crown_labels().scenes), (160, 600)),
        (0.12, _images([open_surface(DATA / "scenes" / "turbines.tif")]), (112, 400)),
    ]


def distil_backbone(
    file: Annotated[Path, Argument(help="The safetensors file to write.")],
    pictures: Annotated[int, Option(min=1, help="How many the teacher is shown.")] = 6000,
    steps: Annotated[int, Option(min=1)] = 12_000,
    rate: Annotated[float, Option(min=0, help="Muon's.")] = 0.003,
    blend: Annotated[float, Option(min=0, max=1, help="The share of ImageNet's weights in the result.")] = 0,
) -> None:
    """Train a copy of the default backbone on the open imagery, with no labels."""
    with reporting(events=False) as reporter:
        keep_freed_memory()
        torch.manual_seed(0)
        shown, backbone = draw_pictures(_imagery(), pictures, np.random.default_rng(0)), imagenet_backbone()
        initial = [weights.detach().clone() for weights in backbone.features.parameters()]
        distil(backbone, shown, teacher_features(shown, reporter), steps, rate, reporter)
        for weights, first in zip(backbone.features.parameters(), initial, strict=True):
            weights.detach().lerp_(first, blend)
        store_backbone(backbone, file, f"trained on ImageNet and then on the features of {TEACHER}")


if __name__ == "__main__":
    run(distil_backbone)
