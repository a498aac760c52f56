"""Where a tile's time goes in onnxruntime, on one thread: python -m benchmarks.operators NAME...

Each step counts with its shortest time in several runs, so that other programs disturb it little.
"""

import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime
from typer import Argument, Option

from backend.console import run
from backend.inference.engines.int8_graph.convert import quantise
from backend.modelfile.locations import find_model
from backend.modelfile.session import folded_graph, make_feed, session_options, trial_tile
from backend.networks.architecture import VARIANTS
from benchmarks.attention_cost import save_untrained
from benchmarks.harness import describe_machine

_RUNS = 20
_GROUPS = {
    "Integer products and their scaling": "DynamicQuantizeLinear DynamicQuantizeMatMul MatMulIntegerToFloat",
    "Convolutions and products in float32": "Conv FusedConv FusedGemm FusedMatMul Gemm MatMul",
    "Activations and softmax": "Exp Gelu QuickGelu Sigmoid Softmax",
    "Layer norm": "LayerNormalization",
    "Moving values": "Concat Gather Pad ReorderInput ReorderOutput Reshape Slice Split Transpose",
}
_REST = "Other arithmetic"


def microseconds(path: Path, int8: bool, folder: str) -> Counter[str]:
    """For one tile, by group of operators."""
    options = session_options(1)
    options.enable_mem_pattern = options.enable_mem_reuse = False  # as the engines have them
    options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "profile"))
    session = onnxruntime.InferenceSession(quantise(folded_graph(path)) if int8 else path, options)
    (pixels,) = session.get_inputs()
    height, width, bands = pixels.shape[1:] if int8 else np.roll(pixels.shape[1:], -1)
    tile = trial_tile(width, height, bands)
    for _ in range(_RUNS):
        session.run(None, {pixels.name: tile} if int8 else make_feed(session, tile, 1, None))

    steps = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        # A Scan's time is that of the steps inside it.
        if event["name"].endswith("_kernel_time") and (step := event["args"])["op_name"] != "Scan":
            steps[step["op_name"], event["name"], str(step["input_type_shape"])].append(event["dur"])
    group_of = {kind: title for title, kinds in _GROUPS.items() for kind in kinds.split()}
    totals = Counter[str]()
    for (kind, *_), times in steps.items():
        totals[group_of.get(kind, _REST)] += min(times) * len(times) // _RUNS
    return totals


def main(
    names: Annotated[list[str], Argument(help="Models of ours, or architectures.")],
    int8: Annotated[bool, Option(help="Or else float32.")] = False,
) -> None:
    """Print a Markdown table."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [save_untrained(name, folder) if name in VARIANTS else find_model(name) for name in names]
        columns = [microseconds(path, int8, folder) for path in paths]
    print(f"{describe_machine()}\n| Operators | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    for title in (*_GROUPS, _REST):
        print(f"| {title} | {' | '.join(f'{column[title] / column.total():.0%}' for column in columns)} |")
    print(f"| Milliseconds in all | {' | '.join(f'{column.total() / 1000:.1f}' for column in columns)} |")


if __name__ == "__main__":
    run(main)
