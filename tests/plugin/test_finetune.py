"""The Fine-tune dialog. test_desktop.py takes it through a whole fine-tune on real imagery."""

import shlex
from pathlib import Path

import pytest
from qgis.core import QgsGeometry, QgsProject, QgsVectorLayer
from qgis.gui import QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QApplication, QLabel

from rs_detector_plugin import settings
from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.finetune_dialog import FinetuneDialog
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.vectors import bounds_of, to_wkb
from rs_detector_plugin.runtime.feedback import JobFeedback
from tests.plugin.scenes import (
    CRS,
    SQUARES,
    add,
    backend_processes,
    box,
    review,
    scene_pixels,
    write_scene,
    write_sheets,
)
from tests.plugin.waiting import wait_until


@pytest.fixture
def dialog(image, bar, tmp_path):
    """Opened on a review in which one square was rejected, and one label lies off the image."""
    path = tmp_path / "orchard_detections.gpkg"
    first, *rest = [(name, box(column, row)) for column, row, _, name in [*SQUARES, (900, 900, 0, "red")]]
    review(path, image, added=rest, rejected=[first], checked=image.extent())
    catalogue = Catalogue(bar)
    catalogue.refresh()
    dialog = FinetuneDialog(None, catalogue, lambda _, then: then())
    dialog.present(add(QgsVectorLayer(results.uri(path, "review"), "review")))
    wait_until(dialog.start.card)
    yield dialog
    sip.delete(dialog)


def test_a_review_fills_it_in_and_its_labels_are_checked_first(dialog):
    assert dialog.data.checked.currentText() == "orchard: checked"
    assert (dialog.data.class_field.currentField(), dialog.name.text()) == ("class", "orchard-tuned")
    wait_until(lambda: dialog.check.text() != "Checking…")
    assert sorted(line.partition(",")[0] for line in dialog.check.text().splitlines()) == [
        "Left out: 1",
        "Rejected objects",
        "blue: 2",
        "red: 3",
    ]


@pytest.mark.parametrize("family", ["sasam-quick", "arfca-quick", "ma-yolov5-n"])
def test_both_families_are_on_offer_and_the_command_names_the_review(dialog, family):
    dialog.architecture.setCurrentIndex(dialog.architecture.findData(family))
    dialog.copy_button.click()
    wait_until(lambda: dialog.job_bar.job is None)

    words = shlex.split(QApplication.clipboard().text())
    options = dict(zip(words[2::2], words[3::2], strict=True))
    assert (options["--arch"], options["--minutes"]) == (family, "5")
    assert "--from" not in options
    assert options["--labels"].endswith("orchard_detections.gpkg|layername=review")


def test_the_accurate_method_brings_its_own_network_and_an_hour(dialog):
    dialog.method.setCurrentIndex(dialog.method.findData("accurate"))
    assert "convnext_pico" in wait_until(dialog.initial_weights.text)
    assert not dialog.start.field.isVisible()
    dialog.copy_button.click()
    wait_until(lambda: dialog.job_bar.job is None)

    words = shlex.split(QApplication.clipboard().text())
    options = dict(zip(words[2::2], words[3::2], strict=True))
    assert (options["--recipe"], options["--minutes"]) == ("accurate", "60")
    assert not {"--from", "--arch", "--backbone"} & set(options)
    dialog.method.setCurrentIndex(0)
    assert dialog.minutes.value() == 5
    dialog.minutes.setValue(20)
    dialog.method.setCurrentIndex(dialog.method.findData("accurate"))
    assert dialog.minutes.value() == 20


def test_rejects_stay_out_when_the_labels_are_exported(dialog):
    dialog.data.labels.currentLayer().setSubsetString("class = 'red'")
    dialog.data.changed.emit()
    wait_until(lambda: dialog.check.text() != "Checking…")
    assert dialog.check.text().startswith("red: 3,")


def test_another_pictures_labels_are_refused(dialog, tmp_path):
    dialog.data.image.setLayer(write_scene(tmp_path / "later.tif", scene_pixels()[:, ::-1].copy()))
    wait_until(lambda: dialog.check.text() != "Checking…")
    assert "later.tif is other imagery" in dialog.check.text()


def test_another_project_gets_a_clean_dialog(dialog):
    dialog.view.begin()
    dialog.view.take({"event": "step", "step": 1, "loss": 2.0, "seconds_left": 9})
    QgsProject.instance().clear()
    assert (dialog.view.isVisible(), dialog.view.loss.points, dialog.name.text()) == (False, [], "my-model")
    assert not [w for w in QApplication.topLevelWidgets() if isinstance(w, QLabel) and w.isVisible()]


@pytest.mark.slow
def test_stop_keeps_the_best_model_and_lists_it(dialog, tmp_path):
    dialog.minutes.setValue(60)
    dialog.train_button.click()
    wait_until(lambda: len(dialog.view.loss.points) > 1, 600)
    assert dialog.view.verdict.text().startswith("Time left: about ")
    dialog.stop_button.click()
    wait_until(lambda: dialog.job_bar.job is None, 600)

    assert dialog.view.result["stopped_early"]
    assert dialog.view.cells["new", "missed"].text() == str(dialog.view.result["new"]["missed"])
    assert {path.suffix for path in settings.models_folder().iterdir()} == {".onnx", ".html"}
    wait_until(lambda: dialog.start.combo.findText("orchard-tuned") >= 0)
    assert not backend_processes(tmp_path)


def checked(dialog):
    wait_until(lambda: dialog.check.text() != "Checking…")
    return dialog.check.text()


def test_start_from_says_what_is_really_used(dialog):
    assert "weights of urban-trees are not used" in wait_until(dialog.initial_weights.text)
    dialog.architecture.setCurrentIndex(dialog.architecture.findData("ma-yolov5-n"))
    dialog.backbone.setCurrentText("")
    assert 'random weights, which takes hours. "Backbone"' in wait_until(dialog.initial_weights.text)
    assert not dialog.start.field.isVisible()


def test_reviews_are_pooled_even_where_their_imagery_is_not_in_the_project(dialog, tmp_path):
    sheets = write_sheets(tmp_path / "survey", 2)
    extent = box(0, 0, 600, 200)
    path, where = tmp_path / "survey.gpkg", {"crs": CRS, "extent": bounds_of(extent)}
    ask("review.start", path=path, images=Imagery.of_layers(sheets).values(), geometry="box", **where)
    steps = [
        {"action": "add", "wkb": to_wkb(QgsGeometry.fromRect(box(x, 20))), "name": "red"} for x in (20, 420)
    ]
    ask(
        "review.edit",
        path=path,
        steps=[*steps, {"action": "check", "bounds": bounds_of(extent)}],
        bounds=where["extent"],
    )
    QgsProject.instance().removeMapLayer(sheets[1])

    dialog.data.add_reviews([path])
    dialog.data.kind.setCurrentIndex(dialog.data.kind.findData("reviews"))
    assert "red: 5," in checked(dialog)
    dialog.data.reviews.item(1).setCheckState(Qt.CheckState.Unchecked)
    assert checked(dialog).startswith("red: 2,")


def test_a_labelled_folder_is_checked(dialog, tmp_path):
    (tmp_path / "set").mkdir()
    write_scene(tmp_path / "set" / "a.tif", crs=None, pixel=None)
    (tmp_path / "set" / "a.txt").write_text("0 0.125 0.125 0.05 0.05\n")
    (tmp_path / "set" / "classes.txt").write_text("hut\n")
    dialog.data.kind.setCurrentIndex(dialog.data.kind.findData("folder"))
    assert not dialog.train_button.isEnabled()
    dialog.data.folder.setFilePath(str(tmp_path / "set"))
    assert checked(dialog).startswith("hut: 1, about 10 px")


def test_the_verdict_says_what_it_rests_on(dialog):
    scores = {"found": 9, "missed": 3, "false": 2, "f1": 0.783}
    dialog.view.begin()
    dialog.view.take(
        {
            **{"event": "result", "model": "m.onnx", "report": "m.html", "stopped_early": False},
            **{"held_out": True, "worse": False, "objects": 12, "new": scores, "old": scores | {"f1": 0.7}},
            "verdict": {"text": "There are too few objects to tell."},
            "warnings": ["The model has barely been trained. Raise --minutes."],
        }
    )
    assert not dialog.view.cells["new", "area_error"].isVisible()
    assert dialog.view.basis.text().endswith("not used for training: 12")
    assert [dialog.view.cells[model, "f1"].text() for model in ("old", "new")] == ["0.70", "0.78"]
    assert dialog.view.verdict.text().splitlines()[:2] == [
        "There are too few objects to tell.",
        '⚠ The model has barely been trained. Raise "Time budget".',
    ]


def test_a_review_of_outlines_trains_an_outline_model_and_shows_its_area_error(dialog, image, tmp_path):
    path = tmp_path / "roofs.gpkg"
    review(path, image, added=[("roof", box(20, 20))], checked=image.extent(), geometry="outline")
    dialog.present(add(QgsVectorLayer(results.uri(path, "review"), "review")))
    for method, is_outline in (("auto", True), ("instant", False)):
        dialog.method.setCurrentIndex(dialog.method.findData(method))
        dialog.copy_button.click()
        wait_until(lambda: dialog.job_bar.job is None)
        assert ("--geometry outline" in QApplication.clipboard().text()) == is_outline

    dialog.view.begin()
    new = {"found": 9, "missed": 3, "false": 2, "f1": 0.783, "area_error": -0.052}
    blanks = dict.fromkeys(("report", "stopped_early", "held_out", "worse", "old", "verdict"))
    dialog.view.take(
        {**blanks, "event": "result", "model": "m.onnx", "objects": 12, "new": new, "warnings": []}
    )
    assert dialog.view.cells["new", "area_error"].isVisible()
    assert dialog.view.cells["new", "area_error"].text() == "-5%"


def test_a_review_with_no_finished_cell_trains_at_once_as_examples_with_no_pytorch(image, bar, tmp_path):
    path, needs_torch = tmp_path / "huts.gpkg", []
    review(path, image, added=[("hut", box(20, 20)), ("hut", box(60, 30))])
    dialog = FinetuneDialog(None, Catalogue(bar), lambda torch, then: (needs_torch.append(torch), then()))
    dialog.present(add(QgsVectorLayer(results.uri(path, "review"), "review")))
    assert dialog.data.as_examples.isChecked()
    dialog.method.setCurrentIndex(dialog.method.findData("instant"))
    dialog.train_button.click()
    wait_until(lambda: dialog.job_bar.job is None)

    assert (needs_torch, dialog.view.result["new"]) == ([False], None)
    assert "saved as huts-tuned. It has no scores" in dialog.view.verdict.text()
    assert not dialog.view.cells["new", "f1"].isVisible()
    assert dialog.subject() == (Imagery.of_layers([image]), path)
    cards = {models.title(card): card for card in models.catalogue(JobFeedback())}
    assert Path(cards["huts-tuned"]["report"]).is_file()
    windows = [window for window in QApplication.topLevelWidgets() if window.isVisible()]
    assert [w for w in windows if not isinstance(w, QgsMessageBar)] == [
        dialog
    ]  # The tests' bars have no parent.
    sip.delete(dialog)
