"""The Detect panel, on a real map canvas and message bar."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsApplication, QgsCoordinateReferenceSystem, QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QMessageBox

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.gui import confidence
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.detect_panel import DetectPanel
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from tests.plugin.desktop import play
from tests.plugin.scenes import (
    CONFIDENT,
    ROOT,
    SQUARES,
    WEST,
    box,
    found,
    group,
    places,
    polygons,
    review,
    rows,
    run,
    scene_pixels,
    texts,
    write_scene,
    write_sheets,
)
from tests.plugin.waiting import pause, wait_until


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
    assert panel.result.basis.text().startswith("This is the model's raw count")
    assert [row["remark"] for row in layer.getFeatures()] == ["seen"] * 3


def test_a_large_result_is_rewritten_only_when_the_slider_is_released(panel, monkeypatch):
    monkeypatch.setattr(confidence, "_MANY_OBJECTS", 1)
    press(panel, panel.run_button)
    box, layer = panel.result, layer_named("scene_detections")
    box.slider.setSliderDown(True)
    box.slider.setValue(60)
    pause(500)
    assert (layer.featureCount(), box.counts.isEnabled(), box.is_busy) == (len(CONFIDENT), False, True)
    box.slider.setSliderDown(False)
    wait_until(lambda: not box.is_busy)
    assert (layer.featureCount(), box.counts.isEnabled()) == (len(SQUARES), True)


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
    panel.run_with(Imagery.of_layers([image]), toys / "squares.onnx", out)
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


def answer_with(text):
    """Press this button in the next question."""

    def click():
        box = QApplication.activeModalWidget()
        if box is None:
            QTimer.singleShot(10, click)
        else:
            next(button for button in box.buttons() if button.text().replace("&", "") == text).click()

    QTimer.singleShot(0, click)


def test_a_group_and_its_folder_give_one_result_which_a_single_sheet_never_replaces(panel, canvas, tmp_path):
    sheets = write_sheets(tmp_path / "survey", 3)
    assert QgsProject.instance().write(str(tmp_path / "p.qgs"))
    group("survey", sheets)
    panel.image.activated.emit(panel.image.findText("survey (3)"))
    press(panel, panel.run_button)
    out = tmp_path / "survey_detections.gpkg"
    assert len(rows(out, "detections")) == 3 * len(CONFIDENT)

    panel.image.choose(Imagery.of_folder(tmp_path / "survey"))
    assert panel.output.chosen("box") == out
    canvas.setExtent(sheets[1].extent())
    press(panel, panel.preview_button)
    assert found(layer_named("Preview (not saved)")) == [(x + 400, y, c) for x, y, c in places(CONFIDENT)]

    panel.image.setLayer(sheets[0])
    assert panel.output.chosen("box") == tmp_path / "sheet0_detections.gpkg"
    QgsProject.instance().removeMapLayers([sheet.id() for sheet in sheets])
    assert Imagery.of_result(results.describe(out)) == Imagery.of_folder(tmp_path / "survey")


def test_the_user_is_asked_whether_overlapping_images_are_one_survey(panel, image, bar, canvas, tmp_path):
    noise = np.random.default_rng(0).integers(0, 60, (2, 3, 200, 200), np.uint8)
    pair = [
        write_scene(tmp_path / f"{n}.tif", np.maximum(scene_pixels(), noise[n]), west=WEST + 30 * n)
        for n in range(2)
    ]
    panel.image.choose(Imagery.of_layers(pair))
    answer_with("Different dates")
    press(panel, panel.preview_button)
    assert texts(bar) == []
    assert panel.settings.overlapping.currentData() == "separate"
    assert panel.result.summary["options"]["overlapping"] == "separate"
    panel.image.setLayer(image)
    assert panel.settings.overlapping.currentData() == "auto"


def test_a_photo_is_asked_for_its_pixel_size_and_keeps_it(panel, image, canvas, tmp_path):
    assert not panel.settings.pixel_size.isVisibleTo(panel)
    photo = write_scene(tmp_path / "photo.tif", crs=None, pixel=None)
    canvas.setDestinationCrs(photo.crs())
    canvas.setExtent(photo.extent())
    panel.image.setLayer(photo)
    assert panel.settings.pixel_size.isVisibleTo(panel)
    panel.settings.pixel_size.setValue(0.5)
    press(panel, panel.preview_button)
    sizes = [row["width_m"] for row in layer_named("Preview (not saved)").getFeatures()]
    assert sizes == pytest.approx([5] * len(CONFIDENT), abs=0.1)

    panel.image.setLayer(image)
    assert panel.settings.parameters()["PIXEL_SIZE"] is None
    panel.image.setLayer(photo)
    assert panel.settings.parameters()["PIXEL_SIZE"] == 0.5
    photo.setCrs(image.crs())
    assert not panel.settings.pixel_size.isVisibleTo(panel)
    assert panel.settings.parameters()["PIXEL_SIZE"] is None


def test_classes_sizes_and_the_crs_reach_the_result_but_not_another_project(panel):
    panel.filter.classes.setCheckedItems(["blue"])
    panel.filter.max_size.setValue(6)
    panel.crs.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    press(panel, panel.preview_button)
    layer = layer_named("Preview (not saved)")
    assert ([row["class"] for row in layer.getFeatures()], layer.crs().authid()) == (
        ["blue"] * 2,
        "EPSG:4326",
    )
    assert panel.result.summary["options"]["max_size"] == 6
    QgsProject.instance().clear()
    assert not any(panel.filter.parameters().values())
    assert not panel.crs.crs().isValid()


def test_the_model_suits_the_image_until_the_user_chooses(panel, image, tmp_path):
    fine = write_scene(tmp_path / "fine.tif", pixel=0.08)
    panel.model.select("")
    assert panel.model.model() == "urban-trees"
    panel.image.setLayer(fine)
    assert panel.model.model() == "tree-crowns"
    panel.model.combo.activated.emit(panel.model.combo.currentIndex())
    panel.image.setLayer(image)
    assert panel.model.model() == "tree-crowns"
    assert "urban-trees suits this image's 0.5 m pixels better" in panel.model.description.text()


def test_a_model_is_renamed_and_is_deleted_only_after_a_yes(panel):
    def type_name():
        QApplication.activeModalWidget().setTextValue("My orchard")
        QApplication.activeModalWidget().accept()

    entries, renamed = panel.model.menu.entries, settings.models_folder() / "My-orchard.onnx"
    settings.LAST_MODEL.set("squares")
    QTimer.singleShot(0, type_name)
    entries["rename"].trigger()
    wait_until(lambda: panel.model.model() == str(renamed))
    assert (panel.model.combo.findText("squares"), settings.LAST_MODEL.get()) == (-1, "My-orchard")

    answer_with("No")
    entries["delete"].trigger()
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    assert renamed.exists()
    answer_with("Yes")
    entries["delete"].trigger()
    wait_until(lambda: panel.model.card()["bundled"])
    assert not renamed.exists()
    assert [name for name, entry in entries.items() if entry.isEnabled()] == ["import", "share"]


@pytest.mark.slow
def test_in_the_desktop_a_folder_outlives_a_move_and_a_photo_raises_no_warning(
    plugin_zip, demo_plot, tmp_path
):
    seen = play("many_images", tmp_path, plugin_zip, raster=demo_plot)
    in_folder, on_photo = seen["counts"]
    assert in_folder > 30
    assert on_photo == in_folder
    assert seen["reopened"] == ["survey", str(tmp_path / "moved" / "survey_detections.gpkg"), in_folder]
    assert (seen["windows"], seen["warnings"]) == (["FinetuneDialog", "QgisApp"], [])


def test_thorough_reaches_the_command(panel):
    panel.thorough.setChecked(True)
    press(panel, panel.copy_button)
    assert "--thorough" in QApplication.clipboard().text()
