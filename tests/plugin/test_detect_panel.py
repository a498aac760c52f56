"""The Detect panel, on a real map canvas and message bar."""

import shutil
from pathlib import Path

import pytest
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QMessageBox

from rs_detector_plugin.gui.detect_panel import DetectPanel
from rs_detector_plugin.gui.model_picker import Catalogue
from rs_detector_plugin.layers import results
from rs_detector_plugin.runtime import models
from tests.plugin.scenes import CONFIDENT, SQUARES, box, found, places, polygons, run, texts
from tests.plugin.waiting import wait_until


@pytest.fixture
def panel(image, canvas, bar, toys):
    shutil.copytree(toys, models.folder())
    canvas.setDestinationCrs(image.crs())
    canvas.setExtent(image.extent())
    catalogue = Catalogue(bar)
    panel = DetectPanel(canvas, bar, catalogue, lambda _, then: then())
    panel.model.select("squares")
    catalogue.refresh()
    wait_until(panel.model.card)
    yield panel
    sip.delete(panel)


def press(panel, button):
    button.click()
    wait_until(lambda: panel.job_bar.job is None and not panel.result.is_busy)


def slide(panel, percent):
    panel.result.slider.setValue(percent)
    wait_until(lambda: not panel.result.is_busy)


def layer_named(name):
    (layer,) = QgsProject.instance().mapLayersByName(name)
    return layer


def test_one_press_gives_a_layer_and_the_slider_decides_what_it_holds(panel, tmp_path):
    assert panel.model.description.text() == "red, blue (boxes) · 0.5 m per pixel · F1 0.90 on held-out data"
    press(panel, panel.run_button)
    layer, path = layer_named("scene_detections"), tmp_path / "scene_detections.gpkg"
    assert found(layer) == places(CONFIDENT)
    assert panel.result.slider.value() == 75
    layer.startEditing()
    layer.addAttribute(QgsVectorLayer("None?field=remark:string", "", "memory").fields().at(0))
    for row in layer.getFeatures():
        layer.changeAttributeValue(row.id(), layer.fields().indexOf("remark"), "seen")
    slide(panel, 99)
    assert (found(layer), panel.result.slider.value()) == (places(CONFIDENT), 75)
    assert layer.commitChanges()

    for percent in (95, 60, 80):
        slide(panel, percent)
        kept = [square for square in SQUARES if square[2] / 255 >= percent / 100]
        assert found(layer) == found(results.uri(path, "detections")) == places(kept)
        assert found(results.uri(path, "candidates")) == places(set(SQUARES) - set(kept))
        assert layer.featureCount() == len(list(layer.getFeatures(box(0, 0, 200, 200)))) == len(kept)
    assert panel.result.counts.text() == "red: 2\nblue: 1\nAll classes: 3"
    assert [row["remark"] for row in layer.getFeatures()] == ["seen"] * 3


def test_it_shows_an_estimate_and_a_resolution_mismatch(panel):
    panel.model.select("fine")
    panel.show()
    assert wait_until(panel.estimate.text).startswith("About ")
    assert "0.5 m" in panel.estimate.text().partition("⚠")[2]


def test_preview_covers_the_view_and_saves_nothing(panel, canvas, tmp_path):
    canvas.setExtent(box(0, 0, 100, 100))
    for _ in range(2):
        press(panel, panel.preview_button)
    assert found(layer_named("Preview (not saved)")) == places(SQUARES[:2])
    assert not list(tmp_path.glob("*.gpkg"))


def test_the_selection_is_the_area_and_none_is_a_message(panel, bar):
    zones = polygons([("north", box(0, 0, 200, 100)), ("south", box(0, 100, 200, 100))])
    panel.area.choose("selection")
    press(panel, panel.run_button)
    assert "Nothing is selected in polygons" in texts(bar)[0]

    zones.selectByExpression("class = 'south'")
    press(panel, panel.run_button)
    assert found(layer_named("scene_detections")) == [(30, 150, "blue")]
    slide(panel, 60)
    press(panel, panel.copy_button)
    assert " --min-score 0.6 " in QApplication.clipboard().text()


def test_an_earlier_result_is_replaced_only_if_the_user_agrees(panel, image, model):
    earlier = run("detect", IMAGE=image, MODEL=model, MIN_SCORE=0.5, OUTPUT=panel.output.filePath())["OUTPUT"]
    for answer, squares in (
        (QMessageBox.StandardButton.No, SQUARES),
        (QMessageBox.StandardButton.Yes, CONFIDENT),
    ):
        QTimer.singleShot(0, lambda answer=answer: QApplication.activeModalWidget().button(answer).click())
        press(panel, panel.run_button)
        assert found(earlier) == places(squares)


def test_models_are_imported_and_names_stay_text(panel, bar, toys, tmp_path):
    broken = tmp_path / "<b>broken.onnx"
    broken.write_text("not a model")
    panel.model.import_file(broken)
    assert "&lt;b&gt;broken.onnx is not an ONNX model" in wait_until(lambda: texts(bar))[0]

    panel.model.import_file(toys / "markup.onnx")
    wait_until(lambda: Path(panel.model.model()).name == "markup-2.onnx")
    assert models.free_path("../tree crowns").name == "tree-crowns-2.onnx"
    press(panel, panel.run_button)
    slide(panel, 95)
    assert panel.result.tally.counts == {"<b>it's</b>": 1, 'a"; DROP TABLE x': 1}
    assert panel.result.counts.textFormat() == panel.model.description.textFormat() == Qt.TextFormat.PlainText
