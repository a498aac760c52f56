"""The int8 engine: its results, its trial and cache, and when `auto` picks it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch

from backend.caches import FOLDER_VARIABLE
from backend.errors import RSDetectorError
from backend.inference import detector
from backend.inference.detector import open_detector
from backend.inference.engines import int8
from backend.inference.engines.int8_graph import writer
from backend.modelfile.load import load_model
from backend.networks.architecture import Architecture
from backend.networks.network import Network
from tests.backend.networks.test_contract import MOBILENET, save

STORED = Path(__file__).parents[1] / "stored_models"
INT8, FLOAT = "CPU (onnxruntime, int8)", "CPU (onnxruntime)"


@pytest.fixture(autouse=True)
def as_the_plugin_installs_it(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(detector, "find_spec", lambda name: None)
    take_seconds(monkeypatch, in_int8=0.5)


@pytest.fixture(scope="module")
def model():
    return load_model(STORED / "format-1.onnx")


def take_seconds(monkeypatch, in_int8):
    """Float32 takes one."""
    monkeypatch.setattr(int8, "_try", lambda run, tile: (run(tile), in_int8 if run.label == INT8 else 1))


def test_a_bundled_model_finds_the_same_trees(data_dir):
    with rasterio.open(min((data_dir / "tree_crowns").glob("*.tif"))) as raster:
        tile = np.tile(raster.read((1, 2, 3)).transpose(1, 2, 0), (2, 2, 1))[:640, :640]
    trees = load_model("tree-crowns")
    found, wanted = (open_detector(trees, device).engine(tile[None])[0] for device in ("int8", "cpu"))
    errors = np.abs(found - wanted)[:, wanted[4] > trees.card.threshold]
    assert errors.shape[1] > 100
    assert errors[:4].mean() < 0.5 and 0 < errors[4].mean() < 0.02


def test_an_outline_model_keeps_its_masks():
    outlines = load_model(STORED / "format-2.onnx")
    tile = np.random.default_rng(1).integers(0, 255, (1, *outlines.card.tile_px, 3), np.uint8)
    (found,), (wanted,) = (open_detector(outlines, device).engine(tile) for device in ("int8", "cpu"))
    np.testing.assert_allclose(found.maps, wanted.maps, atol=0.05 * np.abs(wanted.maps).max())


def test_a_tile_gives_the_same_bits_whatever_ran_before_or_beside_it(model):
    random = np.random.default_rng(0)
    tiles = [random.integers(0, top, (1, *model.card.tile_px, 3), np.uint8) for top in (255, 20, 255, 90)]
    converted, cached = (open_detector(model, "int8").engine for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        backwards = list(pool.map(cached, tiles[::-1]))
    np.testing.assert_array_equal([converted(tile) for tile in tiles], backwards[::-1])


def test_auto_picks_it_for_long_runs_of_our_networks(model, squares_model):
    assert open_detector(model, "auto", 99).engine.label == FLOAT
    assert open_detector(model, "auto", 100).engine.label == INT8
    assert open_detector(model, "cpu", 100).engine.label == FLOAT
    assert open_detector(load_model(squares_model), "auto", 100).engine.label == FLOAT
    with pytest.raises(RSDetectorError, match="--device int8 cannot run an instant model or someone else's"):
        open_detector(load_model(squares_model), "int8")


def test_where_it_is_no_faster_it_runs_only_on_request(model, monkeypatch):
    take_seconds(monkeypatch, in_int8=0.95)
    assert open_detector(model, "auto", 100).engine.label == FLOAT
    assert open_detector(model, "int8").engine.label == INT8


@pytest.mark.parametrize("fault", ["wrong", "NaN", "unloadable"])
def test_a_form_that_fails_its_trial_is_never_used(model, monkeypatch, fault):
    def faulty(weights, *options):
        integers, scales = real(weights, *options)
        return {
            "wrong": (integers[::-1].copy(), scales),
            "NaN": (integers, scales * np.nan),
            "unloadable": (weights, scales),
        }[fault]

    real = writer.quantise_weights
    monkeypatch.setattr(writer, "quantise_weights", faulty)
    assert open_detector(model, "auto", 100).engine.label == FLOAT
    with pytest.raises(RSDetectorError, match=r"does not give its float32 results.*--device cpu"):
        open_detector(model, "int8")


LATER_RUN = """
import sys
from backend.inference.detector import open_detector
from backend.modelfile.load import load_model
print(open_detector(load_model(sys.argv[1]), "int8").engine.label, "onnx" in sys.modules)
"""


def test_a_later_run_does_not_wait_for_the_onnx_package(model):
    open_detector(model, "int8")
    output = subprocess.check_output([sys.executable, "-c", LATER_RUN, model.path], text=True, timeout=120)
    assert output.strip() == f"{INT8} False"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "backbone", "geometry"),
    [
        ("arfca-quick-swin", "convnext_atto", "oriented"),
        ("sasam-lite", MOBILENET, "box"),
        ("ma-yolov5-n", None, "box"),
    ],
)
def test_other_architectures_convert(tmp_path, name, backbone, geometry):
    torch.manual_seed(0)
    network = Network(Architecture(name, 2, geometry=geometry, backbone=backbone))
    saved = save(network, tmp_path / "model.onnx", (128, 96))
    tile = np.random.default_rng(0).integers(0, 255, (1, 96, 128, 3), np.uint8)
    found, wanted = (open_detector(saved, device).engine(tile) for device in ("int8", "cpu"))
    assert 0 < np.abs(found - wanted).mean() < 0.05
