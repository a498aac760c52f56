"""Edit a search by example, and kill QGIS right after the last edit; or go on with that search."""

import json
import os
import signal
from pathlib import Path

from qgis.core import QgsRectangle

from tests.plugin import hands
from tests.plugin.scenes import server_process
from tests.plugin.waiting import wait_until


def play(stage, raster, objects, last_words=None):
    """`objects` are bounds. With a path in `last_words`, QGIS ends by SIGKILL."""
    boxes, canvas = [QgsRectangle(*bounds) for bounds in objects], stage.canvas
    stage.open_raster(raster)
    stage.click_tool("Find by example")
    panel = stage.desktop.review

    def settle():
        wait_until(lambda: panel.editor and not panel.editor.finder.is_waiting)
        return panel.editor.finder.answer["examples"], panel.editor.finder.answer["rejected"]

    if last_words is None:
        resumed = settle()
        hands.drag_box(canvas, boxes[5])
        return {"resumed": resumed, "after_an_edit": settle(), "warnings": stage.warnings()}

    for box in boxes[:2]:
        hands.drag_box(canvas, box)
        settle()
    for box, key in zip(boxes[2:4], "AR", strict=True):
        hands.click_map(canvas, box.center())
        hands.press(canvas, key)
        settle()
    Path(last_words).write_text(json.dumps({"path": str(panel.path), "backend": server_process()}))
    hands.drag_box(canvas, boxes[4])
    os.kill(os.getpid(), signal.SIGKILL)
