"""A run on a dask.distributed cluster. Workers read the rasters, detect, and draft the merged layers."""

import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from backend.errors import RSDetectorError
from backend.geo.datasets import without_secrets
from backend.geo.surface import Surface
from backend.geometry.types import Bools, Ints
from backend.inference.bands import Band, split_into_bands
from backend.inference.detector import open_detector
from backend.inference.output import Output
from backend.inference.pipeline import TileStore
from backend.inference.runner import TileResult, run_tiles
from backend.inference.thorough import ThoroughDetector
from backend.modelfile.load import Model, load_model

_BLOCK_TILES = (64, 256)
"""The fewest and the most. A block takes milliseconds of this process's and the scheduler's time."""
_BLOCKS_A_THREAD = 4
"""With fewer, the last ones would leave most of the workers idle."""
_CONNECT_WAIT_S = 10
_WORKER_WAIT_S = 300
"""How long a run waits with no worker at all, as while a batch system starts them."""
_POLL_S = 0.25
_COUNT_WORKERS_S = 2
_LEAST_BAND_BYTES = 2**15
"""A band with fewer objects is merged sooner than it is sent."""


class _Job(WorkerPlugin):
    """Loads the model once in every worker, including those that join later."""

    def __init__(self, model: Model, device: str, output: Output, thorough: bool) -> None:
        self._thorough, self.output = thorough, output
        self._file_name, self._model_bytes, self._device = model.path.name, model.path.read_bytes(), device
        for image in output.images:
            image.view.stretch  # noqa: B018 (fitted here, so that every worker gets the same one)
        self.images = [(image.view, image.grid) for image in output.images]

    def setup(self, worker: Any) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self._file_name)
            path.write_bytes(self._model_bytes)
            detector = open_detector(load_model(path), self._device, cores=1)
        self.detector = ThoroughDetector(detector) if self._thorough else detector


def _run_block(job_name: str, image: int, numbers: Ints, floor: float) -> list[TileResult]:
    job: Any = get_worker().plugins[job_name]
    wanted = np.zeros(job.images[image][1].shape, bool)
    wanted.flat[numbers] = True
    return list(run_tiles(job.detector, job.images, {image: wanted}, floor))


@dataclass(frozen=True)
class _Parcel:
    """A band and its tiles. Dask looks through a list item by item, and leaves this alone."""

    band: Band
    tiles: list[tuple[int, bytes]]


def _draft_band(job_name: str, parcel: _Parcel) -> Band:
    job: Any = get_worker().plugins[job_name]
    return parcel.band.drafted(job.output, parcel.tiles)


def _blocks(wanted: Bools, surface: Surface, tiles: int) -> Iterator[Ints]:
    """Tile numbers in squares of `tiles` or, where a strip spans the whole width anyway, in whole rows."""
    rows, columns = wanted.shape
    is_striped = len(surface.rasters) == 1 and surface.rasters[0].is_striped
    width = columns if is_striped else min(columns, round(tiles**0.5))
    height = max(1, tiles // width)
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            row, column = np.nonzero(wanted[top : top + height, left : left + width])
            if len(row):
                yield (row + top) * columns + column + left


class Cluster:
    """Hands work to the workers that hold the job `job_name`."""

    def __init__(self, client: Client, job_name: str, output: Output, address: str) -> None:
        self._client, self._job_name, self._output, self._address = client, job_name, output, address
        self._counted, self._count = -np.inf, 0

    def _threads(self) -> int:
        """Those of all the workers. The scheduler's answer names each worker, so it is seldom asked."""
        if not self._count or time.monotonic() - self._counted > _COUNT_WORKERS_S:
            self._counted, self._count = time.monotonic(), sum(self._client.nthreads().values())
        return self._count

    def _block_tiles(self, total: int) -> int:
        return int(np.clip(total // (_BLOCKS_A_THREAD * max(self._threads(), 1)), *_BLOCK_TILES))

    def run(self, wanted: Mapping[int, Bools], floor: float) -> Iterator[TileResult]:
        """Keep two blocks in flight for each worker thread. Dask runs a dead worker's blocks again."""
        total = sum(int(mask.sum()) for mask in wanted.values())
        blocks = (
            (image, numbers)
            for image, mask in wanted.items()
            for numbers in _blocks(mask, self._output.images[image].view.surface, self._block_tiles(total))
        )
        running: set[Future] = set()
        finished: SimpleQueue[Future] = SimpleQueue()
        last_seen_worker = time.monotonic()
        while True:
            threads = self._threads()
            if threads:
                last_seen_worker = time.monotonic()
            elif time.monotonic() - last_seen_worker > _WORKER_WAIT_S:
                raise RSDetectorError(
                    f"The cluster at {self._address} has had no workers for {_WORKER_WAIT_S} s. "
                    "Start some, then run again with --resume."
                )
            while len(running) < max(2 * threads, 1) and (block := next(blocks, None)) is not None:
                future = self._client.submit(_run_block, self._job_name, *block, floor, pure=False)
                running.add(future)
                future.add_done_callback(finished.put)
            if not running:
                return
            with suppress(Empty):
                future = finished.get(timeout=_POLL_S)
                running.remove(future)
                yield from future.result()

    def draft_bands(self, stores: Sequence[TileStore]) -> Iterator[Band]:
        """All the bands in order, with two in flight for each thread. One whose worker fails has no draft."""
        threads = self._threads()
        running: deque[tuple[Band, Future | None]] = deque()
        for band in split_into_bands(self._output, max(threads, 1)):
            future = None
            try:
                future = self._send(band, stores[band.image]) if threads else None
            except OSError:  # Each further try might wait as long.
                threads = 0
            running.append((band, future))
            while len(running) > 2 * threads:
                yield _received(*running.popleft())
        while running:
            yield _received(*running.popleft())

    def _send(self, band: Band, store: TileStore) -> Future | None:
        tiles = band.tiles(self._output, store)
        if sum(len(objects) for _, objects in tiles) < _LEAST_BAND_BYTES:
            return None
        # The scheduler would hold a task's own arguments until the task is done.
        parcel = self._client.scatter(_Parcel(band, tiles), hash=False, timeout=_CONNECT_WAIT_S)
        future: Future = self._client.submit(_draft_band, self._job_name, parcel, pure=False)
        return future


def _received(band: Band, future: Future | None) -> Band:
    with suppress(CancelledError, KilledWorker, OSError):
        return band if future is None else future.result()
    return band


@contextmanager
def open_cluster(
    address: str, model: Model, device: str, output: Output, thorough: bool = False
) -> Iterator[Cluster]:
    """The cluster whose scheduler is at `address`, ready for a run.

    Raises:
        RSDetectorError: The scheduler does not answer, or the cluster fails or lacks this package.
    """
    label = without_secrets(address)
    try:
        client = Client(address, timeout=_CONNECT_WAIT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RSDetectorError(
            f"No Dask scheduler answers at {label}. Check the address, or leave out --scheduler."
        ) from error
    job_name = f"rs-detector-{uuid.uuid4().hex}"
    with client:
        try:
            client.register_plugin(_Job(model, device, output, thorough), name=job_name)
            yield Cluster(client, job_name, output, label)
        except ImportError as error:
            raise RSDetectorError(
                f"The cluster at {label} lacks a module ({error}). "
                "Install this version of RS Detector, with its "
                "cluster extra, for the scheduler and every worker."
            ) from error
        except (KilledWorker, ConnectionError, CommClosedError, CancelledError, ClosedClientError) as error:
            raise RSDetectorError(
                f"The cluster at {label} failed ({type(error).__name__}). "
                "Look at its logs, then run again with --resume."
            ) from error
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError, KeyError):  # A worker that is just joining lacks it.
                    client.unregister_worker_plugin(job_name)
