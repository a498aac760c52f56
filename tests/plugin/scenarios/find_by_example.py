"""Drag a few boxes, answer some questions, and press Find all. Reference labels stand in for the eyes."""

import shutil
from collections import Counter

from qgis.core import QgsPointXY, QgsProject, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar

from tests.plugin import hands
from tests.plugin.scenarios.loop import boxes_of
from tests.plugin.scenes import rows
from tests.plugin.waiting import wait_until


def is_same(box, label):
    """Its centre is within half an object's size of the label's."""
    return box.center().distance(label.center()) <= label.area() ** 0.5 / 2


def f1(boxes, truth):
    missed = list(truth)
    for box in boxes:
        match = next((label for label in missed if is_same(box, label)), None)
        missed = [label for label in missed if label is not match]
    return 2 * (len(truth) - len(missed)) / (len(truth) + len(boxes))


class Search:
    def __init__(self, stage, truth):
        self.stage, self.truth, self.panel = stage, truth, stage.desktop.review
        self.steps = []
        """For an animation: each screenshot's name, what the user does in it, and where the pointer is."""

    @property
    def reviewer(self):
        return self.panel.editor.session.reviewer

    def shoot(self, doing, point=None, widget=None):
        name, canvas, spot = f"find-{len(self.steps):02}", self.stage.canvas, None
        self.stage.shoot(name)
        if point or widget:
            widget, spot = (
                (widget, widget.rect().center()) if widget else (canvas, hands.spot_of(canvas, point))
            )
            spot = widget.mapTo(self.stage.window, spot)
        self.steps.append({"name": name, "doing": doing, "pointer": spot and [spot.x(), spot.y()]})

    def settle(self):
        wait_until(lambda: self.panel.editor and not self.panel.editor.finder.is_waiting)

    def draw(self, box):
        end = QgsPointXY(box.xMaximum(), box.yMinimum())
        hands.drag_box(self.stage.canvas, box, on_the_way=lambda: self.shoot("draw", end))
        self.settle()
        self.shoot("suggested", end)

    def missed(self):
        """The unmarked object nearest the middle of the view. One with no suggestion comes first."""
        view = self.stage.canvas.extent()
        marked = [row.geometry() for row in rows(self.panel.path, "review")] if self.panel.path else []
        suggested = [item.geometry for item in self.reviewer.suggestions] if self.panel.path else []

        def rank(label):
            known = (
                any(is_same(shape.boundingBox(), label) for shape in group) for group in (marked, suggested)
            )
            return *known, label.center().distance(view.center())

        return min(filter(view.scaled(0.95).contains, self.truth), key=rank)

    def answer(self):
        hands.press(self.stage.canvas, "S")
        self.settle()
        (item,) = self.reviewer.selection
        is_right = any(is_same(item.geometry.boundingBox(), label) for label in self.truth)
        self.shoot("accept" if is_right else "reject")
        hands.press(self.stage.canvas, "A" if is_right else "R")
        self.settle()


def decisions(path):
    return [[row.geometry().asWkt(), row["class"], row["decision"]] for row in rows(path, "review")]


def play(stage, raster, labels, class_name, view=None, examples=4, questions=6, is_filmed=False):
    """`view` is the centre, as shares of the image's sides, and the width in objects."""
    image = stage.open_raster(shutil.copy(raster, stage.folder))
    extent = image.extent()
    if is_filmed:
        stage.window.findChild(QDockWidget, "Layers").hide()
        stage.window.findChild(QToolBar, "mFileToolBar").hide()
        stage.window.removeToolBarBreak(stage.window.findChild(QToolBar, "RSDetectorToolbar"))
        stage.window.resize(1100, 640)
    truth = [box for box in boxes_of(QgsVectorLayer(labels)) if extent.contains(box.center())]
    stage.click_tool("Find by example")
    offer, search = stage.set_up(), Search(stage, truth)
    panel, (across, up, objects) = search.panel, view or (0.5, 0.5, 16)
    width = objects * sorted(box.width() for box in truth)[len(truth) // 2]
    centre = QgsPointXY(extent.xMinimum() + across * extent.width(), extent.yMinimum() + up * extent.height())
    stage.canvas.setExtent(QgsRectangle.fromCenterAndSize(centre, width, width / 2))
    stage.canvas.refresh()
    hands.click(panel.form.name)
    QTest.keyClicks(panel.form.name, class_name)
    search.shoot("begin", widget=panel.form.name)

    search.draw(search.missed())
    first_suggestions = len(search.reviewer.suggestions)
    for _ in range(examples - 1):
        search.draw(search.missed())
    home = stage.canvas.extent()
    for _ in range(questions):
        search.answer()
    stage.canvas.setExtent(home)
    stage.canvas.refresh()
    search.settle()

    finder, path = panel.editor.finder, panel.path
    before = decisions(path)
    search.shoot("find all", widget=finder.find_all_button)
    hands.click(finder.find_all_button)
    wait_until(lambda: finder.found is not None or stage.warnings(), 600)
    (layer,) = QgsProject.instance().mapLayersByName(path.stem)
    search.shoot("found")
    stage.canvas.setExtent(extent)
    stage.canvas.refresh()
    search.shoot("whole")
    hands.click(panel.finish_button)
    return {
        "offer": offer,
        "first_suggestions": first_suggestions,
        "f1": f1(boxes_of(layer), truth),
        "classes": sorted({row["class"] for row in layer.getFeatures()}),
        "statuses": Counter(row["status"] for row in layer.getFeatures()),
        "decisions_before": before,
        "decisions_after": decisions(path),
        "is_drawn": layer in stage.canvas.layers(),
        "warnings": stage.warnings(),
        "steps": search.steps,
    }
