"""Accuracy and speed of outline models: python -m benchmarks.outlines [TASK...] [training options]

`pools` and `roofs` train on the western half of a scene and score on the eastern half, and `buildings` trains
on 200 labels. `speed` then runs the model of `roofs` beside a box model at the same scale.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import pyogrio.raw
import shapely

from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.modelfile.load import load_model
from benchmarks.examples_scenes import Scene
from benchmarks.fine_tuning import Task, find_task, train_and_score
from benchmarks.harness import WORK, backend, describe_machine, measure
from benchmarks.mosaics import TILED, repeated_mosaic

_LEAST_F1 = {"pools": (0.85, 0.65), "roofs": (0.78, 0.50), "buildings": (0.55, 0.0)}
"""Targets at IoU 0.5 and 0.75."""
_LEAST_SPEED_SHARE = 0.7
_MOST_MB = 600
_SIDES_PX = (4000, 12_000)
_ROUNDS = 3
_TOWN_M = 150


def halves(name: str, swapped: bool = False) -> Task:
    """A scene cut down its middle."""
    scene = Scene(name)
    west, south, east, north = scene.bounds
    middle = (west + east) / 2
    labels, sides = ("--image", scene.image, "--labels", scene.image.with_suffix(".gpkg")), []
    for side, (left, right) in {"west": (west, middle), "east": (middle, east)}.items():
        path, area = WORK / f"{name}-{side}.gpkg", shapely.to_wkb([shapely.box(left, south, right, north)])
        pyogrio.raw.write(path, area, [], [], geometry_type="Polygon", crs=scene.crs)
        sides.append((*labels, "--area", path))
    return Task(*(sides[::-1] if swapped else sides))


def accuracy(name: str, options: Sequence[str], swapped: bool) -> bool:
    """Train and score one task, and return whether its targets are met."""
    task = find_task(name) if name == "buildings" else halves(name, swapped)
    task = Task(*((*side, "--geometry", "outline") for side in task))
    figures = train_and_score(task, f"outlines-{name}", options)
    print(
        f"{name}: F1 {figures['f1_50']:.3f} at IoU 0.5 and {figures['f1_75']:.3f} at 0.75, total area "
        f"{figures['area_error']:+.1%}, on {figures['labels']:,} labels; {figures['steps']:,} steps in "
        f"{figures['seconds']:.0f} s",
        flush=True,
    )
    return figures["f1_50"] >= _LEAST_F1[name][0] and figures["f1_75"] >= _LEAST_F1[name][1]


def _town(side: int, resolution_m: float) -> Path:
    """The north-west corner of `roofs`, which is built up all over, repeated side by side."""
    image, patch = Scene("roofs").image, int(_TOWN_M / resolution_m)
    pixels = View(open_surface(image), (1, 2, 3), resolution_m).read(0, 0, patch, patch).pixels
    return repeated_mosaic(WORK / f"town-{side}-{resolution_m:g}.tif", [pixels], side, resolution_m, TILED)


def speed() -> bool:
    """Time whole detections on onnxruntime, and return whether the targets are met."""
    models = {"outlines": WORK / "outlines-roofs.onnx", "boxes": WORK / "boxes-roofs.onnx"}
    options = ("--from", models["outlines"], "--geometry", "box", "--steps", 20, "--overwrite")
    measure(backend("train", *halves("roofs").train, *options, "--out", models["boxes"]))
    is_met = True
    for side in _SIDES_PX:
        raster = _town(side, load_model(models["outlines"]).card.resolution_m or 0)
        output = ("--out", WORK / "town.gpkg", "--overwrite", "--device", "cpu")
        rounds = [
            [measure(backend("detect", raster, "--model", model, *output)) for model in models.values()]
            for _ in range(_ROUNDS if side == _SIDES_PX[0] else 1)
        ]
        for title, runs in zip(models, zip(*rounds, strict=True), strict=True):
            seconds, count = median(r.seconds for r in runs), runs[0].output.split("Wrote ")[-1].split()[0]
            peak_mb = max(run.peak_mb for run in runs)
            print(f"{side:,} px, {title}: {seconds:.1f} s, {peak_mb:.0f} MB, {count} objects")
        share = median(boxes.seconds / outlines.seconds for outlines, boxes in rounds)
        print(f"  Outlines have {share:.0%} of the speed of boxes.", flush=True)
        is_met &= share >= _LEAST_SPEED_SHARE and rounds[0][0].peak_mb < _MOST_MB
    return is_met


def main() -> None:
    """Run the tasks that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", nargs="*", default=[*_LEAST_F1, "speed"])
    parser.add_argument("--swapped", action="store_true", help="train on the east, for making choices")
    options, training = parser.parse_known_args()
    if unknown := set(options.tasks) - {*_LEAST_F1, "speed"}:
        parser.error(f"there is no task {unknown.pop()}")
    WORK.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    met = {t: speed() if t == "speed" else accuracy(t, training, options.swapped) for t in options.tasks}
    missed = [task for task, is_met in met.items() if not is_met]
    print(f"Missed: {', '.join(missed)}" if missed else "The targets are met.")
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
