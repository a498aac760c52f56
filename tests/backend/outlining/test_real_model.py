"""SAM 2.1 tiny itself, which these tests download."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely

from backend.geo.surface import open_surface
from backend.geo.vectors import read_vector
from backend.geometry.overlap import shape_iou
from backend.outlining import weights
from backend.outlining.sam import BOTTOM_RIGHT, EXCLUDE, TOP_LEFT, Sam
from tests.backend.commands import command_line, events_of, press_ctrl_c, run_command, start_command
from tests.backend.detections import Layer
from tests.backend.outlining.stand_in import SHAPES, boxes_of, drawn, in_px, on_map, write_objects
from tests.backend.rasters import write_raster

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def snapshot():
    """The model's folder in the hub's own cache."""
    from huggingface_hub import hf_hub_download

    files = [
        hf_hub_download(weights.REPOSITORY, name, revision=weights.REVISION)
        for name in ("config.json", weights.FILE)
    ]
    return Path(files[0]).parent


def test_the_graphs_give_the_masks_of_transformers(snapshot):
    import torch
    from transformers import Sam2Model

    pixels = drawn(shapely.transform(SHAPES, lambda xy: 4 * xy), (1024, 1024))
    points, labels = (
        np.array([[520.0, 120], [920, 520], [800, 400]]),
        np.array([TOP_LEFT, BOTTOM_RIGHT, EXCLUDE]),
    )
    sam = Sam(snapshot / weights.FILE)
    ours = sam.decode(sam.encode(pixels), points, labels)
    image = (torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        theirs = Sam2Model.from_pretrained(snapshot).eval()(
            image.permute(2, 0, 1)[None],
            input_points=torch.tensor(points[None, None, 2:] - 0.5).float(),
            input_labels=torch.tensor(labels[None, None, 2:]),
            input_boxes=torch.tensor(points[:2].reshape(1, 1, 4) - 0.5).float(),
        )
    np.testing.assert_allclose(ours.logits[1:], theirs.pred_masks[0, 0], atol=0.01)
    np.testing.assert_allclose(ours.scores[1:], theirs.iou_scores[0, 0], atol=1e-3)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_asks_before_the_download_and_the_command_needs_no_torch(tmp_path):
    import pty

    raster = write_raster(tmp_path / "a.tif", drawn(SHAPES))
    boxes, out = write_objects(tmp_path / "boxes.gpkg", on_map(boxes_of(SHAPES[:2]))), tmp_path / "out.gpkg"
    (tmp_path / "torch.py").write_text("raise ImportError", encoding="utf-8")
    variables = {"HF_HUB_CACHE": str(tmp_path / "cache"), "RS_DETECTOR_MODELS": str(tmp_path / "模型")}
    for answer, status in ((b"\n", 2), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        with subprocess.Popen(
            command_line("outline", raster, "--objects", boxes, "--out", out),
            stdin=terminal,
            stderr=terminal,
            cwd=tmp_path,
            env={**os.environ, **variables, "TERM": "dumb"},
        ) as process:
            os.close(terminal)
            shown = b""
            while b"[y/N]" not in shown:
                shown += os.read(keyboard, 1000)
            os.write(keyboard, answer)
        os.close(keyboard)
        assert process.returncode == status
        assert (tmp_path / "模型" / weights.NAME / weights.FILE).exists() == (status == 0)
    assert shape_iou(in_px(Layer(out).shapes), SHAPES[:2]).min() > 0.9


def test_real_roofs_come_out_close_to_their_footprints_and_clear_of_each_other(snapshot, data_dir, tmp_path):
    tiles, labels = (
        data_dir / "buildings" / "tiles",
        read_vector(data_dir / "buildings" / "buildings.geojson"),
    )
    in_pixels = open_surface(tiles).georef.shapes_to_px(labels.shapes, labels.crs)
    truth = labels.shapes[shapely.contains(shapely.box(1000, 2000, 1700, 2700), in_pixels)]
    boxes = write_objects(tmp_path / "boxes.gpkg", shapely.envelope(truth), "EPSG:4326")
    arguments = (tiles, "--objects", boxes, "--model-folder", snapshot, "--regularise", "--events", "--out")

    with start_command("outline", *arguments, tmp_path / "cancelled.gpkg") as process:
        next(line for line in process.stdout if json.loads(line).get("done"))
        press_ctrl_c(process)
        assert process.wait() == 130
    assert [path.name for path in tmp_path.iterdir()] == ["boxes.gpkg"]

    (result,) = events_of(run_command("outline", *arguments, tmp_path / "out.gpkg"), "result")
    found = Layer(tmp_path / "out.gpkg").shapes
    assert result["outlined"] == len(truth) > 20
    assert shapely.is_valid(found).all()
    assert shape_iou(found, truth).mean() > 0.82
    assert shapely.union_all(found).area == pytest.approx(shapely.area(found).sum(), rel=1e-6, abs=0)
