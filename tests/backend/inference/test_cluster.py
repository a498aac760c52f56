"""A real scheduler and real worker processes, on the loopback address."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from distributed import LocalCluster

from backend.errors import RSDetectorError
from backend.inference import cluster as cluster_module
from backend.reporting import Reporter
from tests.backend.detections import BOXES, detect_layer, scene
from tests.backend.rasters import write_raster

WORKER = ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]


@contextmanager
def start_cluster(count):
    """Yields the cluster and its workers' processes, which nothing starts again once they are killed."""
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
        ) as cluster,
        ExitStack() as stack,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *WORKER]
        workers = [stack.enter_context(subprocess.Popen(command)) for _ in range(count)]
        for worker in workers:
            stack.callback(worker.kill)
        await_workers(cluster, count)
        yield cluster, workers


def await_workers(cluster, count):
    deadline = time.monotonic() + 200
    while (len(cluster.scheduler.workers), len(cluster.scheduler.running)) != (count, count):
        assert time.monotonic() < deadline
        time.sleep(0.05)


class WorkerKiller(Reporter):
    """Kills one worker amid the tiles, and another as the first band is written."""

    def __init__(self, cluster, workers):
        self.cluster, self.workers = cluster, workers

    def progress(self, stage, done, total):
        if (stage, done) == ("Detecting", 100) or (stage, len(self.workers)) == ("Writing", 2):
            self.workers.pop().kill()
            await_workers(self.cluster, len(self.workers))


def test_a_cluster_gives_the_same_features_even_when_workers_are_killed(tmp_path, squares_model, monkeypatch):
    pixels = np.tile(scene(), (6, 4, 1)).astype(np.uint16) * 16
    write_raster(tmp_path / "a.tif", pixels, tiled=True)
    bands, received = [], cluster_module._received
    monkeypatch.setattr(cluster_module, "_received", lambda *sent: bands.append(received(*sent)) or bands[-1])
    monkeypatch.setattr(cluster_module, "_LEAST_BAND_BYTES", 0)
    monkeypatch.setattr("backend.inference.bands._FEWEST_TILES", 1)
    monkeypatch.setattr("backend.inference.bands._USUAL_ROWS", 3)
    with start_cluster(3) as (cluster, workers):
        monkeypatch.chdir(tmp_path)  # the workers stay in another folder
        killer, address = WorkerKiller(cluster, workers), cluster.scheduler_address
        spread = detect_layer("a.tif", squares_model, tmp_path, killer, scheduler=address, preview="a.png")
        assert len(workers) == 1
        assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("rs-detector")]
    assert bands[0].draft
    alone = detect_layer("a.tif", squares_model, tmp_path, preview="b.png")
    assert len(alone) == 24 * len(BOXES)
    assert spread.shapes.tolist() == alone.shapes.tolist()
    np.testing.assert_equal(spread.fields, alone.fields)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


def test_no_scheduler_or_no_workers_is_a_clear_error(tmp_path, squares_model, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_WAIT_S", 1)
    monkeypatch.setattr(cluster_module, "_WORKER_WAIT_S", 0)
    raster = write_raster(tmp_path / "a.tif", scene())
    with socket.socket() as closed, pytest.raises(RSDetectorError, match="No Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        detect_layer(raster, squares_model, tmp_path, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with start_cluster(0) as (cluster, _), pytest.raises(RSDetectorError, match="no workers"):
        detect_layer(raster, squares_model, tmp_path, scheduler=cluster.scheduler_address)
    assert list(tmp_path.iterdir()) == [raster]
