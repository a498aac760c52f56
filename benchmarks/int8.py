"""What int8 costs in accuracy, model by model: python -m benchmarks.int8

It scores the bundled models on their validation data. It also scores, each on its whole scene, the networks
that `benchmarks.examples network` and `benchmarks.outlines` have left.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from backend.inference.detector import Detector, open_detector
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import Scene
from backend.modelfile.load import Model, load_model
from backend.scoring.model import score_model
from benchmarks.examples_scenes import SCENES
from benchmarks.harness import WORK, data_folder, describe_machine
from scripts.make_models import crown_labels

Case = tuple[str, Model, Sequence[Scene], dict[str, Any]]
"""A title, a model, what to score it on, and the options of `score_model`."""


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


def main() -> None:
    print(describe_machine())
    print(
        "| Model | Labels | F1 | Change in int8 | AP | Change in int8 | Times as fast |\n" + "|---" * 7 + "|"
    )
    changes = []
    for title, model, scenes, options in cases():
        exact, rounded = (
            np.array(figures(open_detector(model, device, cores=1), scenes, options))
            for device in ("cpu", "int8")
        )
        changes.append((rounded - exact)[:2])
        cells = " | ".join(
            f"{value:.1f} | {change:+.2f}" for value, change in zip(exact, changes[-1], strict=False)
        )
        labels = sum(len(scene.shapes) for scene in scenes)
        print(f"| {title} | {labels:,} | {cells} | {exact[2] / rounded[2]:.2f} |", flush=True)
    print("| Mean | | | {:+.2f} | | {:+.2f} | |".format(*np.mean(changes, axis=0)))


if __name__ == "__main__":
    main()
