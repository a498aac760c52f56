"""Runs a network in torch: for detection on a GPU, and for validation during training."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from backend.devices import DeviceError, reason_for
from backend.geometry.types import Pixels
from backend.modelfile.masks import PositionMasks, Tiles
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.devices import autocast, choose_device, describe_device, is_out_of_memory, works_in
from backend.networks.network import Network

_GPU_BATCH = 16


class TorchEngine:
    """Moves `network` to `device`. Boxes are decoded in float32.

    The network runs in float16 on a CUDA device that passes a trial of it, and until a tile overflows it.
    """

    def __init__(self, network: Network, device: torch.device | str) -> None:
        self._device = torch.device(device)
        self._dtype = (
            torch.float16 if self._device.type == "cuda" and works_in(self._device, torch.float16) else None
        )
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch_size = 1 if self._device.type == "cpu" else _GPU_BATCH
        self.label = f"torch on {describe_device(self._device, self._dtype)}"
        self._turn = threading.Lock()

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        """Tiles (batch, H, W, bands) to the network's output (batch, rows, N), for the N that could count."""
        pixels = torch.empty(tiles.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        pixels.numpy()[:] = tiles
        # Callers prepare their next batch and suppress their last while another has the device.
        with self._turn, torch.no_grad():
            pixels = pixels.to(self._device, non_blocking=self._device.type == "cuda")
            outputs = self._run(pixels)
            if self._dtype is not None and not all(output.isfinite().all() for output in outputs):
                self._dtype, self.label = None, f"torch on {describe_device(self._device, None)}"
                outputs = self._run(pixels)
            output, *masks = outputs
            best = output[:, 4 : 4 + self._network.architecture.classes].amax(1)
            # "Not under" keeps NaN, which the caller reports.
            count = int((~(best < min_score)).sum(1).max())
            if self._device.type == "mps":
                # It compiles and keeps a graph for each shape that it sees.
                count = min(1 << count.bit_length(), best.shape[1])
            chosen = best.topk(count, sorted=False).indices.sort().values
            table = output.take_along_dim(chosen[:, None], 2).cpu().numpy()
            return list(map(PositionMasks, table, masks[0].cpu().numpy())) if masks else table

    def _run(self, tiles: Tensor) -> list[Tensor]:
        try:
            with autocast(self._device, self._dtype):
                maps = self._network.eval()(tiles.permute(0, 3, 1, 2) / 255)
            return self._network.decode(maps)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        if len(tiles) == 1:
            raise DeviceError(
                f"One tile does not fit in memory with {self.label}. Close other programs that use the GPU, "
                "or use --device cpu.",
                "out of memory",
            )
        self.batch_size = half = len(tiles) // 2
        return [
            torch.cat(pair) for pair in zip(self._run(tiles[:half]), self._run(tiles[half:]), strict=True)
        ]


def load_torch_engine(path: Path, architecture: Mapping[str, Any] | None, device: str) -> TorchEngine:
    """The engine for a model file. `architecture` is the field of that name in its card."""
    chosen = choose_device(device)
    network = load_network(path, Architecture.from_json(architecture, str(path)))
    try:
        return TorchEngine(network, chosen)
    except RuntimeError as error:
        reason = reason_for(error)
        raise DeviceError(
            f"{path} cannot be loaded on the GPU ({reason}). Close other programs that use the GPU, or use "
            "--device cpu.",
            reason,
        ) from error
