"""Several rasters in one run: each real object comes out once, and dates stay apart."""

import sys

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Transformer
from rasterio.warp import calculate_default_transform, reproject

from backend.errors import RSDetectorError
from backend.geo import zones
from backend.geo.surface import open_surfaces
from backend.geo.view import View
from backend.inference.plan import DetectOptions, make_plan
from tests.backend.detections import BOXES, Recorder, assert_boxes, detect_layer, scene, write_vector
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster, write_vrt
from tests.backend.toy_models import write_model

LATER = paint(backdrop(300, 200, seed=1), BOXES[:3])


def at(x, y=0):
    return NORTH_UP @ Affine.translation(x, y)


def cut(folder, pixels, size, step, prefix="", origin=(0, 0)):
    folder.mkdir(exist_ok=True)
    return [
        write_raster(
            folder / f"{prefix}{x}_{y}.tif",
            pixels[max(y, 0) : y + size[1], max(x, 0) : x + size[0]],
            transform=at(max(x, 0), max(y, 0)),
        )
        for y in range(origin[1], pixels.shape[0], step[1])
        for x in range(origin[0], pixels.shape[1], step[0])
    ]


def groups(*sources, **options):
    return [{raster.name for raster in s.rasters} for s in open_surfaces(sources, **options)]


@pytest.fixture
def found(tmp_path, squares_model):
    return lambda *rasters, **options: detect_layer(list(rasters), squares_model, tmp_path, **options)


@pytest.mark.parametrize(
    ("size", "step"), [((150, 150), (75, 75)), ((200, 200), (40, 200)), ((150, 110), (140, 95))]
)
def test_any_overlap_and_slivers_at_the_edge(tmp_path, found, size, step):
    cut(tmp_path / "d", scene(), size, step)
    assert_boxes(found(tmp_path / "d").bounds_px(), BOXES)


@pytest.mark.parametrize("twin", ["vrt", "merged", "jpeg", "quicklook", "reprojected", "16 bits"])
def test_another_copy_of_the_same_imagery_adds_nothing(tmp_path, found, twin):
    folder = tmp_path / "d"
    tiles = cut(folder, scene(), (150, 200), (150, 200))
    if twin == "vrt":
        write_vrt(folder / "all.vrt", tiles)
    elif twin == "merged":
        write_raster(folder / "all.tif", scene())
    elif twin == "jpeg":
        write_raster(folder / "0.jpg", scene(), driver="JPEG", quality=90)
    elif twin == "16 bits":
        write_raster(folder / "0.tif", scene().astype(np.uint16) * 13 + 90)
    elif twin == "quicklook":
        small = scene().reshape(100, 2, 150, 2, 3).mean(axis=(1, 3)).astype(np.uint8)
        write_raster(folder / "small.tif", small, transform=NORTH_UP @ Affine.scale(2))
    else:
        write_reprojected(folder / "0.tif", scene()[:, :280], 0, "EPSG:32634")
    if twin != "reprojected":  # the test model needs sharp edges
        assert len(found(folder)) == len(BOXES)
    assert len(open_surfaces([folder])) == 1


def write_reprojected(path, pixels, x, crs):
    height, width = pixels.shape[:2]
    bounds = (*at(x) @ (0, height), *at(x) @ (width, 0))
    transform, *size = calculate_default_transform(UTM, crs, width, height, *bounds, resolution=0.5)
    planes = np.zeros((3, *size[::-1]), np.uint8)
    options = {"src_transform": at(x), "src_crs": UTM, "dst_transform": transform, "dst_crs": crs}
    reproject(pixels.transpose(2, 0, 1), planes, **options, resampling=rasterio.enums.Resampling.bilinear)
    return write_raster(path, planes.transpose(1, 2, 0), crs, transform, nodata=0)


def test_sheets_on_both_sides_of_a_zone_border_are_one_mosaic(tmp_path):
    west = write_raster(tmp_path / "west.tif", scene()[:, :200])
    east = write_reprojected(tmp_path / "east.tif", scene()[:, 180:], 180, "EPSG:32634")
    (surface,) = open_surfaces([west, east])
    x, y = surface.georef.to_px(NORTH_UP @ (0, 0)).round().astype(int)
    patch = View(surface, (1, 2, 3)).read(x + 2, y + 2, 296, 196)
    assert patch.valid.all()
    assert np.mean((patch.pixels > 140) == (scene()[2:-2, 2:-2] > 140)) > 0.995


@pytest.mark.parametrize(
    "other", ["alpha", "nir", "blue first", "grey", "uint16", "float", "finer", "south up", "other crs"]
)
def test_tiles_that_are_stored_differently_are_one_mosaic(tmp_path, found, other):
    right, options = scene()[:, 170:], {"transform": at(170)}
    if other == "alpha":
        right = np.dstack([right, np.full(right.shape[:2], 255, np.uint8)])
    elif other == "nir":
        right, options["photometric"] = right[..., [0, 1, 2, 1]], "RGB"
    elif other == "blue first":
        right, options["colours"] = right[..., ::-1], ["blue", "green", "red"]
    elif other == "grey":
        right = right[..., 0]
    elif other in ("uint16", "float"):
        right = right.astype(np.uint16) * 257 if other == "uint16" else right.astype(np.float32) / 700
    elif other == "finer":
        right, options["transform"] = right.repeat(2, 0).repeat(2, 1), at(170) @ Affine.scale(0.5)
    elif other == "south up":
        right, options["transform"] = right[::-1], at(170, 200) @ Affine.scale(1, -1)
    else:
        options = {"transform": Affine.translation(0, 1e7) @ at(170), "crs": "EPSG:32733"}
    left = write_raster(tmp_path / "left.tif", scene()[:, :170])
    layer = found(left, write_raster(tmp_path / "right.tif", right, **options))
    assert_boxes(layer.bounds_px(), BOXES, tolerance=0.6)


@pytest.mark.parametrize(("fill", "driver"), [(0, "GTiff"), (255, "GTiff"), (0, "JPEG")])
def test_a_collar_hides_nothing_not_even_a_white_object(tmp_path, found, fill, driver):
    pixels = paint(scene(), BOXES[3], 255)
    left, right = pixels[:, :240].copy(), pixels[:, 60:].copy()
    left[:, 180:] = right[:, :100] = fill
    options = {"driver": driver} | ({"quality": 95} if driver == "JPEG" else {})
    sheets = [
        write_raster(tmp_path / f"{x}.img", part, transform=at(x), **options)
        for x, part in ((0, left), (60, right))
    ]
    assert_boxes(found(*sheets).bounds_px(), BOXES)
    assert_boxes(found(*sheets[::-1]).bounds_px(), BOXES)


def test_two_dates_are_sorted_out_of_one_folder_whatever_their_tiling(tmp_path):
    before = cut(tmp_path / "d", scene(), (100, 100), (100, 100), "may_")
    after = cut(tmp_path / "d", LATER, (100, 100), (100, 100), "june_", origin=(-50, -50))
    mixed = sorted(before + after, key=lambda path: path.name[::-1])
    assert sorted(groups(*mixed), key=len) == [{path.name for path in tiles} for tiles in (before, after)]


def test_overlapping_tiles_of_two_dates_give_the_objects_of_each(tmp_path, found):
    cut(tmp_path / "before", scene(), (200, 200), (60, 200))
    cut(tmp_path / "after", LATER, (200, 200), (60, 200))
    layer = found(tmp_path / "before", tmp_path / "after")
    later = np.array(["after" in source for source in layer["source"]])
    assert_boxes(layer.bounds_px()[~later], BOXES)
    assert_boxes(layer.bounds_px()[later], BOXES[:3])


@pytest.mark.parametrize("background", [0, 90])
def test_one_changed_object_makes_another_date(tmp_path, background):
    plain = np.full((200, 300, 3), background, np.uint8)
    a = write_raster(tmp_path / "a.tif", paint(plain.copy(), BOXES[:3]))
    assert len(groups(a, write_raster(tmp_path / "b.tif", paint(plain, BOXES[:2])))) == 2


@pytest.mark.parametrize("case", ["half", "inset", "brighter", "height model"])
def test_where_the_files_cannot_tell_the_user_is_asked(tmp_path, found, case):
    pixels, x = {
        "half": (np.roll(LATER, -150, axis=1), 150),
        "inset": (LATER[:, 20:120], 20),
        "brighter": (scene() + 12, 0),
        "height model": (LATER[..., 0].astype(np.float32), 0),
    }[case]
    both = (
        write_raster(tmp_path / "a.tif", scene()),
        write_raster(tmp_path / "b.tif", pixels, transform=at(x)),
    )
    with pytest.raises(
        RSDetectorError, match=r"a\.tif and .*b\.tif.*--overlapping merge.*--overlapping separate"
    ):
        found(*both)
    assert len(groups(*both, overlapping="merge")) == 1
    assert len(groups(*both, overlapping="separate")) == 2


def test_years_in_the_names_tell_dates_and_a_margin_is_no_second_date(tmp_path):
    first = write_raster(tmp_path / "site_2019.tif", scene())
    assert len(groups(first, write_raster(tmp_path / "site_2023.tif", LATER[:, :220]))) == 2
    assert len(groups(first, write_raster(tmp_path / "east_2023.tif", LATER, transform=at(270)))) == 1


def test_strips_whose_frames_overlap_but_whose_imagery_hardly_does_are_joined(tmp_path):
    rows, columns = np.mgrid[:200, :300]
    a = write_raster(tmp_path / "a.tif", scene(), mask=columns < rows + 55)
    assert len(groups(a, write_raster(tmp_path / "b.tif", LATER, mask=columns > rows + 45))) == 1


@pytest.mark.parametrize(
    ("names", "crs"),
    [(("x_B02", "x_B03", "x_B04"), UTM), (("1", "2", "3"), UTM), (("red", "green", "blue"), None)],
)
def test_a_file_for_each_band_is_refused_until_they_are_stacked(tmp_path, found, names, crs):
    (folder := tmp_path / "d").mkdir()
    files = [
        write_raster(folder / f"{name}.tif", scene()[..., n] // 10 * (10 - n), crs, NORTH_UP if crs else None)
        for n, name in enumerate(names)
    ]
    with pytest.raises(RSDetectorError, match="gdalbuildvrt -separate"):
        found(folder)
    if crs:
        write_vrt(folder / "stack.vrt", files, separate=True)
        assert_boxes(found(folder).bounds_px(), BOXES)


def test_subfolders_are_searched_and_what_is_left_out_is_named(tmp_path, squares_model):
    for name in ("day 2/east", "masks", "pictures"):
        (tmp_path / "d" / name).mkdir(parents=True)
    write_raster(tmp_path / "d/a.tif", scene()[:, :150])
    write_raster(tmp_path / "d/day 2/east/b.tif", scene()[:, 150:], transform=at(150))
    write_raster(tmp_path / "d/masks/a.tif", LATER)
    write_raster(tmp_path / "d/pictures/crew.png", LATER, None, None, driver="PNG")
    if sys.platform != "win32":  # Wine cannot make a link.
        (tmp_path / "d/day 2/loop").symlink_to(tmp_path / "d")
    recorder = Recorder()
    assert_boxes(detect_layer(tmp_path / "d", squares_model, tmp_path, recorder).bounds_px(), BOXES)
    assert "masks" in recorder.warnings[0]
    assert "crew.png (no CRS)" in recorder.warnings[0]


def test_distant_sites_get_true_coordinates_or_a_refusal(tmp_path, found):
    here = write_raster(tmp_path / "here.tif", scene())
    grid = Affine(0.5, 0, 500_000, 0, -0.5, 100_000)
    there = write_raster(tmp_path / "there.tif", scene(), "EPSG:32648", grid)
    with pytest.raises(RSDetectorError, match=r"there\.tif is too far .* --out-crs EPSG:4326"):
        found(here, there)
    for options in ({"out_crs": "EPSG:4326"}, {"out": "out.geojson"}):
        layer = found(here, there, **options)
        assert CRS(layer.crs).is_geographic
        back = Transformer.from_crs(4326, 32648, always_xy=True).transform
        layer.shapes = shapely.transform(
            layer.shapes[layer["source"] == "there.tif"], back, interleaved=False
        )
        assert_boxes(layer.bounds_px(grid), BOXES)


def test_each_latitude_of_a_mosaic_has_its_own_scale(tmp_path):
    to_mercator = Transformer.from_crs(4326, 3857).transform
    grids = [Affine(1, 0, 0, 0, -1, round(to_mercator(latitude, 0)[1])) for latitude in (60, 45, 1)]
    sites = [write_raster(tmp_path / f"{n}.tif", scene(), "EPSG:3857", grid) for n, grid in enumerate(grids)]
    model, mosaic = write_model(tmp_path / "m.onnx", resolution_m=0.5), write_vrt(tmp_path / "a.vrt", sites)
    images = make_plan(DetectOptions([mosaic], model)).images
    np.testing.assert_allclose([image.view.scale[0] for image in images], [1, 2**0.5, 2], rtol=0.01)
    together, alone = (detect_layer(rasters, model, tmp_path) for rasters in (mosaic, sites))
    assert_boxes(shapely.bounds(together.shapes), shapely.bounds(alone.shapes), 1e-3)


def test_zones_of_unbroken_imagery_share_out_its_objects(tmp_path, monkeypatch, found):
    monkeypatch.setattr(zones, "MAX_TILES", 10)
    monkeypatch.setattr(zones, "_ZONE_TILES", 90)
    layer = found(write_raster(tmp_path / "a.tif", np.tile(scene(), (1, 2, 1))))
    assert_boxes(layer.bounds_px(), np.vstack([BOXES, BOXES + np.array([300, 0, 300, 0])]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_vast_vrt_costs_only_the_tiles_that_hold_imagery(tmp_path, squares_model, dtype):
    pixels = scene().astype(dtype)
    sites = [write_raster(tmp_path / f"{n}.tif", pixels, transform=at(n, n)) for n in (0, 300, 2_000_000)]
    mosaic, recorder = write_vrt(tmp_path / "a.vrt", sites), Recorder()
    assert len(detect_layer(mosaic, squares_model, tmp_path, recorder)) == 3 * len(BOXES)
    assert max(done for stage, done in recorder.log if stage == "Detecting") < 3 * 40
    area = write_vector(tmp_path / "area.gpkg", [shapely.box(*at(0) @ (0, 0), *at(0) @ (300, 200))], UTM)
    assert_boxes(detect_layer(mosaic, squares_model, tmp_path, area=area).bounds_px(), BOXES)
