"""Train on one task and score on ground that training never saw: python -m benchmarks.fine_tuning TASK

The trainer holds out a part of the training labels for its own choices, so the reported ground has no say.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import shapely
from typer import Argument

from backend.console import reporting, run
from backend.inference.detector import open_detector
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import LabelSet, Scene, centres_of
from backend.modelfile.load import load_model
from backend.scoring.model import score_model
from backend.training.job import train
from backend.training.options import TrainOptions
from backend.training.recipes import DEFAULT_RECIPE
from scripts.make_models import DATA, ROOT

Task = Literal["buildings", "nwpu", "ships"]
_BUILDING_LABELS = 200


def _labels(task: Task) -> tuple[LabelSet, Sequence[Scene]]:
    """What to learn from, and the scenes to score on."""
    if task != "buildings":
        labelset = load_data(DATA / task)
        return replace(labelset, validation=()), labelset.validation
    folder = DATA / task
    labelset = load_pairs(
        [folder / "tiles"], [folder / "buildings.geojson"], geometry="box", infer_area=False
    )
    (town,) = labelset.scenes
    middle = town.frame.centroid
    reach = np.sort(np.abs(centres_of(town.shapes) - (middle.x, middle.y)).max(1))[_BUILDING_LABELS]
    checked = shapely.buffer(middle, reach, cap_style="square")
    return replace(labelset, scenes=(town.within(checked),)), [town.within(town.frame - checked)]


def main(
    task: Annotated[Task, Argument()],
    steps: int | None = None,
    minutes: float | None = None,
    arch: str | None = None,
    backbone: str | None = None,
    recipe: str = DEFAULT_RECIPE,
) -> None:
    """The options are those of backend.train."""
    with reporting(events=False) as reporter:
        began, out = time.monotonic(), ROOT / "build" / "benchmarks" / f"{task}.onnx"
        labelset, unseen = _labels(task)
        options = TrainOptions(out, steps=steps, minutes=minutes, arch=arch, backbone=backbone, recipe=recipe)
        train(replace(options, overwrite=True), reporter, labelset=labelset, began=began)
        seconds, model = time.monotonic() - began, load_model(out)
        scores = score_model(open_detector(model), unseen, classes=labelset.classes)
        reporter.info(
            f"{task}: {model.card.training['steps']} steps in {seconds:.0f} s; on {scores.counts.labels} "
            f"unseen labels, F1 {scores.f1:.3f}, mAP50 {scores.map50:.3f}, mAP50-95 {scores.map50_95:.3f}"
        )


if __name__ == "__main__":
    run(main)
