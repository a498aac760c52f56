"""Which build of PyTorch suits this computer."""

from __future__ import annotations

import shutil
from dataclasses import dataclass

from qgis.core import QgsFeedback

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime.process import output_of

# CUDA 13 needs driver 580 and a Turing card; CUDA 12 needs driver 525, and 12.6 has no Blackwell kernels.
_CUDA_13_DRIVER, _CUDA_13_CAPABILITY = 580, 7.5
_CUDA_12_DRIVER, _CUDA_12_CAPABILITIES = 525, (5.0, 10.0)
_CUDA_MB, _CPU_MB = (3000, 6000), (300, 1200)


@dataclass(frozen=True)
class Gpu:
    driver: int
    capability: float


@dataclass(frozen=True)
class TorchBuild:
    """A folder of PyTorch's own index, or None for PyPI, with its rough size."""

    variant: str | None
    download_mb: int
    disk_mb: int


def pypi_build(platform: str) -> TorchBuild:
    """PyPI's build has CUDA on Linux, Metal on macOS, and only the CPU on Windows."""
    return TorchBuild(None, *(_CUDA_MB if platform == "linux" else _CPU_MB))


def choose_build(platform: str, gpu: Gpu | None) -> TorchBuild:
    if gpu is not None and platform != "darwin":
        oldest, too_new = _CUDA_12_CAPABILITIES
        if gpu.driver >= _CUDA_13_DRIVER and gpu.capability >= _CUDA_13_CAPABILITY:
            return TorchBuild("cu130", *_CUDA_MB)
        if gpu.driver >= _CUDA_12_DRIVER and oldest <= gpu.capability < too_new:
            return TorchBuild("cu126", *_CUDA_MB)
    return TorchBuild("cpu", *_CPU_MB) if platform == "linux" else pypi_build(platform)


def find_gpu(feedback: QgsFeedback) -> Gpu | None:
    """The first NVIDIA card, as its driver reports it."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    query = [program, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        driver, capability = output_of(query, feedback, limit_s=20).partition("\n")[0].split(",")
        return Gpu(int(driver.partition(".")[0]), float(capability))
    except (PluginError, ValueError):
        return None
