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
    """Kills one worker amid the tiles, and the other as the first band is written."""

    def __init__(self, pids):
        self.pids = dict(zip(("Detecting", "Writing"), pids, strict=True))

    def progress(self, stage, done, total):
        if stage in self.pids and (stage == "Writing" or done == 100):
            psutil.Process(self.pids.pop(stage)).kill()


def test_a_cluster_gives_the_same_features_even_when_workers_are_killed(tmp_path, squares_model, monkeypatch):
    pixels = np.tile(scene(), (6, 4, 1)).astype(np.uint16) * 16
    write_raster(tmp_path / "a.tif", pixels, tiled=True)
    bands, received = [], cluster_module._received
    monkeypatch.setattr(cluster_module, "_received", lambda *sent: bands.append(received(*sent)) or bands[-1])
    monkeypatch.setattr(cluster_module, "_LEAST_BAND_BYTES", 0)
    monkeypatch.setattr("backend.inference.bands._FEWEST_TILES", 1)
    monkeypatch.setattr("backend.inference.bands._USUAL_ROWS", 3)
    with start_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        monkeypatch.chdir(tmp_path)  # the workers stay in another folder
        killer, address = WorkerKiller(client.run(os.getpid).values()), cluster.scheduler_address
        spread = detect_layer("a.tif", squares_model, tmp_path, killer, scheduler=address, preview="a.png")
        assert not killer.pids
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
    with start_cluster(0) as cluster, pytest.raises(RSDetectorError, match="no workers"):
        detect_layer(raster, squares_model, tmp_path, scheduler=cluster.scheduler_address)
    assert list(tmp_path.iterdir()) == [raster]
