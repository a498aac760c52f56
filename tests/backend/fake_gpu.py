"""A simulated CUDA or MPS device. Its tensors have real values, which the CPU computes.

Python sees them on the GPU, so the product takes its GPU paths. As a real GPU does, the simulation refuses to
mix them with CPU tensors or to give them to NumPy, and as MPS it refuses float64. It counts the operations
that would launch a kernel and the times that the host would wait, and it can be made to fail. It says nothing
of a real GPU's speed, rounding or drivers.
"""

import threading
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from backend.networks import cells
from backend.training.losses.rows import constant

aten = torch.ops.aten
CPU = torch.device("cpu")
_SIZED_BY_VALUES = {aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim, aten.bincount}
_READS = {aten._local_scalar_dense, aten.equal, aten.is_nonzero}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_NO_KERNEL = {aten._unsafe_view, aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided}
_MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_fake_gpu", False)


def _place(result, is_on_gpu=True):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors([result]):
            tensor.untyped_storage().on_fake_gpu = is_on_gpu
    return result


class FakeGpu:
    """`fault(operation, result)` is called after each operation. It may raise, or change the result."""

    def __init__(self, kind):
        self.device = torch.device("cuda:0" if kind == "cuda" else kind)
        self.operations, self.waits = Counter(), Counter()
        self.fault = None
        self.is_dead = False
        """As after an illegal memory access: nothing can be computed, and nothing read back."""

    def check_alive(self):
        if self.is_dead:
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with DSA.")

    def reset_counts(self):
        self.operations.clear()
        self.waits.clear()


class _Placement(TorchFunctionMode):
    """Answers Python's questions about where a tensor is, and carries out its moves."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, gpu, name = dict(kwargs or {}), self.gpu, getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], CPU)
        if name == "pin_memory":
            return args[0]
        kwargs.pop("pin_memory", None)
        if name == "_parse_to":
            return func(*args, **kwargs)

        given = list(_tensors([*args, *kwargs.values()]))
        uses_gpu = any(map(on_gpu, given))
        if uses_gpu and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {gpu.device} device type tensor to numpy")
        is_mixed = uses_gpu and any(tensor.ndim and not on_gpu(tensor) for tensor in given)
        if is_mixed and (name not in _MAY_MIX or (name.endswith("item__") and not on_gpu(args[0]))):
            raise AssertionError(f"{name} was given tensors on both {gpu.device} and the CPU")
        if uses_gpu and name == "tolist":
            gpu.check_alive()
            gpu.waits[name] += 1
        if is_mixed and name != "__set__" and not name.startswith("_has"):
            gpu.waits[name] += 1

        if kwargs.get("device") is not None:
            uses_gpu, kwargs["device"] = self._is_gpu(kwargs["device"]), CPU
        elif name not in ("new_tensor", "__deepcopy__"):
            return func(*args, **kwargs)
        result = func(*args, **kwargs)
        if not uses_gpu:
            return _place(result, False)
        if name in ("tensor", "new_tensor", "as_tensor"):
            gpu.waits["upload"] += 1
        elif not given and name != "empty":
            gpu.operations[getattr(aten, name).default] += 1
        return self._arrive(result)

    def _attribute(self, func, tensor):
        field = getattr(func.__self__, "__name__", "")
        if field not in ("device", "is_cuda", "is_mps", "is_cpu") or not on_gpu(tensor):
            return func(tensor)
        return self.gpu.device if field == "device" else field == f"is_{self.gpu.device.type}"

    def _is_gpu(self, device):
        kind = torch.device(device).type
        if kind not in ("cpu", self.gpu.device.type):
            raise RuntimeError(f"PyTorch is not linked with support for {kind} devices")
        return kind != "cpu"

    def _arrive(self, tensor):
        self.gpu.check_alive()
        assert self.gpu.device.type != "mps" or tensor.dtype != torch.float64, "MPS has no float64"
        return _place(tensor)

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        arrives = on_gpu(tensor) if device is None else self._is_gpu(device)
        crosses = arrives != on_gpu(tensor)
        if crosses and not (arrives and non_blocking):
            self.gpu.waits["upload" if arrives else "download"] += 1
        layout = layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout)
        return self._arrive(result) if arrives else _place(result, False)


class _Kernels(TorchDispatchMode):
    """Sees each operation that reaches a kernel, those of the backward pass too."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs or {})

    def _run(self, func, args, kwargs):
        gpu, packet = self.gpu, func.overloadpacket
        given = list(_tensors([*args, *kwargs.values()]))
        result = func(*args, **kwargs)
        if func.is_view or not any(map(on_gpu, given)):
            return result
        if packet is not aten.copy_ or args[0].ndim == 0:
            _place(result)
        if packet in _NO_KERNEL:
            return result
        gpu.check_alive()
        if gpu.device.type == "mps":
            assert all(t.dtype != torch.float64 for t in _tensors([result])), f"MPS has no float64: {func}"
        has_mask = packet in _INDEXING and any(t.dtype == torch.bool for t in _tensors(args[1]))
        if has_mask or packet in _SIZED_BY_VALUES | _READS:
            gpu.waits[packet.__name__] += 1
        gpu.operations[func] += 1
        if gpu.fault is not None:
            gpu.fault(packet, result)
        return result


@contextmanager
def fake_gpu(kind, capability=(8, 0), memory_gib=8):
    """Within the block, and in the threads that it starts, torch has one GPU of this `kind`.

    A CUDA `capability` from 8 has bfloat16, and an earlier one only float16.
    """
    gpu, autocast, run = FakeGpu(kind), torch.autocast, threading.Thread.run
    group, export = torch._C._group_tensors_by_device_and_dtype, torch.onnx.export

    def run_with_gpu(thread):
        with _Placement(gpu), _Kernels(gpu):
            run(thread)

    def export_plainly(network, *args, **kwargs):
        """torch's tracer cannot see through the simulation."""
        assert not any(map(on_gpu, network.state_dict().values()))
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            return export(network, *args, **kwargs)

    def group_by_device(lists, with_indices):
        device = gpu.device if any(map(on_gpu, _tensors(lists[0]))) else CPU
        return {(device, dtype): each for (_, dtype), each in group(lists, with_indices).items()}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "run", run_with_gpu)
        patch.setattr(torch, "autocast", lambda _kind, *args, **kwargs: autocast("cpu", *args, **kwargs))
        patch.setattr(torch.onnx, "export", export_plainly)
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", group_by_device)
        patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: kind != "cuda")
        patch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        patch.setattr(torch.cuda, "get_device_name", lambda device: "Fake GPU")
        properties = SimpleNamespace(total_memory=memory_gib * 2**30)
        patch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
        patch.setattr(torch.mps, "recommended_max_memory", lambda: memory_gib * 2**30)
        try:
            with _Placement(gpu), _Kernels(gpu):
                yield gpu
        finally:
            constant.cache_clear()
            cells._remembered.cache_clear()
