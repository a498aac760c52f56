"""Nothing prepares or sends telemetry. Each way in runs with an empty home folder and no route out."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.backend.detections import scene
from tests.backend.rasters import write_raster

_DETECT = "from backend.inference.job import DetectOptions, detect\n"
_ON_A_CLUSTER = f"""
from distributed import LocalCluster
with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
    # Only now, so that the worker inherits nothing from the backend.
    {_DETECT}
    detect(DetectOptions(["a.tif"], "tree-crowns", "a.gpkg", scheduler=cluster.scheduler_address))
"""
_HUB = "import backend.networks.backbones, huggingface_hub.constants as c\nassert c.HF_HUB_DISABLE_TELEMETRY"
WAYS_IN = {
    "command": ["-m", "backend.detect", "a.tif", "--model", "tree-crowns", "--out", "a.gpkg"],
    "function": ["-c", _DETECT + 'detect(DetectOptions(["a.tif"], "tree-crowns", "a.gpkg"))'],
    "worker": ["-c", _ON_A_CLUSTER],
    "hub": ["-c", _HUB],
}


def without_network():
    """The start of a command line that leaves only the loopback interface, where the system allows that."""
    prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-c", _LOOPBACK_THEN_RUN]
    if shutil.which("unshare") is None or subprocess.run([*prefix, "-V"], capture_output=True).returncode:
        pytest.skip("this system, like Wine, cannot make a network namespace")
    return prefix


_LOOPBACK_THEN_RUN = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


@pytest.mark.parametrize("way", WAYS_IN)
def test_no_device_id_or_queue_is_written(way, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    write_raster(tmp_path / "a.tif", scene()[:40, :40])
    kept = {
        name: value for name, value in os.environ.items() if "TELEMETRY" not in name and "XDG" not in name
    }
    kept.pop("CI", None)  # onnxruntime is quiet wherever this is set.
    command = [*without_network(), *WAYS_IN[way]]
    subprocess.run(command, cwd=tmp_path, env={**kept, "HOME": str(home)}, check=True)
    assert [path for path in home.rglob("*") if path.is_file()] == []
