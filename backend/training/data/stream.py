"""An endless stream of batches, made ahead of the loop."""

import itertools
from collections.abc import Callable, Iterator

import torch

from backend.threads import map_ahead
from backend.training.data.batch import Batch


def _work_alone() -> None:
    """Workers of its own would put more threads than cores under OpenMP, which slows the whole step."""
    torch.get_num_threads()  # Lets torch set this thread up now, and not over the next line later.
    torch.set_num_threads(1)


def stream_batches(
    make: Callable[[int], Batch], first_step: int, rank: int = 0, processes: int = 1, threads: int = 0
) -> Iterator[Batch]:
    """Yield the endless batches of the process `rank`, made ahead on `threads` from their numbers."""
    numbers = (step * processes + rank for step in itertools.count(first_step))
    usual, stream = torch.get_num_threads(), map_ahead(make, numbers, threads, _work_alone)
    first = next(stream)
    torch.set_num_threads(usual)  # The last value set is also the one that new threads start with.
    yield first
    yield from stream
