"""A training step on torch's `meta` device, whose tensors have shapes and types but no values.

Like a GPU, it refuses tensors that were left on the CPU. Like MPS, it has no batched (`foreach`) kernels.
"""

import sys
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from backend.networks.architecture import Architecture
from backend.networks.network import Network
from backend.reporting import SILENT
from backend.training.optim import gradients
from backend.training.optim.gradients import Backpropagation
from backend.training.optim.optimiser import Optimiser
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import RECIPES
from tests.backend.training.test_loop import batch

aten = torch.ops.aten
META = torch.device("meta")


class MadeUpValues(TorchDispatchMode):
    """Where a result depends on values, every scalar is 1 and every mask selects three rows."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is aten._local_scalar_dense.default and args[0].is_meta:
            return 1.0 if args[0].is_floating_point() else 1
        if func is aten.nonzero.default:
            return args[0].new_zeros((3, args[0].ndim), dtype=torch.long)
        if func is aten.index.Tensor and getattr(args[1][0], "dtype", None) == torch.bool:
            args = (args[0], [args[1][0].new_zeros(3, dtype=torch.long)])
        return func(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture",
    [Architecture("sasam-tiny", 2, geometry="oriented"), Architecture("ma-yolov5-n", 2)],
    ids=lambda architecture: architecture.name,
)
def test_a_whole_step_stays_on_another_device(architecture, monkeypatch):
    # CUDA and MPS both have autocast and the fused AdamW.
    monkeypatch.setattr(gradients, "autocast", lambda device, dtype: nullcontext())
    monkeypatch.setattr(
        sys.modules["torch.optim.optimizer"], "_get_fused_kernels_supported_devices", lambda: ["meta"]
    )
    network, recipe = Network(architecture).to(META), RECIPES["robust"]
    optimiser = Optimiser(network, recipe, trained_backbone=False)
    step = Backpropagation(network, ProcessGroup(META), None, optimiser.scaler, recipe.emphasis, SILENT)
    with MadeUpValues():
        assert {"box", "class"} < set(step(batch()))
        assert {parameter.grad.device for parameter in network.parameters()} == {META}
        assert optimiser.update(0.5)
    assert {tensor.device for name, tensor in optimiser.tensors().items() if name != "updates"} == {META}
