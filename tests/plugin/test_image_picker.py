"""The list of imagery that the panels share."""

import pytest
from qgis.core import QgsProject
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication

from rs_detector_plugin.gui.check_list import CheckList
from rs_detector_plugin.gui.image_picker import ImagePicker
from rs_detector_plugin.layers.imagery import Imagery
from tests.plugin.scenes import group, write_sheets
from tests.plugin.waiting import wait_until


@pytest.fixture
def picker():
    picker = ImagePicker()
    yield picker
    sip.delete(picker)


def pick(picker, text):
    picker.activated.emit(picker.findText(text))


def test_a_group_is_followed_as_its_layers_come_and_go(picker, tmp_path):
    assert picker.imagery() is None
    sheets = write_sheets(tmp_path / "survey", 3)
    node = group("2024", sheets[:2])
    assert picker.imagery().parameters() == {"IMAGE": sheets[0].id()}

    pick(picker, "2024 (2)")
    node.addLayer(sheets[2])
    picker.suggest(sheets[1])
    assert (picker.currentText(), picker.imagery().layers()) == ("2024 (3)", sheets)
    QgsProject.instance().removeMapLayer(sheets[0])
    assert picker.imagery().parameters() == {"IMAGES": [sheet.id() for sheet in sheets[1:]]}
    assert picker.pixel_m == pytest.approx(0.5, rel=0.01)


def test_several_layers_are_ticked_and_the_project_remembers_them(picker, tmp_path):
    write_sheets(tmp_path / "survey", 3)

    def tick():
        dialog = QApplication.activeModalWidget()
        choices = dialog.findChild(CheckList)
        choices.item(2).setCheckState(choices.item(0).checkState())
        dialog.accept()

    QTimer.singleShot(0, tick)
    pick(picker, "Several layers…")
    picker.remember()
    project = QgsProject.instance()
    assert project.write(str(tmp_path / "p.qgs"))
    project.clear()
    assert picker.imagery() is None
    assert project.read(str(tmp_path / "p.qgs"))
    assert picker.currentText() == "sheet0 and 1 more"
    assert [layer.name() for layer in picker.imagery().layers()] == ["sheet0", "sheet2"]


def test_a_folder_is_measured_and_comes_onto_the_map_once(picker, tmp_path):
    write_sheets(tmp_path / "survey", 3)
    QgsProject.instance().clear()
    picker.choose(Imagery.of_folder(tmp_path / "survey"))
    assert wait_until(lambda: picker.pixel_m) == pytest.approx(0.5, rel=0.01)

    layers = picker.imagery().shown_layers()
    assert picker.imagery().shown_layers() == layers
    (node,) = QgsProject.instance().layerTreeRoot().children()
    assert (node.name(), node.findLayerIds()) == ("survey", [layer.id() for layer in layers])
    assert picker.imagery().parameters() == {"FOLDER": str(tmp_path / "survey")}


def test_a_long_list_is_filled_once_for_all_the_layers_of_a_folder(picker, tmp_path):
    write_sheets(tmp_path / "survey", 40)
    QgsProject.instance().clear()
    added = []
    picker.model().rowsInserted.connect(lambda: added.append(1))
    Imagery.of_folder(tmp_path / "survey").shown_layers()
    wait_until(lambda: picker.findText("survey (40)") >= 0)
    assert len(added) == picker.count()
