"""Accuracy, speed and memory of learning from examples: python -m benchmarks.examples [MODE...]

The modes are `instant` and `network`, which train on a few random examples, and `user`, `latency` and
`memory`, which drive the long-lived process as QGIS does. Every figure is at the model's own threshold.
"""

import argparse
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

import numpy as np

from backend.inference.job import detect
from backend.inference.plan import DetectOptions
from backend.modelfile.catalogue import card_json
from backend.reporting import SILENT
from backend.training.job import train
from backend.training.options import INSTANT_RECIPE, TrainOptions
from benchmarks.examples_live import latency, memory, scripted_user
from benchmarks.examples_scenes import SCENES, Scene
from benchmarks.harness import WORK, backend, describe_machine, measure

Trial = Callable[[Scene, int, Path, argparse.Namespace], dict[str, float]]

_LEAST = {
    ("instant", "F1 by centre"): 0.68,
    ("instant", "F1 at IoU 0.5"): 0.55,
    ("network", "F1 by centre"): 0.75,
    ("user", "F1 by centre"): 0.83,
}
"""Targets for the mean."""
_MOST = {
    ("user", "seconds"): 300,
    ("latency", "first example, s"): 3,
    ("latency", "later edit, s"): 1,
    ("memory", "peak MB"): 1000,
}
"""Targets for the worst scene."""


def instant(scene: Scene, draw: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    """Fit the instant learner to random examples, and score it on the whole scene."""
    examples, model = scene.write_examples(draw, options.examples, folder), folder / "model.onnx"
    train(
        TrainOptions(model, [scene.image], examples=[examples], geometry="box", recipe=INSTANT_RECIPE), SILENT
    )
    return _score(scene, model)


def network(scene: Scene, draw: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    """Train a network on the same examples, in a process of its own, since the time counts from its start."""
    examples, model = scene.write_examples(draw, options.examples, folder), folder / "model.onnx"
    arguments = ("--image", scene.image, "--examples", examples, "--geometry", "box", "--out", model)
    seconds = measure(backend("train", *arguments, "--minutes", options.minutes)).seconds
    is_network = card_json(model)["training"]["recipe"] != INSTANT_RECIPE  # Or else it fell back.
    return _score(scene, model) | {"seconds": seconds, "kept the network": float(is_network)}


def _score(scene: Scene, model: Path) -> dict[str, float]:
    out = model.with_suffix(".gpkg")
    detect(DetectOptions([scene.image], model, out, checkpoint=False), SILENT)
    return scene.score(out)


MODES: dict[str, Trial] = {
    "instant": instant,
    "network": network,
    "user": scripted_user,
    "latency": latency,
    "memory": memory,
}


def run_mode(mode: str, scenes: Sequence[Scene], options: argparse.Namespace) -> bool:
    """Print one table, and return whether its targets are met."""
    rows: list[dict[str, float]] = []
    draws = options.draws
    if mode == "memory":  # The smallest objects give the most features.
        scenes, draws = [min(scenes, key=lambda s: np.median(s.objects.areas) / s.pixel**2)], draws[:1]
    for scene in scenes:
        trials = []
        for draw in draws:
            folder = WORK / "examples" / f"{mode}-{scene.name}-{draw}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            trials.append(MODES[mode](scene, draw, folder, options))
        rows.append({name: mean(trial[name] for trial in trials) for name in trials[0]})
        if len(rows) == 1:
            print(f"\n| {mode} | {' | '.join(rows[0])} |\n|{'---|' * (len(rows[0]) + 1)}")
        print(f"| {scene.name} | {' | '.join(f'{value:.3g}' for value in rows[-1].values())} |", flush=True)
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    print(f"| Mean | {' | '.join(f'{values.mean():.3g}' for values in columns.values())} |")
    missed = [f"{n}: under {v}" for (m, n), v in _LEAST.items() if m == mode and columns[n].mean() < v]
    missed += [f"{n}: over {v}" for (m, n), v in _MOST.items() if m == mode and columns[n].max() > v]
    print(f"Missed: {'; '.join(missed)}" if missed else "The targets are met.")
    return not missed


def main() -> None:
    """Run the modes that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=["instant"], help=", ".join(MODES))
    parser.add_argument(
        "--scenes", nargs="+", default=SCENES, help="names, or rasters with a .gpkg beside them"
    )
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the examples")
    parser.add_argument("--examples", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=1, help="of training for the network")
    parser.add_argument("--actions", type=int, default=100, help="of the scripted user")
    parser.add_argument("--background", action="store_true", help="the scripted user also trains networks")
    parser.add_argument("--pans", type=int, default=1800, help="an hour's panning, at one in two seconds")
    options = parser.parse_args()
    if unknown := set(options.modes) - set(MODES):
        parser.error(f"there is no mode {unknown.pop()}")
    print(describe_machine())
    scenes = [Scene(name) for name in options.scenes]
    results = [run_mode(mode, scenes, options) for mode in options.modes]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
