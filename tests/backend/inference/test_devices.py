import numpy as np
import onnxruntime
import pytest
import torch

from backend.errors import RSDetectorError
from backend.inference import detector
from backend.inference.engines import onnx_runtime
from backend.inference.engines.pytorch import TorchEngine
from backend.modelfile.load import load_model
from backend.networks import devices
from backend.networks.architecture import Architecture
from backend.networks.network import Network
from tests.backend.toy_models import write_foreign


def test_auto_tries_a_gpu_only_for_a_long_run_and_falls_back_to_the_cpu_engine(monkeypatch):
    tried = []
    monkeypatch.setattr(detector.shutil, "which", lambda name: name)
    monkeypatch.setattr(devices, "choose_device", lambda name: tried.append(name) or torch.device("cpu"))
    model = load_model("tree-crowns")
    for tiles, expected in ((10, []), (100_000, ["auto"])):
        assert detector.open_detector(model, "auto", tiles).engine.label.startswith("CPU (")
        assert tried == expected


def test_a_foreign_model_needs_a_provider_for_a_gpu(squares_model):
    with pytest.raises(RSDetectorError, match="CPU only"):
        detector.open_detector(load_model(squares_model), "cuda")


class StandInGpu:
    """A session that claims the CUDA provider and computes on the CPU, with a fault."""

    def __init__(self, session, fault):
        self._session, self._fault = session, fault

    def __getattr__(self, name):
        return getattr(self._session, name)

    def get_providers(self):
        return [] if self._fault == "no driver" else ["CUDAExecutionProvider"]

    def run(self, names, feed):
        if self._fault == "crash":
            raise RuntimeError("CUDNN_STATUS_EXECUTION_FAILED")
        return [
            out * {"NaN": np.nan, "wrong": 1.2}.get(self._fault, 1) for out in self._session.run(names, feed)
        ]


def install_gpu(monkeypatch, fault):
    def open_session(path, threads, provider):
        session = real(path, threads)
        return StandInGpu(session, fault) if "CUDA" in provider else session

    def seconds(engine, _model):
        return 0.01 if "GPU" in engine.label and fault != "slow" else 1.0

    real = onnx_runtime.open_session
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnx_runtime, "open_session", open_session)
    monkeypatch.setattr(detector, "seconds_per_call", seconds)


@pytest.mark.parametrize("layout", ["raw", "end to end"])
@pytest.mark.parametrize("fault", [None, "slow", "wrong", "NaN", "crash", "no driver"])
def test_auto_takes_a_provider_only_if_it_agrees_and_is_faster(tmp_path, monkeypatch, layout, fault):
    model = load_model(write_foreign(tmp_path / "m.onnx", layout))
    install_gpu(monkeypatch, fault)
    assert detector.open_detector(model, "auto", 10).engine.label == "CPU (onnxruntime)"
    label = detector.open_detector(model, "auto", 1000).engine.label
    assert label == ("CPU (onnxruntime)" if fault else "GPU (onnxruntime, CUDA)")


@pytest.mark.parametrize(
    ("fault", "reason"), [("wrong", "differs from the CPU"), ("crash", "CUDNN"), ("no driver", "driver")]
)
def test_a_named_gpu_that_fails_its_trial_is_refused_with_the_reason(
    squares_model, monkeypatch, fault, reason
):
    install_gpu(monkeypatch, fault)
    with pytest.raises(RSDetectorError, match=f"cannot run with CUDA here .*{reason}.*--device cpu"):
        detector.open_detector(load_model(squares_model), "cuda")


def test_a_precision_that_gives_nan_fails_its_trial(monkeypatch):
    def broken(*arguments, **options):
        maps = real(*arguments, **options)
        return maps * torch.nan if maps.dtype == torch.bfloat16 else maps

    cpu, real = torch.device("cpu"), torch.nn.functional.conv2d
    assert devices.works_in(cpu, torch.bfloat16)
    monkeypatch.setattr(torch.nn.functional, "conv2d", broken)
    assert not devices.works_in(cpu, torch.bfloat16)


def test_a_tile_that_overflows_float16_is_run_again_in_float32():
    torch.manual_seed(0)
    network = Network(Architecture("sasam-quick", 1, backbone="convnext_atto"))
    with torch.no_grad():
        next(m for m in network.modules() if isinstance(m, torch.nn.Conv2d)).weight.mul_(1e7)
    tiles = np.full((1, 64, 64, 3), 200, np.uint8)
    engine = TorchEngine(network, "cpu")
    expected = engine(tiles)
    engine._dtype = torch.float16
    assert np.isfinite(expected).all()
    assert np.array_equal(engine(tiles), expected)
