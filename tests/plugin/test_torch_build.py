"""Which build of PyTorch suits a computer."""

import pytest

from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.setup import torch_build
from rs_detector_plugin.setup.torch_build import Gpu
from tests.plugin.programs import script


@pytest.mark.parametrize(
    ("platform", "gpu", "variant"),
    [
        ("linux", None, "cpu"),
        ("win32", None, None),
        ("darwin", None, None),
        ("win32", Gpu(581, 8.9), "cu130"),
        ("linux", Gpu(550, 8.6), "cu126"),
        ("linux", Gpu(581, 6.1), "cu126"),
        ("linux", Gpu(570, 12.0), "cpu"),
        ("linux", Gpu(470, 3.5), "cpu"),
    ],
)
def test_the_hardware_chooses_torchs_build(platform, gpu, variant):
    assert torch_build.choose_build(platform, gpu).variant == variant


@pytest.mark.parametrize(
    ("reply", "gpu"), [("echo '581.15, 8.9'", Gpu(581, 8.9)), ("exit 9", None), ("echo N/A", None)]
)
def test_the_gpu_is_read_from_its_driver(reply, gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin" / "nvidia-smi", reply).parent))
    assert torch_build.find_gpu(JobFeedback()) == gpu
