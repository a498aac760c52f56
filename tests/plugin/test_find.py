"""Find by example with keys and the mouse, and the real learner."""

import itertools
import os
import signal

import numpy as np
import pytest
from qgis.core import QgsProject, QgsRectangle
from qgis.gui import QgsMapToolPan
from qgis.PyQt import sip

from rs_detector_plugin import settings
from rs_detector_plugin.layers import results
from rs_detector_plugin.runtime import process
from tests.plugin import hands, test_providers
from tests.plugin.reviewing import new_panel
from tests.plugin.scenes import backend_processes, box, rows, server_process, texts, write_scene
from tests.plugin.servers import serving
from tests.plugin.waiting import wait_until

PLACES = [
    (20 + 70 * x + 9 * (y % 3), 20 + 70 * y + 7 * (x % 3)) for x, y in itertools.product(range(5), repeat=2)
]
HUTS = [box(*place, 24, 24) for place in PLACES]
WHOLE = box(0, 0, 384, 384)


@pytest.fixture
def huts(tmp_path):
    pixels = np.random.default_rng(0).integers(20, 70, (3, 384, 384), np.uint8)
    for column, row in PLACES:
        pixels[:, row : row + 24, column : column + 24] = np.reshape([230, 120, 90], (3, 1, 1))
    return write_scene(tmp_path / "huts.tif", pixels)


@pytest.fixture
def panel(canvas, bar):
    panel = new_panel(canvas, bar)
    yield panel
    panel.finish()
    sip.delete(panel)


def begin(panel, canvas, layer, view=WHOLE):
    canvas.setDestinationCrs(layer.crs())
    canvas.setExtent(view)
    panel.form.name.setText("hut")
    panel.find(layer)


def suggested(panel):
    wait_until(lambda: panel.editor and not panel.editor.finder.is_waiting)
    return [item.geometry.boundingBox() for item in panel.editor.session.reviewer.suggestions]


def hit(boxes, objects=HUTS):
    """The number of the object under each box, or -1."""
    return sorted(next((n for n, o in enumerate(objects) if o.contains(b.center())), -1) for b in boxes)


def find_all(panel):
    finder, path = panel.editor.finder, panel.path
    finder.find_all_button.click()
    wait_until(lambda: finder.job_bar.job is None)
    return rows(path, "detections")


def test_examples_bring_suggestions_and_find_all_keeps_the_users_edits(panel, canvas, bar, huts, tmp_path):
    begin(panel, canvas, huts)
    assert "drag a box" in panel.hint.text()
    assert not list(tmp_path.glob("*.gpkg")), "no file is made before the first example"
    hands.drag_box(canvas, HUTS[0])
    hands.drag_box(canvas, HUTS[7])  # While the file is being made.
    suggested(panel)
    hands.drag_box(canvas, HUTS[13])
    assert hit(suggested(panel)) == sorted({*range(25)} - {0, 7, 13})

    for number, key in ((1, "A"), (2, "R")):  # The second comes before the answer to the first.
        hands.click_map(canvas, HUTS[number].center())
        hands.press(canvas, key)
    assert not {1, 2} & {*hit(suggested(panel))}
    assert (panel.editor.finder.answer["examples"], panel.editor.finder.answer["rejected"]) == (4, 1)
    hands.press(canvas, "Z")
    canvas.setExtent(HUTS[24].buffered(10))
    assert hit(suggested(panel)) == [24]

    hands.press(canvas, "S")
    (question,) = panel.editor.session.reviewer.selection
    assert not question.decision and canvas.extent().contains(question.geometry.boundingBox())
    assert "Press A" in panel.hint.text()

    drawn = {row.geometry().asWkt() for row in rows(panel.path, "review")}
    objects = find_all(panel)
    assert hit([row.geometry().boundingBox() for row in objects]) == list(range(25)), texts(bar)
    assert {row.geometry().asWkt() for row in objects if row["status"] != "detected"} == drawn
    assert (settings.models_folder() / "hut.onnx").is_file()
    assert not suggested(panel) and "huts_found" in panel.hint.text()


def test_a_search_outlives_the_backend_and_the_project(panel, canvas, huts, tmp_path):
    begin(panel, canvas, huts)
    hands.drag_box(canvas, HUTS[0])
    suggested(panel)
    os.kill(server_process(), signal.SIGKILL)
    wait_until(lambda: not process._running)
    hands.drag_box(canvas, HUTS[7])
    assert suggested(panel)

    panel.finish()
    QgsProject.instance().removeMapLayers(
        [x.id() for x in results.project_layers(tmp_path / "huts_found.gpkg")]
    )
    begin(panel, canvas, huts)
    assert suggested(panel) and panel.editor.finder.answer["examples"] == 2

    pan = QgsMapToolPan(canvas)
    canvas.setMapTool(pan)
    assert not panel.resume_button.isHidden()
    panel.new_button.click()
    canvas.setExtent(WHOLE.buffered(50))
    hands.drag_box(canvas, box(-60, 0, 20, 20))
    assert not suggested(panel)
    assert panel.path.name == "huts_found_2.gpkg"
    assert "Draw an example on the imagery" in panel.hint.text()


def test_a_web_layer_is_copied_as_the_user_pans(panel, canvas, bar, tmp_path, monkeypatch):
    x, y = test_providers.X, test_providers.Y
    centres = [(x + 70 * n, y + 25 * (n % 2), "orange") for n in (*range(5), *range(40, 44))]
    squares = [QgsRectangle(x - 8, y - 8, x + 8, y + 8) for x, y, _ in centres]
    monkeypatch.setattr(test_providers, "CENTRES", centres)
    QgsProject.instance().setPresetHomePath(str(tmp_path))
    with serving(test_providers.tile) as url:
        begin(panel, canvas, test_providers.xyz(url), QgsRectangle(x - 30, y - 100, x + 310, y + 100))
        for square in squares[:2]:
            hands.drag_box(canvas, square)
        assert hit(suggested(panel), squares) == [2, 3, 4], panel.hint.text()
        canvas.setCenter(squares[7].center())
        assert hit(suggested(panel), squares) == [5, 6, 7, 8]
        objects = find_all(panel)
    assert hit([row.geometry().boundingBox() for row in objects], squares) == [0, 1, 5, 6, 7, 8], texts(bar)


@pytest.mark.slow
@pytest.mark.parametrize("finds_all", [False, True])
def test_a_network_trains_in_the_background_until_the_search_ends(panel, canvas, huts, tmp_path, finds_all):
    def trainers():
        return [pid for pid in backend_processes(tmp_path) if pid != server_process()]

    begin(panel, canvas, huts)
    for hut in HUTS[:10]:
        hands.drag_box(canvas, hut)
        suggested(panel)
    assert "training in the background" in panel.editor.finder.status.text()
    wait_until(trainers)
    hands.drag_box(canvas, HUTS[10])
    assert suggested(panel) and trainers()
    if finds_all:
        panel.editor.finder.find_all_button.click()
        assert "training in the background" not in panel.editor.finder.status.text()
    else:
        panel.finish()
    wait_until(lambda: not trainers(), 30)
