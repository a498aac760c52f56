"""The Fine-tune dialog. test_desktop.py takes it through a whole fine-tune on real imagery."""

import shlex

import pytest
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QApplication, QLabel

from rs_detector_plugin import settings
from rs_detector_plugin.gui.finetune_dialog import FinetuneDialog
from rs_detector_plugin.gui.model_picker import Catalogue
from rs_detector_plugin.layers import results
from tests.plugin.scenes import SQUARES, add, backend_processes, box, review, scene_pixels, write_scene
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
    assert dialog.checked.currentText() == "orchard: checked"
    assert (dialog.class_field.currentField(), dialog.name.text()) == ("class", "orchard-tuned")
    wait_until(lambda: dialog.check.text() != "Checking…")
    assert sorted(line.partition(",")[0] for line in dialog.check.text().splitlines()) == [
        "Left out: 1",
        "blue: 2",
        "red: 3",
    ]


@pytest.mark.parametrize("family", ["sasam", "ma-yolov5-n"])
def test_both_families_are_on_offer_and_the_command_names_the_review(dialog, family):
    dialog.architecture.setCurrentIndex(dialog.architecture.findData(family))
    dialog.copy_button.click()
    wait_until(lambda: dialog.job_bar.job is None)

    words = shlex.split(QApplication.clipboard().text())
    options = dict(zip(words[2::2], words[3::2], strict=True))
    assert (options["--arch"], options["--minutes"]) == (family, "5")
    assert "--from" not in options
    assert options["--labels"].endswith("orchard_detections.gpkg|layername=review")


def test_rejects_stay_out_when_the_labels_are_exported(dialog):
    dialog.labels.currentLayer().setSubsetString("class = 'red'")
    dialog.bands.editingFinished.emit()
    wait_until(lambda: dialog.check.text() != "Checking…")
    assert dialog.check.text().startswith("red: 3,")


def test_another_pictures_labels_are_refused(dialog, tmp_path):
    dialog.image.setLayer(write_scene(tmp_path / "later.tif", scene_pixels()[:, ::-1].copy()))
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
