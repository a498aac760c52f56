"""Reviewing and labelling with keys and the mouse, and what that leaves on the disk."""

import os
import shutil
import signal

import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProject,
    QgsVector,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QKeySequence
from qgis.PyQt.QtWidgets import QLabel, QShortcut

from rs_detector_plugin.gui.confidence import ConfidenceBox
from rs_detector_plugin.gui.hand_edits import HandEdits
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.runtime import process
from tests.plugin import hands, reviewing
from tests.plugin.reviewing import (
    NORTH_EAST,
    NORTH_WEST,
    corner,
    keys,
    on_disk,
    settle,
    start,
)
from tests.plugin.scenes import (
    CRS,
    add,
    backend_python,
    box,
    feature,
    found,
    polygons,
    review,
    rows,
    run,
    scene_pixels,
    server_process,
    texts,
    write_scene,
)
from tests.plugin.waiting import wait_until

panel, detections = reviewing.panel, reviewing.detections


def test_keys_accept_reject_change_class_and_undo(panel, canvas, detections):
    stolen = []
    QShortcut(QKeySequence("R"), canvas, activated=lambda: stolen.append("R"))
    reviewer = start(panel, detections)
    assert reviewer.cell.boundingBox() == NORTH_EAST, "its two scores are the nearest to the threshold"
    assert canvas.extent().contains(NORTH_EAST)

    keys(canvas, "C")
    assert on_disk(reviewer) == ([("red", "accepted")], 0)
    keys(canvas, "2R")
    assert on_disk(reviewer) == ([("blue", "rejected")], 0)
    hands.press(canvas, "Z", Qt.KeyboardModifier.ControlModifier)
    assert on_disk(reviewer) == ([("blue", "accepted")], 0)
    keys(canvas, "ZZ")
    assert on_disk(reviewer) == ([], 0)
    keys(canvas, "AD")
    assert on_disk(reviewer) == ([("blue", "accepted")], 1)
    following = reviewer.cell.boundingBox()
    keys(canvas, "Z")
    assert (on_disk(reviewer)[1], reviewer.cell.boundingBox()) == (0, NORTH_EAST)
    keys(canvas, "D")
    assert reviewer.cell.boundingBox() == following != NORTH_EAST
    keys(canvas, "DDD")
    assert on_disk(reviewer) == ([("blue", "accepted")] * 2 + [("red", "accepted")] * 2, 4)
    settle(panel)
    assert "No cells are left" in panel.hint.text()
    wait_until(lambda: panel.editor.cells.progress.text() == "Cells done: 4 (100% of the area)")
    assert not stolen


def test_edits_survive_a_rerun_and_reach_the_count(panel, canvas, detections, image, model):
    reviewer = start(panel, detections)
    hands.drag_box(canvas, box(110, 80))
    hands.drag_box(canvas, box(180, 10))
    keys(canvas, "RDN")  # Rejecting a drawn object takes it away.
    assert reviewer.cell.boundingBox() == NORTH_WEST
    hands.click_map(canvas, box(20, 20).center())
    keys(canvas, "R")
    before = on_disk(reviewer)
    assert before == ([("blue", "accepted"), ("red", "added"), ("red", "rejected")], 1)
    (shown,) = QgsProject.instance().mapLayersByName("out: review")
    assert found(shown) == [(20, 20, "red"), (110, 80, "red"), (130, 40, "blue")]
    panel.finish()

    run("detect", IMAGE=image, MODEL=model, MIN_SCORE=0.5, OUTPUT=str(reviewer.path), OVERWRITE=True)
    assert on_disk(reviewer) == before
    again = start(panel, detections)
    cells = []
    while again.cell is not None:
        cells.append((again.cell.boundingBox(), [item.decision for item in again.items]))
        again.next_cell()
    assert len(cells) == 3
    assert (NORTH_WEST, ["", "rejected"]) in cells

    # The rerun found (160, 70) too, but that area is checked, and the user saw nothing there.
    zones = polygons([("west", NORTH_WEST), ("east", NORTH_EAST)], field="name")
    out = str(reviewer.path.with_name("counts.gpkg"))
    run("count", INPUT=detections, ZONES=zones, OUTPUT=out)
    assert [(zone["n_all"], zone["n_red"]) for zone in QgsVectorLayer(out).getFeatures()] == [(1, 1), (2, 1)]


def test_labels_boxes_from_nothing_on_a_map_in_another_crs(panel, canvas, image, tmp_path):
    canvas.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    to_map = QgsCoordinateTransform(image.crs(), canvas.mapSettings().destinationCrs(), QgsProject.instance())
    canvas.setExtent(to_map.transformBoundingBox(NORTH_WEST))
    panel.form.name.setText("boat")
    reviewer = start(panel)
    hands.drag_box(canvas, to_map.transformBoundingBox(box(20, 30)))

    assert reviewer.path == tmp_path / "scene_detections.gpkg"
    assert found(results.uri(reviewer.path, "review")) == [(20, 30, "boat")]
    assert QgsVectorLayer(results.uri(reviewer.path, "review")).crs().authid() == CRS


def test_labels_oriented_boxes(panel, canvas):
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("oriented"))
    reviewer = start(panel)
    hands.drag(canvas, box(20, 60, 0, 0).center(), box(60, 30, 0, 0).center())
    assert not reviewer.items
    hands.click_map(canvas, box(43, 49, 0, 0).center())

    (item,) = rows(reviewer.path, "review")
    _, area, angle, *sides = item.geometry().orientedMinimumBoundingBox()
    assert sorted(sides) == pytest.approx([5, 25], abs=0.4)
    assert angle % 90 == pytest.approx(53.1, abs=1)
    assert item.geometry().area() == pytest.approx(area)


def test_labels_points_on_an_image_with_no_georeferencing(panel, canvas, tmp_path):
    photo = write_scene(tmp_path / "photo.tif", crs=None, pixel=None)
    canvas.setDestinationCrs(photo.crs())
    panel.form.image.setLayer(photo)
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("point"))
    reviewer = start(panel)
    centre = reviewer.cell.boundingBox().center()
    hands.click_map(canvas, centre)
    hands.click_map(canvas, centre)  # This takes the first selected.

    (item,) = rows(reviewer.path, "review")
    assert item.geometry().asPoint().distance(centre) < 0.3
    assert not any(layer.crs().isValid() for layer in results.project_layers(reviewer.path))
    hands.drag(canvas, centre, centre + QgsVector(9, 0))
    assert rows(reviewer.path, "review")[0].geometry().asPoint().distance(centre) == pytest.approx(9, abs=0.5)
    panel.finish()
    assert len(start(panel, QgsProject.instance().mapLayersByName("photo: review")[0]).items) == 1


def test_refuses_a_review_that_would_be_lost_or_misplaced(panel, bar, detections, image, model, tmp_path):
    temporary = run("detect", IMAGE=image, MODEL=model, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert start(panel, add(QgsVectorLayer(temporary))) is None
    assert "temporary" in texts(bar)[0]

    panel.review(detections)
    panel.form.image.setLayer(write_scene(tmp_path / "elsewhere.tif", crs="EPSG:32633"))
    assert start(panel) is None
    assert "another CRS" in texts(bar)[0]

    panel.form.image.setLayer(write_scene(tmp_path / "later.tif", scene_pixels()[:, ::-1].copy()))
    assert start(panel) is None
    assert "later.tif is other imagery" in texts(bar)[0]


def test_the_layer_the_panel_and_a_copy_of_the_file_agree_after_each_edit(
    panel, canvas, bar, detections, tmp_path
):
    result = ConfidenceBox(bar)
    reviewer = start(panel, detections)
    result.follow(reviewer.path)
    for edit, count in ((lambda: keys(canvas, "R"), 3), (lambda: hands.drag_box(canvas, box(110, 80)), 4)):
        edit()
        copy = shutil.copy(reviewer.path, tmp_path / f"copy{count}.gpkg")
        assert len(found(detections)) == detections.featureCount() == len(rows(copy, "detections")) == count
        wait_until(lambda: not result.is_busy)
        assert sum(result.summary["counts"].values()) == count
    sip.delete(result)


def test_a_killed_backend_loses_no_edit_and_no_undo(panel, canvas, detections):
    reviewer = start(panel, detections)
    keys(canvas, "R")
    os.kill(server_process(), signal.SIGKILL)
    wait_until(lambda: not process._running)
    assert on_disk(reviewer) == ([("blue", "rejected")], 0)
    keys(canvas, "ZA")
    assert on_disk(reviewer) == ([("blue", "accepted")], 0)


def test_an_object_drawn_in_the_review_layer_with_qgis_reaches_the_detections(panel, detections):
    start(panel, detections)
    panel.finish()
    watcher = HandEdits()
    (layer,) = QgsProject.instance().mapLayersByName("out: review")
    layer.startEditing()
    row = feature(layer, None, box(100, 100))
    row["class"] = "red"
    assert layer.addFeature(row) and layer.commitChanges()
    wait_until(lambda: (100, 100, "red") in found(detections))
    sip.delete(watcher)


def test_a_result_from_the_terminal_says_how_to_draw(panel, image, toys, tmp_path):
    out = tmp_path / "terminal.gpkg"
    backend_python("-m", "backend.detect", image.source(), "--model", toys / "oriented.onnx", "--out", out)
    start(panel, add(QgsVectorLayer(results.uri(out, "detections"))))
    assert any("along its length" in label.text() for label in panel.findChildren(QLabel))


def test_classes_have_their_own_colours_labels_and_keys(panel, canvas, detections):
    reviewer = start(panel, detections)
    session, listed = panel.editor.session, panel.editor.classes.list
    before = dict(session.colours)
    session.choose_class("<b>it's")
    hands.drag_box(canvas, box(110, 80))
    session.rename_class("pool")
    hands.click_map(canvas, corner(135, 45))
    keys(canvas, "3")

    assert [listed.item(n).text() for n in range(3)] == ["1   red (2)", "2   blue (1)", "3   pool (2)"]
    assert on_disk(reviewer) == ([("pool", "accepted"), ("pool", "added")], 0)
    for layer in (detections, QgsVectorLayer(detections.source())):
        colours = {c.value(): c.symbol().symbolLayer(0).strokeColor() for c in layer.renderer().categories()}
        assert {name: colours[name] for name in session.classes} == {
            **before,
            "pool": session.colours["pool"],
        }
    assert len({colour.name() for colour in session.colours.values()}) == 3
    assert detections.labelsEnabled()
    panel.finish()
    assert not detections.labelsEnabled()


def test_the_review_is_drawn_above_the_detections_whichever_came_first(panel, detections):
    path, root = results.package_of(detections), QgsProject.instance().layerTreeRoot()

    def order():
        return [layer.source().rpartition("=")[2] for layer in root.layerOrder() if results.package_of(layer)]

    root.insertLayer(
        -1, QgsProject.instance().addMapLayer(QgsVectorLayer(results.uri(path, "review")), False)
    )
    start(panel, detections)
    assert order() == ["checked", "review", "detections"]
    panel.finish()
    QgsProject.instance().removeMapLayer(detections)
    style.show(path, "detections", "again")
    assert order() == ["review", "detections", "checked"]


def test_the_panel_offers_the_confidence_that_makes_the_count_right(panel, model, tmp_path):
    pixels, faint = scene_pixels(), [(5 + 16 * n, 110) for n in range(12)]
    for column, row in faint:
        pixels[0, row : row + 10, column : column + 10] = 165
    image, out = write_scene(tmp_path / "faint.tif", pixels), tmp_path / "faint.gpkg"
    layer = add(QgsVectorLayer(run("detect", IMAGE=image, MODEL=model, OUTPUT=str(out))["OUTPUT"]))
    review(out, image, [("red", box(*place)) for place in faint], checked=box(0, 100, 200, 30))
    start(panel, layer)
    cells = panel.editor.cells
    assert "You counted 12 objects in the finished cells. The model finds 0" in wait_until(cells.advice.text)

    cells.buttons["confidence"].click()
    wait_until(lambda: layer.featureCount() == 12 + 5)
    assert len(found(layer)) == 12 + 5
    assert cells.buttons["confidence"].isHidden()
