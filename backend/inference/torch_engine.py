"""Runs a network in torch: for detection on a GPU, and for validation during training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from backend.boxes.objects import Pixels
from backend.errors import RSDetectorError
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.devices import autocast, choose_device, describe_device, is_out_of_memory
from backend.networks.network import Network

_GPU_BATCH = 16


class TorchEngine:
    """Moves `network` to `device`. Only CUDA runs in half precision, and boxes are decoded in float32."""

    def __init__(self, network: Network, device: torch.device | str) -> None:
        self._device = torch.device(device)
        self._dtype = torch.float16 if self._device.type == "cuda" else None
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch_size = 1 if self._device.type == "cpu" else _GPU_BATCH
        self.label = f"torch on {describe_device(self._device, self._dtype)}"

    def __call__(self, tiles: Pixels) -> NDArray[np.float32]:
        """Tiles (batch, H, W, bands) to the network's output (batch, rows, N)."""
        try:
            return self._run(tiles)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        if len(tiles) == 1:
            raise RSDetectorError(
                f"One tile does not fit in memory with {self.label}. Close other programs that use the GPU, "
                "or use --device cpu."
            )
        self.batch_size = half = len(tiles) // 2
        return np.concatenate([self(tiles[:half]), self(tiles[half:])])

    @torch.no_grad()
    def _run(self, tiles: Pixels) -> NDArray[np.float32]:
        images = torch.tensor(tiles).to(self._device).permute(0, 3, 1, 2) / 255
        with autocast(self._device, self._dtype):
            maps = self._network.eval()(images)
        return self._network.head.decode(maps).cpu().numpy()


def load_torch_engine(path: Path, architecture: Mapping[str, Any] | None, device: str) -> TorchEngine:
    """The engine for a model file. `architecture` is the field of that name in its card."""
    chosen = choose_device(device)
    return TorchEngine(load_network(path, Architecture.from_json(architecture, str(path))), chosen)
