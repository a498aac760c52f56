"""What the plugin's benchmarks share: QGIS with the panels on a map, and timing what happens in it."""

import itertools
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qgis.core import Qgis, QgsApplication, QgsProject
from qgis.gui import QgsLayerTreeMapCanvasBridge, QgsMapCanvas, QgsMessageBar
from qgis.PyQt.QtCore import QTimer

from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.detect_panel import DetectPanel
from rs_detector_plugin.gui.repainting import Repainter
from rs_detector_plugin.runtime import process
from tests.plugin.application import kept, leave, running_qgis
from tests.plugin.reviewing import new_panel
from tests.plugin.waiting import pause, wait_until

_TICK_MS = 10
_LIMIT_S = 1800


class Timing(NamedTuple):
    seconds: float
    blocked: float
    """The longest time for which QGIS's event loop did not run."""
    cpu: float
    """Processor seconds of QGIS and the backend."""
    blocked_cpu: float
    """The most of those that passed between two runs of the event loop. A busy machine changes it little."""


def _cpu_seconds() -> float:
    """Of this process, its ended children and the backend's running ones. It needs Linux's /proc."""
    ticks = 0
    for child in list(process._running):
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{child._process.pid}/stat").read_text().split()[13:17]))
    return time.process_time() + sum(os.times()[2:4]) + ticks / os.sysconf("SC_CLK_TCK")


def timed(action: Callable[[], object], is_done: Callable[[], object] = lambda: True) -> Timing:
    """Do something on the main thread, and run the event loop until its outcome is there."""
    ticks: list[tuple[float, float]] = []

    def tick() -> None:
        ticks.append((time.perf_counter(), _cpu_seconds()))

    timer = QTimer(interval=_TICK_MS)
    timer.timeout.connect(tick)
    timer.start()
    tick()
    action()
    tick()
    wait_until(is_done, _LIMIT_S)
    tick()
    timer.stop()
    wall, cpu = (
        (clock[-1] - clock[0], max(later - earlier for earlier, later in itertools.pairwise(clock)))
        for clock in zip(*ticks, strict=True)
    )
    return Timing(*wall, *cpu)


class Desk:
    """A map that shows the project, with the Detect and Review panels beside it."""

    def __init__(self) -> None:
        self.canvas, self.bar = QgsMapCanvas(), QgsMessageBar()
        self.canvas.setCachingEnabled(True)  # These two are the desktop's defaults.
        self.canvas.setParallelRenderingEnabled(True)
        self.canvas.resize(1000, 700)
        self.canvas.show()
        self._bridge = QgsLayerTreeMapCanvasBridge(QgsProject.instance().layerTreeRoot(), self.canvas)
        self._bridge.setAutoSetupOnFirstLayer(False)
        Repainter(self.canvas, self.canvas)
        self.catalogue = Catalogue(self.bar)
        self.detect = DetectPanel(self.canvas, self.bar, self.catalogue, lambda _, then: then())
        self.review = new_panel(self.canvas, self.bar)
        self.catalogue.wait()
        kept.append(self)

    def settle(self) -> None:
        """Wait until the map is drawn and no background work is left. Fails if a panel shows an error."""
        for _ in range(2):
            pause(250)
            wait_until(
                lambda: not (self.canvas.isDrawing() or QgsApplication.taskManager().countActiveTasks()),
                _LIMIT_S,
            )
        errors = [item.text() for item in self.bar.items() if item.level() == Qgis.MessageLevel.Critical]
        if errors:
            raise RuntimeError("\n".join(errors))

    def clear(self) -> None:
        """Begin a new project."""
        self.detect.hide()
        self.canvas.stopRendering()
        QgsProject.instance().clear()
        self.settle()


def run_in_qgis(benchmark: Callable[[Desk], None]) -> None:
    """Start QGIS, run a benchmark, and end the process."""

    def fail(*error: object) -> None:
        traceback.print_exception(*error)  # type: ignore[call-overload]
        process.end_all()
        leave(1)

    sys.excepthook = fail
    with running_qgis():
        desk = Desk()
        benchmark(desk)
        desk.clear()
    leave(0)
