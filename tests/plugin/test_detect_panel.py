"""The Detect panel, on a real map canvas and message bar."""

import shutil
from pathlib import Path

import pytest
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QMessageBox

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.gui.detect_panel import DetectPanel
from rs_detector_plugin.gui.model_picker import Catalogue
from rs_detector_plugin.layers import results
from tests.plugin.scenes import (
    CONFIDENT,
    ROOT,
    SQUARES,
    box,
    found,
    places,
    polygons,
    review,
    rows,
    run,
    scene_pixels,
    texts,
    write_scene,
)
from tests.plugin.waiting import wait_until


@pytest.fixture
def panel(image, canvas, bar, toys):
    shutil.copytree(toys, settings.models_folder())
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
    assert panel.model.description.text() == "red, blue (boxes) · 0.5 m per pixel · F1 0.90 at IoU 0.5"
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
    assert panel.result.summary["counts"] == {"<b>it's</b>": 1, 'a"; DROP TABLE x': 1}
    assert panel.result.counts.textFormat() == panel.model.description.textFormat() == Qt.TextFormat.PlainText


def test_other_imagery_of_the_same_name_gets_a_file_of_its_own(panel, tmp_path):
    assert QgsProject.instance().write(str(tmp_path / "survey.qgs"))
    images = []
    for year, pixels in (("2020", scene_pixels()), ("2022", scene_pixels()[:, :, ::-1].copy())):
        (tmp_path / year).mkdir()
        images.append(write_scene(tmp_path / year / "ortho.tif", pixels))
    first, second = tmp_path / "ortho_detections.gpkg", tmp_path / "ortho_detections_2.gpkg"
    panel.image.setLayer(images[0])
    press(panel, panel.run_button)
    review(first, images[0], added=[("red", box(100, 100))])

    panel.image.setLayer(images[1])
    wait_until(lambda: panel.output.filePath() == str(second))
    press(panel, panel.run_button)
    assert [len(rows(path, "detections")) for path in (first, second)] == [5, 4]
    panel.image.setLayer(images[0])
    assert panel.output.filePath() == str(first)


def test_a_typed_output_and_its_review_outlive_a_restart_and_a_move_of_the_project(
    panel, image, toys, tmp_path
):
    out, project = tmp_path / "typed.gpkg", QgsProject.instance()
    panel.output.setFilePath(str(out))
    press(panel, panel.run_button)
    review(out, image, rejected=[("red", box(20, 20))])
    (tmp_path / "elsewhere").mkdir()
    assert project.write(str(tmp_path / "elsewhere" / "p.qgs"))
    project.clear()
    assert project.read(str(tmp_path / "elsewhere" / "p.qgs"))

    image = layer_named("scene")
    assert (panel.image.currentLayer(), panel.output.filePath()) == (image, str(out))
    panel.run_with(image, toys / "squares.onnx", out)
    wait_until(lambda: panel.job_bar.job is None and not panel.result.is_busy)
    assert list(tmp_path.rglob("*.gpkg")) == [out]
    assert found(layer_named("typed")) == places(CONFIDENT[1:])
    assert panel.result.counts.text().endswith("All classes: 3")


def test_a_project_of_version_0_1_opens_whole(panel, canvas, tmp_path):
    shutil.copytree(ROOT / "tests" / "stored_results" / "format-1", tmp_path / "stored")
    assert QgsProject.instance().read(str(tmp_path / "stored" / "project.qgs"))
    layer = layer_named("box")
    canvas.setCurrentLayer(layer)
    wait_until(lambda: panel.result.summary and not panel.result.is_busy)
    assert panel.result.counts.text() == "blue: 4\nred: 1\nAll classes: 5"
    assert sorted(row["status"] for row in layer.getFeatures()) == ["accepted"] * 2 + ["added"] * 2 + [
        "detected"
    ]
    assert layer_named("box: review").featureCount() == 5
    assert results.images_of(panel.result.summary) == [layer_named("scene")]
    assert panel.output.chosen("box") == tmp_path / "stored" / "box.gpkg"
