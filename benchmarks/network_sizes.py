"""Parameters and FLOPs of each architecture, as a Markdown table: python -m benchmarks.network_sizes

FLOPs are twice the multiply-adds of convolutions and matrix products, at 640 x 640 px with 16 classes.
"""

import torch
from torch.utils.flop_counter import FlopCounterMode

from backend.networks.architecture import VARIANTS, Architecture
from backend.networks.network import Network


def count_cost(architecture: Architecture) -> tuple[int, float]:
    """Parameters and GFLOPs."""
    network = Network(architecture).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.empty(1, len(architecture.bands), 640, 640, device="meta"))
    return sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops() / 1e9


def main() -> None:
    print("| `--arch` | Parameters | GFLOPs |\n|---|---|---|")
    bundled = [(name, "convnext_atto.d2_in1k") for name in ("sasam-quick", "arfca-quick")]
    for name, backbone in [*((name, None) for name in VARIANTS), *bundled]:
        parameters, gflops = count_cost(Architecture(name, 16, backbone=backbone))
        print(f"| `{name}`{f' on `{backbone}`' if backbone else ''} | {parameters:,} | {gflops:.1f} |")


if __name__ == "__main__":
    main()
