"""Train on a task and score on imagery that training never saw: python -m benchmarks.fine_tuning TASK

It runs the commands that users run, and further options go to `backend.train`. The trainer holds out a part
of the training labels for its own choices, so the reported labels have no say in the step or the threshold.
"""

import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyogrio.raw
import shapely

from backend.labels.scene import centres_of
from backend.modelfile.load import load_model
from benchmarks.harness import WORK, backend, data_folder, describe_machine, measure

_BUILDING_LABELS = 200


class Task(NamedTuple):
    """The options of `backend.train` and of `backend.evaluate` that name its data."""

    train: Sequence[object]
    score: Sequence[object]


def _buildings() -> Task:
    """A square in the middle of the town is the checked area, and all the rest is scored."""
    folder = data_folder() / "buildings"
    centres = centres_of(shapely.from_wkb(pyogrio.raw.read(folder / "buildings.geojson")[2]))
    middle = (centres.min(0) + centres.max(0)) / 2
    reach = np.sort(np.abs(centres - middle).max(1))[_BUILDING_LABELS]
    checked = shapely.box(*(middle - reach), *(middle + reach))
    areas = {"checked": checked, "rest": shapely.box(*(middle - 0.1), *(middle + 0.1)) - checked}
    for name, area in areas.items():
        (WORK / f"{name}.geojson").write_text(shapely.to_geojson(area))
    labels = ("--image", folder / "tiles", "--labels", folder / "buildings.geojson", "--geometry", "box")
    return Task(*((*labels, "--area", WORK / f"{name}.geojson") for name in areas))


def find_task(name: str) -> Task:
    """Return a task's options, and write any files that they name."""
    WORK.mkdir(parents=True, exist_ok=True)
    data = data_folder()
    if name == "buildings":
        return _buildings()
    if name == "nwpu":
        return Task(("--data", data / name / "train.json"), ("--data", data / name / "val.json"))
    if name == "ships":
        # The set's own description would hand its validation images to the trainer.
        description = WORK / "ships.yaml"
        description.write_text(
            json.dumps({"train": str(data / name / "images" / "train"), "names": ["ship"]})
        )
        return Task(("--data", description), ("--data", data / name / "data.yaml"))
    if name == "urban-trees":
        folder = data / "urban_trees"
        return Task(("--data", folder / "train"), ("--data", folder / "val", "--match-distance", 6))
    raise SystemExit(f"There is no task {name}. Choose buildings, nwpu, ships or urban-trees.")


def train_and_score(task: Task, name: str, options: Sequence[object]) -> dict[str, Any]:
    """The figures of `backend.evaluate --json`, with `model`, `steps`, `seconds` and `held_out` added."""
    model, figures = WORK / f"{name}.onnx", WORK / f"{name}.json"
    seconds = measure(backend("train", *task.train, *options, "--out", model, "--overwrite")).seconds
    card = load_model(model).card
    bands = options[options.index("--bands") :][:2] if "--bands" in options else ()
    measure(backend("evaluate", "--model", model, *task.score, *bands, "--json", figures))
    added = {"model": str(model), "steps": card.training["steps"], "seconds": seconds}
    return json.loads(figures.read_text()) | added | {"held_out": card.validation}


def _headline(figures: dict[str, Any]) -> str:
    names = {
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "map50": "mAP50",
        "map50_95": "mAP50-95",
    }
    parts = [f"{title} {figures[key]:.3f}" for key, title in names.items() if figures.get(key) is not None]
    return f"{figures['labels']:,} labels, {', '.join(parts)}"


def main(task: str = "", *options: str) -> None:
    """Train on one task, and print its figures."""
    figures = train_and_score(find_task(task), task, options)
    print(describe_machine())
    print(f"{' '.join([task, *options])}: {figures['steps']:,} steps in {figures['seconds']:.0f} s")
    print(f"  Held out by the trainer: {_headline(figures['held_out'])}\n  Unseen: {_headline(figures)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
