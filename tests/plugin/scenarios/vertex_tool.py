"""Draw a polygon in a review, and correct it with QGIS's own Vertex Tool."""

from qgis.core import QgsProject
from qgis.utils import iface

from tests.plugin import hands
from tests.plugin.scenes import PIXEL, box, rows, write_scene
from tests.plugin.waiting import pause, wait_until


def begin_editing(stage):
    hands.press(stage.canvas, "V")
    layer = stage.desktop.review.editor.outlines.vertices.layer
    wait_until(lambda: layer in stage.canvas.layers() and not stage.canvas.isDrawing(), 60)
    return layer


def take_vertex(stage, point):
    """The tool finds a vertex only once it has indexed the layer, which the first hover starts."""
    for _ in range(2):
        hands.hover(stage.canvas, point)
        pause(50)
        wait_until(lambda: not stage.canvas.isDrawing())
    hands.click_map(stage.canvas, point)


def edit(stage, gesture):
    reviewer = stage.desktop.review.editor.session.reviewer
    edits = reviewer.edits
    gesture()
    wait_until(lambda: reviewer.edits > edits, 30)


def move_vertex(stage, start, end):
    take_vertex(stage, start)
    hands.hover(stage.canvas, end)
    edit(stage, lambda: hands.click_map(stage.canvas, end))


def is_in_layer_menu(layer):
    iface.setActiveLayer(layer)
    menu = iface.layerTreeView().menuProvider().createContextMenu()
    return "Outline these objects" in [action.text() for action in menu.actions()]


def play(stage):
    def place(column, row):
        return box(column, row, 0, 0).center()

    def note_area():
        areas.extend(row.geometry().area() / PIXEL**2 for row in rows(panel.path, "detections"))

    image, canvas, areas = write_scene(stage.folder / "scene.tif"), stage.canvas, []
    iface.setActiveLayer(image)
    stage.click_tool("Review")
    panel = stage.desktop.review
    panel.form.shape.setCurrentIndex(panel.form.shape.findData("outline"))
    hands.click(panel.start_button)
    wait_until(lambda: panel.editor and panel.editor.session.reviewer.cell)
    iface.setActiveLayer(image)
    hands.click(panel.editor.outlines.polygon_button)
    hands.click_polygon(canvas, [place(20, 40), place(60, 40), place(60, 80), place(20, 80)])
    hands.press(canvas, "P")
    note_area()

    project, tool = QgsProject.instance(), panel.editor.session.tool
    before = set(project.mapLayers())
    begin_editing(stage)
    move_vertex(stage, place(60, 80), place(40, 80))
    note_area()
    move_vertex(stage, place(40, 40), place(40, 25))  # The middle of a side gives a new vertex.
    note_area()
    stage.shoot("vertices")
    take_vertex(stage, place(40, 25))
    edit(stage, lambda: hands.press(canvas, "Delete"))
    note_area()
    edit(stage, lambda: hands.press(canvas, "Z"))
    note_area()
    hands.click(panel.editor.outlines.vertex_button)
    assert canvas.mapTool() is tool
    stage.shoot("corrected")
    result = {
        "areas": areas,
        "shows_old_side": canvas.grab().toImage().pixelColor(hands.spot_of(canvas, place(40, 40))).red()
        > 128,
        "layers_left": sorted(set(project.mapLayers()) - before),
        "active": iface.activeLayer().name(),
        "warnings": stage.warnings(),
    }
    for end in (iface.actionToggleEditing().trigger, lambda: project.removeMapLayer(iface.activeLayer())):
        begin_editing(stage)
        end()
        wait_until(lambda: set(project.mapLayers()) == before and canvas.mapTool() is tool, 30)
    result["is_in_layer_menu"] = is_in_layer_menu(begin_editing(stage))
    path = str(stage.folder / "saved while editing.qgs")
    assert project.write(path) and project.read(path)
    return {**result, "layers_reopened": sorted(set(project.mapLayers()) ^ before)}
