import _thread
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

from backend.errors import RSDetectorError
from backend.geo.grid import TileGrid
from backend.geo.raster import Raster
from backend.geo.surface import open_surface, open_surfaces
from backend.geo.view import View
from backend.inference.reading import read_tiles
from backend.reporting import Reporter
from tests.backend.commands import run_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene
from tests.backend.rasters import NORTH_UP, backdrop, paint, write_raster, write_vrt


@pytest.mark.parametrize(
    ("name", "driver", "options"),
    [
        ("b.tif", "COG", {}),
        ("b.vrt", "VRT", {}),
        ("b.jp2", "JP2OpenJPEG", {"REVERSIBLE": "YES", "QUALITY": 100}),
        ("b.png", "PNG", {}),
        ("b.jpg", "JPEG", {"QUALITY": 98}),
        ("b.gpkg", "GPKG", {"TILE_FORMAT": "PNG"}),
    ],
)
def test_formats(tmp_path, squares_model, name, driver, options):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", scene()), tmp_path / name, driver, **options)
    assert_boxes(detect_layer(tmp_path / name, squares_model, tmp_path).bounds_px(), BOXES)


def cut_into_tiles(folder, pixels, step=(110, 90), extra=0):
    folder.mkdir(exist_ok=True)
    return [
        write_raster(
            folder / f"{x}-{y}.TIF",
            pixels[y : y + step[1] + extra, x : x + step[0] + extra],
            transform=NORTH_UP @ Affine.translation(x, y),
        )
        for x in range(0, pixels.shape[1], step[0])
        for y in range(0, pixels.shape[0], step[1])
    ]


@pytest.mark.parametrize("extra", [0, 8])
def test_tiles_of_one_mosaic_are_one_surface(tmp_path, squares_model, extra):
    tiles = cut_into_tiles(tmp_path / "tiles", scene(), extra=extra)
    for rasters in (tiles[::-1], [tmp_path / "tiles"], tiles + tiles[:2]):
        layer = detect_layer(rasters, squares_model, tmp_path)
        assert_boxes(layer.bounds_px(), BOXES)
        assert set(layer["source"]) >= {"0-0.TIF", "110-0.TIF"}


def test_a_mosaic_has_one_stretch(tmp_path):
    pixels = backdrop(300, 200).astype(np.uint16) * np.arange(10, 310, dtype=np.uint16)[:, None]
    cut_into_tiles(tmp_path / "tiles", pixels)
    joined, single = (
        View(open_surface(path), (1, 2, 3)).read(0, 0, 300, 200).pixels
        for path in (tmp_path / "tiles", write_raster(tmp_path / "a.tif", pixels))
    )
    np.testing.assert_array_equal(joined, single)


def test_two_dates_of_one_mosaic_are_detected_each_on_its_own(tmp_path, squares_model):
    cut_into_tiles(tmp_path / "2020", scene())
    cut_into_tiles(tmp_path / "2024", paint(backdrop(300, 200), BOXES[3]))
    layer = detect_layer([tmp_path / "2020", tmp_path / "2024"], squares_model, tmp_path)
    later = np.array(["2024" in source for source in layer["source"]])
    assert_boxes(layer.bounds_px()[~later], BOXES)
    assert_boxes(layer.bounds_px()[later], BOXES[3:4])


def test_unrelated_rasters_share_the_first_ones_crs(tmp_path, squares_model):
    here = write_raster(tmp_path / "here.tif", scene())
    # 1 km further east, in the southern form of the zone.
    there = write_raster(
        tmp_path / "there.tif", scene(), "EPSG:32733", Affine.translation(1000, 1e7) @ NORTH_UP
    )
    layer = detect_layer([here, there], squares_model, tmp_path, preview=tmp_path / "both.png")
    for name, x in (("here.tif", 0), ("there.tif", 2000)):
        assert_boxes(layer.bounds_px()[layer["source"] == name], BOXES + np.array([x, 0, x, 0]))
    loose = write_raster(tmp_path / "loose.tif", scene(), None, None)
    with pytest.raises(RSDetectorError, match=r"loose\.tif has no CRS"):
        detect_layer([here, loose], squares_model, tmp_path)


def test_the_real_drone_mosaic_is_one_surface(data_dir):
    (surface,) = open_surfaces(sorted((data_dir / "buildings" / "tiles").glob("*.tif")))
    assert (len(surface.rasters), surface.width, surface.height) == (48, 3072, 4096)
    view = View(surface, (1, 2, 3), resolution_m=0.5)
    assert view.read(0, 0, view.width, view.height).valid.all()


@pytest.mark.parametrize("damage", ["block", "truncated", "jpeg", "vrt"])
def test_an_unreadable_block_fails_the_run_and_names_the_place(tmp_path, squares_model, damage):
    path = write_raster(
        tmp_path / "a.tif", scene(), tiled=True, blockxsize=64, blockysize=64, compress="deflate"
    )
    if damage == "vrt":
        rasterio.shutil.copy(path, tmp_path / "a.vrt", "VRT")
        path.unlink()
        path = tmp_path / "a.vrt"
    elif damage == "block":
        with rasterio.open(path) as dataset:
            offset = int(dataset.get_tag_item("BLOCK_OFFSET_3_2", "TIFF", 1))
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(b"\xff" * 64)
    else:
        if damage == "jpeg":
            path = write_raster(tmp_path / "a.jpg", scene(), driver="JPEG")
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(RSDetectorError, match=r"columns \d+ to \d+, rows \d+ to \d+") as caught:
        detect_layer(path, squares_model, tmp_path)
    assert not (tmp_path / "out.gpkg").exists()
    if damage == "block":
        assert "columns 144 to 208, rows 96 to 160" in str(caught.value)


class RangeHandler(BaseHTTPRequestHandler):
    """Serves `server.body` as /a.tif. `server.fault(start)` may return a status to send instead."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.answer(send_body=False)

    def do_GET(self):
        self.answer(send_body=True)

    def answer(self, send_body):
        body = self.server.body
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(int(asked[2]) + 1, len(body))) if asked else (0, len(body))
        if status := self.server.fault(start) if self.path.split("?")[0] == "/a.tif" else 404:
            self.send_error(status)
            return
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(stop - start))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(body)}")
        if self.server.etag:
            self.send_header("ETag", self.server.etag)
        self.end_headers()
        if send_body:
            with suppress(ConnectionError):  # GDAL hangs up on answers that it no longer needs.
                self.wfile.write(body[start:stop])


def cog_bytes(folder, pixels):
    """Interleaved by pixel in every GDAL, so that a fault late in the file spares the first tiles."""
    options = {"driver": "COG", "blocksize": 128, "compress": "none", "interleave": "pixel"}
    return write_raster(folder / "cog.tif", pixels, **options).read_bytes()


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        server.body, server.fault = cog_bytes(tmp_path, scene()), lambda start: None
        server.etag = None
        server.url = f"http://127.0.0.1:{server.server_port}/a.tif?signature={'secret' * 60}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def detect_url(server, model, folder, *extra):
    return run_command("detect", server.url, "--model", model, "--out", folder / "out.gpkg", *extra)


def test_a_cog_over_http_survives_slow_and_passing_failures(tmp_path, squares_model, server):
    failures = [503, 502]

    def fault(start):
        time.sleep(0.1)
        return failures.pop() if start and failures else None

    server.fault = fault
    process = detect_url(server, squares_model, tmp_path)
    assert process.returncode == 0, process.stderr
    assert not failures
    assert_boxes(Layer(tmp_path / "out.gpkg").bounds_px(), BOXES)


def test_a_failing_server_fails_the_run_which_resumes_only_on_the_same_pixels(
    tmp_path, squares_model, server
):
    tall = np.vstack([scene()] * 12)
    server.body = original = cog_bytes(tmp_path, tall)
    server.fault = lambda start: 403 if start > len(original) * 0.6 else None
    process = detect_url(server, squares_model, tmp_path)
    assert process.returncode == 2
    assert re.search(r"a\.tif at columns \d+", process.stderr)
    assert "secret" not in process.stderr + process.stdout
    assert not (tmp_path / "out.gpkg").exists()

    server.body, server.fault = cog_bytes(tmp_path, 255 - tall), lambda start: None
    assert "the raster changed" in detect_url(server, squares_model, tmp_path, "--resume").stderr
    server.body = original
    assert "Resuming" in detect_url(server, squares_model, tmp_path, "--resume").stdout
    assert len(Layer(tmp_path / "out.gpkg")) == 12 * len(BOXES)


@pytest.mark.slow
def test_a_server_that_stalls_ends_the_run(tmp_path, squares_model, server, monkeypatch):
    released = threading.Event()
    server.fault = lambda start: start and released.wait(60) and None
    monkeypatch.setenv("GDAL_HTTP_LOW_SPEED_TIME", "1")
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    process = detect_url(server, squares_model, tmp_path)
    released.set()
    assert process.returncode == 2
    assert "Check the connection" in process.stderr


def test_ctrl_c_ends_the_wait_for_a_server_that_stalls(server, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    surface, released, gave_up = open_surface(server.url), threading.Event(), threading.Event()

    def stall_once(start):
        server.fault = lambda start: None
        _thread.interrupt_main()
        if not released.wait(20):
            gave_up.set()

    server.fault = stall_once
    with pytest.raises(KeyboardInterrupt):
        View(surface, (1, 2, 3)).read(200, 130, 64, 64)
    released.set()
    assert not gave_up.is_set()


class Meddler(Reporter):
    def __init__(self, action):
        self.action = action

    def progress(self, stage, done, total):
        if (stage, done) == ("Detecting", 3):
            self.action()


def test_resume_believes_a_server_that_says_its_file_changed(tmp_path, squares_model, server):
    """Reading some finished tiles again would not find a change in the others."""

    def cancel():
        raise KeyboardInterrupt

    server.etag = '"first"'
    with pytest.raises(KeyboardInterrupt):
        detect_layer(server.url, squares_model, tmp_path, Meddler(cancel))
    server.etag = '"second"'
    with pytest.raises(RSDetectorError, match="the raster on the server changed"):
        detect_layer(server.url, squares_model, tmp_path, resume=True)
    server.etag = '"first"'
    assert len(detect_layer(server.url, squares_model, tmp_path, resume=True)) == len(BOXES)


@pytest.mark.parametrize("change", ["rewritten", "cut short", "source of a VRT", "on a server"])
def test_an_input_that_changes_during_a_run_fails_it(tmp_path, squares_model, server, change):
    path = source = write_raster(tmp_path / "a.tif", scene())
    other = write_raster(tmp_path / "other.tif", backdrop(300, 200)).read_bytes()
    if change == "source of a VRT":
        source = write_vrt(tmp_path / "a.vrt", [path])

    def meddle():
        path.write_bytes(other[:500] if change == "cut short" else other)
        server.body += b"more"

    with pytest.raises(RSDetectorError, match=r"a\.tif was changed while it was being read"):
        detect_layer(
            server.url if change == "on a server" else source, squares_model, tmp_path, Meddler(meddle)
        )
    assert not (tmp_path / "out.gpkg").exists()


LEGAL_NAMES = [b"!GIS/a #1 [b];x=%20", "树木/forêt".encode()]
LEGAL_ON_LINUX = [b"d/for\xeat", b"\xe9t\xe9/a", b"!GIS/a #1 [b]?x=%20", b"zip:/a!b"]


@pytest.mark.parametrize("name", LEGAL_NAMES + LEGAL_ON_LINUX * (sys.platform == "linux"))
def test_any_legal_path(tmp_path, squares_model, name):
    path = tmp_path / os.fsdecode(name + b".png")
    path.parent.mkdir()
    write_raster(tmp_path / "a.png", scene(), None, None, driver="PNG").rename(path)
    path.with_suffix(".pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n6649999.75\n")
    assert_boxes(detect_layer(path.parent, squares_model, tmp_path).bounds_px(), BOXES)


def test_a_raster_that_cannot_be_used_is_refused_with_the_true_cause(tmp_path, squares_model):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty.tif").touch()
    (tmp_path / "cut.tif").write_bytes(write_raster(tmp_path / "a.tif", scene()).read_bytes()[:20])
    (tmp_path / "hollow.vrt").write_text(
        '<VRTDataset rasterXSize="90000" rasterYSize="90000"><VRTRasterBand dataType="UInt16"/></VRTDataset>'
    )
    write_vrt(tmp_path / "orphan.vrt", [tmp_path / "a.tif"])
    (tmp_path / "a.tif").unlink()
    shape = {"width": 2**30, "height": 4, "count": 3, "dtype": "uint8", "transform": NORTH_UP}
    rasterio.open(tmp_path / "wide.tif", "w", **shape, interleave="band", sparse_ok=True).close()
    for name, message in [
        ("folder", "holds no images"),
        ("empty.tif", "is empty"),
        ("cut.tif", "damaged or incomplete"),
        ("hollow.vrt", "VRT with no sources"),
        ("orphan.vrt", "refers to is missing"),
        ("wide.tif", "blocks of over 2 GiB"),
    ]:
        with pytest.raises(RSDetectorError, match=message):
            detect_layer(tmp_path / name, squares_model, tmp_path)


@pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux, and not Wine, counts the bytes that are read"
)
@pytest.mark.parametrize("as_vrt", [False, True])
def test_crops_of_large_jpegs_do_not_decode_them_again_and_again(tmp_path, as_vrt):
    sheets = [
        write_raster(
            tmp_path / f"{x}.jpg",
            backdrop(3000, 2400, x),
            transform=NORTH_UP @ Affine.translation(x, 0),
            driver="JPEG",
            quality=100,
        )
        for x in (0, 3000)
    ]
    (surface,) = open_surfaces([write_vrt(tmp_path / "a.vrt", sheets)] if as_vrt else sheets)
    view, corners = View(surface, (3, 2, 1)), [(2990, y) for y in (2300, 300) * 15]
    before = psutil.Process().io_counters().read_chars
    crops = [view.read(x, y, 20, 20).pixels for x, y in corners]
    assert psutil.Process().io_counters().read_chars - before < 3 * sum(s.stat().st_size for s in sheets)
    with rasterio.open(sheets[1]) as file:
        expected = file.read((3, 2, 1), window=((300, 320), (0, 10))).transpose(1, 2, 0)
    np.testing.assert_array_equal(crops[-1][:, 10:], expected)


def test_tiles_one_below_the_other_share_a_wait_for_the_server(tmp_path, server, monkeypatch):
    pixels, requests, waits = backdrop(600, 600), [], []
    server.body, server.fault = cog_bytes(tmp_path, pixels), requests.append
    view = View(open_surface(server.url), (1, 2, 3))
    grid, read = TileGrid.cover((600, 600), (160, 160), 16), Raster.read

    def counting(*arguments):
        before, found = len(requests), read(*arguments)
        waits.append(len(requests) > before)
        return found

    monkeypatch.setattr(Raster, "read", counting)
    for number, patch in read_tiles(view, grid, np.ones(grid.shape, bool)):
        x, y = grid.origin(number)
        assert (patch.pixels == pixels[y : y + 160, x : x + 160]).all()
    assert 0 < sum(waits) <= len(grid.xs)
