"""What int8 costs in accuracy, model by model: python -m benchmarks.int8

It scores the bundled models on their validation data. It also scores, each on its whole scene, the networks
that `benchmarks.examples network` and `benchmarks.outlines` have left.

One object near the threshold moves F1 by a third of a point where there are 200 labels. So each figure is the
mean over several flips and shifts of the tiles, which are the same in both precisions.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from backend.console import run
from backend.geometry.objects import Objects
from backend.geometry.types import Pixels
from backend.inference.detector import Detector, open_detector
from backend.inference.thorough import PASSES, Pass
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import Scene
from backend.modelfile.load import Model, load_model
from backend.scoring.model import score_model
from benchmarks.examples_scenes import SCENES
from benchmarks.harness import WORK, data_folder, describe_machine
from scripts.make_models import crown_labels

Case = tuple[str, Model, Sequence[Scene], dict[str, Any]]
"""A title, a model, what to score it on, and the options of `score_model`."""


class OnePass(Detector):
    """Shows a model each tile in one of the ways that `--thorough` does."""

    def __init__(self, plain: Detector, shown: Pass) -> None:
        super().__init__(plain.card, plain.engine, plain.layout, plain.lanes)
        self._pass = shown

    def with_caps(self, tiles: Sequence[Pixels], min_score: float) -> list[tuple[Objects, float | None]]:
        results = super().with_caps([self._pass.show(tile) for tile in tiles], min_score)
        return [(self._pass.undo(found, self.card.tile_px), cap) for found, cap in results]


def _trained_for(scene: str) -> dict[str, Path]:
    folders = sorted(WORK.glob(f"examples/network-{scene}-*"))
    paths = {folder.name.removeprefix("network-"): folder / "model.onnx" for folder in folders}
    return paths | {f"{scene}, outlines": WORK / f"outlines-{scene}.onnx"}


def cases() -> Iterator[Case]:
    yield "tree-crowns", load_model("tree-crowns"), crown_labels().validation, {"iou": 0.4}
    towns = load_data(data_folder() / "urban_trees" / "val").scenes
    yield "urban-trees", load_model("urban-trees"), towns, {"match_distance_m": 6}
    for name in SCENES:
        image = data_folder() / "scenes" / f"{name}.tif"
        for title, path in _trained_for(name).items():
            if path.exists() and (model := load_model(path)).card.architecture:
                labels = load_pairs(
                    [image], [image.with_suffix(".gpkg")], geometry=model.card.geometry, infer_area=False
                )
                yield title, model, labels.scenes, {}


def figures(detector: Detector, scenes: Sequence[Scene], options: dict[str, Any]) -> list[float]:
    """F1 at the model's own threshold and average precision, both in points, then processor seconds."""
    start = time.process_time()
    scores = score_model(detector, scenes, **options)
    return [100 * scores.f1, 100 * scores.average_precision, time.process_time() - start]


def main(
    titles: Annotated[list[str] | None, Argument(help="Of the table's rows. Default: all.")] = None,
    passes: Annotated[int, Option(min=1, max=len(PASSES), help="The first is the plain tile.")] = len(PASSES),
) -> None:
    """Print a Markdown table. A change is the mean of the passes, with their range."""
    print(describe_machine())
    print(
        "| Model | Labels | F1 | Change in int8 | AP | Change in int8 | Times as fast |\n" + "|---" * 7 + "|"
    )
    means = []
    for title, model, scenes, options in cases():
        if titles and title not in titles:
            continue
        exact, rounded = (
            np.array([figures(OnePass(detector, each), scenes, options) for each in PASSES[:passes]]).T
            for detector in (open_detector(model, device, cores=1) for device in ("cpu", "int8"))
        )
        changes = (rounded - exact)[:2]
        means.append(changes.mean(axis=1))
        cells = " | ".join(
            f"{values.mean():.1f} | {change.mean():+.2f} ({change.min():+.1f} to {change.max():+.1f})"
            for values, change in zip(exact, changes, strict=False)
        )
        labels = sum(len(scene.shapes) for scene in scenes)
        print(f"| {title} | {labels:,} | {cells} | {exact[2].sum() / rounded[2].sum():.2f} |", flush=True)
    print("| Mean | | | {:+.2f} | | {:+.2f} | |".format(*np.mean(means, axis=0)))


if __name__ == "__main__":
    run(main)
