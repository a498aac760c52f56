import sys
import threading
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import rasterio
import shapely
from affine import Affine

from backend.errors import RSDetectorError
from backend.geo import raster as raster_module
from backend.geo.grid import TileGrid
from backend.geo.raster import Raster
from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.inference import reading
from backend.inference.detector import Detector, open_detector
from backend.inference.engines.onnx_runtime import OnnxEngine
from backend.inference.engines.pytorch import load_torch_engine
from backend.inference.pipeline import TiledView, detect_view, detect_views, grid_for, view_for
from backend.modelfile.load import load_model
from tests.backend.detections import BOXES, assert_boxes, detect_layer, scene, write_vector
from tests.backend.geometry.perfect import packed
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model
from tests.backend.training.scenes import STORED_MODEL, write_scene


class CountingEngine(OnnxEngine):
    tiles = 0

    def __call__(self, tiles, min_score):
        self.tiles += len(tiles)
        return super().__call__(tiles)


@pytest.mark.parametrize("nodata", [None, 0])
def test_empty_tiles_never_reach_the_model(tmp_path, squares_model, nodata):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[:40, :40] = scene()[:40, :40]
    model = load_model(squares_model)
    engine = CountingEngine(model)
    view = view_for(open_surface(write_raster(tmp_path / "a.tif", pixels, nodata=nodata)), model.card)
    assert_boxes(detect_view(view, Detector(model.card, engine), 0.5).bounds(), BOXES[:1])
    assert engine.tiles == 1


def test_boxes_on_nodata_are_dropped_and_a_stray_nodata_pixel_loses_nothing(tmp_path, squares_model):
    class Blind:
        """Reports two boxes whatever it is shown."""

        batch_size, label = 1, "test"

        def __call__(self, tiles, min_score):
            return np.array([[[11, 50], [11, 50], [10, 10], [10, 10], [0.9, 0.9]]], np.float32)

    pixels = backdrop(64, 64)
    pixels[11, 11] = pixels[40:, 40:] = 1
    card = load_model(squares_model).card
    view = view_for(open_surface(write_raster(tmp_path / "a.tif", pixels, nodata=1)), card)
    assert detect_view(view, Detector(card, Blind()), 0.5).centres.tolist() == [[11, 11]]


def test_images_of_one_tile_share_the_lanes_and_keep_their_own_boxes(tmp_path, squares_model):
    both_running = threading.Barrier(2, timeout=30)

    class Pairing(OnnxEngine):
        def __call__(self, tiles, min_score):
            both_running.wait()
            return super().__call__(tiles)

    model, boxes = load_model(squares_model), [[[4 + 5 * n, 8, 20 + 5 * n, 30]] for n in range(4)]
    rasters = [
        write_raster(tmp_path / f"{n}.tif", paint(backdrop(60, 50), box)) for n, box in enumerate(boxes)
    ]
    views = [view_for(open_surface(raster), model.card) for raster in rasters]
    sweeps = [TiledView(view, grid_for(view, model.card), model.card) for view in views]
    found = detect_views(sweeps, Detector(model.card, Pairing(model), lanes=2), 0.5)
    for objects, box in zip(found, boxes, strict=True):
        assert_boxes(objects.bounds(), np.array(box))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux, and not Wine, counts the bytes read")
def test_a_row_of_blocks_too_wide_for_the_cache_is_still_read_about_once(tmp_path):
    pixels = np.full((2368, 12_000, 3), 90, np.uint8)
    path = write_raster(tmp_path / "wide.tif", pixels, tiled=True, blockxsize=512, blockysize=512)
    view, grid = View(open_surface(path), (1, 2, 3)), TileGrid.cover((12_000, 2368), (640, 640), 64)
    before = psutil.Process().io_counters().read_chars
    assert sum(1 for _ in reading.read_tiles(view, grid, np.ones(grid.shape, bool))) == len(grid)
    assert 0.9 < (psutil.Process().io_counters().read_chars - before) / path.stat().st_size < 1.2


def test_several_readers_decode_at_once_and_give_the_same_tiles(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(1, 4000, (400, 400, 3), dtype=np.uint16)
    layout = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
    view = View(open_surface(write_raster(tmp_path / "a.tif", pixels, **layout)), (1, 2, 3))
    grid = TileGrid.cover((400, 400), (64, 64), 16)
    wanted = np.ones(grid.shape, bool)
    alone = list(reading.read_tiles(view, grid, wanted))

    both_reading, borrow = threading.Barrier(2, timeout=30), raster_module.borrow

    @contextmanager
    def in_pairs(*arguments):
        with borrow(*arguments) as dataset:
            both_reading.wait()
            yield dataset

    monkeypatch.setattr(raster_module, "borrow", in_pairs)
    together = list(reading.read_tiles(view, grid, wanted, threads=2))
    assert [number for number, _ in together] == [number for number, _ in alone]
    assert sorted(number for number, _ in together) == list(range(64))
    for (_, one), (_, other) in zip(alone, together, strict=True):
        np.testing.assert_array_equal(one.pixels, other.pixels)


def test_the_gpu_pipeline_finds_what_the_cpu_pipeline_does(tmp_path):
    """The torch engine with batches, lanes and readers, as on a GPU, but on the CPU."""
    model, files = load_model(STORED_MODEL), write_scene(tmp_path, 768)
    view = view_for(files.load().scenes[0].surface, model.card)
    engine = load_torch_engine(model.path, model.card.architecture, "cpu")
    engine.batch_size = 3
    expected = detect_view(view, open_detector(model), 0.3)
    found = detect_view(view, Detector(model.card, engine, lanes=2, readers=2), 0.3)
    assert len(expected) > 50
    np.testing.assert_allclose(*(np.sort(objects.xywha, 0) for objects in (found, expected)), atol=0.05)


def test_a_crowd_comes_out_exactly_with_no_cap_on_a_tile(tmp_path):
    boxes = packed((401, 301), (4, 4)).bounds() - [0, 0, 1, 1]
    raster = write_raster(tmp_path / "a.tif", paint(backdrop(401, 301), boxes))
    model = write_model(tmp_path / "m.onnx", rows=2000, tile_px=(128, 128))
    found = detect_layer(raster, model, tmp_path).bounds_px().round(3)
    assert len(boxes) == 7500
    assert sorted(found.tolist()) == sorted(boxes.tolist())


@pytest.mark.parametrize("overlap", [16, 23, 32])
def test_the_result_does_not_depend_on_the_overlap(tmp_path, squares_model, overlap):
    raster = write_raster(tmp_path / "a.tif", scene())
    assert_boxes(detect_layer(raster, squares_model, tmp_path, overlap=overlap).bounds_px(), BOXES)


@pytest.mark.parametrize("zoom", [1, 0.6])
def test_wide_strips_are_read_once_and_give_the_same_tiles(tmp_path, monkeypatch, zoom):
    pixels = backdrop(900, 300)
    pixels[:, 200:600] = 0
    view = View(open_surface(write_raster(tmp_path / "a.tif", pixels, nodata=0)), (1, 2, 3), zoom=zoom)
    grid = TileGrid.cover((view.width, view.height), (64, 64), 16)
    wanted = np.ones(grid.shape, bool)
    wanted[:, 0] = wanted[2] = False
    direct = dict(reading.read_tiles(view, grid, wanted))

    rows_read, read = [], Raster.read
    monkeypatch.setattr(
        Raster, "read", lambda self, w, *rest: rows_read.append(w.height) or read(self, w, *rest)
    )
    monkeypatch.setattr(reading, "BLOCK_CACHE_BYTES", 300_000)
    spooled = dict(reading.read_tiles(view, grid, wanted))
    assert sum(rows_read) < 300 * 1.2
    assert list(spooled) == list(direct)
    for index, patch in spooled.items():
        np.testing.assert_array_equal(patch.valid, direct[index].valid)
        assert np.abs(patch.pixels.astype(int) - direct[index].pixels).max() <= 1

    # Which tiles are wanted, as after --resume, changes no pixel at all.
    monkeypatch.setattr(reading, "_CHUNK_WIDTH", 100)
    everything = dict(reading.read_tiles(view, grid, wanted))
    wanted[:1] = wanted[:, :8] = False
    for index, patch in reading.read_tiles(view, grid, wanted):
        np.testing.assert_array_equal(patch.pixels, everything[index].pixels)
        assert np.abs(patch.pixels.astype(int) - direct[index].pixels).max() <= 1


def test_an_area_in_a_sparse_raster_of_ten_gigapixels(tmp_path, squares_model):
    profile = {
        "width": 100_000,
        "height": 100_000,
        "count": 3,
        "dtype": "uint8",
        "crs": UTM,
        "transform": NORTH_UP,
    }
    with rasterio.open(tmp_path / "a.tif", "w", **profile, tiled=True, sparse_ok=True) as dataset:
        dataset.write(scene().transpose(2, 0, 1), window=((90_000, 90_200), (70_000, 70_300)))
    there = NORTH_UP @ Affine.translation(70_000, 90_000)
    area = write_vector(
        tmp_path / "area.gpkg", [shapely.box(*there @ (-500, 700), *there @ (800, -500))], UTM
    )
    assert_boxes(detect_layer(tmp_path / "a.tif", squares_model, tmp_path, area=area).bounds_px(there), BOXES)


def test_limits_are_refused_with_a_remedy(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", scene())
    endless = tmp_path / "endless.vrt"
    endless.write_text(
        '<VRTDataset rasterXSize="2000000000" rasterYSize="2000000000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    for source, options, message in [
        (endless, {}, "limit for one run is 20,000,000. Split"),
        (raster, {"resolution": 0.01}, "50 times too coarse .* the limit is 16"),
        (raster, {"overlap": 15}, "from 16 to 32"),
        (raster, {"overlap": 33}, "from 16 to 32"),
        (raster, {"min_score": 25}, "from 0 to 1"),
        (raster, {"resolution": float("nan")}, "not a pixel size"),
        (raster, {"crs": "EPSG:1"}, "not a known CRS"),
    ]:
        with pytest.raises(RSDetectorError, match=message):
            detect_layer(source, squares_model, tmp_path, **options)
