"""What a user may do with a model, and what they may not."""

import pytest

from backend.errors import RSDetectorError
from backend.interactive import models
from backend.reporting import SILENT
from tests.backend.toy_models import write_model

REPORT = '<meta name="generator" content="RS Detector">'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "models"
    folder.mkdir()
    monkeypatch.setenv("RS_DETECTOR_MODELS", str(folder))
    for name, report in (("huts", REPORT), ("roofs", "My own notes")):
        write_model(folder / f"{name}.onnx")
        (folder / f"{name}.html").write_text(report)
    return folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("sheds", "sheds"),
        ("Huts", "Huts"),
        ("huts", "huts"),
        ("roofs", "roofs-2"),
        ("../tree crowns", "tree-crowns-2"),
    ],
)
def test_a_rename_takes_the_report_along_and_replaces_nothing(folder, name, stem):
    assert models.rename(SILENT, "huts", name) == str(folder / f"{stem}.onnx")
    assert names(folder) == sorted([f"{stem}.onnx", f"{stem}.html", "roofs.html", "roofs.onnx"])


def test_deleting_leaves_a_page_that_is_not_our_report(folder):
    for name in ("huts", "roofs"):
        models.delete(SILENT, name)
    assert names(folder) == ["roofs.html"]


def test_only_the_profiles_own_models_are_renamed_or_deleted(folder, tmp_path, monkeypatch):
    assert {card["path"]: card["own"] for card in models.cards(SILENT) if card["own"]}.keys() == {
        str(folder / "huts.onnx"),
        str(folder / "roofs.onnx"),
    }
    monkeypatch.setenv("RS_DETECTOR_MODELS", str(tmp_path / "other"))
    for act in (models.delete, lambda *given: models.rename(*given, "mine")):
        with pytest.raises(RSDetectorError, match="cannot be renamed or deleted"):
            act(SILENT, str(folder / "huts.onnx"))
    assert "huts.onnx" in names(folder)


def test_sharing_copies_the_model_alone_and_replaces_no_listed_one(folder, tmp_path):
    target = tmp_path / "out" / "huts.onnx"
    models.share(SILENT, "huts", target)
    assert (names(target.parent), target.read_bytes()) == (["huts.onnx"], (folder / "huts.onnx").read_bytes())
    with pytest.raises(RSDetectorError, match="already exists"):
        models.share(SILENT, "roofs", target)
    with pytest.raises(RSDetectorError, match="is a model in your list"):
        models.share(SILENT, "huts", folder / "roofs.onnx", True)
