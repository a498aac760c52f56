import json
import subprocess
import sys

import numpy as np
import pytest
import shapely

from backend.errors import RSDetectorError
from backend.inference.journal import journal_folder
from backend.reporting import Reporter
from tests.backend.commands import KILLED, press_ctrl_c, run_command, start_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene, write_vector
from tests.backend.geometry.perfect import packed
from tests.backend.rasters import UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("large") / "a.tif", np.tile(scene(), (9, 6, 1)))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, large, squares_model):
    return detect_layer(large, squares_model, tmp_path_factory.mktemp("unbroken"))


def earlier_result(folder, model, out="out.gpkg"):
    detect_layer(write_raster(folder / "earlier.tif", scene()), model, folder, out=out)
    return folder / out


@pytest.mark.parametrize(("how", "status"), [("ctrl-c", 130), ("kill", KILLED), ("closed pipe", 130)])
def test_an_interrupted_run_harms_nothing_and_resumes(tmp_path, large, unbroken, squares_model, how, status):
    out = earlier_result(tmp_path, squares_model)
    arguments = (large, "--model", squares_model, "--out", out, "--overwrite")
    with start_command("detect", *arguments, "--events") as process:
        next(event for event in map(json.loads, process.stdout) if event.get("done", 0) > 1)
        if how == "closed pipe":
            process.stdin.close()
        elif how == "ctrl-c":
            press_ctrl_c(process)
        else:
            process.kill()
        assert process.wait() == status
    assert_boxes(Layer(out).bounds_px(), BOXES)

    assert "Resuming after" in run_command("detect", *arguments, "--resume").stdout
    resumed = Layer(out)
    assert resumed.shapes.tolist() == unbroken.shapes.tolist()
    np.testing.assert_equal(resumed.fields, unbroken.fields)
    assert not journal_folder(out).exists()


class Interrupter(Reporter):
    def __init__(self, action=None):
        self.action = action

    def progress(self, stage, done, total):
        if done == 10:
            if self.action:
                self.action()
            raise KeyboardInterrupt


def test_resume_refuses_when_anything_changed_and_keeps_the_journal(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", scene())
    with pytest.raises(KeyboardInterrupt):
        detect_layer(raster, squares_model, tmp_path, Interrupter())
    assert not (tmp_path / "out.gpkg").exists()
    area = write_vector(tmp_path / "area.gpkg", [shapely.box(500_000, 6_649_950, 500_050, 6_650_000)], UTM)
    for model, options, what in [
        (write_model(tmp_path / "other.onnx", name="other"), {}, "the model"),
        (squares_model, {"overlap": 20}, "--overlap"),
        (squares_model, {"min_score": 0.9}, "--min-score"),
        (squares_model, {"bands": (3, 2, 1)}, "--bands"),
        (squares_model, {"resolution": 1.0}, "--resolution"),
        (squares_model, {"crs": "EPSG:32634"}, "the CRS"),
        (squares_model, {"area": area}, "the area"),
    ]:
        with pytest.raises(RSDetectorError, match=f"{what} changed"):
            detect_layer(raster, model, tmp_path, resume=True, **options)
    write_raster(raster, paint(scene(), (5, 180, 15, 190)))  # in a tile that has not run yet
    with pytest.raises(RSDetectorError, match="the raster changed"):
        detect_layer(raster, squares_model, tmp_path, resume=True)
    assert len(detect_layer(raster, squares_model, tmp_path)) == len(BOXES) + 1


def test_without_a_checkpoint_a_cancelled_run_leaves_nothing(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", scene())
    with pytest.raises(KeyboardInterrupt):
        detect_layer(raster, squares_model, tmp_path, Interrupter(), checkpoint=False)
    assert list(tmp_path.iterdir()) == [raster]


def test_a_second_run_into_the_same_file_is_refused(tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", scene())
    rivals = []

    def rival():
        rivals.append(run_command("detect", raster, "--model", squares_model, "--out", tmp_path / "out.gpkg"))

    with pytest.raises(KeyboardInterrupt):
        detect_layer(raster, squares_model, tmp_path, Interrupter(rival))
    assert (rivals[0].returncode, "Another run" in rivals[0].stderr) == (2, True)


@pytest.mark.parametrize(
    ("suffix", "room"),
    [("gpkg", 40_000), ("gpkg", 400_000), ("gpkg", 1_400_000), ("geojson", 1_100_000), ("csv", 1_100_000)],
    ids=["in the journal", "while staging", "while joining the old file", "in GeoJSON", "in CSV"],
)
def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path, suffix, room):
    resource = pytest.importorskip("resource", reason="Wine has no disk quotas, and cannot make a small disk")
    model = write_model(tmp_path / "m.onnx", rows=400, name="m", classes=["x"])
    out = earlier_result(tmp_path, model, f"out.{suffix}")
    if room == 1_400_000:
        write_vector(out, [shapely.Point(0, 0).buffer(1, quad_segs=12_000)], UTM, "bulk")
    boxes = packed((301, 301), (4, 4)).bounds() - [0, 0, 1, 1]
    raster = write_raster(tmp_path / "a.tif", paint(backdrop(301, 301), boxes))
    arguments = (raster, "--model", model, "--out", out, "--overwrite")
    process = run_command(
        "detect", *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    layer = "detections" if suffix == "gpkg" else None
    assert process.returncode == 2, process.stderr
    assert "Cannot write" in process.stderr
    assert "Free some disk space" not in process.stderr  # a limit on file sizes is not a full disk
    assert len(Layer(out, layer)) == len(BOXES)
    assert run_command("detect", *arguments, "--resume").returncode == 0
    assert len(Layer(out, layer)) == len(boxes)


def test_a_kill_in_the_middle_of_replacing_a_layer_leaves_the_old_one(tmp_path, large, squares_model):
    out = earlier_result(tmp_path, squares_model)
    program = f"""
import os
from backend.inference.job import DetectOptions, detect
from backend.results import geopackage
copy = geopackage.GeoPackage._copy
def copy_then_die(self, staged, layer):
    self.db.execute("PRAGMA cache_size = 1")  # so that the unfinished change reaches the disk
    copy(self, staged, layer)
    os.kill(os.getpid(), 9)
geopackage.GeoPackage._copy = copy_then_die
detect(DetectOptions([{str(large)!r}], {str(squares_model)!r}, {str(out)!r}, overwrite=True))
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode in (9, -9)
    assert_boxes(Layer(out).bounds_px(), BOXES)
