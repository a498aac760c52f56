"""The labels that are made for the bundled models must lie on what they label."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from backend.geometry.objects import Objects
from scripts.bundled import pictures, teaching
from scripts.bundled.pasting import Nursery, paste_crowns
from scripts.bundled.pictures import Picture

RED = np.full((300, 400, 3), (200, 0, 0), np.uint8)


@pytest.mark.parametrize("drawn_share", [0, 1])
def test_pasted_crowns_fill_their_boxes_and_spare_the_grounds_own(drawn_share):
    green = np.full((60, 60, 3), (0, 200, 0), np.uint8)
    ground = Picture.treeless(RED).with_crowns(np.array([[100.0, 100, 200, 200]]))
    nursery = Nursery([green], [Picture.treeless(green + 20)], drawn_share)
    pasted = paste_crowns(ground, nursery, 30, np.random.default_rng(0))

    foliage, boxed = pasted.pixels[..., 1] > pasted.pixels[..., 0] / 2, np.zeros(RED.shape[:2], bool)
    assert len(pasted.boxes) > 5
    assert foliage[100:200, 100:200].mean() < 0.35
    for x1, y1, x2, y2 in pasted.boxes[1:].astype(int):
        boxed[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
        assert foliage[max(y1, 0) : y2, max(x1, 0) : x2].mean() > 0.4
    assert not foliage[~boxed].any()


def test_a_picture_keeps_its_pixels_boxes_and_known_area_through_a_scene(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "WORK", tmp_path)
    half = replace(Picture.treeless(RED), known=shapely.box(0, 0, 200, 300))
    picture = half.with_crowns(np.array([[300.0, 40, 330, 80]]))
    again = Picture.of(picture.scene("half"))
    assert (again.pixels == RED).all()
    assert again.boxes.tolist() == [[300, 40, 330, 80]]
    assert again.known.area == 200 * 300 + 30 * 40


def test_a_point_gets_the_teachers_box_only_if_no_other_point_shares_it(monkeypatch):
    boxes = [[30, 30, 70, 70], [180, 80, 260, 130], [300, 200, 340, 240]]
    monkeypatch.setattr(teaching, "_detect", lambda *_: Objects.from_bounds(boxes))
    points = np.array([[52, 48], [205, 105], [235, 105]], float)
    sized = teaching.with_sized_points(replace(Picture.treeless(RED), boxes=np.tile(points, 2)), None)
    assert sized.boxes.tolist() == boxes[:1]
    is_known = shapely.intersects_xy(sized.known, np.vstack([points, (320, 220)]))
    assert is_known.tolist() == [True, False, False, True]
