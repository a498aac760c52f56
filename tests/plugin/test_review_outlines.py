"""Outlines in a review. test_desktop.py has the real outlining model and QGIS's own Vertex Tool."""

import threading

import numpy as np
import pytest
from qgis.core import QgsGeometry, QgsPointXY, QgsProject, QgsRasterLayer, QgsRectangle

from rs_detector_plugin import settings
from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.vectors import from_wkb, to_wkb
from rs_detector_plugin.runtime import server
from tests.plugin import hands, reviewing, test_find, test_providers
from tests.plugin.reviewing import CONTROL, corner, keys, on_disk, start
from tests.plugin.scenes import PIXEL, box, rows, texts, write_scene
from tests.plugin.servers import serving
from tests.plugin.waiting import pause, wait_until

panel, detections = reviewing.panel, reviewing.detections
ELL = [corner(*place) for place in ((20, 50), (60, 50), (60, 60), (30, 60), (30, 90), (20, 90))]
ELL_PX = 40 * 10 + 10 * 30


class StandIn:
    """Answers the outlining requests, so that nothing is downloaded. A box's outline is half of it."""

    def __init__(self):
        self.asked, self.error = [], ""
        self.may_answer = threading.Event()
        self.may_answer.set()

    def answer(self, name, parameters, feedback):
        self.asked.append((name, parameters))
        if name in ("status", "prepare", "close"):
            return {"ready": True}
        while not self.may_answer.wait(0.01):
            if feedback.isCanceled():
                raise Cancelled
        if self.error:
            raise PluginError(self.error)
        if name == "from_boxes":
            corners = from_wkb(parameters["boxes"][0]).convexHull().asPolygon()[0]
            return [to_wkb(QgsGeometry.fromPolygonXY([corners[:3]]))]
        spot = QgsGeometry.fromPointXY(QgsPointXY(*parameters["point"]))
        outline, part = (
            from_wkb(parameters["outline"]),
            QgsGeometry.fromRect(spot.boundingBox().buffered(PIXEL)),
        )
        return to_wkb(outline.combine(part) if parameters["include"] else outline.difference(part))

    def last(self, name):
        return next((parameters for each, parameters in self.asked[::-1] if each == name), None)


@pytest.fixture
def sam(monkeypatch):
    stand_in, ask = StandIn(), server.ask

    def divert(python, name, parameters, feedback, **more):
        group, _, request = name.partition(".")
        if group != "outlining":
            return ask(python, name, parameters, feedback, **more)
        return {"reply": {"value": stand_in.answer(request, parameters, feedback)}}

    monkeypatch.setattr(server, "ask", divert)
    return stand_in


def start_outlines(panel, canvas):
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("outline"))
    reviewer = start(panel)
    panel.editor.cells.setChecked(False)
    canvas.setExtent(reviewing.NORTH_WEST)
    return reviewer


def areas(panel, table="review"):
    """In pixels, as the file has them once every outline has arrived."""
    wait_until(lambda: not panel.editor.outlines.is_waiting)
    return sorted(row.geometry().area() / PIXEL**2 for row in rows(panel.path, table))


def about(*pixels):
    return pytest.approx(list(pixels), rel=0.03)


def test_a_dragged_box_is_saved_at_once_and_becomes_its_outline_in_one_undo(sam, panel, canvas):
    reviewer = start_outlines(panel, canvas)
    assert wait_until(lambda: sam.last("prepare"))["bounds"][0] == pytest.approx(canvas.extent().xMinimum())
    sam.may_answer.clear()
    for place in ((10, 10, 20, 20), (14, 14, 40, 20), (10, 60, 30, 30)):
        hands.drag_box(canvas, box(*place))
    assert on_disk(reviewer) == ([("object", "added")] * 3, 0)
    keys(canvas, "Z")  # Its outline is still to come.

    sam.may_answer.set()
    assert areas(panel) == areas(panel, "detections") == about(200, 400)
    assert [from_wkb(wkb).area() / PIXEL**2 for wkb in sam.last("from_boxes")["avoid"]] == about(200)
    keys(canvas, "Z")
    assert areas(panel) == about(200)
    assert reviewer.selection[0].is_outline
    (row,) = rows(panel.path, "detections")
    assert panel.editor.classes.list.item(0).text() == f"1   object (1 · {row['area_m2']:.1f} m²)"
    keys(canvas, "Z")
    assert areas(panel) == [] and not reviewer.can_undo


@pytest.mark.slow
def test_control_clicks_add_and_remove_parts_and_handles_keep_the_shape(sam, panel, canvas):
    start_outlines(panel, canvas)
    keys(canvas, "P")
    hands.click_polygon(canvas, ELL)
    keys(canvas, "P")
    (drawn,) = areas(panel)
    sam.may_answer.clear()
    hands.click_map(canvas, corner(70, 55), CONTROL)
    hands.click_map(canvas, corner(80, 55), CONTROL)
    hands.click_map(canvas, corner(25, 70), CONTROL)
    sam.may_answer.set()
    assert areas(panel) == pytest.approx([drawn + 4])
    assert sam.last("from_boxes") is None

    hands.click_map(canvas, corner(25, 55))
    hands.drag(canvas, corner(25, 55), corner(30, 35))
    handles = panel.editor.session.tool.handles()
    hands.drag(canvas, min(handles.values(), key=lambda point: point.x()), corner(40, 10))
    (row,) = rows(panel.path, "review")
    assert [len(part) for part in row.geometry().asMultiPolygon()].count(1) == 2
    assert areas(panel) == pytest.approx([drawn + 4])
    assert row.geometry().boundingBox().height() > 50 * PIXEL
    keys(canvas, "ZZZ")
    assert areas(panel) == pytest.approx([drawn + 8])


@pytest.mark.slow
def test_accepted_boxes_are_outlined_while_the_switch_is_on(sam, panel, canvas, detections):
    reviewer, outlines = start(panel, detections), panel.editor.outlines
    assert not outlines.switch.isChecked()
    outlines.switch.click()
    keys(canvas, "A")
    assert areas(panel) == about(50)
    assert on_disk(reviewer) == ([("blue", "accepted")], 0)
    assert areas(panel, "detections") == about(50, 100, 100, 100)
    keys(canvas, "Z")
    assert areas(panel, "detections") == about(100, 100, 100, 100)

    panel.show_cell(QgsGeometry.fromRect(reviewing.NORTH_WEST))
    keys(canvas, "D")
    assert areas(panel, "detections") == about(50, 50, 100, 100)


@pytest.mark.slow
def test_a_box_survives_a_failure_and_can_be_outlined_later(sam, panel, canvas, bar):
    start_outlines(panel, canvas)
    sam.error = "Out of memory."
    hands.drag_box(canvas, box(10, 10, 20, 20))
    assert areas(panel) == about(400)
    assert "Out of memory." in panel.editor.outlines.status.text()

    sam.error = ""
    keys(canvas, "A")
    assert areas(panel) == about(200)
    sam.may_answer.clear()
    hands.drag_box(canvas, box(50, 50, 20, 20))
    panel.finish()
    assert texts(bar)[0].startswith("Boxes that were not outlined yet: 1.")


def test_each_change_of_a_vertex_is_an_edit_of_the_review(sam, panel, canvas, bar):
    reviewer = start_outlines(panel, canvas)
    keys(canvas, "P")
    for point in [*ELL, corner(5, 5)]:
        hands.click_map(canvas, point)
    keys(canvas, ["Backspace", "Return", "P", "V"])
    layers, layer = len(QgsProject.instance().mapLayers()), panel.editor.outlines.vertices.layer

    def move(old, new):
        (feature,) = layer.getFeatures()
        assert layer.moveVertex(new.x(), new.y(), feature.id(), feature.geometry().closestVertex(old)[1])
        pause(1)
        return next(layer.getFeatures()).geometry()

    assert areas(panel) == about(ELL_PX)
    move(corner(30, 60), corner(45, 75))
    assert areas(panel) == about(ELL_PX + 450) and not layer.isModified()
    crossed = move(corner(45, 75), corner(10, 55))
    assert crossed.isGeosValid() and [crossed.area() / PIXEL**2] == pytest.approx(areas(panel))
    keys(canvas, "ZZ")
    assert areas(panel) == about(ELL_PX) == [next(layer.getFeatures()).geometry().area() / PIXEL**2]

    keys(canvas, "V")
    assert len(QgsProject.instance().mapLayers()) == layers - 1
    assert canvas.mapTool() is panel.editor.session.tool
    keys(canvas, "V")
    QgsProject.instance().clear()
    assert on_disk(reviewer) == ([("object", "added")], 0) and not texts(bar)


@pytest.mark.slow
def test_on_a_web_layer_examples_and_accepted_boxes_are_outlined(sam, panel, canvas, tmp_path, monkeypatch):
    x, y, _ = test_providers.CENTRES[0]
    centres = [(x + 70 * n, y + 25 * (n % 2), "orange") for n in range(5)]
    squares = [QgsRectangle(x - 8, y - 8, x + 8, y + 8) for x, y, _ in centres]
    monkeypatch.setattr(test_providers, "CENTRES", centres)
    QgsProject.instance().setPresetHomePath(str(tmp_path))
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("outline"))
    with serving(test_providers.tile) as url:
        test_find.begin(
            panel, canvas, test_providers.xyz(url), QgsRectangle(x - 30, y - 100, x + 310, y + 100)
        )
        for square in squares[:2]:
            hands.drag_box(canvas, square)
        wait_until(lambda: panel.editor and not panel.editor.outlines.is_waiting)
        assert test_find.hit(test_find.suggested(panel), squares) == [2, 3, 4], panel.hint.text()
        copy = QgsRasterLayer(sam.last("from_boxes")["images"][0]["source"])
        assert copy.extent().contains(squares[1].scaled(3))
        panel.editor.outlines.switch.click()
        test_find.find_all(panel)
        panel.editor.outlines.switch.click()
        hands.click_map(canvas, squares[4].center())
        keys(canvas, "A")
        wait_until(lambda: not panel.editor.outlines.is_waiting)

    shares = {
        (row["status"], round(row.geometry().area() / row.geometry().boundingBox().area(), 1))
        for row in rows(panel.path, "detections")
    }
    assert shares == {("added", 0.5), ("accepted", 0.5), ("detected", 1)}
    assert len(rows(panel.path, "detections")) == 5


def search_for_ponds(panel, canvas, tmp_path):
    """Begin a search for outlines among nine discs of 24 pixels across. Returns their boxes."""
    places = [(x, y) for x, y in test_find.PLACES if max(x, y) < 200]
    pixels = np.random.default_rng(0).integers(20, 70, (3, 224, 224), np.uint8)
    down, across = np.mgrid[:224, :224] + 0.5
    for x, y in places:
        pixels[:, np.hypot(across - x - 12, down - y - 12) < 12] = [[90], [200], [240]]
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("outline"))
    scene = write_scene(tmp_path / "ponds.tif", pixels)
    test_find.begin(panel, canvas, scene, box(0, 0, 224, 224))
    ponds = [box(*place, 24, 24) for place in places]
    keys(canvas, "P")
    for x, y in places[:3]:  # Octagons, which the outlining model would make round.
        steps = (7, 0), (17, 0), (24, 7), (24, 17), (17, 24), (7, 24), (0, 17), (0, 7)
        hands.click_polygon(canvas, [corner(x + right, y + low) for right, low in steps])
        test_find.suggested(panel)
    keys(canvas, "P")
    return ponds


@pytest.mark.slow
def test_find_all_gives_outlines_and_leaves_the_review_as_it_is(panel, canvas, bar, tmp_path, monkeypatch):
    """With the real model, which the user is offered only now."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    server.stop()
    ponds = search_for_ponds(panel, canvas, tmp_path)
    finder = panel.editor.finder
    hands.click_map(canvas, ponds[8].center())
    keys(canvas, "R")
    test_find.suggested(panel)
    review = [row.geometry().asWkt() for row in rows(panel.path, "review")]

    finder.find_all_button.click()
    wait_until(panel.sam.isVisible)
    panel.sam.download_button.click()
    wait_until(lambda: finder.found is not None or texts(bar), 600)

    everything = rows(panel.path, "detections")
    found = [row for row in everything if any(map(row.geometry().intersects, ponds))]
    assert test_find.hit([row.geometry().boundingBox() for row in found], ponds) == list(range(8))
    discs = [row["area_m2"] for row in found if row["status"] == "detected"]
    assert discs == pytest.approx([np.pi * (12 * PIXEL) ** 2] * 5, rel=0.12)
    assert [row.geometry().asWkt() for row in rows(panel.path, "review")] == review
    assert [row.geometry().asWkt() for row in found if row["status"] == "added"] == review[:3]
    assert texts(bar) == [f"Objects found: {len(everything)}. The model is saved as hut."]
    assert results.describe(panel.path)["model_geometry"] == "outline" and rows(panel.path, "searched")


@pytest.fixture
def no_model(monkeypatch, tmp_path):
    """A real backend that has no outlining model, and whose download host has none. Yields its requests."""
    fetched = []
    with serving(lambda path, _: fetched.append(path)) as url:
        for name, value in (("HF_ENDPOINT", url), ("HF_HOME", tmp_path), ("XDG_DATA_HOME", tmp_path)):
            monkeypatch.setenv(name, str(value))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        server.stop()
        yield fetched
        server.stop()


def test_a_failed_or_refused_download_leaves_the_review_working(no_model, panel, canvas, tmp_path):
    start_outlines(panel, canvas)
    dialog, outlines = panel.sam, panel.editor.outlines
    hands.drag_box(canvas, box(10, 10, 20, 20))
    wait_until(dialog.isVisible)
    assert all(fact in dialog.text.text() for fact in ("156 MB", "huggingface.co", "Apache-2.0"))
    assert not no_model

    hands.click(dialog.download_button)
    assert "Model folder" in wait_until(dialog.outcome.text) and no_model
    dialog.folder.setFilePath(str(tmp_path))
    hands.click(dialog.folder_button)
    assert "holds no model.safetensors" in wait_until(dialog.outcome.text)
    assert settings.SAM_FOLDER.get() == ""

    hands.click(dialog.refuse_button)
    assert not outlines.switch.isChecked() and "Press P" in outlines.status.text()
    keys(canvas, "P")
    hands.click_polygon(canvas, ELL)
    assert areas(panel) == about(400, ELL_PX)
    panel.finish()
    start(panel)
    assert not panel.editor.outlines.switch.isChecked()


@pytest.mark.slow
def test_find_all_gives_boxes_if_the_model_is_declined(no_model, panel, canvas, tmp_path):
    search_for_ponds(panel, canvas, tmp_path)
    panel.editor.finder.find_all_button.click()
    wait_until(panel.sam.isVisible)
    hands.click(panel.sam.refuse_button)
    assert wait_until(lambda: panel.editor.finder.found) >= 9
    assert "boxes stay boxes" in panel.editor.outlines.status.text() and not no_model
