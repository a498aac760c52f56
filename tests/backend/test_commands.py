import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import pytest
import shapely
import typer

from backend import console, detect
from backend.errors import RSDetectorError
from tests.backend.commands import ON_WINDOWS, command_line, events_of, run_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene, snapshot, write_vector
from tests.backend.rasters import NORTH_UP, UTM, write_raster
from tests.backend.toy_models import write_model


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


@pytest.mark.skipif(ON_WINDOWS, reason="Wine's pseudo console does not start; test_windows.py uses a console")
def test_a_terminal_gets_a_progress_bar(tmp_path, raster, squares_model):
    screen, terminal = os.openpty()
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

    names = {"detect", "train", "evaluate", "count", "compare", "export", "models", "serve"}
    assert names <= set(run("--help").split())
    assert run("models", squares_model).startswith("squares")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["plot[1].tif", "--out", "plot[1].tif"], (["plot[1].tif"], "plot[1].tif")),
        (["plot[2].tif", "%HOME%", "$HOME"], (["plot[2].tif", "%HOME%", "$HOME"], "")),
        (["--json", "plot?.tif", "--out", "plot1.*"], (["plot1.tif", "plot2.tif"], "plot1.*")),
        (["*[1].tif", "none*.tif"], (["plot[1].tif", "none*.tif"], "")),
    ],
)
def test_on_windows_only_the_wildcards_of_inputs_are_expanded(tmp_path, monkeypatch, typed, expected):
    for name in ("plot1.tif", "plot2.tif", "plot[1].tif"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "_SHELL_EXPANDS", False)
    monkeypatch.setattr(sys, "argv", ["command", *typed])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    seen = []

    def command(rasters: list[str], out: str = "", as_json: Annotated[bool, typer.Option("--json")] = False):
        seen.append((rasters, out))

    with pytest.raises(SystemExit, match="0"):
        console.run(command)
    assert seen == [expected]


def test_piped_output_holds_any_name_whatever_the_code_page(tmp_path):
    model = write_model(tmp_path / "m.onnx", classes=["树木"])
    process = run_command("models", model, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "树木" in process.stdout


SABOTAGE = """
import os, signal, sys, threading, time

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt():
    signal.raise_signal(signal.SIGINT)
    time.sleep(20)

def disguised():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def evaluated():
    exec("interrupt()")

def lost():
    type("Dying", (), {"__del__": lambda self: interrupt()})()
    time.sleep(20)

def stalled():
    import sqlite3
    path = os.path.join(os.path.dirname(__file__), "busy.sqlite")
    first, second = sqlite3.connect(path), sqlite3.connect(path, timeout=600)
    first.execute("BEGIN EXCLUSIVE")
    sys.modules["backend.cancelling"]._STALL_S = 0.5
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    second.execute("BEGIN EXCLUSIVE")

class Finder:
    def find_spec(self, name, *_):
        if name == os.environ["AT_IMPORT"]:
            globals()[os.environ["FAULT"]]()

sys.meta_path.insert(0, Finder())
"""
FAULTS = ("interrupt", "disguised", "evaluated", "lost", "stalled")


@pytest.mark.parametrize(
    ("program", "module", "fault"),
    [
        *((f"backend.{name}", "typer", "interrupt") for name in ("detect", "train", "evaluate", "export")),
        ("backend", "typer", "interrupt"),
        *(("backend.models", "cachetools", fault) for fault in FAULTS),
    ],
)
def test_ctrl_c_during_start_up_or_a_stall_exits_130_with_no_traceback(tmp_path, program, module, fault):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    variables = {**os.environ, "PYTHONPATH": str(tmp_path), "AT_IMPORT": module, "FAULT": fault}
    process = subprocess.run([sys.executable, "-m", program], env=variables, capture_output=True, timeout=15)
    assert (process.returncode, process.stderr) == (130, b"")


def test_a_program_that_imports_the_backend_keeps_its_own_handlers():
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with console.reporting(events=False):
        pass
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
    assert before[1] == signal.SIG_DFL


def test_a_command_runs_within_a_thread_of_another_program(tmp_path, raster, squares_model):
    class Cancelling(console.Reporter):
        def progress(self, *_):
            raise KeyboardInterrupt

    def run(*arguments, reporter=None):
        arguments = list(map(str, (raster, "--model", squares_model, *arguments)))
        with ThreadPoolExecutor() as pool:
            return pool.submit(console.run_within, detect.command, arguments, reporter).exception()

    assert isinstance(run("--out", tmp_path / "a.gpkg", reporter=Cancelling()), KeyboardInterrupt)
    assert run("--out", tmp_path / "b.gpkg", reporter=console.Reporter()) is None
    assert len(Layer(tmp_path / "b.gpkg", "detections")) == len(BOXES)
    error = run("--overlap", "wide")
    assert isinstance(error, RSDetectorError)
    assert "--overlap" in str(error)
