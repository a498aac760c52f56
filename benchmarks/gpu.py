"""Proves a GPU: `python -m benchmarks.gpu [DEVICE] [--small]`. Needs only torch, timm, numpy and onnx.

It trains a network of each family on generated scenes, scores it, compares its boxes with the CPU's, and then
measures crops and tiles a second. The exit status is 1 if a check fails. Speed is printed, but fails nothing.
"""

import argparse
import copy
import itertools
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from backend.errors import RSDetectorError
from backend.inference.engines.pytorch import TorchEngine
from backend.modelfile.masks import table_of
from backend.networks.architecture import Architecture
from backend.networks.devices import choose_device, describe_device
from backend.networks.network import Network
from backend.reporting import Reporter
from backend.threads import usable_cores
from backend.training.data.batch import Batch
from backend.training.data.stream import stream_batches
from backend.training.device_fit import fit_recipe, memory_gib
from backend.training.loop import Length, Loop
from backend.training.losses.anchors import fit_anchors
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import DEFAULT_RECIPE, RECIPES
from benchmarks.gpu_scenes import CLASSES, decode, f1_score, labels_of, make_batch

_RECIPE = RECIPES[DEFAULT_RECIPE]
_DEFAULT_NETWORK = Architecture("sasam-quick", CLASSES, backbone="convnext_atto")
_SCENE_PX, _CROP_PX, _TILE_PX = 96, 192, 640
_HELD_OUT_SEED = 2**31
_THRESHOLD = 0.4
_LEAST_F1 = 0.9
_MOST_BOX_ERROR_PX, _MOST_SCORE_ERROR = 1.0, 0.03
_LANES = 4
"""As many calls at once as detection gives a GPU."""
_H100_CROPS, _H100_TILES, _H100_LARGE_TILES = 2000, 3000, 500


@dataclass(frozen=True)
class Effort:
    """How long each part takes."""

    steps: tuple[int, int] = (200, 300)
    """For the anchor-free family, and for the one with anchors."""
    scenes: int = 64
    seconds: float = 10.0
    tile_px: int = _TILE_PX


SMALL = Effort(seconds=1.0, tile_px=160)


class _Printer(Reporter):
    def warn(self, text: str) -> None:
        print(f"Warning: {text}", flush=True)


def _check(has_passed: bool, text: str) -> bool:
    print(f"{'ok    ' if has_passed else 'FAILED'} {text}", flush=True)
    return has_passed


def _loop(architecture: Architecture, device: torch.device, **options: object) -> Loop:
    torch.manual_seed(0)
    return Loop(Network(architecture), _RECIPE, ProcessGroup(device), reporter=_Printer(), **options)  # type: ignore[arg-type]


def _tables(engine: TorchEngine, batch: Batch) -> np.ndarray:
    pieces = batch.images.permute(0, 2, 3, 1).split(engine.batch_size)
    return np.stack([table_of(tile) for piece in pieces for tile in engine(piece.numpy())])


def prove(architecture: Architecture, device: torch.device, steps: int, scenes: int) -> bool:
    """Train from random weights, and check the accuracy on new scenes and the agreement with the CPU."""
    loop, name = _loop(architecture, device), architecture.name
    make = partial(make_batch, size=_RECIPE.batch, side=_SCENE_PX)
    workers = 0 if device.type == "cpu" else min(usable_cores() - 1, 2)
    batches = partial(stream_batches, make, workers=workers, reporter=_Printer())
    loop.run(batches, Length(steps, validates_early=False), lambda network, step: 0.0)
    trained = f"{name} trained for {steps} steps on {describe_device(loop.device, loop.dtype)}"

    network, held_out = Network(architecture), make_batch(_HELD_OUT_SEED, scenes, _SCENE_PX)
    network.load_state_dict(loop.best_weights(), strict=False)
    expected = _tables(TorchEngine(copy.deepcopy(network), "cpu"), held_out)
    engine = TorchEngine(network, device)
    tables = _tables(engine, held_out)
    f1 = f1_score([decode(table, _THRESHOLD) for table in tables], labels_of(held_out), 0.5)
    errors = np.abs(tables - expected)
    box_error = errors[:, :4].max(1)[expected[:, 4:].max(1) >= _THRESHOLD].max(initial=0)
    score_error = errors[:, 4:].max()
    return all(
        [
            _check(not loop.failures, trained),
            _check(f1 >= _LEAST_F1, f"{name} has an F1 of {f1:.3f} on new scenes, and needs {_LEAST_F1}"),
            _check(
                box_error <= _MOST_BOX_ERROR_PX and score_error <= _MOST_SCORE_ERROR,
                f"{name} with {engine.label} is within {box_error:.2g} px and {score_error:.2g} in score of "
                f"the CPU, and needs {_MOST_BOX_ERROR_PX:g} px and {_MOST_SCORE_ERROR}",
            ),
        ]
    )


def crops_per_second(device: torch.device, seconds: float) -> tuple[float, str]:
    """Of the default network, in the batches of a five-minute run. The crops are made beforehand."""
    # The figure is for crops of one size, so the crop may not grow.
    fitted = (
        None if device.type == "cpu" else fit_recipe(_RECIPE, _CROP_PX, _CROP_PX, memory_gib(device), 300)
    )
    loop = _loop(_DEFAULT_NETWORK, device, gpu_recipe=fitted, trained_backbone=True)
    size, times = loop.recipe.batch, []
    ready = [make_batch(seed, size, _CROP_PX) for seed in range(4)]

    def batches(first_step: int) -> Iterator[Batch]:
        for batch in itertools.cycle(ready):
            times.append(time.perf_counter())
            yield batch

    loop.run(batches, Length(seconds=2 * seconds, validates_early=False), lambda network, step: 0.0)
    # The first half of the steps is left out, since the first ones set the kernels up.
    later = np.diff([*times, time.perf_counter()] if len(times) < 2 else times[(len(times) - 1) // 2 :])
    return size / later.mean(), f"in batches of {size} on {describe_device(loop.device, loop.dtype)}"


def tiles_per_second(architecture: Architecture, device: torch.device, effort: Effort) -> tuple[float, str]:
    """From pixels on the host to candidates on the host. Random weights cost the same as trained ones."""
    engine = TorchEngine(Network(architecture), device)
    shape = (engine.batch_size, effort.tile_px, effort.tile_px, 3)
    tiles = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    engine(tiles, _THRESHOLD)
    lanes, began = 1 if device.type == "cpu" else _LANES, time.perf_counter()

    def work(lane: int) -> int:
        count = 0
        while not count or time.perf_counter() - began < effort.seconds:
            count += len(engine(tiles, _THRESHOLD))
        return count

    with ThreadPoolExecutor(lanes) as pool:
        return sum(pool.map(work, range(lanes))) / (time.perf_counter() - began), f"with {engine.label}"


def run(device: torch.device, effort: Effort) -> bool:
    """Print every check and figure, and return whether all the checks passed."""
    sample = make_batch(0, 64, _SCENE_PX)
    anchors = fit_anchors(sample.objects[sample.present][:, 2:4].double().numpy())
    families = (_DEFAULT_NETWORK, Architecture("ma-yolov5-n", CLASSES, anchors=anchors))
    passed = [prove(each, device, n, effort.scenes) for each, n in zip(families, effort.steps, strict=True)]

    def show(name: str, unit: str, target: int, rate: float, how: str) -> None:
        print(
            f"{name:<12}{rate:8,.1f} {unit} a second {how}; the target on an H100 is {target:,}", flush=True
        )

    show("sasam-quick", f"crops of {_CROP_PX} px", _H100_CROPS, *crops_per_second(device, effort.seconds))
    for each, target in (
        (_DEFAULT_NETWORK, _H100_TILES),
        (Architecture("ma-yolov5-l", 16), _H100_LARGE_TILES),
    ):
        show(each.name, f"tiles of {effort.tile_px} px", target, *tiles_per_second(each, device, effort))
    return all(passed)


def main() -> int:
    """The command. Its exit status is 2 if there is no such device."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="auto", help="auto, cuda, mps or cpu")
    parser.add_argument(
        "--small", action="store_true", help="time briefly and on small tiles, as suits a CPU"
    )
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
        if device.type == "cpu" and arguments.device == "auto":
            raise RSDetectorError("No GPU works here. Name cuda or mps to see why, or cpu to check the CPU.")
    except RSDetectorError as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if run(device, SMALL if arguments.small else Effort()) else 1


if __name__ == "__main__":
    sys.exit(main())
