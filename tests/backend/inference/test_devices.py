import pytest
import torch

from backend.errors import RSDetectorError
from backend.inference import detector
from backend.modelfile.load import load_model
from backend.networks import devices


def test_auto_tries_a_gpu_only_for_a_long_run_and_falls_back_to_the_cpu_engine(monkeypatch):
    tried = []
    monkeypatch.setattr(detector.shutil, "which", lambda name: name)
    monkeypatch.setattr(devices, "choose_device", lambda name: tried.append(name) or torch.device("cpu"))
    model = load_model("tree-crowns")
    for tiles, expected in ((10, []), (100_000, ["auto"])):
        assert detector.open_detector(model, "auto", tiles).engine.label.startswith("CPU (")
        assert tried == expected


def test_a_foreign_model_runs_only_on_the_cpu(squares_model):
    with pytest.raises(RSDetectorError, match="CPU only"):
        detector.open_detector(load_model(squares_model), "cuda")
