import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.errors import RSDetectorError
from backend.geo import view as view_module
from backend.geo.bands import choose_bands
from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou
from backend.geometry.types import PAD_VALUE
from backend.modelfile.card import RGB
from tests.backend.detections import BOXES, SIZE, assert_boxes, detect_layer, scene
from tests.backend.rasters import NORTH_UP, write_raster
from tests.backend.toy_models import write_model

NOISE = np.random.default_rng(0).integers(1, 255, (SIZE[1], SIZE[0], 8), dtype=np.uint8)


def whole(path, roles=RGB, **options):
    surface = open_surface(path)
    view = View(surface, choose_bands(surface, roles), **options)
    return view.read(0, 0, view.width, view.height)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("uint16", 8, 0),
        ("uint16", 16, 0),
        ("uint16", 257, 0),
        ("int16", 40, -1000),
        ("float32", 1 / 600, 0.02),
        ("float64", 1, 0),
    ],
)
def test_every_pixel_type_gives_the_same_objects(tmp_path, squares_model, dtype, gain, offset):
    raster = write_raster(tmp_path / "a.tif", (scene().astype(float) * gain + offset).astype(dtype))
    assert_boxes(detect_layer(raster, squares_model, tmp_path).bounds_px(), BOXES)


@pytest.mark.parametrize(
    ("order", "colours"),
    [
        ([0, 1, 2], ["red", "green", "blue"]),
        ([0, 1, 2], ["gray", "undefined", "undefined"]),
        ([2, 1, 0], ["blue", "green", "red"]),
        ([0, 1, 2, 3], ["red", "green", "blue", "undefined"]),
        ([0, 1, 2, 3], ["red", "green", "blue", "alpha"]),
        ([4, 2, 1, 5, 0], ["undefined", "blue", "green", "undefined", "red"]),
    ],
)
def test_colours_are_found_with_no_options(tmp_path, order, colours):
    patch = whole(
        write_raster(tmp_path / "a.tif", NOISE[..., order], colours=colours, photometric="MINISBLACK")
    )
    np.testing.assert_array_equal(patch.pixels, NOISE[..., :3])


def test_band_descriptions_name_colours(tmp_path):
    path = write_raster(tmp_path / "a.tif", NOISE[..., [2, 1, 0, 3]])
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = ("Blue", "Green", "Red", "NIR")
    np.testing.assert_array_equal(whole(path, (*RGB, "nir")).pixels, NOISE[..., :4])


def test_near_infrared_tagged_as_alpha_neither_masks_nor_fades(tmp_path):
    pixels = NOISE[..., :4].copy()
    pixels[:120, :, 3] = 0  # water
    tagged = write_raster(tmp_path / "a.tif", pixels, colours=["red", "green", "blue", "alpha"])
    np.testing.assert_array_equal(whole(tagged, (*RGB, "nir")).pixels, pixels)
    plain = write_raster(tmp_path / "b.tif", pixels[..., :3])
    np.testing.assert_array_equal(whole(tagged, zoom=0.4).pixels, whole(plain, zoom=0.4).pixels)


def test_grey_is_repeated_and_a_palette_is_expanded(tmp_path):
    grey = NOISE[..., 0]
    np.testing.assert_array_equal(whole(write_raster(tmp_path / "a.tif", grey)).pixels, np.dstack([grey] * 3))
    palette = {n: (n, 255 - n, n // 2, 255) for n in range(256)}
    patch = whole(write_raster(tmp_path / "b.tif", grey, palette=palette, photometric="PALETTE"))
    np.testing.assert_array_equal(patch.pixels, np.dstack([grey, 255 - grey, grey // 2]))


def test_eight_untagged_bands_need_the_bands_option(tmp_path, squares_model):
    pixels = NOISE.copy()
    pixels[..., [4, 2, 1]] = scene()
    raster = write_raster(tmp_path / "a.tif", pixels)
    for bands, message in [(None, "--bands 1,2,3"), ((5, 3), "takes 3"), ((9, 3, 2), "no band 9")]:
        with pytest.raises(RSDetectorError, match=message):
            detect_layer(raster, squares_model, tmp_path, bands=bands)
    assert_boxes(detect_layer(raster, squares_model, tmp_path, bands=(5, 3, 2)).bounds_px(), BOXES)


@pytest.mark.parametrize("kind", ["nan", "nodata", "undeclared", "alpha", "mask"])
def test_a_border_gives_no_objects_and_leaves_the_stretch_alone(tmp_path, squares_model, kind):
    inner = scene().astype(np.float32 if kind == "nan" else np.uint16) * 16
    rim = ((70, 70), (70, 70))
    pixels = np.pad(inner, (*rim, (0, 0)), constant_values=np.nan if kind == "nan" else 65535)
    shown = np.pad(np.ones(inner.shape[:2], bool), rim)
    options = {
        "nodata": {"nodata": 65535},
        "alpha": {"colours": ["red", "green", "blue", "alpha"]},
        "mask": {"mask": shown},
    }.get(kind, {})
    if kind in ("alpha", "mask"):
        pixels[~shown] = 30_000
    if kind == "alpha":
        pixels = np.dstack([pixels, shown * np.uint16(65535)])
    raster = write_raster(tmp_path / "a.tif", pixels, **options)
    assert_boxes(detect_layer(raster, squares_model, tmp_path).bounds_px(), BOXES + 70)
    patch = whole(raster)
    np.testing.assert_array_equal(patch.valid, shown)
    assert (patch.pixels[~shown] == PAD_VALUE).all()
    np.testing.assert_array_equal(
        patch.pixels[70:-70, 70:-70], whole(write_raster(tmp_path / "b.tif", inner)).pixels
    )


@pytest.mark.parametrize("nodata", [0, 255])
def test_glare_or_shadow_that_takes_the_nodata_value_stays_imagery(tmp_path, nodata):
    pixels = NOISE[..., :3].copy()
    rows, columns = np.indices(pixels.shape[:2])
    gaps = (rows + columns < 60) | (rows >= 198) | ((rows // 20 == 5) & (columns // 20 == 5))
    pixels[gaps] = pixels[50:57, 200:230] = pixels[150:170:2, 30:50:2] = nodata
    view = View(open_surface(write_raster(tmp_path / "a.tif", pixels, nodata=nodata)), (1, 2, 3))
    patch = view.read(0, 0, *SIZE)
    np.testing.assert_array_equal(patch.valid, ~gaps)
    np.testing.assert_array_equal(patch.pixels[~gaps], pixels[~gaps])
    assert not view.read(117, 117, 3, 3).valid.any()


def test_the_stretch_finds_a_small_island_of_imagery(tmp_path):
    pixels = np.zeros((3000, 3000), np.uint16)
    pixels[20:60, 20:60] = NOISE[:40, :40, 0].astype(np.uint16) * 10 + 5000
    island = whole(write_raster(tmp_path / "a.tif", pixels, nodata=0), ("grey",)).pixels[20:60, 20:60, 0]
    assert np.abs(island - (NOISE[:40, :40, 0] / 255 + 0.25) / 1.3 * 255).max() <= 4


def test_overviews_are_read_when_downsampling(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.full((256, 256), 200, np.uint8))
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2, 4])
    with rasterio.open(path, "r+") as dataset:
        dataset.write(np.full((1, 256, 256), 50, np.uint8))  # the overviews keep the old value
    assert [whole(path, zoom=zoom).pixels.mean() for zoom in (1, 0.7, 0.5, 0.1)] == [50, 50, 200, 200]


@pytest.fixture(scope="module")
def noise_surface(tmp_path_factory):
    return open_surface(write_raster(tmp_path_factory.mktemp("noise") / "a.tif", NOISE[..., :3]))


@settings(max_examples=40)
@given(st.floats(0.1, 3), st.integers(-20, 100), st.integers(-20, 100), st.sampled_from([500, 2**21]))
def test_a_pixel_does_not_depend_on_the_window(noise_surface, zoom, x, y, read_limit):
    view = View(noise_surface, (1, 2, 3), zoom=zoom)
    everything = view.read(-20, -20, 200, 200)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(view_module, "_MAX_READ_PIXELS", read_limit)
        window = view.read(x, y, 37, 23)
    there = np.s_[y + 20 : y + 43, x + 20 : x + 57]
    np.testing.assert_array_equal(window.valid, everything.valid[there])
    assert np.abs(window.pixels.astype(int) - everything.pixels[there]).max() <= 1


@pytest.mark.parametrize("zoom", [0.23, 0.5, 0.77, 1.6, 4])
def test_resampling_does_not_shift_the_image(tmp_path, zoom):
    y, x = np.mgrid[:200, :300] + 0.5
    blob = 255 * np.exp(-((x - 131.3) ** 2 + (y - 88.6) ** 2) / 300)
    surface = open_surface(write_raster(tmp_path / "a.tif", blob.round().astype(np.uint8)))
    view = View(surface, (1,), zoom=zoom)
    weights = view.read(0, 0, view.width, view.height).pixels[..., 0]
    rows, columns = np.indices(weights.shape) + 0.5
    centre = np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)]) / view.scale
    np.testing.assert_allclose(centre, (131.3, 88.6), atol=0.05)


def test_a_real_model_finds_nearly_the_same_in_uint8_12_bits_and_reflectance(tmp_path, data_dir):
    plots = [whole(data_dir / "tree_crowns" / f"TEAK_0{n}.tif").pixels for n in (51, 52, 57, 59)]
    forest = np.hstack([np.vstack(plots[:2]), np.vstack(plots[2:])])
    grid = NORTH_UP @ Affine.scale(0.2)
    plain, *others = (
        Objects.from_bounds(
            detect_layer(
                write_raster(tmp_path / "a.tif", pixels, transform=grid), "tree-crowns", tmp_path
            ).bounds_px(grid)
        )
        for pixels in (forest, forest.astype(np.uint16) * 16, forest.astype(np.float32) / 640)
    )
    assert len(plain) > 100
    for other in others:
        i, j = overlapping_pairs(plain, other)
        assert 2 * (paired_iou(plain[i], other[j]) > 0.7).sum() / (len(plain) + len(other)) > 0.9


def test_every_awkward_real_raster_runs_with_no_options(tmp_path, data_dir):
    paths = sorted((data_dir / "rasters").glob("*.tif"))
    assert len(paths) >= 12
    counts = {}
    for path in paths:
        surface = open_surface(path)
        pixel_m = surface.georef.pixel_size_m
        model = write_model(tmp_path / "m.onnx", resolution_m=pixel_m and max(pixel_m) * 3)
        layer = detect_layer(path, model, tmp_path)
        counts[path.name] = len(layer)
        for shape in layer.shapes:
            corners = surface.georef.to_px(shape.exterior.coords)
            assert (corners > -0.1).all()
            assert (corners < np.add(surface.georef.size, 0.1)).all()
    assert counts["all-nodata.tif"] == 0
    assert (
        min(counts[name] for name in ("pan1.tif", "cog_gcps.tif", "cog_dateline.tif", "cog_nodata_nan.tif"))
        > 0
    )


def named(path, names, order):
    write_raster(path, NOISE[..., order])
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = names
    return path


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (("Band 1 (Blue)", "Band 2 (Green)", "Band 3 (Red)"), [2, 1, 0]),
        (("Near-Infrared", "R", "G", "B"), [3, 0, 1, 2]),
        (("Coastal Blue", "Blue", "Green", "RedEdge", "Red"), [4, 2, 1, 5, 0]),
        (("B02", "B03", "B04", "B08"), [2, 1, 0, 3]),
        (("B1", "B2", "B3"), [0, 1, 2]),
        (("Green Bay", "Green Bay", "Green Bay"), [0, 1, 2]),
    ],
)
def test_band_names_as_programs_write_them(tmp_path, names, order):
    np.testing.assert_array_equal(whole(named(tmp_path / "a.tif", names, order)).pixels, NOISE[..., :3])


@pytest.mark.parametrize(
    "names",
    [("NIR", "Red", "Green"), ("Green", "Red", "RedEdge", "NIR"), ("B8", "B4", "B3"), ("nir", "", "")],
)
def test_other_bands_are_never_taken_for_red_green_and_blue(tmp_path, names):
    path = named(tmp_path / "a.tif", names, list(range(len(names))))
    with pytest.raises(RSDetectorError, match=r"nir.*none is marked as .*--bands"):
        whole(path)
    assert choose_bands(open_surface(path), RGB, (1, 2, 3)) == (1, 2, 3)
