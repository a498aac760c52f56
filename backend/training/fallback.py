"""What a run needs in order to go on after its GPU has failed."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from backend.networks.devices import is_out_of_memory, reduced_precision
from backend.networks.network import Network

State = tuple[dict[str, Tensor], dict[str, Any]]
"""The tensors and the record of a checkpoint."""


class Fallback:
    """Keeps the network and its last good state on the host, since a failed GPU may never be read again."""

    def __init__(self, network: Network, device: torch.device, dtype: torch.dtype | None) -> None:
        """`network` is still on the CPU, and is about to be trained on `device` in `dtype`."""
        self._spare = copy.deepcopy(network)
        cpu = torch.device("cpu")
        self._untried = [(device, None)] * (dtype is not None) + [(cpu, reduced_precision(cpu))]
        self.state: State | None = None
        """None until there is a later one than the spare network's own."""

    def keep(self, tensors: dict[str, Tensor], record: dict[str, Any]) -> State:
        """Copy a good state to the host, and return the copy."""
        self.state = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}, record
        return self.state

    def attempts(self, error: Exception) -> Iterator[tuple[Network, torch.device, torch.dtype | None]]:
        """A fresh network with where to train it: in float32 on the GPU, then on the CPU. Each comes once."""
        while self._untried:
            device, dtype = self._untried.pop(0)
            # float32 needs more memory still.
            if device.type == "cpu" or not is_out_of_memory(error):
                yield copy.deepcopy(self._spare), device, dtype
