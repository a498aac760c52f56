"""The stretch is fitted to the imagery, whatever else a raster holds."""

import numpy as np
import pytest
import rasterio
from scipy import ndimage

from backend.geo.raster import Raster
from backend.geo.surface import open_surface
from backend.geo.view import View
from tests.backend.rasters import NORTH_UP, write_raster

RNG = np.random.default_rng(0)
LAND = RNG.uniform(150, 1500, (300, 400, 1)) + RNG.uniform(0, 100, (300, 400, 3))
ROWS, COLUMNS = np.mgrid[:300, :400]
CLEAR = np.s_[200:290, 300:390]


def shown(tmp_path, pixels, dtype="uint16"):
    view = View(open_surface(write_raster(tmp_path / "a.tif", pixels.astype(dtype))), (1, 2, 3))
    return view.read(0, 0, 400, 300)


def assert_like_clean(tmp_path, patch, tolerance, dtype="uint16"):
    clean = shown(tmp_path, LAND, dtype)
    assert np.abs(patch.pixels[CLEAR].astype(int) - clean.pixels[CLEAR]).max() <= tolerance


@pytest.mark.parametrize(("radius", "blur", "grain"), [(25, 0, 500), (40, 6, 200), (130, 4, 500), (40, 0, 0)])
def test_a_cloud_leaves_the_rest_as_it_was(tmp_path, radius, blur, grain):
    cover = ndimage.gaussian_filter(1.0 * (np.hypot(ROWS - 110, COLUMNS - 140) < radius), blur)[..., None]
    patch = shown(tmp_path, LAND * (1 - cover) + cover * RNG.normal(8000, grain, LAND.shape))
    assert_like_clean(tmp_path, patch, 4)
    assert patch.valid.all()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("uint16", 4095),
        ("uint16", 32767),
        ("int16", -999),
        ("int16", -1),
        ("uint16", 1),
        ("float32", 1e20),
        ("float32", -3e38),
    ],
)
@pytest.mark.parametrize("shape", ["wedge", "rim", "most"])
def test_any_undeclared_fill_is_nodata(tmp_path, dtype, fill, shape):
    gap = {"wedge": ROWS + COLUMNS < 150, "rim": COLUMNS < 4, "most": (ROWS < 200) | (COLUMNS < 300)}[shape]
    patch = shown(tmp_path, np.where(gap[..., None], fill, LAND), dtype)
    assert_like_clean(tmp_path, patch, 2, dtype)
    np.testing.assert_array_equal(patch.valid, ~gap)


def test_two_fills_one_of_them_scattered(tmp_path):
    pixels = LAND.copy()
    pixels[:60], pixels[100:180:3, ::2] = 20_000, -7777
    patch = shown(tmp_path, pixels, "int16")
    assert_like_clean(tmp_path, patch, 2)
    np.testing.assert_array_equal(patch.valid, (pixels[..., 0] > 0) & (pixels[..., 0] < 20_000))


@pytest.mark.parametrize(("value", "is_imagery"), [(900, True), (-9999, False), (65535, False)])
def test_an_image_of_one_value(tmp_path, value, is_imagery):
    assert (shown(tmp_path, np.full(LAND.shape, value), "int32").valid == is_imagery).all()


def test_the_empty_part_of_a_sparse_file_is_not_read(tmp_path, monkeypatch):
    shape = {"width": 30_000, "height": 30_000, "count": 3, "dtype": "uint16", "transform": NORTH_UP}
    with rasterio.open(tmp_path / "sparse.tif", "w", **shape, tiled=True, sparse_ok=True) as dataset:
        dataset.write(LAND.astype(np.uint16).transpose(2, 0, 1), window=((9000, 9300), (9000, 9400)))
    reads, read = [], Raster.read
    monkeypatch.setattr(Raster, "read", lambda *arguments: reads.append(1) or read(*arguments))
    patch = View(open_surface(tmp_path / "sparse.tif"), (1, 2, 3)).read(9000, 9000, 400, 300)
    assert len(reads) < 100
    assert_like_clean(tmp_path, patch, 0)


@pytest.mark.parametrize("case", ["coast", "boats"])
def test_bright_imagery_on_dark_water_is_no_cloud_and_no_fill(tmp_path, case):
    bright = COLUMNS > 330 if case == "coast" else (ROWS % 40 > 28) & (COLUMNS % 40 > 20)
    values = LAND * 3 + 800 if case == "coast" else 4095
    patch = shown(tmp_path, np.where(bright[..., None], values, RNG.normal(200, 10, LAND.shape)))
    assert patch.valid.all()
    assert patch.pixels[~bright].max() < 20
    assert np.mean(patch.pixels[bright] == 255) < 0.01
