"""`python -m backend.train` as users run it."""

import json
import os
import subprocess
import sys

import pytest
import torch

from backend.modelfile.load import load_model
from backend.modelfile.weights import read_weights
from tests.backend.commands import command_line, events_of, run_command
from tests.backend.training.scenes import STORED_MODEL, write_scene

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path)


def start(*arguments):
    line = command_line("train", *arguments, "--from", STORED_MODEL, "--events")
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ONE_THREAD)


def wait_for_step(process, step):
    for event in map(json.loads, process.stdout):
        if event["event"] == "step" and event["step"] >= step:
            return
    pytest.fail("training ended early")


def test_help_and_the_label_check_work_without_torch_and_training_says_what_it_needs(scene, tmp_path):
    def without_torch(*arguments):
        code = "import runpy, sys; sys.modules['torch'] = None; "
        code += "runpy.run_module('backend.train', run_name='__main__')"
        return subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )

    assert "--minutes" in without_torch("--help").stdout
    checked = without_torch(*scene.arguments(), "--check", "--events")
    assert [entry["name"] for entry in events_of(checked, "labels")[0]["classes"]] == ["hut", "pool"]
    refused = without_torch(*scene.arguments(), "--out", tmp_path / "model.onnx")
    assert refused.returncode == 2
    assert refused.stderr.startswith("Error: Training a network needs torch")
    assert len(refused.stderr.splitlines()) == 1


def test_closing_the_pipe_cancels_and_keeps_a_model(scene, tmp_path):
    with start(*scene.arguments(), "--out", tmp_path / "model.onnx", "--minutes", 30) as process:
        wait_for_step(process, 2)
        process.stdin.close()
        (result,) = [event for event in map(json.loads, process.stdout) if event["event"] == "result"]
    assert process.returncode == 130
    assert result["stopped_early"]
    assert load_model(result["model"]).card.validation["f1"] == result["new"]["f1"] > 0.8


@pytest.mark.slow
def test_resume_after_kill_gives_the_model_of_an_unbroken_run(scene, tmp_path):
    def arguments(name):
        return [*scene.arguments(), "--out", tmp_path / name, "--steps", 45, "--device", "cpu"]

    with start(*arguments("broken.onnx")) as process:
        wait_for_step(process, 22)
        process.kill()
    assert not (tmp_path / "broken.onnx").exists()

    resumed = run_command(
        "train", *arguments("broken.onnx"), "--from", STORED_MODEL, "--resume", env=ONE_THREAD
    )
    assert "Resuming from step 2" in resumed.stdout, resumed.stderr
    run_command("train", *arguments("whole.onnx"), "--from", STORED_MODEL, env=ONE_THREAD)
    torch.testing.assert_close(
        read_weights(tmp_path / "broken.onnx"), read_weights(tmp_path / "whole.onnx"), atol=0, rtol=0
    )
    assert not (tmp_path / "broken.resume").exists()


@pytest.mark.slow
@pytest.mark.parametrize("length", [("--steps", "4"), ("--minutes", "0.5")], ids=["steps", "minutes"])
def test_torchrun_trains_one_model_in_two_processes(scene, tmp_path, length):
    arguments = [
        *scene.arguments(),
        "--from",
        STORED_MODEL,
        "--out",
        tmp_path / "two.onnx",
        "--device",
        "cpu",
        *length,
    ]
    process = subprocess.run(
        [*TORCHRUN, "-m", "backend.train", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=ONE_THREAD,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("in 2 processes") == process.stdout.count("Wrote") == 1
    card = load_model(tmp_path / "two.onnx").card
    assert card.training["batch"] == 16
    assert card.validation["map50"] > 0.8


@pytest.mark.slow
def test_real_voc_plots_train_a_model_that_detects(data_dir, tmp_path):
    (tmp_path / "plots").mkdir()
    # Plots that tree-crowns was not trained on, so that some can be held out.
    for file in (data_dir / "tree_crowns").glob("SJER_05[147].*"):
        (tmp_path / "plots" / file.name).write_bytes(file.read_bytes())
    model = tmp_path / "teak.onnx"
    trained = run_command(
        "train",
        "--data",
        tmp_path / "plots",
        "--from",
        "tree-crowns",
        "--steps",
        30,
        "--out",
        model,
        "--events",
    )
    (result,) = events_of(trained, "result")
    assert result["held_out"]
    assert min(result["new"]["f1"], result["old"]["f1"]) > 0.2
    detected = run_command(
        "detect", data_dir / "tree_crowns" / "TEAK_046.tif", "--model", model, "--out", tmp_path / "out.gpkg"
    )
    assert detected.returncode == 0, detected.stderr


@pytest.mark.slow
def test_two_processes_get_the_gradient_of_both_their_batches():
    process = subprocess.run(
        [*TORCHRUN, "-m", "tests.backend.training.optim.two_processes"],
        capture_output=True,
        text=True,
        env=ONE_THREAD,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("agrees") == 2
