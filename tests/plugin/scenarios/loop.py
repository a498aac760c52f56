"""Detect, review, fine-tune, detect again and count, with keys and the mouse.

The reference labels stand in for the user's eyes.
"""

from qgis.core import QgsProject, QgsVectorLayer

from tests.plugin import hands
from tests.plugin.scenarios import counting
from tests.plugin.scenes import polygons
from tests.plugin.waiting import wait_until

_SAME_IOU = 0.5


def boxes_of(layer):
    return [row.geometry().boundingBox() for row in layer.getFeatures()]


def overlap(one, other):
    shared = one.intersect(other).area() if one.intersects(other) else 0  # QGIS 3.44 would say inf.
    return shared / (one.area() + other.area() - shared)


def correct_cell(stage, truth):
    """Accept or reject each detection, and draw what was missed."""
    reviewer, canvas = stage.desktop.review.editor.session.reviewer, stage.canvas
    missed = [box for box in truth if reviewer.cell.intersects(box)]
    for item in reviewer.items:
        if item.decision in ("accepted", "added"):
            missed = [box for box in missed if overlap(box, item.geometry.boundingBox()) < _SAME_IOU]
    while reviewer.selection:
        selected = reviewer.selection[0].geometry.boundingBox()
        match = next((box for box in missed if overlap(box, selected) >= _SAME_IOU), None)
        missed = [box for box in missed if box is not match]
        hands.press(canvas, "R" if match is None else "A")
    cell_view = canvas.extent()
    for box in missed:
        if not canvas.extent().contains(box.buffered(2 * canvas.mapUnitsPerPixel())):
            view = canvas.extent()
            view.combineExtentWith(box.buffered(8 * canvas.mapUnitsPerPixel()))
            canvas.setExtent(view)
        hands.drag_box(canvas, box)
    canvas.setExtent(cell_view)
    canvas.refresh()


def review(stage, truth, cells, cell_m, class_name):
    stage.click_tool("Review")
    panel = stage.desktop.review
    panel.form.cell_size.setValue(cell_m)
    stage.shoot("review-start")
    hands.click(panel.start_button)
    stage.wait_for(panel.job_bar)
    panel.editor.session.choose_class(class_name)
    checked = []
    for number in range(cells):
        checked.append(wait_until(lambda: panel.editor.session.reviewer.cell).boundingBox())
        correct_cell(stage, truth)
        if number == 0:
            stage.shoot("review")
        hands.press(stage.canvas, "D")
    hands.click(panel.finish_button)
    return checked


def fine_tune(stage, steps):
    stage.click_tool("Fine-tune")
    dialog = stage.desktop.finetune
    wait_until(lambda: dialog.check.text() != "Checking…")
    filled = [
        dialog.data.labels.currentText(),
        dialog.data.class_field.currentField(),
        dialog.data.checked.currentText(),
    ]
    stage.shoot("fine-tune-check", dialog)
    check = dialog.check.text()
    dialog.steps.setValue(steps)  # Unlike minutes, steps give the same model on a busy machine.
    hands.click(dialog.train_button)
    job_bar = dialog.job_bar
    feedback = job_bar.job.feedback
    wait_until(lambda: len(dialog.view.accuracy.points) > 1 or job_bar.job is None, 1200)
    stage.shoot("fine-tune-running", dialog)
    wait_until(lambda: job_bar.job is None, 1200)
    assert dialog.view.result, "\n".join(feedback.log)
    stage.shoot("fine-tune", dialog)
    return {"filled": filled, "check": check, "losses": len(dialog.view.loss.points), **dialog.view.result}


def count(stage, image, truth):
    west, east = image.extent(), image.extent()
    west.setXMaximum(image.extent().center().x())
    east.setXMinimum(image.extent().center().x())
    zones = polygons([("west", west), ("east", east)], image.crs().authid(), "name")
    zones.setName("zones")
    QgsProject.instance().layerTreeRoot().findLayer(zones).setItemVisibilityChecked(False)

    stage.click_tool("Review")
    panel = stage.desktop.review
    hands.click(panel.start_button)
    stage.wait_for(panel.job_bar)
    estimate = counting.check_the_count(stage, lambda: correct_cell(stage, truth))
    hands.click(panel.finish_button)
    return {"estimate": estimate, "truth": len(truth), **counting.count_and_report(stage, zones)}


def score(boxes, truth, checked):
    """Found, missed and false in the area that was never reviewed, whatever the class."""
    boxes, truth = (
        [box for box in group if not any(map(box.intersects, checked))] for group in (boxes, truth)
    )
    total = len(truth)
    for box in boxes:
        match = next((other for other in truth if overlap(box, other) >= _SAME_IOU), None)
        truth = [other for other in truth if other is not match]
    found = total - len(truth)
    return {
        "found": found,
        "missed": len(truth),
        "false": len(boxes) - found,
        "f1": 2 * found / (total + len(boxes)),
    }


def play(stage, raster, labels, class_name, cells, cell_m, steps):
    image = stage.open_raster(raster)
    truth = [
        box.intersect(image.extent())
        for box in boxes_of(QgsVectorLayer(labels))
        if box.intersects(image.extent())
    ]
    stage.click_tool("Detect objects")
    panel = stage.desktop.detect
    panel.output.setFilePath(f"{image.name()}_detections.gpkg")
    wait_until(panel.model.card)
    layer = stage.detect()
    before = boxes_of(layer)
    stage.shoot("detect")

    checked = review(stage, truth, cells, cell_m, class_name)
    training = fine_tune(stage, steps)
    hands.click(stage.desktop.finetune.view.detect_button)
    stage.wait_for(panel.job_bar)
    wait_until(lambda: panel.result.summary and panel.model.model() == training["model"])
    stage.canvas.zoomToFeatureExtent(image.extent())
    stage.shoot("detect-again")
    after = boxes_of(layer)
    return {
        "training": training,
        "old": score(before, truth, checked),
        "new": score(after, truth, checked),
        "count": count(stage, image, truth),
    }
