"""An endless stream of batches, made ahead of the loop."""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

import torch

from backend.reporting import SILENT, Reporter
from backend.threads import map_ahead
from backend.training.data.batch import Batch
from backend.training.data.workers import Workers


def _work_alone() -> None:
    """Workers of its own would put more threads than cores under OpenMP, which slows the whole step."""
    torch.get_num_threads()  # Lets torch set this thread up now, and not over the next line later.
    torch.set_num_threads(1)


def _ahead(
    make: Callable[[int], Batch], numbers: Iterator[int], threads: int
) -> Generator[Batch, None, None]:
    usual, stream = torch.get_num_threads(), map_ahead(make, numbers, threads, _work_alone)
    first = next(stream)
    torch.set_num_threads(usual)  # The last value set is also the one that new threads start with.
    yield first
    yield from stream


def stream_batches(
    make: Callable[[int], Batch],
    first_step: int,
    rank: int = 0,
    processes: int = 1,
    workers: int = 0,
    reporter: Reporter = SILENT,
) -> Generator[Batch, None, None]:
    """Yield the endless batches of one process. Closing the stream ends its workers.

    Args:
        make: Makes the batch with a number. It must be picklable if there are workers.
        first_step: The step that the first batch is for.
        rank: The number of this process among those that train together.
        processes: How many train together.
        workers: How many worker processes make the batches. With 0, one thread does.
        reporter: Is warned if a worker fails.
    """
    numbers = (step * processes + rank for step in itertools.count(first_step))
    if not workers:
        yield from _ahead(make, numbers, 1)
        return
    # This also fits the imagery's stretch, which the workers then inherit.
    yield make(next(numbers))
    pool, has_warned = Workers(make, workers), False
    # The workers end first, so that no thread is left waiting for one.
    with closing(_ahead(pool, numbers, workers)) as stream, pool:
        for batch in stream:
            if pool.has_lost_one and not has_warned:
                has_warned = True
                reporter.warn(
                    "A process that prepares crops has stopped, perhaps for lack of memory. Training goes "
                    "on with the same crops, but may be slower."
                )
            yield batch
