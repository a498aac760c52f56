"""Run by torchrun: each process checks its DDP gradient against both batches' in one process."""

import torch

from backend.reporting import SILENT
from backend.training.optim.gradients import Backpropagation
from backend.training.optim.processes import ProcessGroup, joining_group
from backend.training.recipes import Emphasis
from tests.backend.training.test_loop import batch, tiny, with_memory_for

if __name__ == "__main__":
    device, scaler = torch.device("cpu"), torch.amp.GradScaler(enabled=False)
    # Memory is short too, so the pieces of a batch must add up before they are shared.
    alone, together = tiny(), with_memory_for(2)
    for number in (0, 1):
        for start in (0, 2):
            Backpropagation(alone, ProcessGroup(device), None, scaler, Emphasis(), SILENT)(
                batch(number, 4)[start : start + 2]
            )
    with joining_group(device) as group:
        Backpropagation(together, group, None, scaler, Emphasis(), SILENT)(batch(group.rank, 4))
    expected, found = ([p.grad for p in network.parameters()] for network in (alone, together))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    print("agrees")
