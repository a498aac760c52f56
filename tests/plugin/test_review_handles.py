"""Selecting, moving, resizing and rotating objects in a review."""

import pytest
from qgis.core import (
    QgsGeometry,
    QgsVector,
)

from rs_detector_plugin.review.handles import Frame
from tests.plugin import hands, reviewing
from tests.plugin.reviewing import CONTROL, SHIFT, corner, in_pixels, keys, on_disk, start
from tests.plugin.scenes import (
    box,
    found,
    rows,
)

panel, detections = reviewing.panel, reviewing.detections


def test_handles_move_and_resize_an_object_once_it_is_clicked(panel, canvas, detections):
    reviewer = start(panel, detections)
    hands.drag(canvas, corner(140, 50), corner(150, 60))  # From the corner of the object that is selected.
    assert on_disk(reviewer) == ([("red", "added")], 0)
    keys(canvas, "Z")

    hands.click_map(canvas, corner(135, 45))
    hands.drag(canvas, corner(140, 50), corner(142, 52))
    hands.drag(canvas, corner(130, 46), corner(129, 60))  # The middle of a side moves only that side.
    (item,) = rows(reviewer.path, "review")
    assert (in_pixels(item), item["decision"]) == (pytest.approx([129, 40, 13, 12], abs=0.5), "accepted")

    hands.drag(canvas, corner(135, 46), corner(165, 26))
    assert on_disk(reviewer) == ([("blue", "added"), ("blue", "rejected")], 0)
    (moved,) = (row for row in rows(reviewer.path, "detections") if row["status"] == "added")
    assert in_pixels(moved) == pytest.approx([159, 20, 13, 12], abs=0.5)
    keys(canvas, "ZZZ")
    assert (130, 40, "blue") in found(detections) and on_disk(reviewer) == ([], 0)


def test_a_handle_rotates_an_oriented_box(panel, canvas):
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("oriented"))
    reviewer = start(panel)
    hands.drag(canvas, corner(30, 50), corner(70, 50))
    hands.click_map(canvas, corner(50, 45))
    hands.click_map(canvas, corner(50, 50))
    turning = max(panel.editor.session.tool.handles().values(), key=lambda point: point.y())
    hands.drag(canvas, turning, corner(70, 50))

    (item,) = rows(reviewer.path, "review")
    assert in_pixels(item) == pytest.approx([45, 30, 10, 40], abs=1)


def test_handles_keep_a_small_box_in_degrees_square_on_the_earth():
    shape = QgsGeometry.fromWkt("POLYGON ((10 60, 10.00004 60, 10.00004 60.00001, 10 60.00001, 10 60))")
    frame = Frame(shape)
    turned = frame.rotated(frame.place((1, 0.5)), frame.place((0.5, 1)), 0.5).boundingBox()
    assert (turned.width(), turned.height()) == pytest.approx((2e-5, 2e-5), rel=1e-4)
    wider = frame.dragged((1, 0.5), QgsVector(1e-5, 1e-5)).boundingBox()
    assert (wider.xMinimum() - 10, wider.width(), wider.height()) == pytest.approx((0, 5e-5, 1e-5), abs=1e-9)


def test_a_selection_of_several_is_one_edit(panel, canvas, detections):
    reviewer = start(panel, detections)
    canvas.setExtent(box(0, 0, 200, 200))
    hands.press(canvas, "Escape")
    hands.drag_box(canvas, box(10, 10, 70, 170), SHIFT)
    hands.click_map(canvas, corner(25, 25), SHIFT)
    hands.click_map(canvas, corner(135, 45), SHIFT)
    assert panel.editor.selected.text() == "Selected: 3 objects"
    keys(canvas, "1")
    assert on_disk(reviewer) == ([("red", "accepted")] * 3, 0)
    keys(canvas, "R")
    assert found(detections) == [(20, 20, "red")]
    keys(canvas, "ZZA")
    assert on_disk(reviewer) == ([("blue", "accepted")] * 2 + [("red", "accepted")], 0)

    panel.editor.cells.setChecked(False)
    canvas.setExtent(box(0, 0, 200, 200))
    hands.press(canvas, "A", CONTROL)
    assert [item.geometry.boundingBox() for item in reviewer.selection] == [box(20, 20)]
