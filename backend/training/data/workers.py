"""Processes that make batches, since threads share one interpreter lock with the loop and cannot feed a GPU.

multiprocessing, and so torch's DataLoader, would run the caller's script again in each worker on Windows and
macOS. These workers are plain child processes. Each ends when its input pipe closes, so none outlives a
trainer that is killed. Only what the trainer and its own children have written is unpickled.
"""

import io
import os
import pickle  # nosec B403
import subprocess  # nosec B404
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, Self, cast

import torch

from backend.training.data.batch import Batch
from backend.training.process_settings import keep_freed_memory

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PIPE_ERRORS = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class _Pickler(pickle.Pickler):
    """Sends a tensor as an array. torch's own way copies it several times, with the interpreter locked."""

    def reducer_override(self, value: object) -> Any:
        return (torch.from_numpy, (value.numpy(),)) if isinstance(value, torch.Tensor) else NotImplemented


def _pack(value: object) -> bytes:
    packed = io.BytesIO()
    _Pickler(packed, protocol=5).dump(value)
    return packed.getvalue()


def _receive(pipe: IO[bytes]) -> Any:
    return pickle.load(pipe)  # nosec B301


class _Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(  # nosec B603
            [sys.executable, "-I" if sys.flags.isolated else "-P", "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._input, self._output = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)

    def ask(self, request: bytes) -> Any:
        self._input.write(request)
        self._input.flush()
        return _receive(self._output)

    def stop(self) -> None:
        self.process.kill()
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()
        self.process.wait()


class Workers:
    """Stands in for `make`, for as many threads at once as there are workers. Use it in a `with` block.

    A batch for which no worker is free is made in the calling thread. So training does not wait for workers
    to start, outlasts one that dies, and raises the true error for a raster that cannot be read.
    """

    def __init__(self, make: Callable[[int], Batch], count: int) -> None:
        self._make, self._count = make, count
        self._all: list[_Worker] = []
        self._idle = SimpleQueue[_Worker]()
        self._has_stopped = False
        self.has_lost_one = False

    def __enter__(self) -> Self:
        job = _pack(self._make)
        try:
            for _ in range(self._count):
                self._all.append(worker := _Worker())
                threading.Thread(target=self._ask, args=(worker, job), daemon=True).start()
        except OSError:
            self.has_lost_one = True
        return self

    def __exit__(self, *_: object) -> None:
        self._has_stopped = True
        for worker in self._all:
            worker.stop()

    def __call__(self, number: int) -> Batch:
        """Make the batch with this number."""
        with suppress(Empty):
            if (batch := self._ask(self._idle.get_nowait(), _pack(number))) is not None:
                return cast(Batch, batch)
        if self._has_stopped:
            raise EOFError("The workers have been stopped.")
        return self._make(number)

    def _ask(self, worker: _Worker, request: bytes) -> Any:
        try:
            answer = worker.ask(request)
        except _PIPE_ERRORS:
            self.has_lost_one = True
            return None
        self._idle.put(worker)
        return answer


def serve() -> None:
    """Be a worker: take the function that makes batches, then answer each number with its batch."""
    # On Windows, loading a DLL blocks while another thread reads descriptor 0, so read a copy.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    keep_freed_memory()
    make, numbers = _receive(requests), SimpleQueue[int]()

    def listen() -> None:
        """The main thread may be waiting for a server when the trainer goes."""
        with suppress(*_PIPE_ERRORS):
            while True:
                numbers.put(_receive(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        answer = None
        while True:
            answers.write(_pack(answer))
            answers.flush()
            answer = make(numbers.get())
    finally:
        os._exit(1)  # An orderly exit would wait for the thread that reads.
