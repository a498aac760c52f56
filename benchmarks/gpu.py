"""Tiles a second on the torch engine, and its boxes against the CPU's: `python -m benchmarks.gpu [DEVICE]`.

Needs only torch, timm, numpy and onnx. The networks have random weights, which cost the same as trained ones.
"""

import copy
import sys
import time

import numpy as np
import torch

from backend.inference.engines.pytorch import TorchEngine
from backend.networks.architecture import Architecture
from backend.networks.devices import choose_device
from backend.networks.network import Network

_SIDE_PX = 640
_SECONDS = 10
_FLOOR_SCORE = 0.05


def measure(name: str, backbone: str | None, device: torch.device) -> str:
    torch.manual_seed(0)
    network = Network(Architecture(name, classes=16, backbone=backbone))
    tiles = np.random.default_rng(0).integers(0, 256, (16, _SIDE_PX, _SIDE_PX, 3), dtype=np.uint8)
    # With fresh batch norm statistics the signal dies out, and any two devices would agree.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.tensor(tiles[:2]).permute(0, 3, 1, 2) / 255)
    expected = TorchEngine(copy.deepcopy(network), "cpu")(tiles[:1])

    engine = TorchEngine(network, device)
    batch = tiles[: engine.batch_size]
    error = np.abs(engine(batch)[:1] - expected)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SECONDS:
        count += len(engine(batch, _FLOOR_SCORE))
    return (
        f"{name:<14}{count / elapsed:8.1f} tiles a second with {engine.label}; against the CPU, boxes differ "
        f"by at most {error[:, :4].max():.3g} px and scores by {error[:, 4:].max():.3g}"
    )


if __name__ == "__main__":
    chosen = choose_device(sys.argv[1] if len(sys.argv) > 1 else "auto")
    for architecture, backbone in (("sasam-quick", "convnext_atto"), ("sasam", None), ("ma-yolov5-l", None)):
        print(measure(architecture, backbone, chosen), flush=True)
