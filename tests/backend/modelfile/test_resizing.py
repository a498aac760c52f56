"""Smaller tiles for many small images."""

import gc
from pathlib import Path

import numpy as np
import pytest
import torch

from backend.errors import RSDetectorError
from backend.inference.engines.onnx_runtime import OnnxEngine
from backend.inference.job import DetectOptions, detect
from backend.inference.plan import make_plan
from backend.modelfile import resizing
from backend.modelfile.load import load_model
from backend.modelfile.masks import table_of
from backend.modelfile.resizing import fitted_to_images, with_tile_size
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.network import Network
from backend.results.result_file import open_result
from tests.backend.networks.test_contract import save
from tests.backend.rasters import backdrop, write_raster

STORED = Path(__file__).parents[1] / "stored_models"


def assert_runs_as_in_torch(model, side):
    network = load_network(model.path, Architecture.from_json(model.card.architecture, "a")).eval()
    tile = np.random.default_rng(0).integers(0, 255, (1, side, side, 3), np.uint8)
    with torch.no_grad():
        table, *masks = network.decode(network(torch.from_numpy(tile).permute(0, 3, 1, 2) / 255))
    (found,) = OnnxEngine(with_tile_size(model, side))(tile)
    np.testing.assert_allclose(table_of(found), table[0], atol=0.01)
    for maps in masks:
        np.testing.assert_allclose(found.maps, maps[0], atol=0.01)


@pytest.mark.parametrize("name", ["tree-crowns", STORED / "format-2.onnx"])
def test_a_released_model_runs_on_a_smaller_tile_as_its_network_does(name):
    assert_runs_as_in_torch(load_model(name), 64)


def test_so_does_a_new_one_that_has_as_many_cells_across_as_a_box_has_bins(tmp_path):
    network = Network(Architecture("sasam-tiny", 2, geometry="oriented"))
    assert_runs_as_in_torch(save(network, tmp_path / "a.onnx", (128, 128)), 96)


def test_only_many_small_images_get_smaller_tiles(squares_model):
    model, many = load_model("tree-crowns"), [(100, 60)] * 99
    assert fitted_to_images(model, [*many, (20, 130)], "auto").card.tile_px == (160, 160)
    assert fitted_to_images(model, many, "auto") is model
    assert fitted_to_images(model, [*many, (20, 630)], "auto") is model
    assert fitted_to_images(model, many * 2, "cpu") is model
    with pytest.raises(RSDetectorError, match="only on tiles of its own size"):
        with_tile_size(load_model(squares_model), 32)


def test_a_run_on_smaller_tiles_records_the_model_itself_and_leaves_no_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(resizing, "FROM_IMAGES", 1)
    image = write_raster(tmp_path / "a.tif", backdrop(90, 60))
    records = []
    for device in ("auto", "cpu"):
        options = DetectOptions([image], "tree-crowns", tmp_path / device, device=device, resolution=0.5)
        with open_result(detect(options).out) as file:
            records.append((file.record.model, file.record.model_digest, file.area("searched").area))
    assert records[0] == records[1]
    copy = make_plan(DetectOptions([image], "tree-crowns", resolution=0.5)).model.path
    gc.collect()
    assert copy != load_model("tree-crowns").path and not copy.parent.exists()
