"""Work done ahead on threads, with a bounded amount of it in memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may run on, or `OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


def map_ahead(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    set_up: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """Like `map`, in order. `Executor.map` would take all the items first. With 0 threads, it is `map`."""
    if not threads:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=set_up)
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
