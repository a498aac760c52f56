"""Our speed against other tools, as whole processes run in turn: `python -m benchmarks.peers`.

GeoDeep and Ultralytics are AGPL. They are only run, from an environment of their own.
"""

import compileall
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import matplotlib
from typer import Option

from backend.caches import FOLDER_VARIABLE
from backend.console import run
from backend.geo.surface import open_surface
from backend.inference.detector import Detector, open_detector
from backend.inference.pipeline import grid_for, view_for
from backend.modelfile.deepness import export_deepness
from backend.modelfile.load import Model, load_model
from benchmarks.harness import ROOT, WORK, backend, data_folder, describe_machine, measure, spread
from benchmarks.mosaics import TILED, forest_mosaic

PEERS = ROOT / ".venv-peers"
REQUIREMENTS = (
    "geodeep==0.9.13",
    "sahi==0.12.8",
    "ultralytics==8.4.190",
    "torch==2.14.1",
    "torchvision==0.29.1",
)
SIDE_PX = 8000
_BATCH = 8
_EPOCHS = (1, 4)

# YOLO11n is built from its description: the published weights would need a download, and cost the same.
_SAHI = """
import sys
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO
model = AutoDetectionModel.from_pretrained("ultralytics", model=YOLO("yolo11n.yaml"), device="cpu")
get_sliced_prediction(sys.argv[1], model, slice_height=640, slice_width=640, verbose=0)
"""
_ULTRALYTICS = """
import sys
from ultralytics import YOLO
data, side, batch, epochs, folder = sys.argv[1:]
YOLO("yolo11n.yaml").train(
    data=data, imgsz=int(side), batch=int(batch), epochs=int(epochs), project=folder, exist_ok=True,
    device="cpu", val=False, plots=False, save=False, pretrained=False, amp=False,
)
"""


def install_peers() -> None:
    if not PEERS.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    subprocess.run([PEERS / "bin" / "pip", "install", "--quiet", *REQUIREMENTS], check=True)
    # Ultralytics downloads a font unless it finds one of this name.
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    for folder in (WORK / "settings", WORK / "settings" / "Ultralytics"):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(font, folder / "Arial.ttf")


def peer(program: str, *arguments: object) -> float:
    command = [PEERS / "bin" / program, *arguments]
    return measure(command, YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(WORK / "settings")).seconds


def engine_alone(detector: Detector, raster: Path) -> Callable[[], float]:
    """Times the engine on as many tiles as the run has, already in memory."""
    view = view_for(open_surface(raster), detector.card)
    grid = grid_for(view, detector.card)
    tiles = [view.read(*grid.origin(n), *grid.tile_px).pixels[None] for n in range(len(grid))]

    def timed() -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(detector.lanes) as pool:
            list(pool.map(detector.engine, tiles))
        return time.perf_counter() - start

    return timed


def time_ours(model: Model, raster: Path, device: str, **variables: str) -> tuple[float, float]:
    """The seconds of the whole process, and of the job within it."""
    out = WORK / "ours.gpkg"
    out.unlink(missing_ok=True)
    command = backend("detect", raster, "--model", model.path, "--out", out, "--device", device, "--events")
    usage = measure(command, **variables)
    return usage.seconds, json.loads(usage.output.splitlines()[-1])["seconds"]


def compare_detection(rounds: int, devices: Sequence[str]) -> None:
    """int8 is what `auto` picks for this job with only what the plugin installs."""
    model = load_model("tree-crowns")
    # At the model's own resolution, so that every tool feeds the same pixels to its network.
    raster = forest_mosaic(SIDE_PX, model.card.resolution_m or 0.1, TILED)
    export_deepness(model.path, WORK / "copy.onnx", overwrite=True)
    detectors = {device: open_detector(model, device) for device in devices}
    engines = {device: engine_alone(detector, raster) for device, detector in detectors.items()}
    ratios: dict[str, dict[str, list[float]]] = {device: {} for device in detectors}
    for _ in range(rounds):
        geodeep = peer("geodeep", raster, WORK / "copy.onnx", "--output", WORK / "geodeep.geojson", "--quiet")
        sahi = peer("python", "-c", _SAHI, raster)
        for device, engine in engines.items():
            # A machine's speed drifts, so the engine is timed on both sides of the run.
            before, (process, job), after = engine(), time_ours(model, raster, device), engine()
            figures = {
                "Our megapixels a second": SIDE_PX**2 / 1e6 / process,
                "Times as fast as GeoDeep": geodeep / process,
                "Times as fast as SAHI with YOLO11n": sahi / process,
                "Share of the engine's speed, the job": (before + after) / 2 / job,
                "Share of the engine's speed, the process": (before + after) / 2 / process,
            }
            if device == "int8":
                with tempfile.TemporaryDirectory() as empty:
                    first, _ = time_ours(model, raster, device, **{FOLDER_VARIABLE: empty})
                figures["Seconds more on a model's first run"] = first - process
            for name, value in figures.items():
                ratios[device].setdefault(name, []).append(value)
    for device, detector in detectors.items():
        print(detector.engine.label)
        for name, values in ratios[device].items():
            print(f"  {name:<42}{spread(values)}", flush=True)


def compare_training(rounds: int) -> None:
    """Each rate comes from a short and a long run, so that starting and finishing cancel out."""
    buildings, tiles, model = data_folder() / "buildings", WORK / "tiles", WORK / "trained.onnx"
    labels = (
        "--image",
        buildings / "tiles",
        "--labels",
        buildings / "buildings.geojson",
        "--geometry",
        "box",
    )
    measure(backend("export", *labels, "--to", "yolo", "--tile", 256, "--out", tiles, "--overwrite"))
    data, images = tiles / "data.yaml", len(list((tiles / "images" / "train").iterdir()))
    extra_images = (_EPOCHS[1] - _EPOCHS[0]) * images
    rates: list[tuple[float, float]] = []
    for _ in range(rounds):
        ours = [
            measure(
                backend(
                    "train",
                    "--data",
                    data,
                    "--steps",
                    round(epochs * images / _BATCH),
                    "--device",
                    "cpu",
                    "--out",
                    model,
                    "--overwrite",
                )
            ).seconds
            for epochs in _EPOCHS
        ]
        crop = load_model(model).card.training["crop_px"]
        theirs = [
            peer("python", "-c", _ULTRALYTICS, data, crop, _BATCH, epochs, WORK / "runs")
            for epochs in _EPOCHS
        ]
        rates.append((extra_images / (ours[1] - ours[0]), extra_images / (theirs[1] - theirs[0])))
    print(f"{f'Our training images a second, at {crop} px':<44}{spread([ours for ours, _ in rates])}")
    print(f"{'Times as fast as Ultralytics YOLO11n':<44}{spread([ours / theirs for ours, theirs in rates])}")


def main(
    rounds: Annotated[int, Option(help="Runs of each tool.")] = 3,
    devices: Annotated[str, Option(help="Ours to detect on.")] = "int8,cpu,openvino",
    detection: bool = True,
    training: bool = True,
) -> None:
    """Print each ratio's median and range."""
    install_peers()
    compileall.compile_dir(ROOT / "backend", quiet=1)  # as pip does, for the peers too
    print(describe_machine(), flush=True)
    if detection:
        compare_detection(rounds, devices.split(","))
    if training:
        compare_training(rounds)


if __name__ == "__main__":
    run(main)
