"""Training on a machine whose cores other programs want too.

torch's threads wait for one another some two thousand times in a step. Whenever one of them has lost its
core, all the others wait until it gets it back, so fewer threads can be several times faster.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from statistics import median
from typing import NamedTuple, TypeVar

import torch

Item = TypeVar("Item")

_WINDOW_STEPS = 3
_WINDOW_S = 0.5
"""Windows counts a thread's processor time in ticks of 16 ms."""
_STARVED_SHARE = 0.65
"""A thread that runs for less of the time than this is probably waiting for a core."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 4.0, 60.0


class _Window(NamedTuple):
    step_seconds: float
    is_starved: bool


@contextmanager
def restoring_threads() -> Iterator[None]:
    """Give torch its present number of threads again after the block."""
    usual = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def with_fitted_threads(batches: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Pass the batches on, and keep torch at the number of threads with which they are used fastest.

    Half as many are tried when the loop waits for a core, and twice as many when it does not, up to the
    present number. So a quiet machine has no trials. Each failed trial doubles the pause before the next.
    """
    counts = [torch.get_num_threads() >> n for n in range(torch.get_num_threads().bit_length())]
    level, pause_s, next_trial = 0, _FIRST_PAUSE_S, 0.0
    with closing(batches):
        yield next(batches)  # The first step is slow whatever the machine.
        while True:
            present = yield from _timed(batches)
            other = level + 1 if present.is_starved else level - 1
            if not 0 <= other < len(counts) or time.monotonic() < next_trial:
                continue
            torch.set_num_threads(counts[other])
            trial = yield from _timed(batches)
            if trial.step_seconds < present.step_seconds:
                level, pause_s = other, _FIRST_PAUSE_S
            else:
                torch.set_num_threads(counts[level])
                next_trial, pause_s = time.monotonic() + pause_s, min(2 * pause_s, _LONGEST_PAUSE_S)


def _timed(batches: Iterator[Item]) -> Generator[Item, None, _Window]:
    """Pass on a few batches. The median step is not thrown by one that ends with a validation."""
    seconds, running = list[float](), -time.thread_time()
    while len(seconds) < _WINDOW_STEPS or sum(seconds) < _WINDOW_S:
        began = time.monotonic()
        yield next(batches)
        seconds.append(time.monotonic() - began)
    return _Window(median(seconds), running + time.thread_time() < _STARVED_SHARE * sum(seconds))
