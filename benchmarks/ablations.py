"""The publications' ablations, at equal steps: python -m benchmarks.ablations [--full --data PATH]

Each run is kept in out/benchmarks/ablations, so the command goes on where it was stopped, even within a run.
Every network has its first seed before any has its second. `--no-train` prints the runs that are finished.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated, Any

import numpy as np
import shapely
from pyogrio.raw import write
from scipy.stats import ttest_ind
from typer import Option

from backend.console import run
from backend.inference.detector import open_detector
from backend.labels.load import load_data, load_labels
from backend.labels.options import LabelOptions
from backend.labels.scene import LabelSet
from backend.labels.split import split_scenes
from backend.modelfile.load import load_model
from backend.networks.architecture import Architecture, find_variant
from backend.scoring.job import EvaluateOptions, evaluate
from backend.training.base_model import DEFAULT_BACKBONE
from backend.training.job import train
from backend.training.options import TrainOptions
from backend.training.process_settings import keep_freed_memory
from benchmarks.engines import engine_speed
from benchmarks.examples_scenes import SCENES, Scene
from benchmarks.harness import WORK, data_folder, describe_machine
from benchmarks.network_sizes import count_cost

Figures = dict[str, Any]
"""What `backend.evaluate --json` writes for one run."""

_QUICK = ("sasam-quick-host", "sasam-quick", "arfca-quick", "sasam-quick-arfca")
_PUBLISHED = ("sasam-baseline", "sasam", "yolov5-n", "ma-yolov5-n")
_FULL = (
    *(f"sasam{name}" for name in ("-baseline", "", "-bypass", "-independent", "-bilinear", "-nearest")),
    *(f"yolov5-l{name}" for name in ("", "-arfca", "-swin")),
    *(f"ma-yolov5-l{name}" for name in ("", "-k1", "-k2", "-k4")),
    *_QUICK,
)
_SHORT_STEPS = 800
_SHORT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
"""From random weights, a short run finds next to nothing. Every ablated module comes after the backbone."""
_SHORT_HELD_OUT_SHARE = 0.02
"""A short run is best at its end, and mAP needs no threshold, so there is little to choose."""
_MEASURES = ("map50", "map50_95")


@dataclass
class Study:
    """The runs on one task: "nwpu", a scene's name, or the name of `data`."""

    task: str
    archs: Sequence[str]
    steps: int | None
    is_full: bool
    data: Path | None = None

    @property
    def folder(self) -> Path:
        return WORK / "ablations" / f"{self.task}-{'full' if self.is_full else 'short'}-{self.steps or 'all'}"

    def model_path(self, arch: str, seed: int) -> Path:
        return self.folder / f"{arch}-{seed}.onnx"

    def finished(self, arch: str, seeds: int) -> list[Figures]:
        """The figures of this architecture's runs so far."""
        records = (self.model_path(arch, seed).with_suffix(".json") for seed in range(seeds))
        return [json.loads(record.read_text()) for record in records if record.exists()]

    def complete(self, arch: str, seed: int) -> None:
        """Do whatever is left of one run's training and scoring."""
        options = replace(self._options(arch), seed=seed, out=self.model_path(arch, seed))
        record = options.model_path.with_suffix(".json")
        if record.exists():
            return
        print(f"{self.task}: {arch}, seed {seed}", flush=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        labelset, unseen = self._labels
        resumes = options.state_path.exists()
        train(replace(options, resume=resumes, overwrite=not resumes), labelset=labelset)
        evaluate(replace(unseen, model=str(options.model_path), json=record))

    def _options(self, arch: str) -> TrainOptions:
        options = TrainOptions(arch=arch, steps=self.steps)
        if find_variant(arch).is_quick:
            return replace(options, backbone=DEFAULT_BACKBONE, epochs=None if self.steps else 120)
        if self.is_full:
            return replace(options, recipe="sasam-paper" if "sasam" in arch else "ma-yolov5-paper")
        return replace(options, backbone=_SHORT_BACKBONE, recipe="fine-tune")

    @cached_property
    def _labels(self) -> tuple[LabelSet, EvaluateOptions]:
        """Those to train on, and those to report, which have no say in training."""
        if self.data is None and self.task in SCENES:
            return _halves(Scene(self.task), self.folder)
        labelset = load_data(self.data or data_folder() / "nwpu" / "train.json", geometry="box")
        if self.data and not labelset.validation:
            raise SystemExit(f"{self.data} sets no validation images aside. Give a data set that does.")
        labelset = replace(labelset, validation=())
        if not self.is_full:
            split = split_scenes(labelset.scenes, share=_SHORT_HELD_OUT_SHARE)
            labelset = replace(labelset, scenes=split.train, validation=split.validation)
        return labelset, EvaluateOptions(data=self.data or data_folder() / "nwpu" / "val.json")


def _halves(scene: Scene, folder: Path) -> tuple[LabelSet, EvaluateOptions]:
    """The western half of a scene's objects are used for training, and the eastern half are scored."""
    (left, bottom, right, top), middle = scene.bounds, np.median(scene.objects.centres[:, 0])
    west, east = folder / "west.gpkg", folder / "east.gpkg"
    for path, (start, end) in ((west, (left, middle)), (east, (middle, right))):
        area = shapely.to_wkb([shapely.box(start, bottom, end, top)])
        write(path, area, [], [], geometry_type="Polygon", crs=scene.crs)
    images, labels = [str(scene.image)], [str(scene.image.with_suffix(".gpkg"))]
    labelset = load_labels(LabelOptions(images, labels, [west], geometry="box"))
    return labelset, EvaluateOptions(images=images, labels=labels, areas=[str(east)], geometry="box")


def _baseline_of(arch: str) -> str:
    if find_variant(arch).is_quick:
        return "sasam-quick-host"
    return "sasam-baseline" if "sasam" in arch else f"yolov5-{arch.removeprefix('ma-').split('-')[1]}"


def _points(runs: Sequence[Figures], measure: str) -> list[float]:
    return [100 * figures[measure] for figures in runs]


def _mean_and_spread(values: Sequence[float]) -> str:
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _difference(values: Sequence[float], baseline: Sequence[float]) -> str:
    """Of the means, with Welch's 95% interval if both sides have several seeds."""
    text = f"{mean(values) - mean(baseline):+.1f}"
    if min(len(values), len(baseline)) < 2:
        return text
    low, high = ttest_ind(values, baseline, equal_var=False).confidence_interval()
    return f"{text} ({low:+.1f} to {high:+.1f})"


def _print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def _report(study: Study, seeds: int) -> None:
    runs = {arch: found for arch in study.archs if (found := study.finished(arch, seeds))}
    rows = []
    for arch, found in runs.items():
        model = load_model(min(study.folder.glob(f"{arch}-[0-9]*.onnx")))
        parameters, gflops = count_cost(Architecture.from_json(model.card.architecture, arch))
        speed = engine_speed(open_detector(model, "cpu"))
        maps = (_mean_and_spread(_points(found, measure)) for measure in _MEASURES)
        rows.append(
            [f"`{arch}`", len(found), *maps, f"{parameters / 1e6:.2f}M", f"{gflops:.1f}", f"{speed:.1f}"]
        )
    print(f"{study.folder.name}\n")
    _print_table(
        ["`--arch`", "Seeds", "mAP50", "mAP50-95", "Parameters", "GFLOPs", "Megapixels a second"], rows
    )

    pairs = [*((arch, _baseline_of(arch)) for arch in runs), ("arfca-quick", "sasam-quick")]
    rows = [
        [f"`{a}`", f"`{b}`", *(_difference(_points(runs[a], m), _points(runs[b], m)) for m in _MEASURES)]
        for a, b in pairs
        if a != b and a in runs and b in runs
    ]
    _print_table(["`--arch`", "Against", "mAP50 (95% interval)", "mAP50-95 (95% interval)"], rows)


def main(
    full: Annotated[
        bool, Option(help="Every variant as published, from random weights. Needs a GPU.")
    ] = False,
    data: Annotated[Path | None, Option(help="Data with a validation part, such as DOTA.")] = None,
    task: Annotated[
        list[str] | None, Option(help="nwpu, or the name of a scene. Default: nwpu and tanks.")
    ] = None,
    steps: Annotated[int | None, Option(help="Default: 800, or with --full the recipes' epochs.")] = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    only: Annotated[list[str] | None, Option(help="Run just these architectures.")] = None,
    trains: Annotated[bool, Option("--train/--no-train", help="Do the runs that are missing.")] = True,
) -> None:
    """Print Markdown tables. Spreads and intervals cover the seeds, and not the choice of imagery."""
    steps = steps or (None if full else _SHORT_STEPS)
    if unknown := set(task or ()) - {"nwpu", *SCENES}:
        raise SystemExit(f"There is no task {unknown.pop()}. Choose among nwpu, {', '.join(SCENES)}.")
    for arch in only or ():
        find_variant(arch)
    every = _FULL if full else (*_QUICK, *_PUBLISHED)
    studies = [
        Study(name, only or (_QUICK if name in SCENES and not data else every), steps, full, data)
        for name in ([data.stem] if data else task or ("nwpu", "tanks"))
    ]
    keep_freed_memory()
    for seed in range(seeds if trains else 0):
        for study in studies:
            for arch in study.archs:
                study.complete(arch, seed)
    print(describe_machine())
    for study in studies:
        _report(study, seeds)


if __name__ == "__main__":
    run(main)
