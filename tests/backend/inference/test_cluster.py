"""A real scheduler and real worker processes, on the loopback address."""

import os
import socket
import sys

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from backend.errors import RSDetectorError
from backend.inference import cluster as cluster_module
from backend.reporting import Reporter
from tests.backend.detections import BOXES, detect_layer, scene
from tests.backend.rasters import write_raster

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Dask's LocalCluster hangs under Wine")


def start_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
    )


class WorkerKiller(Reporter):
    def __init__(self, pid):
        self.pid = pid

    def progress(self, stage, done, total):
        if stage == "Detecting" and done == 100:
            psutil.Process(self.pid).kill()
            self.pid = None


def test_a_cluster_gives_the_same_features_even_when_a_worker_is_killed(tmp_path, squares_model, monkeypatch):
    pixels = np.tile(scene(), (6, 4, 1)).astype(np.uint16) * 16
    write_raster(tmp_path / "a.tif", pixels, tiled=True)
    with start_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        monkeypatch.chdir(tmp_path)  # the workers stay in another folder
        killer = WorkerKiller(min(client.run(os.getpid).values()))
        spread = detect_layer("a.tif", squares_model, tmp_path, killer, scheduler=cluster.scheduler_address)
        assert killer.pid is None
        assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("rs-detector")]
    alone = detect_layer("a.tif", squares_model, tmp_path)
    assert len(alone) == 24 * len(BOXES)
    assert spread.shapes.tolist() == alone.shapes.tolist()
    np.testing.assert_equal(spread.fields, alone.fields)


def test_no_scheduler_or_no_workers_is_a_clear_error(tmp_path, squares_model, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_WAIT_S", 1)
    monkeypatch.setattr(cluster_module, "_WORKER_WAIT_S", 0)
    raster = write_raster(tmp_path / "a.tif", scene())
    with socket.socket() as closed, pytest.raises(RSDetectorError, match="No Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        detect_layer(raster, squares_model, tmp_path, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with start_cluster(0) as cluster, pytest.raises(RSDetectorError, match="no workers"):
        detect_layer(raster, squares_model, tmp_path, scheduler=cluster.scheduler_address)
    assert list(tmp_path.iterdir()) == [raster]
