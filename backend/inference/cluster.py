"""Running tiles on a dask.distributed cluster. Workers read the rasters and detect; merging stays here."""

import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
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
from backend.inference.detector import open_detector
from backend.inference.pipeline import TiledView, TileRunner
from backend.inference.runner import TileResult, run_tiles
from backend.inference.thorough import ThoroughDetector
from backend.modelfile.load import Model, load_model

_BLOCK_TILES = 64
"""Seconds of work, against about a millisecond of the scheduler's time."""
_CONNECT_WAIT_S = 10
_WORKER_WAIT_S = 300
"""How long a run waits with no worker at all, as while a batch system starts them."""
_POLL_S = 0.25


class _Job(WorkerPlugin):
    """Loads the model once in every worker, including those that join later."""

    def __init__(self, model: Model, device: str, images: Sequence[TiledView], thorough: bool) -> None:
        self._thorough = thorough
        self._file_name, self._model_bytes, self._device = model.path.name, model.path.read_bytes(), device
        for image in images:
            image.view.stretch  # noqa: B018 (fitted here, so that every worker gets the same one)
        self.images = [(image.view, image.grid) for image in images]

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


def _blocks(wanted: Bools, surface: Surface) -> Iterator[Ints]:
    """Tile numbers in squares or, where a strip spans the whole width anyway, in whole rows."""
    rows, columns = wanted.shape
    is_striped = len(surface.rasters) == 1 and surface.rasters[0].is_striped
    width = columns if is_striped else min(columns, round(_BLOCK_TILES**0.5))
    height = max(1, _BLOCK_TILES // width)
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            row, column = np.nonzero(wanted[top : top + height, left : left + width])
            if len(row):
                yield (row + top) * columns + column + left


class Cluster:
    """Hands blocks of tiles to the workers that hold the job `job_name`."""

    def __init__(self, client: Client, job_name: str, images: Sequence[TiledView], address: str) -> None:
        self._client, self._job_name, self._images, self._address = client, job_name, images, address

    def run(self, wanted: Mapping[int, Bools], floor: float) -> Iterator[TileResult]:
        """Keep two blocks in flight for each worker thread. Dask runs a dead worker's blocks again."""
        blocks = (
            (image, numbers)
            for image, mask in wanted.items()
            for numbers in _blocks(mask, self._images[image].view.surface)
        )
        running: set[Future] = set()
        finished: SimpleQueue[Future] = SimpleQueue()
        last_seen_worker = time.monotonic()
        while True:
            threads = sum(self._client.nthreads().values())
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


@contextmanager
def cluster_runner(
    address: str, model: Model, device: str, images: Sequence[TiledView], thorough: bool = False
) -> Iterator[TileRunner]:
    """A runner on the cluster whose scheduler is at `address`.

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
            client.register_plugin(_Job(model, device, images, thorough), name=job_name)
            yield Cluster(client, job_name, images, label).run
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
                with suppress(OSError, ValueError):
                    client.unregister_worker_plugin(job_name)
