"""Where training's time goes, in a step and in a run of one step: `python -m benchmarks.training_cost`."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from backend.console import run
from backend.networks.devices import describe_device, reduced_precision
from backend.reporting import SILENT
from backend.training.data.samples import Sampler
from backend.training.initial_network import build_network
from backend.training.job import read_labels
from backend.training.optim.cpu_layers import use_cpu_layers
from backend.training.optim.gradients import Backpropagation
from backend.training.optim.optimiser import Optimiser
from backend.training.optim.processes import ProcessGroup
from backend.training.options import TrainOptions
from backend.training.plan import make_plan
from backend.training.process_settings import keep_freed_memory
from benchmarks.harness import WORK, backend, data_folder, describe_machine, measure, spread

Result = TypeVar("Result")

_STEPS = 12
_PRODUCTS = ("convolution", "convolution_backward", "mm", "addmm", "_linear_pointwise")


class _ProductClock(TorchDispatchMode):
    """Adds up the processor time of convolutions and matrix products."""

    seconds = 0.0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        began = time.process_time()
        result = func(*args, **kwargs or {})
        self.seconds += (time.process_time() - began) * (func.overloadpacket.__name__ in _PRODUCTS)
        return result


def profile_step() -> None:
    """Print the processor time of each part of a step, on one thread."""
    buildings, cpu = data_folder() / "buildings", torch.device("cpu")
    images, labels = [str(buildings / "tiles")], [str(buildings / "buildings.geojson")]
    options = TrainOptions(out=WORK / "step.onnx", images=images, labels=labels, geometry="box")
    plan, dtype = make_plan(options, read_labels(options)), reduced_precision(cpu)
    sampler = Sampler(plan.sources, plan.card.kind, plan.card.bands, plan.scale.crop_px, plan.recipe, 0)
    network, _ = build_network(plan.initial_weights, plan.architecture, plan.classes, 0)
    use_cpu_layers(network.to(memory_format=torch.channels_last))
    optimiser = Optimiser(network, plan.recipe, True, dtype)
    backpropagate = Backpropagation(
        network, ProcessGroup(cpu), dtype, optimiser.scaler, plan.recipe.emphasis, SILENT
    )
    seconds = defaultdict[str, list[float]](list)

    def timed(name: str, work: Callable[..., Result], *arguments: object) -> Result:
        began = time.process_time()
        result = work(*arguments)
        seconds[name].append(time.process_time() - began)
        return result

    for number in range(_STEPS):
        sampler.batch(number)  # A longer run finds the imagery in the cache.
        batch = timed("Crops", sampler.batch, number)
        timed("Forward, loss and backward", backpropagate, batch)
        timed("Update", optimiser.update, 0.5)
        with _ProductClock() as clock:
            backpropagate(batch)
        network.zero_grad()
        seconds["Convolutions and products in forward and backward"].append(clock.seconds)
    print(f"Milliseconds in a step, on {describe_device(cpu, dtype)}")
    for name, values in seconds.items():
        print(f"  {name:<52}{1000 * median(values):.0f}", flush=True)


def time_one_step(rounds: int) -> None:
    """Print how many times as long the whole command takes as importing its libraries."""
    data = data_folder()
    inputs = {
        "One plot": (data / "tree_crowns" / "SJER_051.tif", data / "tree_crowns" / "SJER_051.xml"),
        "A large scene": (data / "scenes" / "turbines.tif", data / "scenes" / "turbines.gpkg"),
    }
    print("--steps 1, against importing torch and timm")
    for name, (image, labels) in inputs.items():
        arguments = ("--image", image, "--labels", labels, "--out", WORK / "step.onnx", "--overwrite")
        ratios = [
            measure(backend("train", *arguments, "--steps", 1)).seconds
            / measure([sys.executable, "-c", "import torch, timm"]).seconds
            for _ in range(rounds)
        ]
        print(f"  {name:<52}{spread(ratios)}", flush=True)


def main(rounds: int = 3) -> None:
    """Profile a step, then time runs of one step unless `rounds` is 0."""
    WORK.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    torch.set_num_threads(1)
    print(describe_machine())
    profile_step()
    if rounds:
        time_one_step(rounds)


if __name__ == "__main__":
    run(main)
