"""How long the panels take to answer on a result with a million objects, and how long QGIS stalls meanwhile.

Run: scripts/with_qgis.sh -m benchmarks.plugin_interactions [--cpu] [DECISIONS...]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from qgis.core import QgsGeometry, QgsRasterLayer, QgsRectangle

from benchmarks.harness import WORK, describe_machine
from benchmarks.plugin_harness import Desk, Timing, run_in_qgis, timed
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.vectors import to_wkb
from tests.plugin.scenes import add, backend_python
from tests.plugin.waiting import pause

_INPUTS = (
    "from benchmarks.jobs.inputs import *; build_inputs(); print(REGION.before, REGION.raster, sep='\\n')"
)
_CELL_M, _OBJECTS_IN_CELL = 50, 16
_REPEATS = 5
Rows = Iterator[tuple[str, Timing]]


def _decide(path: Path, extent: QgsRectangle, decisions: int) -> None:
    """Finish scattered cells that hold about this many objects."""
    places = (divmod(n, 40) for n in range(round(decisions / _OBJECTS_IN_CELL)))
    corners = [(extent.xMinimum() + 170 * x, extent.yMinimum() + 170 * y) for y, x in places]
    cells = [QgsGeometry.fromRect(QgsRectangle(x, y, x + _CELL_M, y + _CELL_M)) for x, y in corners]
    if cells:
        step = {"action": "check", "wkb": to_wkb(QgsGeometry.collectGeometry(cells))}
        ask("review.edit", path=path, steps=[step])


def _repeated(desk: Desk, action: Callable[[], object]) -> Timing:
    """The median time and the longest stall. Whatever an action starts may still run during the next."""
    timings = []
    for _ in range(_REPEATS):
        timings.append(timed(action))
        pause(450)
    desk.settle()
    seconds, blocked, cpu, blocked_cpu = zip(*timings, strict=True)
    return Timing(median(seconds), max(blocked), median(cpu), max(blocked_cpu))


def _slider(desk: Desk, path: Path, image: QgsRasterLayer) -> Rows:
    canvas, box = desk.canvas, desk.detect.result

    def open_result() -> None:
        style.save_class_style(path, ["tree"])
        style.show_file(path)
        box.follow(path)

    def drag(start: int, end: int) -> None:
        box.slider.setSliderDown(True)
        for percent in range(start, end + 1):
            box.slider.setValue(percent)
            pause(50)
        box.slider.setSliderDown(False)

    canvas.setDestinationCrs(image.crs())
    view = QgsRectangle.fromCenterAndSize(image.extent().center(), 1000, 700)
    canvas.setExtent(view)
    yield "Style it, add it to the map and count", timed(open_result, lambda: box.summary)
    desk.settle()
    for title, extent in (("Draw all of it", image.extent()), ("Draw 1 km of it", view)):
        drawn: list[bool] = []
        canvas.mapCanvasRefreshed.connect(lambda drawn=drawn: drawn.append(True))
        canvas.setExtent(extent)
        yield title, timed(canvas.refresh, drawn.copy)
    yield "Move the slider by 0.01", timed(lambda: box.slider.setValue(31), lambda: not box.is_busy)
    desk.settle()
    yield "Drag the slider by 0.2, in a second", timed(lambda: drag(32, 51), lambda: not box.is_busy)
    desk.settle()


def _review(desk: Desk, path: Path) -> Rows:
    panel, (layer,) = desk.review, results.project_layers(path, results.DETECTIONS)

    def start() -> None:
        panel.review(layer)
        panel.start()

    yield (
        "Open Review, up to its first cell",
        timed(start, lambda: panel.editor and panel.editor.session.reviewer.cell),
    )
    desk.settle()
    editor, count = panel.editor, panel.count_box
    for title, command in (
        ("Reject an object", "reject"),
        ("Undo", "undo"),
        ("Finish a cell, and show the next", "done"),
    ):
        yield title, _repeated(desk, partial(editor.do, command))
    yield "Draw a sample", timed(count.toggle, lambda: count.job is None)
    desk.settle()
    yield (
        "Finish a random cell, and show the next",
        timed(lambda: editor.do("done"), lambda: count.job is None),
    )
    desk.settle()


def main(desk: Desk) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decisions", nargs="*", type=int, default=[0, 1000], help="made earlier")
    parser.add_argument("--cpu", action="store_true", help="give processor seconds, for a busy machine")
    options = parser.parse_args()
    result, raster = backend_python("-c", _INPUTS).stdout.splitlines()[-2:]
    table: dict[str, list[str]] = {}
    for decisions in options.decisions:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            path = Path(shutil.copy(result, folder))
            image = add(QgsRasterLayer(raster, "image"))
            style.set_visible(image, False)  # The time that it takes to draw is not ours.
            _decide(path, image.extent(), decisions)
            for rows in (_slider(desk, path, image), _review(desk, path)):
                for title, timing in rows:
                    seconds, blocked = timing[2:] if options.cpu else timing[:2]
                    table.setdefault(title, []).append(f"{seconds:.2f} ({blocked:.2f})")
            desk.clear()
    print(f"{describe_machine()}. Seconds, with the longest stall of QGIS in brackets.\n")
    print("| Interaction |", " | ".join(f"{n:,} earlier decisions" for n in options.decisions), "|")
    print("|---" * (1 + len(options.decisions)) + "|")
    for title, cells in table.items():
        print(f"| {title} |", " | ".join(cells), "|")


if __name__ == "__main__":
    run_in_qgis(main)
