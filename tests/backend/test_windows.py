"""What only Windows can show. scripts/with_wine.sh provides the network share."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from backend.errors import RSDetectorError
from backend.files import check_writable
from backend.labels.load import load_pairs
from backend.results.geopackage import GeoPackage
from backend.results.result_file import open_result
from tests.backend.commands import command_line, run_command
from tests.backend.detections import BOXES, Layer, detect_layer, scene
from tests.backend.rasters import backdrop, write_raster
from tests.backend.toy_models import write_model
from tests.backend.windows import closed_to_writing


@pytest.fixture
def raster(tmp_path):
    return write_raster(tmp_path / "plot[1].tif", scene())


def type_in_cmd(line, folder):
    return subprocess.run(
        f"{sys.executable} -m {line}", shell=True, cwd=folder, capture_output=True, check=True
    )


def test_in_cmd_brackets_are_part_of_a_name_and_wildcards_still_work(tmp_path, raster, squares_model):
    write_raster(tmp_path / "plot1.tif", backdrop(100, 100))
    (tmp_path / "trees1.csv").write_text("someone's work")
    type_in_cmd(
        f"backend.detect plot[1].tif --model {squares_model} --out trees[1].csv --overwrite", tmp_path
    )
    assert len(Layer(tmp_path / "trees[1].csv", None)) == len(BOXES)
    assert (tmp_path / "trees1.csv").read_text() == "someone's work"

    type_in_cmd(f"backend.detect plot*].ti? --model {squares_model} --out trees.gpkg", tmp_path)
    assert len(Layer(tmp_path / "trees.gpkg")) == len(BOXES)


def test_in_cmd_output_to_a_file_holds_any_name(tmp_path):
    write_model(tmp_path / "m.onnx", classes=["树木"])
    type_in_cmd("backend.models m.onnx > card.txt", tmp_path)
    assert "树木" in (tmp_path / "card.txt").read_text(encoding="utf-8")


IN_A_CONSOLE = """
import ctypes, msvcrt, os, subprocess, sys
console, text = os.open("CONOUT$", os.O_RDWR), ctypes.create_unicode_buffer(4001)
status = subprocess.call(sys.argv[1:], stdout=console, stderr=console)
handle, count = ctypes.c_void_p(msvcrt.get_osfhandle(console)), ctypes.c_ulong()
ctypes.windll.kernel32.ReadConsoleOutputCharacterW(handle, text, 4000, 0, ctypes.byref(count))
print(status, ascii(text.value))
"""


def test_a_console_shows_the_outcome_once_the_progress_bar_has_gone(tmp_path, raster, squares_model):
    command = command_line("detect", raster, "--model", squares_model, "--out", tmp_path / "out.gpkg")
    shown = subprocess.check_output(
        [sys.executable, "-c", IN_A_CONSOLE, *command], creationflags=subprocess.CREATE_NO_WINDOW
    )
    assert shown.startswith(b"0 ")
    assert b"Wrote 5 objects" in shown


def test_a_missing_drive_gets_a_message(raster, squares_model):
    assert not os.path.exists("Q:\\")  # noqa: PTH110
    process = run_command("detect", raster, "--model", squares_model, "--out", r"Q:\gis\trees.gpkg")
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "drive or network share is not available" in line) == (2, True)


@pytest.mark.parametrize("name", ["trees?.gpkg", "12:30.gpkg", "nul.gpkg"])
def test_an_illegal_name_is_called_so(tmp_path, raster, squares_model, name):
    with pytest.raises(RSDetectorError, match="does not allow that name"):
        detect_layer(raster, squares_model, tmp_path, out=f"./{name}")


def test_an_output_that_another_program_has_open_is_called_so(tmp_path, raster, squares_model):
    out = tmp_path / "trees.csv"
    with out.open("w"), pytest.raises(RSDetectorError, match="another program is using the file"):
        detect_layer(raster, squares_model, tmp_path, out=out.name, overwrite=True)


def test_a_raster_can_be_moved_once_its_labels_are_loaded(tmp_path, raster, squares_model):
    detect_layer(raster, squares_model, tmp_path)
    assert load_pairs([raster], [tmp_path / "out.gpkg"]).scenes
    raster.rename(tmp_path / "moved.tif")


def test_a_folder_that_its_acl_closes_is_refused_and_its_results_still_open(tmp_path, raster, squares_model):
    detect_layer(raster, squares_model, tmp_path)
    with closed_to_writing(tmp_path):
        with pytest.raises(RSDetectorError, match="no permission"):
            check_writable(tmp_path / "new.gpkg")
        with (
            pytest.raises(RSDetectorError, match="is read-only"),
            open_result(tmp_path / "out.gpkg", write=True),
        ):
            pass
        with open_result(tmp_path / "out.gpkg"):
            pass


@pytest.mark.parametrize(("place", "mode"), [(None, "wal"), (r"\\server\share", "delete")])
def test_no_write_ahead_log_is_used_on_a_network_share(raster, squares_model, monkeypatch, place, mode):
    folder, modes, copy = Path(tempfile.mkdtemp(dir=place)), set(), GeoPackage._copy

    def note_mode(package, *arguments):
        modes.update(package.db.execute("PRAGMA main.journal_mode").fetchone())
        return copy(package, *arguments)

    detect_layer(raster, squares_model, folder)
    monkeypatch.setattr(GeoPackage, "_copy", note_mode)
    assert len(detect_layer(raster, squares_model, folder, overwrite=True)) == len(BOXES)
    assert modes == {mode}
