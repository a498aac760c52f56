"""Peak memory and time as the raster grows: `python -m benchmarks.memory`.

Each run has the device that `auto` picks with only what the plugin installs.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import rasterio
from onnx import helper, numpy_helper
from rasterio.windows import Window

from backend.caches import FOLDER_VARIABLE
from backend.inference.detector import open_detector
from backend.modelfile.card import CARD_KEY, Card
from backend.modelfile.load import load_model
from benchmarks.harness import WORK, Usage, backend, describe_machine, measure
from benchmarks.mosaics import STRIPED, TILED, forest_mosaic, forest_plots, profile

MODEL = "tree-crowns"
_LATTICE_PX = 16


def detect(label: str, raster: Path, device: str, model: object = MODEL, **variables: str) -> Usage:
    out = WORK / "memory.gpkg"
    command = backend("detect", raster, "--model", model, "--device", device, "--out", out, "--overwrite")
    usage, label = measure(command, **variables), f"{label}, {device}"
    count = usage.output.split("Wrote ")[-1].split()[0]
    print(f"{label:<34}{usage.seconds:>8.1f} s{usage.peak_mb:>7.0f} MB{count:>12} objects", flush=True)
    out.unlink()
    return usage


def sparse_raster(side: int, resolution_m: float) -> Path:
    """Nothing but ten plots along the diagonal."""
    path = WORK / "sparse.tif"
    with rasterio.open(
        path, "w", **profile(side, resolution_m, **TILED), nodata=0, sparse_ok=True
    ) as dataset:
        for n, plot in enumerate(forest_plots(resolution_m)[:10]):
            dataset.write(
                plot.transpose(2, 0, 1), window=Window(n * side // 10, n * side // 10, len(plot), len(plot))
            )
    return path


def lattice_model() -> Path:
    """Reports a box in every 16 px cell at no cost, so that merging and writing are all that is timed."""
    y, x = (np.mgrid[0:512:_LATTICE_PX, 0:512:_LATTICE_PX] + _LATTICE_PX / 2).reshape(2, -1)
    boxes = np.array([[x, y, x * 0 + 12, x * 0 + 12, x * 0 + 0.9]], np.float32)
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["boxes"], value=numpy_helper.from_array(boxes))],
        "lattice",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 512, 512])],
        [helper.make_tensor_value_info("boxes", onnx.TensorProto.FLOAT, boxes.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = Card(name="lattice", classes=("cell",), tile_px=(512, 512), overlap_px=4 * _LATTICE_PX)
    helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    onnx.save(model, WORK / "lattice.onnx")
    return WORK / "lattice.onnx"


def main() -> None:
    print(describe_machine())
    resolution_m = load_model(MODEL).card.resolution_m or 0.1
    devices = {4000: "cpu", 12_640: "int8"}  # ten times the pixels
    open_detector(load_model(MODEL), "int8")  # So that its int8 form is in the cache.
    for name, layout in (("tiled", TILED), ("striped", STRIPED)):
        small, large = (
            detect(f"{name}, {side:,} px", forest_mosaic(side, resolution_m, layout), device)
            for side, device in devices.items()
        )
        print(f"  memory {large.peak_mb / small.peak_mb - 1:+.1%}, time x{large.seconds / small.seconds:.1f}")
    with tempfile.TemporaryDirectory() as empty:
        raster = forest_mosaic(8000, resolution_m, TILED)
        detect("first run, 8,000 px", raster, "int8", **{FOLDER_VARIABLE: empty})
    detect("sparse, 100,000 px", sparse_raster(100_000, resolution_m), "int8")
    model = lattice_model()
    small, large = (
        detect(f"lattice, {side:,} px", forest_mosaic(side, resolution_m, TILED), "cpu", model)
        for side in (5056, 16_000)
    )
    print(f"  memory {large.peak_mb / small.peak_mb - 1:+.1%}, time x{large.seconds / small.seconds:.1f}")


if __name__ == "__main__":
    main()
