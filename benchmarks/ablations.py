"""The publications' ablations, at equal steps: python -m benchmarks.ablations [--full --data PATH]

Finished runs are kept in out/benchmarks/ablations, so the command goes on where it was stopped.
"""

import json
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev
from typing import Annotated, Any

from typer import Option

from backend.console import run
from backend.inference.detector import open_detector
from backend.labels.load import load_data
from backend.labels.scene import LabelSet
from backend.labels.split import split_scenes
from backend.modelfile.load import load_model
from backend.networks.architecture import Architecture
from backend.scoring.job import EvaluateOptions, evaluate
from backend.training.base_model import DEFAULT_BACKBONE
from backend.training.job import train
from backend.training.options import TrainOptions
from benchmarks.engines import engine_speed
from benchmarks.harness import WORK, data_folder, describe_machine
from benchmarks.network_sizes import count_cost

_SHORT = {
    "sasam-baseline": 3,
    "sasam": 3,
    "sasam-bypass": 1,
    "sasam-independent": 1,
    "yolov5-n": 3,
    "ma-yolov5-n": 3,
    "yolov5-n-arfca": 1,
    "yolov5-n-swin": 1,
    "sasam-quick-host": 3,
    "sasam-quick": 3,
}
"""Each architecture's number of seeds."""
_FULL = dict.fromkeys(
    [
        *(f"sasam{name}" for name in ("-baseline", "", "-bypass", "-independent", "-bilinear", "-nearest")),
        *(f"yolov5-l{name}" for name in ("", "-arfca", "-swin")),
        *(f"ma-yolov5-l{name}" for name in ("", "-k1", "-k2", "-k4")),
        "sasam-quick-host",
        "sasam-quick",
    ],
    3,
)
_SHORT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
"""From random weights, a short run finds next to nothing. Every ablated module comes after the backbone."""
_SHORT_HELD_OUT_SHARE = 0.02
"""A short run is best at its end, and mAP needs no threshold, so there is little to choose."""


def _options(arch: str, full: bool, steps: int | None) -> TrainOptions:
    if arch.startswith("sasam-quick"):
        return TrainOptions(arch=arch, backbone=DEFAULT_BACKBONE, steps=steps, epochs=None if steps else 120)
    if full:
        return TrainOptions(
            arch=arch, recipe="sasam-paper" if "sasam" in arch else "ma-yolov5-paper", steps=steps
        )
    return TrainOptions(arch=arch, backbone=_SHORT_BACKBONE, recipe="fine-tune", steps=steps)


def _figures(options: TrainOptions, labelset: LabelSet, unseen: Path) -> dict[str, Any]:
    record = options.model_path.with_suffix(".json")
    if not record.exists():
        train(replace(options, overwrite=True), labelset=labelset)
        evaluate(EvaluateOptions(model=str(options.model_path), data=unseen, json=record))
    return dict(json.loads(record.read_text()))


def _megapixels_a_second(path: Path) -> float:
    return engine_speed(open_detector(load_model(path), tiles=10**6))


def _mean_and_spread(runs: list[dict[str, Any]], key: str) -> str:
    values = [100 * figures[key] for figures in runs]
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def main(
    full: Annotated[
        bool, Option(help="Every variant as published, from random weights. Needs a GPU.")
    ] = False,
    data: Annotated[
        Path | None, Option(help="Data with a validation part, such as DOTA. Default: NWPU.")
    ] = None,
    steps: Annotated[int | None, Option(help="Default: 100, or with --full the recipes' epochs.")] = None,
    only: Annotated[list[str] | None, Option(help="Run just these architectures.")] = None,
) -> None:
    """Print a Markdown table. A spread is the standard deviation over the seeds."""
    steps = steps or (None if full else 100)
    unseen = data or data_folder() / "nwpu" / "val.json"
    labelset = load_data(data or data_folder() / "nwpu" / "train.json", geometry="box")
    if data and not labelset.validation:
        raise SystemExit(f"{data} sets no validation images aside. Give a data set that does.")
    labelset = replace(labelset, validation=())
    if not full:
        split = split_scenes(labelset.scenes, share=_SHORT_HELD_OUT_SHARE)
        labelset = replace(labelset, scenes=split.train, validation=split.validation)
    folder = (
        WORK / "ablations" / f"{data.stem if data else 'nwpu'}-{'full' if full else 'short'}-{steps or 'all'}"
    )
    folder.mkdir(parents=True, exist_ok=True)

    seeds = {arch: count for arch, count in (_FULL if full else _SHORT).items() if not only or arch in only}
    runs = {
        arch: [
            _figures(
                replace(_options(arch, full, steps), seed=seed, out=folder / f"{arch}-{seed}.onnx"),
                labelset,
                unseen,
            )
            for seed in range(count)
        ]
        for arch, count in seeds.items()
    }
    print(describe_machine())
    print(
        "| `--arch` | Seeds | mAP50 | mAP50-95 | Parameters | GFLOPs | Megapixels a second |\n"
        + "|---" * 7
        + "|"
    )
    for arch, figures in runs.items():
        path = folder / f"{arch}-0.onnx"
        parameters, gflops = count_cost(Architecture.from_json(load_model(path).card.architecture, arch))
        maps = " | ".join(_mean_and_spread(figures, key) for key in ("map50", "map50_95"))
        speed = _megapixels_a_second(path)
        print(
            f"| `{arch}` | {len(figures)} | {maps} | {parameters / 1e6:.2f}M | {gflops:.1f} | {speed:.1f} |"
        )


if __name__ == "__main__":
    run(main)
