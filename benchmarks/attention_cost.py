"""What attention adds to a network's time in onnxruntime: python -m benchmarks.attention_cost

The figure is the least CPU time that one thread takes for a tile, so other programs hardly disturb it.
"""

import tempfile
import time
from pathlib import Path
from typing import Annotated

from typer import Argument

from backend.console import run
from backend.modelfile.session import make_feed, open_session, trial_tile
from backend.modelfile.weights import trace_graph, write_model
from backend.networks.architecture import Architecture, find_variant
from backend.networks.network import Network
from backend.training.base_model import DEFAULT_BACKBONE
from benchmarks.harness import describe_machine

_TILE_PX = (640, 640)
_ROUNDS = 5
_FAMILIES = (
    ("sasam-quick-host", "sasam-quick", "arfca-quick", "sasam-quick-arfca", "arfca-quick-swin"),
    ("yolov5-n", "yolov5-n-arfca", "yolov5-n-swin", "ma-yolov5-n"),
    ("yolov5-s", "ma-yolov5-s"),
    ("yolov5-l", "ma-yolov5-l"),
)


def save_untrained(name: str, folder: str) -> Path:
    """A model file with random weights, which take as long as trained ones."""
    network = Network(
        Architecture(name, 16, backbone=DEFAULT_BACKBONE if find_variant(name).is_quick else None)
    )
    path = Path(folder, f"{name}.onnx")
    write_model(path, trace_graph(network, _TILE_PX), network.weights(), {})
    return path


def _cpu_seconds(names: list[str]) -> list[float]:
    """The networks take turns, so that a busy moment does not fall on one alone."""
    with tempfile.TemporaryDirectory() as folder:
        sessions = [open_session(save_untrained(name, folder)) for name in names]
    feed, least = make_feed(sessions[0], trial_tile(*_TILE_PX, 3), 1, None), [float("inf")] * len(names)
    for _ in range(_ROUNDS):
        for n, session in enumerate(sessions):
            start = time.process_time()
            session.run(None, feed)
            least[n] = min(least[n], time.process_time() - start)
    return least


def main(
    names: Annotated[list[str] | None, Argument(help="Architectures, the plain one first.")] = None,
) -> None:
    """Print a Markdown table."""
    print(f"{describe_machine()}\n| `--arch` | CPU ms a tile | Against no attention |\n|---|---|---|")
    for family in [names] if names else map(list, _FAMILIES):
        seconds = _cpu_seconds(family)
        for name, each in zip(family, seconds, strict=True):
            print(f"| `{name}` | {1000 * each:.0f} | {each / seconds[0]:.2f} |", flush=True)


if __name__ == "__main__":
    run(main)
