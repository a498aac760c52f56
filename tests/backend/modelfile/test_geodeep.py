"""GeoDeep, installed in an environment of its own, runs the exported copy of a real model."""

import subprocess
import venv
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Transformer

from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.modelfile.deepness import export_deepness
from backend.modelfile.load import load_model
from scripts.deepforest_data import fetch
from tests.backend.detections import Layer, detect_layer
from tests.backend.rasters import UTM, write_raster


@pytest.mark.slow
def test_geodeep_finds_the_same_boxes(tmp_path):
    card = load_model("tree-crowns").card
    forest = (
        fetch(Path(__file__).parents[3] / "out" / "deepforest") / "2019_YELL_2_528000_4978000_image_crop2.png"
    )
    # One tile at the model's resolution, so that neither tool's resampling or seams come into it.
    pixels = (
        View(open_surface(forest), (1, 2, 3), zoom=0.1 / card.resolution_m)
        .read(1100, 1200, *card.tile_px)
        .pixels
    )
    transform = Affine(card.resolution_m, 0, 500_000, 0, -card.resolution_m, 6_650_000)
    raster = write_raster(tmp_path / "a.tif", pixels, transform=transform, tiled=True)
    export_deepness("tree-crowns", tmp_path / "copy.onnx")

    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", "--no-compile", "geodeep==0.9.13"], check=True)
    subprocess.run(
        [programs / "geodeep", raster, tmp_path / "copy.onnx", "-o", tmp_path / "theirs.geojson"], check=True
    )

    theirs = Layer(tmp_path / "theirs.geojson")
    project = Transformer.from_crs("EPSG:4326", UTM, always_xy=True).transform
    theirs.shapes = shapely.transform(theirs.shapes, project, interleaved=False)
    their_boxes = theirs.bounds_px(transform).clip(0, card.tile_px[0])
    our_boxes = detect_layer(raster, "tree-crowns", tmp_path).bounds_px(transform)
    gaps = np.abs(their_boxes[:, None] - our_boxes[None]).max(axis=-1)
    assert set(theirs["class"]) == {"tree"}
    assert gaps.min(axis=1).max() <= 0.51  # GeoDeep rounds to whole pixels
    # It also suppresses overlapping boxes by a rule of its own, so only the others must all be there.
    shapes = shapely.box(*our_boxes.T)
    alone = shapely.intersects(shapes[:, None], shapes[None]).sum(axis=1) == 1
    assert alone.sum() >= 5
    assert gaps.min(axis=0)[alone].max() <= 0.51
