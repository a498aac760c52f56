"""The processes that train together under torchrun. Without it there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from backend.threads import usable_cores


@dataclass(frozen=True)
class ProcessGroup:
    """Process 0 validates, reports and writes; the others only compute gradients."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def share_of_cores(self) -> int:
        """The cores for this process and its workers."""
        if self.size == 1:
            return usable_cores()
        # torchrun sets OMP_NUM_THREADS to 1, which says nothing of the machine.
        return (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", self.size))

    def from_leader(self, *values: float) -> list[float]:
        """Process 0's values, so that all act on one clock."""
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.tolist()


@contextmanager
def joining_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Join the processes that torchrun started, if any, for the length of the block."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
