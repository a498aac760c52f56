"""How long Cancel takes, and how long a job stalls QGIS's event loop.

Run: scripts/test_plugin.sh -s -p tests.plugin.conftest benchmarks/plugin_cancel.py
"""

import itertools
import statistics
import time
from pathlib import Path

from qgis.PyQt.QtCore import QTimer

from rs_detector_plugin.gui.job import Job
from tests.plugin.scenes import backend_processes, endless_image
from tests.plugin.waiting import pause, wait_until

DELAYS_MS = (50, 200, 500, 1000, 2000, 3000, 4000, 5000, 6000, 8000)
"""From the start of a detection to Cancel: in its start-up, its planning and its tiles."""


def _cancel_after(delay_ms: int, parameters: dict[str, object]) -> tuple[float, float]:
    """The seconds from Cancel to the end of the job, and the longest gap between timer ticks before it."""
    ticks, ended = [time.monotonic()], []
    timer, job = QTimer(interval=10), Job()
    timer.timeout.connect(lambda: ticks.append(time.monotonic()))
    job.ended.connect(lambda: ended.append(time.monotonic()))
    timer.start()
    job.run_algorithm("detect", parameters)
    pause(delay_ms)
    pressed = time.monotonic()
    job.cancel()
    wait_until(lambda: ended)
    return ended[0] - pressed, max(later - earlier for earlier, later in itertools.pairwise(ticks))


def test_measure(tmp_path: Path) -> None:
    parameters = {
        "IMAGE": endless_image(tmp_path),
        "MODEL": "tree-crowns",
        "OUTPUT": str(tmp_path / "out.gpkg"),
    }
    waits, stalls = zip(*(_cancel_after(delay, parameters) for delay in DELAYS_MS), strict=True)
    print(f"\nCancel: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s, of {len(waits)}")
    print(f"Longest stall of the event loop: {max(stalls):.2f} s")
    assert not backend_processes(tmp_path)
