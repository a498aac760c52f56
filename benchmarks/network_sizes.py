"""Parameters and FLOPs of each architecture, as a Markdown table: python -m benchmarks.network_sizes

FLOPs are twice the multiply-adds of convolutions and matrix products, at 640 x 640 px with 16 classes.
"""

import torch
from torch.utils.flop_counter import FlopCounterMode

from backend.networks.architecture import VARIANTS, Architecture
from backend.networks.network import Network


def main() -> None:
    mobilenet = "mobilenetv4_conv_small.e2400_r224_in1k"
    print("| `--arch` | Parameters | GFLOPs |\n|---|---|---|")
    for name, backbone in [*((name, None) for name in VARIANTS), ("sasam-lite", mobilenet)]:
        network = Network(Architecture(name, 16, backbone=backbone)).to("meta").eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 3, 640, 640, device="meta"))
        parameters = sum(parameter.numel() for parameter in network.parameters())
        label = f"`{name}`" + (" on MobileNetV4" if backbone else "")
        print(f"| {label} | {parameters:,} | {counter.get_total_flops() / 1e9:.1f} |")


if __name__ == "__main__":
    main()
