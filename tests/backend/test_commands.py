import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import shapely

from tests.backend.commands import command_line, events_of, run_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene, snapshot, write_vector
from tests.backend.rasters import NORTH_UP, UTM, write_raster


@pytest.fixture
def raster(tmp_path):
    return write_raster(tmp_path / "a.tif", scene())


def test_detect_writes_a_geopackage_by_default_and_never_imports_torch(tmp_path, raster, squares_model):
    arguments = (raster, "--model", squares_model, "--out", tmp_path / "new" / "out", "--events")
    process = run_command("detect", *arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "rasterio" in imported
    assert not imported & {"torch", "onnx", "scipy", "matplotlib"}
    (result,) = events_of(process, "result")
    assert result["counts"] == {"square": len(BOXES)}
    assert_boxes(Layer(tmp_path / "new" / "out.gpkg", "detections").bounds_px(), BOXES)


@pytest.mark.parametrize(
    ("source", "model", "out", "message"),
    [
        ("missing.tif", None, "new/out.gpkg", "missing.tif does not exist"),
        ("notes.tif", None, "new/out.gpkg", "notes.tif is not a raster"),
        ("a.tif", "unicorns", "new/out.gpkg", "no model unicorns"),
        ("a.tif", None, "out.gpkg", "already has the layer detections"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_changes_nothing(
    tmp_path, raster, squares_model, source, model, out, message
):
    detect_layer(raster, squares_model, tmp_path)
    (tmp_path / "notes.tif").write_text("no pixels here")
    before = snapshot(tmp_path)
    process = run_command("detect", source, "--model", model or squares_model, "--out", out, cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert message in line
    assert snapshot(tmp_path) == before


def test_a_terminal_gets_a_progress_bar(tmp_path, raster, squares_model):
    screen, terminal = pty.openpty()
    command = command_line("detect", raster, "--model", squares_model, "--out", tmp_path / "out.gpkg")
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert all(text in shown.decode() for text in ("Detecting", "100%", "Wrote 5 objects"))


def test_a_dry_run_gives_the_plan_and_writes_nothing(tmp_path, raster, squares_model):
    process = run_command("detect", raster, "--model", squares_model, "--dry-run", "--events", cwd=tmp_path)
    (plan,) = events_of(process, "plan")
    assert (plan["tiles"], round(plan["raster_resolution_m"], 2)) == (24, 0.5)
    assert plan["seconds"] > 0
    assert list(tmp_path.iterdir()) == [raster]


def test_models_lists_the_bundled_ones_and_shows_any_card(squares_model):
    assert "tree-crowns (bundled)" in run_command("models").stdout
    (card,) = json.loads(run_command("models", squares_model, "--json").stdout)
    assert (card["classes"], card["bundled"], card["path"]) == (["square"], False, str(squares_model))


def test_export_writes_a_model_or_tiles(tmp_path, raster, squares_model):
    assert (
        run_command(
            "export", "--model", squares_model, "--to", "deepness", "--out", tmp_path / "d.onnx"
        ).returncode
        == 0
    )
    assert len(detect_layer(raster, tmp_path / "d.onnx", tmp_path)) == len(BOXES)

    area = write_vector(
        tmp_path / "area.gpkg", [shapely.box(*NORTH_UP @ (0, 200), *NORTH_UP @ (300, 0))], UTM
    )
    pair = ("--image", raster, "--labels", tmp_path / "out.gpkg", "--area", area)
    process = run_command("export", *pair, "--to", "yolo", "--out", tmp_path / "yolo")
    assert process.returncode == 0, process.stderr
    assert "square" in (tmp_path / "yolo" / "data.yaml").read_text()
    assert run_command("export", *pair, "--to", "deepness", "--out", tmp_path / "e.onnx").returncode == 2


def test_one_program_holds_every_command(squares_model):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "backend", *arguments], capture_output=True, text=True, check=True
        ).stdout

    assert {"detect", "train", "evaluate", "export", "models"} <= set(run("--help").split())
    assert run("models", squares_model).startswith("squares")
