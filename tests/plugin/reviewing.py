"""An open Review panel, and the steps that its tests share."""

import sqlite3
from contextlib import closing

import pytest
from qgis.core import (
    QgsVectorLayer,
)
from qgis.gui import QgsMapToolPan
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt

from rs_detector_plugin.gui.review_panel import ReviewPanel
from rs_detector_plugin.gui.sam_dialog import SamDialog
from tests.plugin import hands
from tests.plugin.scenes import (
    add,
    box,
    run,
)
from tests.plugin.waiting import wait_until

SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
NORTH_EAST, NORTH_WEST = box(100, 0, 100, 100), box(0, 0, 100, 100)


def new_panel(canvas, bar):
    """QGIS's Vertex Tool exists only in the desktop, so here a test edits the scratch layer itself."""
    pan = QgsMapToolPan(canvas)

    def vertex_tool(layer):
        canvas.setMapTool(pan)
        return lambda: None

    return ReviewPanel(canvas, bar, SamDialog(canvas), vertex_tool)


@pytest.fixture
def panel(image, canvas, bar):
    canvas.setDestinationCrs(image.crs())
    canvas.setExtent(NORTH_WEST)
    panel = new_panel(canvas, bar)
    panel.form.cell_size.setValue(50)
    yield panel
    panel.finish()
    sip.delete(panel)


@pytest.fixture
def detections(image, model, tmp_path):
    return add(
        QgsVectorLayer(run("detect", IMAGE=image, MODEL=model, OUTPUT=str(tmp_path / "out.gpkg"))["OUTPUT"])
    )


def start(panel, layer=None):
    panel.review(layer)
    panel.start_button.click()
    wait_until(lambda: panel.job_bar.job is None)
    return settle(panel)


def settle(panel):
    wait_until(lambda: not (panel.editor and panel.editor.cells.is_planning))
    return panel.editor and panel.editor.session.reviewer


def keys(canvas, letters):
    for letter in letters:
        hands.press(canvas, letter)


def on_disk(reviewer):
    """Read by a connection of its own, which sees only what a crash would leave."""
    with closing(sqlite3.connect(reviewer.path)) as db:
        (cells,) = db.execute("SELECT COUNT(*) FROM checked").fetchone()
        return sorted(db.execute("SELECT class, decision FROM review")), cells


def corner(column, row):
    return box(column, row, 0, 0).center()


def in_pixels(item):
    """The column, row, width and height of a feature."""
    bounds, origin = item.geometry().boundingBox(), corner(0, 0)
    sides = bounds.xMinimum() - origin.x(), origin.y() - bounds.yMaximum(), bounds.width(), bounds.height()
    return [2 * side for side in sides]
