"""Masks become outlines where they lie, whoever made the model."""

import numpy as np
import pytest
import shapely

from backend.geometry.tracing import trace_all
from backend.inference.detector import open_detector
from backend.modelfile.load import load_model
from backend.modelfile.masks import PositionMasks
from tests.backend.modelfile.test_recognition import CELLS, HEIGHT, TWO, WIDTH, columns, export, table

COURTYARD = shapely.box(16, 8, 64, 56) - shapely.box(32, 24, 48, 40)
BEYOND_THE_BOX = shapely.box(64, 8, 100, 30)


def logits(shape, stride):
    y, x = np.mgrid[:HEIGHT:stride, :WIDTH:stride] + stride / 2
    return np.where(shapely.contains_xy(shape, x, y), 9, -9).astype(np.float32)


@pytest.mark.parametrize(
    "candidates",
    [
        columns(CELLS, [40, 32, 48, 48, 0, 0.9, 0, -1]),
        table(3 * CELLS, [40, 32, 48, 48, 0.9, 0, 1, 0, -1]),
        table(300, [16, 8, 64, 56, 0.9, 1, 0, -1]),
    ],
    ids=["YOLOv8", "YOLOv5", "end to end"],
)
def test_a_yolo_mask_is_its_sum_of_prototypes_within_its_box(tmp_path, candidates):
    prototypes = np.stack([logits(BEYOND_THE_BOX, 4), -logits(COURTYARD | BEYOND_THE_BOX, 4)])[None]
    model = load_model(export(tmp_path / "m.onnx", [candidates, prototypes], {"names": TWO}))
    detector, tile = open_detector(model), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    (outline,) = detector([tile], 0.25)[0].outlines
    assert (model.card.geometry, len(outline.interiors)) == ("outline", 1)
    assert (outline ^ COURTYARD).area < 0.03 * COURTYARD.area
    assert not len(detector([tile], 0.95)[0])


def test_two_boxes_pick_their_own_objects_out_of_one_blob():
    left, right = shapely.box(20, 20, 50, 50), shapely.box(50, 20, 80, 50)
    maps = np.zeros((6, HEIGHT // 2, WIDTH // 2), np.float32)
    maps[5] = logits(left | right, 2)
    # Pixels next to the wall say on which side of their object they lie.
    maps[0] = 2 * (logits(shapely.box(40, 0, 50, 96), 2) - logits(shapely.box(50, 0, 60, 96), 2))
    too_wide = np.array([[36.0, 35, 32, 30], [64, 35, 32, 30]])
    fields = PositionMasks(maps[0], maps).fields(too_wide, np.arange(2), np.zeros(2, int), (WIDTH, HEIGHT))
    for outline, truth in zip(trace_all(*fields), (left, right), strict=True):
        assert (outline & shapely.box(0, 20, 128, 50) ^ truth).area < 0.03 * truth.area
