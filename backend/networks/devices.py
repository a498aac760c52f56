"""Choosing a torch device, and its precision, by trying it."""

import os

import torch

from backend.devices import TRAINING_DEVICES, check_device, reason_for
from backend.errors import RSDetectorError


def _failure(device: torch.device) -> str | None:
    """Why the device cannot run a convolution and its gradient, or None if it can.

    `is_available` is not enough: it is true for a GPU that the installed torch has no kernels for.
    """
    try:
        x = torch.ones(1, 1, 4, 4, device=device, requires_grad=True)
        total = torch.nn.functional.conv2d(x, torch.ones(1, 1, 3, 3, device=device)).sum()
        total.backward()
        return None if total.item() == 36 else "it computes wrong values"
    except (RuntimeError, AssertionError) as error:
        return reason_for(error)


def choose_device(name: str) -> torch.device:
    """`auto` takes the first of CUDA, MPS and the CPU that works. torchrun gives each process a GPU."""
    check_device(name, TRAINING_DEVICES)
    for kind in ("cuda", "mps") if name == "auto" else (name,):
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if kind == "cuda" else kind)
        failure = _failure(device)
        if failure is None:
            return device
        if name != "auto":
            raise RSDetectorError(
                f"The device {name} does not work here ({failure}). Install a torch that suits the GPU and "
                "its driver, or use --device cpu."
            )
    return torch.device("cpu")


def works_in(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether convolutions and their gradients in a 16-bit `dtype` agree with float32 on this device.

    Some cards, such as the GTX 16 series, accept float16 and then give NaN.
    """
    generator = torch.Generator().manual_seed(0)
    images, weights = (torch.randn(shape, generator=generator) for shape in ((2, 32, 32, 32), (32, 32, 3, 3)))
    images = images.to(device, memory_format=torch.channels_last)
    weights = (weights / 16).to(device).requires_grad_()
    results = []
    try:
        for precision in (None, dtype):
            with torch.enable_grad(), autocast(device, precision):
                maps = torch.nn.functional.conv2d(images, weights, padding=1).float()
                (gradient,) = torch.autograd.grad(maps.square().mean(), weights)
            results.append((maps.detach(), gradient))
        return all(bool((low - full).norm() < 0.05 * full.norm()) for full, low in zip(*results, strict=True))
    except RuntimeError:
        return False


def reduced_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type to train in, if the device computes one natively and correctly.

    Emulated bfloat16 is slower than float32.
    """
    if device.type == "cuda":
        dtype = torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
        return dtype if works_in(device, dtype) else None
    if device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)():
        # ONEDNN_MAX_CPU_ISA can withhold the instructions from torch's kernels.
        return torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else None
    return None


def autocast(device: torch.device, dtype: torch.dtype | None) -> torch.autocast:
    """A context that computes in `dtype`, or in float32 for None."""
    return torch.autocast(device.type, dtype or torch.bfloat16, enabled=dtype is not None)


def describe_device(device: torch.device, dtype: torch.dtype | None) -> str:
    """The device and its precision, for people."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
    return f"{name}, {str(dtype or torch.float32).removeprefix('torch.')}"


def is_out_of_memory(error: Exception) -> bool:
    """MPS raises a plain RuntimeError, and so do cuDNN and cuBLAS."""
    signs = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
