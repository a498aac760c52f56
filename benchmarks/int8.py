"""What int8 costs in accuracy, model by model: python -m benchmarks.int8

It scores the bundled models on their validation data. For each of the seven scenes it trains a network on the
western half, which it keeps for the next time, and scores that on the whole scene.

One object near the threshold moves F1 by a third of a point where there are 200 labels. So each figure is the
mean over several flips and shifts of the tiles, which are the same in both precisions.
"""

import time
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from backend.console import run
from backend.geometry.objects import Objects
from backend.geometry.types import GeometryName, Pixels
from backend.inference.detector import Detector, open_detector
from backend.inference.thorough import PASSES, Pass
from backend.labels.load import load_pairs
from backend.labels.scene import Scene
from backend.modelfile.load import Model, load_model
from backend.scoring.model import score_model
from benchmarks.examples_scenes import SCENES
from benchmarks.harness import WORK, backend, data_folder, describe_machine, measure
from benchmarks.outlines import halves
from scripts.bundled.open_data import crown_labels, urban_trees

_STEPS = 200
_OUTLINED = ("pools", "roofs")
_TITLES = ("tree-crowns", "urban-trees", *SCENES)

Case = tuple[Model, Sequence[Scene], dict[str, Any]]
"""A model, what to score it on, and the options of `score_model`."""


class OnePass(Detector):
    """Shows a model each tile in one of the ways that `--thorough` does."""

    def __init__(self, plain: Detector, shown: Pass) -> None:
        super().__init__(plain.card, plain.engine, plain.layout, plain.lanes)
        self._pass = shown

    def with_caps(self, tiles: Sequence[Pixels], min_score: float) -> list[tuple[Objects, float | None]]:
        results = super().with_caps([self._pass.show(tile) for tile in tiles], min_score)
        return [(self._pass.undo(found, self.card.tile_px), cap) for found, cap in results]


def _scene_case(name: str) -> Case:
    geometry: GeometryName = "outline" if name in _OUTLINED else "box"
    path, image = WORK / f"int8-{name}.onnx", data_folder() / "scenes" / f"{name}.tif"
    if not path.exists():
        options = ("--geometry", geometry, "--steps", _STEPS, "--out", path, "--overwrite")
        measure(backend("train", *halves(name).train, *options))
    labels = load_pairs([image], [image.with_suffix(".gpkg")], geometry=geometry, infer_area=False)
    return load_model(path), labels.scenes, {}


def case_of(title: str) -> Case:
    if title == "tree-crowns":
        return load_model(title), crown_labels().validation, {"iou": 0.4}
    if title == "urban-trees":
        return load_model(title), urban_trees("val"), {"match_distance_m": 6}
    return _scene_case(title)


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
    if unknown := set(titles or ()) - set(_TITLES):
        raise SystemExit(f"There is no row {unknown.pop()}. Choose among {', '.join(_TITLES)}.")
    WORK.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    print(
        "| Model | Labels | F1 | Change in int8 | AP | Change in int8 | Times as fast |\n" + "|---" * 7 + "|"
    )
    means = []
    for title in titles or _TITLES:
        model, scenes, options = case_of(title)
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
