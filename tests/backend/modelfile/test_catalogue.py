import json
import shutil
import sys

import onnxruntime
import pytest

from backend.errors import RSDetectorError
from backend.modelfile.card import parse_card
from backend.modelfile.catalogue import card_json, list_cards
from backend.modelfile.load import load_model
from backend.modelfile.locations import BUNDLED_FOLDER, find_model, free_model_path
from tests.backend.detections import Recorder
from tests.backend.toy_models import write_foreign, write_model


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for variable in ("APPDATA", "XDG_DATA_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("RS_DETECTOR_MODELS", str(tmp_path / "own"))
    monkeypatch.setattr(sys, "platform", "linux")
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


def profile(home, name, version=3, data=".local/share"):
    folder = home / data / f"QGIS/QGIS{version}/profiles/{name}/rs_detector/models"
    folder.mkdir(parents=True)
    return folder


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("system", "data"),
    [("linux", ".local/share"), ("win32", "AppData/Roaming"), ("darwin", "Library/Application Support")],
)
def test_a_name_is_found_in_a_qgis_profile(tmp_path, monkeypatch, system, data, version):
    path = write_model(profile(tmp_path, "default", version, data) / "cars.v2.onnx")
    monkeypatch.setattr(sys, "platform", system)
    assert find_model("cars.v2") == path
    with pytest.raises(RSDetectorError, match=r"no model boats.*tree-crowns, urban-trees, cars\.v2"):
        find_model("boats")


def test_different_models_of_one_name_are_ambiguous_unless_the_own_folder_has_one(tmp_path, own_folder):
    first = write_model(profile(tmp_path, "a") / "cars.onnx")
    second = shutil.copy(first, profile(tmp_path, "a", version=4))
    assert find_model("cars") == first
    write_model(second, classes=["lorry"])
    with pytest.raises(RSDetectorError, match=r"Several different models.*QGIS3.*QGIS4"):
        find_model("cars")
    own = write_model(own_folder / "cars.onnx")
    assert find_model("cars") == own
    write_model(own_folder / "tree-crowns.onnx")
    assert find_model("tree-crowns").parent == BUNDLED_FOLDER


def test_a_damaged_file_is_a_warning_and_hides_no_other(own_folder):
    whole = write_model(own_folder / "b.onnx", name="b").read_bytes()
    (own_folder / "a.onnx").write_bytes(whole[:2000])
    write_foreign(own_folder / "c.onnx", metadata={"names": "{0: 'car'}"})
    recorder = Recorder()
    cards = [(card["name"], card["bundled"]) for card in list_cards(recorder)]
    assert cards == [("tree-crowns", True), ("urban-trees", True), ("b", False), ("c", False)]
    (warning,) = recorder.warnings
    assert "a.onnx" in warning


def test_our_cards_are_read_with_no_session_and_again_only_after_a_change(own_folder, monkeypatch):
    monkeypatch.delattr(onnxruntime, "InferenceSession")
    path = write_model(own_folder / "a.onnx")
    assert card_json("a")["classes"] == ["square"]
    write_model(path, classes=["car", "bus"])
    assert card_json("a")["classes"] == ["car", "bus"]
    monkeypatch.setattr(type(path), "read_bytes", None)
    assert card_json("a")["path"] == str(path)


def test_a_card_gives_one_accuracy_figure_with_its_matching_rule(squares_model):
    assert card_json("urban-trees")["accuracy"]["text"].startswith("F1 0.71 within 4 m")
    assert card_json("tree-crowns")["accuracy"]["text"].startswith("F1 0.58 at IoU 0.5")
    assert card_json(squares_model)["accuracy"] is None


def test_a_free_path_replaces_and_hides_nothing(own_folder):
    assert free_model_path("../my cars?") == own_folder / "my-cars.onnx"
    assert free_model_path("Tree-Crowns") == own_folder / "Tree-Crowns-2.onnx"
    for name in ("cars.onnx", "cars-2.resume", ".cars-3.onnx.lock"):
        (own_folder / name).touch()
    assert free_model_path("cars") == own_folder / "cars-4.onnx"


def test_a_copy_of_a_bundled_model_is_specialised_and_a_namesake_is_not(tmp_path):
    card = load_model(shutil.copy(find_model("tree-crowns"), tmp_path / "mine.onnx")).card
    assert card.specialised
    namesake = card.model_dump(mode="json", exclude={"specialised"}) | {"training": {"start": "tree-crowns"}}
    assert not parse_card(json.dumps(namesake), "a model").specialised
