"""Exporting tiles."""

import os
import time

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.features import geometry_mask
from rasterio.transform import Affine
from shapely import affinity

from backend.errors import RSDetectorError
from backend.geometry.types import PAD_VALUE
from backend.labels.export import export_tiles
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import boxes, write_image, write_layer
from tests.backend.labels.recorder import Recorder

SQUARES = [(x, y, x + 14, y + 10) for x in range(5, 280, 37) for y in range(8, 180, 31)]


@pytest.fixture
def labelset(tmp_path):
    image = write_image(tmp_path / "in/côte 1.tif", SQUARES, (300, 200))
    labels = write_layer(tmp_path / "in/a.gpkg", boxes(SQUARES), label=["small car", "bus"] * 24)
    area = write_layer(tmp_path / "in/area.gpkg", boxes([(0, 0, 250, 200)]))
    return load_pairs([image], [labels], [area])


@pytest.mark.parametrize("to", ["coco", "yolo", "dota"])
def test_exported_labels_lie_on_their_objects_and_no_object_lacks_one(labelset, tmp_path, to):
    recorder = Recorder()
    exported = export_tiles(labelset, to, tmp_path / "out", tile_px=96, reporter=recorder)
    again = load_data(tmp_path / "out")
    assert set(again.classes) == {"bus", "small-car" if to == "dota" else "small car"}
    assert again.validation
    assert (again.dropped, again.notes, recorder.warnings) == ((), (), [])
    assert len(again.all_scenes) == exported.tiles
    assert sum(len(scene.shapes) for scene in again.all_scenes) == exported.labels >= 42
    for scene in again.all_scenes:
        pixels = np.asarray(Image.open(scene.surface.sources[0]))[..., 0]
        assert pixels.shape == (96, 96)
        labelled = np.zeros((96, 96), bool)
        if len(scene.shapes):
            labelled = geometry_mask(scene.shapes, (96, 96), Affine.identity(), invert=True)
        assert np.isin(pixels[labelled], (240, PAD_VALUE)).all()
        stray = (pixels == 240) & ~labelled
        assert not (stray[:-2, :-2] & stray[2:, 2:] & stray[1:-1, 1:-1]).any()  # Only slivers go unlabelled.


@pytest.mark.parametrize("to", ["coco", "yolo", "dota"])
def test_an_oriented_box_across_a_tile_edge_is_on_both_tiles(image, tmp_path, to):
    ship = affinity.rotate(shapely.box(70, 45, 130, 55), 20)
    labelset = load_pairs([image], [write_layer(tmp_path / "a.gpkg", [ship])], infer_area=False)
    export_tiles(labelset, to, tmp_path / "out", tile_px=100, overlap_px=0)
    again = load_data(tmp_path / "out")
    assert again.geometry == "oriented"
    assert len(again.scenes) == 2
    for scene in again.scenes:
        ((_, _, w, h, angle),) = scene.objects("oriented", again.classes).xywha
        assert (w, h, np.degrees(angle)) == pytest.approx((32, 10, 20), abs=2)
        assert scene.difficult.tolist() == [to == "dota"]


def test_tiles_at_another_resolution(image, tmp_path):
    labels = write_layer(tmp_path / "a.gpkg", boxes([(20, 40, 60, 60)]))
    export_tiles(load_pairs([image], [labels], infer_area=False), "coco", tmp_path / "out", resolution_m=1)
    (scene,) = load_data(tmp_path / "out").scenes
    assert (scene.surface.width, scene.shapes[0].bounds) == (100, (10, 20, 30, 30))


def test_only_an_earlier_export_is_replaced_and_only_when_asked(labelset, tmp_path):
    out = tmp_path / "out"
    export_tiles(labelset, "yolo", out)
    with pytest.raises(RSDetectorError, match="--overwrite"):
        export_tiles(labelset, "coco", out)
    with pytest.raises(RSDetectorError, match="not an earlier export"):
        export_tiles(labelset, "coco", tmp_path / "in", overwrite=True)

    class Cancelling(Recorder):
        def progress(self, stage, done, total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export_tiles(labelset, "coco", out, overwrite=True, reporter=Cancelling())
    assert (out / "data.yaml").exists()
    export_tiles(labelset, "coco", out, overwrite=True)
    assert [(out / name).exists() for name in ("data.yaml", "train.json")] == [False, True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("is_from_version_0_1", [False, True])
def test_overwriting_keeps_every_file_that_the_export_did_not_write(labelset, tmp_path, is_from_version_0_1):
    out = tmp_path / "out"
    export_tiles(labelset, "yolo", out, tile_px=96)
    if is_from_version_0_1:
        (out / ".rs-detector-tiles").write_text("")
    edited, *stale = sorted(out.glob("labels/train/*.txt"))
    own = [out / "runs/best.pt", out / "images/train/mine.png", edited]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        os.utime(path, (time.time() + 5,) * 2)

    with pytest.raises(RSDetectorError, match=f"{edited.name} would be replaced"):
        export_tiles(labelset, "yolo", out, tile_px=96, overwrite=True)
    assert all(path.exists() for path in stale)

    export_tiles(labelset, "dota", out, overwrite=True, inputs=[str(stale[0])])
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert [path for path in stale if path.exists()] == stale[:1]
    assert not (out / "images/val").exists()


def test_what_cannot_be_exported_is_refused(labelset, image, tmp_path):
    points = load_pairs([image], [write_layer(tmp_path / "a.gpkg", [shapely.Point(5, 5)])])
    with pytest.raises(RSDetectorError, match="are points"):
        export_tiles(points, "coco", tmp_path / "out")
    with pytest.raises(RSDetectorError, match="cannot overlap"):
        export_tiles(labelset, "coco", tmp_path / "out", tile_px=64, overlap_px=64)
    assert not (tmp_path / "out").exists()
