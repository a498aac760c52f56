"""Drag boxes around buildings, correct an outline, reopen the review, and outline a layer of boxes.

Published outlines stand in for the user's eyes.
"""

from pathlib import Path
from statistics import mean

from osgeo import gdal
from qgis.core import QgsGeometry, QgsPointXY, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.utils import iface

from tests.plugin import hands
from tests.plugin.scenarios import vertex_tool
from tests.plugin.scenes import polygons, rows
from tests.plugin.waiting import wait_until

_WINDOW = (1500, 2100, 512, 512)
_CONTROL = Qt.KeyboardModifier.ControlModifier


def iou(one, other):
    return one.intersection(other).area() / one.combine(other).area()


def mean_iou(shapes, truth):
    return mean(max(iou(shape, label) for shape in shapes) for label in truth)


def open_street(stage, buildings, count):
    """Returns the image, and the outlines of its largest whole buildings."""
    raster = stage.folder / "banepa.tif"
    mosaic = gdal.BuildVRT("", sorted(map(str, (buildings / "tiles").glob("*.tif"))))
    gdal.Translate(str(raster), mosaic, srcWin=_WINDOW)
    image = stage.open_raster(raster)
    inner = image.extent().scaled(0.9)
    shapes = [
        row.geometry() for row in QgsVectorLayer(str(buildings / "buildings.geojson")).getFeatures(inner)
    ]
    whole = [shape for shape in shapes if inner.contains(shape.boundingBox())]
    return image, sorted(whole, key=QgsGeometry.area, reverse=True)[:count]


def settle(stage):
    editor = stage.desktop.review.editor
    wait_until(lambda: not (editor.outlines.is_waiting or editor.finder.is_waiting), 600)
    return editor.session.reviewer


def saved(panel):
    return [row.geometry() for row in rows(panel.path, "review")]


def accept_download(stage):
    """Returns the offer, or "" if this account has the model already."""
    dialog, panel = stage.desktop.sam, stage.desktop.review
    wait_until(lambda: dialog.isVisible() or (panel.editor and not panel.editor.outlines.is_waiting), 600)
    if not dialog.isVisible():
        return ""
    stage.shoot("offer", dialog)
    hands.click(dialog.download_button)
    stage.wait_for(dialog.job_bar, 1200)
    return dialog.text.text()


def correct(stage, label):
    """Remove a part, put it back, and move a vertex."""
    canvas, panel = stage.canvas, stage.desktop.review
    canvas.setExtent(label.boundingBox().scaled(2))
    canvas.refresh()
    middle = label.pointOnSurface().asPoint()
    hands.click_map(canvas, middle)
    stage.shoot("selected")
    corner = label.vertexAt(0)
    part = QgsPointXY((middle.x() + 2 * corner.x()) / 3, (middle.y() + 2 * corner.y()) / 3)
    holds = [settle(stage).selection[0].geometry.contains(part)]
    for name in ("part-removed", "part-added"):
        hands.click_map(canvas, part, _CONTROL)
        holds.append(settle(stage).selection[0].geometry.contains(part))
        stage.shoot(name)

    outline = settle(stage).selection[0].geometry
    top = QgsPointXY(max(outline.vertices(), key=lambda vertex: vertex.y()))
    target = QgsPointXY(top.x(), top.y() + 30 * canvas.mapUnitsPerPixel())
    vertex_tool.begin_editing(stage)
    vertex_tool.move_vertex(stage, top, target)
    stage.shoot("vertex-moved")
    distances = [shape.distance(QgsGeometry.fromPointXY(target)) for shape in saved(panel)]
    hands.press(canvas, "V")
    return {
        "part_was_removed": holds[:2] == [True, False],
        "part_was_added": holds[2],
        "vertex_has_moved": min(distances) < 2 * canvas.mapUnitsPerPixel(),
    }


def outline_layer(stage, image, truth):
    boxes = [(str(number), label.boundingBox()) for number, label in enumerate(truth)]
    iface.setActiveLayer(polygons(boxes, image.crs().authid(), "name"))
    stage.click_tool("Outline these objects")
    dialog = stage.desktop.outline
    hands.tick(dialog.square)
    stage.shoot("outline-dialog", dialog)
    hands.click(dialog.run_button)
    wait_until(lambda: dialog.job_bar.job)
    stage.wait_for(dialog.job_bar)
    (layer,) = QgsProject.instance().mapLayersByName("polygons_outlines")
    stage.canvas.setExtent(image.extent())
    stage.canvas.refresh()
    stage.shoot("outlined-layer")
    return {
        "layer": {
            "names": sorted(row["name"] for row in layer.getFeatures()),
            "is_styled": layer.renderer().type() == "categorizedSymbol",
            "is_drawn": layer in stage.canvas.layers(),
        },
        "layer_iou": mean_iou([row.geometry() for row in layer.getFeatures()], truth),
    }


def play(stage, buildings, count):
    image, truth = open_street(stage, Path(buildings), count)
    stage.click_tool("Find by example")
    panel, canvas = stage.desktop.review, stage.canvas
    panel.form.name.setText("building")
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("outline"))
    canvas.setExtent(image.extent().scaled(0.95))
    canvas.refresh()
    stage.shoot("begin")
    hands.drag_box(canvas, truth[0].boundingBox())
    offer = accept_download(stage)
    for label in truth[1:]:
        hands.drag_box(canvas, label.boundingBox())
    settle(stage)
    stage.shoot("outlined")
    result = {
        "offer": offer,
        "outline_iou": mean_iou(saved(panel), truth),
        "box_iou": mean_iou([QgsGeometry.fromRect(label.boundingBox()) for label in truth], truth),
    }

    hands.press(canvas, "S")
    hands.press(canvas, "A")
    settle(stage)
    (accepted,) = (row.geometry() for row in rows(panel.path, "review") if row["decision"] == "accepted")
    result["accepted_is_outline"] = accepted.area() < 0.95 * accepted.boundingBox().area()
    stage.shoot("accepted")
    result |= correct(stage, truth[0])
    result["corrected"] = [shape.asWkt() for shape in saved(panel)]

    hands.click(panel.finish_button)
    iface.setActiveLayer(image)
    stage.click_tool("Find by example")
    wait_until(lambda: panel.editor)
    reviewer = panel.editor.session.reviewer
    reviewer.select_in(QgsGeometry.fromRect(image.extent()))
    shown = sorted((item for item in reviewer.selection if item.is_kept), key=lambda i: i.value["review_id"])
    for item in shown:
        item.geometry.convertToMultiType()
    result["reopened"] = [item.geometry.asWkt() for item in shown]
    hands.click(panel.finish_button)
    return {**result, **outline_layer(stage, image, truth), "warnings": stage.warnings()}
